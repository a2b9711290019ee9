"""portion-predict"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from portion_toolkit.cli.foods import Fndds, LlmBoxes, LlmConnections, LlmGrams, LlmModel, LlmUrl, detector_for
from portion_toolkit.cli.shell import MODEL_HELP, Json, example, new_app, running, show, suggest
from portion_toolkit.food import NUTRIENTS

if TYPE_CHECKING:
    from portion_toolkit.inference.prediction import Prediction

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
    foods: Annotated[
        Path | None, typer.Option(help='Weigh just these foods. JSON: [{"name": "rice", "box": [...]}].')
    ] = None,
    per_food: Annotated[Path | None, typer.Option(help="Also write each food and meal to this CSV.")] = None,
    llm_url: LlmUrl = None,
    llm_model: LlmModel = None,
    llm_boxes: LlmBoxes = None,
    llm_grams: LlmGrams = False,
    llm_connections: LlmConnections = 4,
    fndds: Fndds = None,
    as_json: Json = False,
) -> None:
    """Name and weigh each photo's foods, with 90% intervals. One that cannot be read gets an error line of its own."""
    with running():
        from portion_export.inference import predict

        errors = 0
        for answer in predict(
            photos,
            model,
            force=force,
            frame_width_cm=frame_width_cm,
            overlay=overlay,
            foods=foods,
            detector=detector_for(llm_url, llm_model, llm_boxes, llm_connections, llm_grams),
            fndds=fndds,
            per_food=per_food,
        ):
            errors += answer.status == "error"
            if as_json:
                line = {key: value for key, value in asdict(answer).items() if value is not None or key == "estimate"}
                print(json.dumps(line), flush=True)
            else:
                parts = [
                    _amount(name, value, (answer.interval or {}).get(name))
                    for name, value in (answer.estimate or {}).items()
                ]
                parts += [answer.food] if answer.food else []
                parts += [f"{answer.status}: {answer.reason}"] if answer.reason else []
                show("  ".join([answer.photo, *parts]))
                _show_foods(answer)
        if errors:
            raise typer.Exit(2)
        if not as_json:
            suggest("portion-eval", model, "--data", "DATA")


def _amount(name: str, value: float, ends: tuple[float, float] | None) -> str:
    interval = " ({:.0f} to {:.0f})".format(*ends) if ends else ""
    return f"{name} {value:.1f}{interval}"


def _show_foods(answer: "Prediction") -> None:
    def macros(nutrients: dict[str, float] | None) -> list[str]:
        return [f"{name} {nutrients[name]:.1f}" for name in NUTRIENTS] if nutrients else []

    for food in answer.foods or ():
        parts = [food.name, _amount("mass_g", food.mass_g, food.interval), *filter(None, [food.serving])]
        parts += [] if food.llm_mass_g is None else [f"(the LLM says {food.llm_mass_g:.0f})"]
        parts += macros(food.nutrients)
        if food.alternatives is None:
            parts += [] if answer.unmatched is None else [f"[{food.fndds_description or 'unmatched'}]"]
        elif food.alternatives:
            parts.append(f"[or {', '.join(food.alternatives)}]")
        show("  ".join(["", *parts]))
    if answer.foods and answer.nutrients and "energy_kcal" not in (answer.estimate or {}):
        show("  ".join(["", "the matched foods" if answer.unmatched else "the meal", *macros(answer.nutrients)]))
