"""portion-train"""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from portion_toolkit.cli.foods import Fndds, LlmBoxes, LlmConnections, LlmGrams, LlmModel, LlmUrl, detector_for
from portion_toolkit.cli.shell import Json, example, new_app, running, show, show_table, suggest
from portion_toolkit.errors import InputError
from portion_toolkit.io.console import is_main_process

app = new_app()
_APPLIES = {
    **dict.fromkeys(("--size", "--image-teacher", "--no-quantization-aware"), ("mobile",)),
    **dict.fromkeys(("--no-clouds", "--heights"), ("mobile", "portionnet")),
    **dict.fromkeys(("--name-encoder", "--slots"), ("geoportion",)),
    **dict.fromkeys(("--cloud", "--no-rgb"), ("mfp3d",)),
    "--encoder": ("portionnet", "geoportion", "mfp3d"),
    "--freeze-encoders": ("portionnet", "mfp3d"),
}


@app.command(epilog=example("portion-train meals/labels.csv --out runs/mine"))
def main(
    data: Annotated[list[Path], typer.Argument(help="Dataset folders or label sheets.")],
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    recipe: Annotated[
        Literal["mobile", "portionnet", "mfp3d", "geoportion"],
        typer.Option(help="The phone model, or one of the papers'. geoportion weighs each food."),
    ] = "mobile",
    init: Annotated[
        str | None,
        typer.Option(help="starter, imagenet or a run folder. Default: starter for mobile, imagenet for the others."),
    ] = None,
    teacher: Annotated[Path | None, typer.Option(help="A portionnet or mfp3d run to distil into mobile.")] = None,
    epochs: Annotated[
        int | None,
        typer.Option(min=1, help="Default: mobile 40 (260 from imagenet), portionnet 25, mfp3d 40, geoportion 50."),
    ] = None,
    size: Annotated[
        Literal["small", "base", "large"] | None,
        typer.Option(help="mobile: an input of 128 x 96, 192 x 144 or 256 x 192. Default: that of --init, else base."),
    ] = None,
    batch: Annotated[int | None, typer.Option(min=1, help="Photos in one pass. Default: 16.")] = None,
    accumulate: Annotated[
        int | None, typer.Option(min=1, help="Passes to a step, over all processes. Default: 1; 4 for portionnet.")
    ] = None,
    clouds: Annotated[bool, typer.Option(help="Learn from the scans and depth maps that the data has.")] = True,
    heights: Annotated[
        float, typer.Option(min=0, help="The weight of learning each patch's height from metric depth. Try 0.5.")
    ] = 0.0,
    image_teacher: Annotated[
        str | None,
        typer.Option(help="mobile: a timm ViT to distil. Default: none from a model, DINOv2-S from imagenet."),
    ] = None,
    quantization_aware: Annotated[
        bool, typer.Option(help="mobile: train through int8's rounding. Without, its ranges are fitted afterwards.")
    ] = True,
    encoder: Annotated[
        list[str] | None,
        typer.Option(help="A timm model in place of the paper's. portionnet takes several."),
    ] = None,
    freeze_encoders: Annotated[
        bool,
        typer.Option("--freeze-encoders", help="portionnet, mfp3d: cache the encoders' features, as a CPU can afford."),
    ] = False,
    cloud: Annotated[
        Literal["depth", "scanned", "normalised", "mesh"] | None,
        typer.Option(help="mfp3d: the kind of cloud. Default: depth, the one that needs only the photo."),
    ] = None,
    rgb: Annotated[bool, typer.Option(help="mfp3d: look at the masked photo as well as the cloud.")] = True,
    name_encoder: Annotated[
        str | None, typer.Option(help="geoportion: a text encoder's hub name or folder. Default: CLIP ViT-B/32.")
    ] = None,
    slots: Annotated[
        int | None, typer.Option(min=1, max=64, help="geoportion: the most foods in a photo. Default: 16.")
    ] = None,
    llm_url: LlmUrl = None,
    llm_model: LlmModel = None,
    llm_boxes: LlmBoxes = None,
    llm_grams: LlmGrams = False,
    llm_connections: LlmConnections = 4,
    fndds: Fndds = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the splits and the training.")] = 0,
    as_json: Json = False,
) -> None:
    """Train a model that needs only a photo, taught by point clouds where there are any. The same command resumes."""
    with running():
        from portion_toolkit.training import train
        from portion_toolkit.training.recipe import RECIPES, SIZES

        def chosen(value: object, usual: object = None) -> object:
            return None if value == usual else value

        options = {
            "--epochs": ("epochs", epochs),
            "--batch": ("batch", batch),
            "--accumulate": ("accumulate", accumulate),
            "--size": ("image_size", size and SIZES[size]),
            "--no-clouds": ("clouds", chosen(clouds, True)),
            "--heights": ("heights", chosen(heights, 0)),
            "--image-teacher": ("image_teacher", image_teacher),
            "--no-quantization-aware": ("quantization_aware", chosen(quantization_aware, True)),
            "--encoder": ("encoders", encoder and tuple(encoder))
            if recipe == "portionnet"
            else ("encoder", _one(encoder)),
            "--freeze-encoders": ("freeze_encoders", chosen(freeze_encoders, False)),
            "--name-encoder": ("name_encoder", name_encoder),
            "--slots": ("slots", slots),
            "--cloud": ("cloud", cloud),
            "--no-rgb": ("rgb", chosen(rgb, True)),
        }
        given: dict[str, Any] = {}
        for option, (setting, value) in options.items():
            if value is not None:
                if recipe not in _APPLIES.get(option, RECIPES):
                    raise InputError(f"{option} does not apply to the {recipe} recipe.")
                given[setting] = value
        detector = detector_for(llm_url, llm_model, llm_boxes, llm_connections, llm_grams)
        settings = RECIPES[recipe](seed=seed, **given)
        card = train(data, out, init=init, teacher=teacher, recipe=settings, detector=detector, fndds=fndds)
        if not is_main_process():
            return
        if as_json:
            print(card.model_dump_json(exclude={"seen": True, "foods": {"names"}}))
        else:
            if card.foods:
                show(f"The foods that it was asked about are {card.foods.trained_on}.")
            for split, error in card.error.items():
                guess = error.pmae_of_guessing_the_mean
                rows = [[name, f"{value:.1f}", f"{guess[name]:.1f}"] for name, value in error.pmae.items()]
                show("")
                rendered = f" ({error.rendered} rendered)" if error.rendered else ""
                show_table([f"PMAE % on {error.photos} {split} photos{rendered}", "model", "guessing the mean"], rows)
        if recipe == "mfp3d":
            suggest("portion-train", *data, "--teacher", out, "--out", "runs/phone")
        else:
            suggest("portion-export", out, "--target", "all")


def _one(encoders: list[str] | None) -> str | None:
    if encoders and len(encoders) > 1:
        raise InputError("Only portionnet takes more than one --encoder.")
    return encoders[0] if encoders else None


if __name__ == "__main__":  # for `torchrun -m`
    app()
