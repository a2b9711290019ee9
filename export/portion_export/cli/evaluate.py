"""portion-eval"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from portion_toolkit.cli.foods import Fndds, LlmBoxes, LlmConnections, LlmGrams, LlmModel, LlmUrl, detector_for
from portion_toolkit.cli.shell import MODEL_HELP, Json, example, new_app, running, show, show_table, suggest

if TYPE_CHECKING:
    from portion_toolkit.inference.metrics import Figure, Scores

app = new_app()
_TITLES = {
    "mae": "MAE",
    "pmae": "PMAE %",
    "mape": "MAPE %",
    "r2": "R²",
    "bias": "bias",
    "agreement_low": "agreement, lower limit",
    "agreement_high": "agreement, upper limit",
}

_PLATES = {"all": "all plates", "one": "plates of one", "several": "plates of several"}
_METHODS = {
    "model": "model",
    "detector": "the LLM's own grams",
    "shared_out": "its total, shared by name means",
    "name_means": "guessing each name's mean",
}
_INTERVAL_TITLES = {"coverage": "labels within its interval %", "width": "its width, % of the mean label"}


@app.command(epilog=example("portion-eval exports/onnx/model.onnx --data meals/labels.csv"))
def main(
    data: Annotated[Path, typer.Option(help="A dataset folder or a label sheet.")],
    model: Annotated[Path | None, typer.Argument(help=MODEL_HELP)] = None,
    split: Annotated[
        Literal["train", "val", "test", "all"],
        typer.Option(help="Plates that the model trained on are always left out."),
    ] = "test",
    per_photo: Annotated[
        Path | None, typer.Option(help="Also write each photo's labels and estimates to this CSV.")
    ] = None,
    clouds: Annotated[
        bool, typer.Option("--clouds", help="RGB+PC mode: give a portionnet run each photo's cloud too.")
    ] = False,
    frame_width: Annotated[
        bool,
        typer.Option("--frame-width", help="Tell the model each photo's frame_width_cm, rather than let it guess."),
    ] = False,
    llm_url: LlmUrl = None,
    llm_model: LlmModel = None,
    llm_boxes: LlmBoxes = None,
    llm_grams: LlmGrams = False,
    llm_connections: LlmConnections = 4,
    fndds: Fndds = None,
    as_json: Json = False,
) -> None:
    """Measure a model's error on labelled photos, beside guessing the mean of its training labels."""
    with running():
        from portion_export.inference import evaluate
        from portion_export.opening import find_exported

        scores = evaluate(
            model,
            data=data,
            split=split,
            per_photo=per_photo,
            clouds=clouds,
            frame_width=frame_width,
            detector=detector_for(llm_url, llm_model, llm_boxes, llm_connections, llm_grams),
            fndds=fndds,
        )
        if as_json:
            print(scores.model_dump_json())
            return
        _show(scores)
        if scores.against_model_labels:
            show("")
            _show(scores.against_model_labels)
        if model and find_exported(model):
            suggest("portion-predict", "PHOTO", "--model", model)
        else:
            suggest("portion-export", model, "--target", "all", "--data", data)


def _show(scores: "Scores") -> None:
    if scores.model_labelled:
        show("Against a model's labels, not weighed ones. Any bias that the two models share is hidden.")
    show(f"{scores.photos} photos in {scores.groups} groups. In brackets: the 95% interval, from resampling groups.")
    if scores.may_include_seen:
        show("Photos that the model trained on could not be left out, so these errors may be too low: the seen.json")
        show("that was exported with this file is not beside it. Evaluate the export's folder, or the run.")
    if scores.given:
        show(f"Beside each photo, the model was given {' and '.join(scores.given)}.")
    if scores.rendered:
        show(f"{scores.rendered} of them are rendered, and say little about real photos.")
    if scores.refused is not None:
        intervals = any(error.interval for error in scores.quantities.values())
        but = "; its own 90% intervals do not" if intervals else ""
        show(f"The model refuses {scores.refused} of them. Errors count those too{but}.")
    for name, error in scores.quantities.items():
        show("")
        rows = [
            [title, _figure(error.model[key]), _figure(error.guessing_the_mean[key])] for key, title in _TITLES.items()
        ]
        for key, figure in error.interval.items():
            rows.append([_INTERVAL_TITLES[key], _figure(figure), ""])
        for band in error.by_size:
            rows.append([f"labels {band.low:.0f} to {band.high:.0f}", f"MAE {band.mae:.1f}, bias {band.bias:+.1f}", ""])
        show_table([f"{name}, {error.photos} photos", "model", "guessing the mean"], rows)
    if scores.per_food:
        show(f"\nPer food, on the {scores.food_coverage:.0f}% of the labelled grams that it was asked about:")
    for plates, found in scores.per_food.items():
        methods = {title: figures for name, title in _METHODS.items() if (figures := getattr(found, name))}
        rows = [[title, _figure(figures["mae"]), _figure(figures["pmae"])] for title, figures in methods.items()]
        show("")
        show_table([f"{found.foods} foods on {_PLATES[plates]}", "MAE", "PMAE %"], rows)
    if scores.class_accuracy:
        show(f"\nClass accuracy %: {_figure(scores.class_accuracy)}")


def _figure(figure: "Figure") -> str:
    if figure.value is None:
        return "undefined"
    digits = 2 if abs(figure.value) < 10 else 1
    interval = "" if figure.low is None else f" [{figure.low:.{digits}f}, {figure.high:.{digits}f}]"
    return f"{figure.value:.{digits}f}{interval}"
