"""portion-predict"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from portion_toolkit.cli.shell import MODEL_HELP, Json, example, new_app, running, show, suggest

app = new_app()


@app.command(epilog=example("portion-predict lunch.jpg --model exports/onnx/model.onnx --json"))
def main(
    photos: Annotated[list[Path], typer.Argument(help="Photos, or folders of them.")],
    model: Annotated[Path | None, typer.Option(help=MODEL_HELP)] = None,
    as_json: Json = False,
) -> None:
    """Estimate the portion in each photo. A photo that cannot be read gets an error line, and the rest are answered."""
    with running():
        from portion_export.predicting import predict

        errors = 0
        for answer in predict(photos, model):
            errors += answer.status == "error"
            if as_json:
                line = {key: value for key, value in asdict(answer).items() if value is not None or key == "estimate"}
                print(json.dumps(line), flush=True)
            elif answer.estimate is None:
                show(f"{answer.photo}  error: {answer.reason}")
            else:
                amounts = [f"{name} {value:.1f}" for name, value in answer.estimate.items()]
                show("  ".join([answer.photo, *amounts, *([answer.food] if answer.food else [])]))
        if errors:
            raise typer.Exit(2)
        if not as_json:
            suggest("portion-eval", model, "--data", "DATA")
