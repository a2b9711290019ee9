"""portion-train"""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from portion_toolkit.cli.shell import Json, example, new_app, running, show, show_table, suggest
from portion_toolkit.console import is_main_process
from portion_toolkit.errors import InputError

app = new_app()


@app.command(epilog=example("portion-train meals/labels.csv --out runs/mine"))
def main(
    data: Annotated[list[Path], typer.Argument(help="Dataset folders or CSVs.")],
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    recipe: Annotated[
        Literal["mobile", "portionnet"], typer.Option(help="The phone model, or the paper's large one.")
    ] = "mobile",
    init: Annotated[
        str | None,
        typer.Option(help="starter, imagenet or a run folder. Default: starter for mobile, imagenet for portionnet."),
    ] = None,
    teacher: Annotated[Path | None, typer.Option(help="A portionnet run to distil into mobile.")] = None,
    epochs: Annotated[
        int | None, typer.Option(min=1, help="Default: 40 for mobile, 260 from imagenet; 25 for portionnet.")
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
        typer.Option(help="portionnet: a timm model; repeat for several. Default: ViT-B/16, ResNet-18."),
    ] = None,
    freeze_encoders: Annotated[
        bool, typer.Option("--freeze-encoders", help="portionnet: cache the encoders' features, as a CPU can afford.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the splits and the training.")] = 0,
    as_json: Json = False,
) -> None:
    """Train a model that needs only a photo, taught by point clouds where there are any. The same command resumes."""
    with running():
        from portion_toolkit.training import MobileRecipe, PortionNetRecipe, train
        from portion_toolkit.training.recipe import SIZES

        if size and recipe != "mobile":
            raise InputError(f"--size does not apply to the {recipe} recipe.")
        kind = MobileRecipe if recipe == "mobile" else PortionNetRecipe
        options: dict[str, Any] = {
            "epochs": epochs,
            "image_size": size and SIZES[size],
            "heights": heights,
            "batch": batch,
            "accumulate": accumulate,
            "image_teacher": image_teacher,
            "encoders": tuple(encoder or ()),
            "freeze_encoders": freeze_encoders,
        }
        given = {name: value for name, value in options.items() if value}
        given |= {} if quantization_aware else {"quantization_aware": False}
        if foreign := given.keys() - {field.name for field in fields(kind)}:
            option = "encoder" if "encoders" in foreign else min(foreign).replace("_", "-")
            raise InputError(f"--{option} does not apply to the {recipe} recipe.")
        card = train(data, out, init=init, teacher=teacher, recipe=kind(clouds=clouds, seed=seed, **given))
        if not is_main_process():
            return
        if as_json:
            print(card.model_dump_json(exclude={"seen"}))
        else:
            for split, error in card.error.items():
                guess = error.pmae_of_guessing_the_mean
                rows = [[name, f"{value:.1f}", f"{guess[name]:.1f}"] for name, value in error.pmae.items()]
                show("")
                rendered = f" ({error.rendered} rendered)" if error.rendered else ""
                show_table([f"PMAE % on {error.photos} {split} photos{rendered}", "model", "guessing the mean"], rows)
        suggest("portion-export", out, "--target", "all")


if __name__ == "__main__":  # for `torchrun -m`
    app()
