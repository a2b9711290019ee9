"""portion-predict"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from portion_toolkit.cli.shell import MODEL_HELP, Json, example, new_app, running, show, suggest

if TYPE_CHECKING:
    from portion_export.predicting import Prediction

app = new_app()


@app.command(epilog=example("portion-predict lunch.jpg --model exports/onnx/model.onnx --json"))
def main(
    photos: Annotated[list[Path], typer.Argument(help="Photos, or folders of them.")],
    model: Annotated[Path | None, typer.Option(help=MODEL_HELP)] = None,
    force: Annotated[bool, typer.Option("--force", help="Give the numbers of a refused photo too.")] = False,
    frame_width_cm: Annotated[
        float | None, typer.Option(help="What each photo's long side spans at the table. Left out: the model guesses.")
    ] = None,
    overlay: Annotated[Path | None, typer.Option(help="A folder for pictures of where the grams are.")] = None,
    as_json: Json = False,
) -> None:
    """Estimate each photo's portion, with its 90% interval. One that cannot be read gets an error line of its own."""
    with running():
        from portion_export.predicting import predict

        errors = 0
        for answer in predict(photos, model, force=force, frame_width_cm=frame_width_cm, overlay=overlay):
            errors += answer.status == "error"
            if as_json:
                line = {key: value for key, value in asdict(answer).items() if value is not None or key == "estimate"}
                print(json.dumps(line), flush=True)
            else:
                parts = [_amount(name, value, answer) for name, value in (answer.estimate or {}).items()]
                parts += [answer.food] if answer.food else []
                parts += [f"{answer.status}: {answer.reason}"] if answer.reason else []
                show("  ".join([answer.photo, *parts]))
        if errors:
            raise typer.Exit(2)
        if not as_json:
            suggest("portion-eval", model, "--data", "DATA")


def _amount(name: str, value: float, answer: "Prediction") -> str:
    interval = " ({:.0f} to {:.0f})".format(*answer.interval[name]) if answer.interval else ""
    return f"{name} {value:.1f}{interval}"
