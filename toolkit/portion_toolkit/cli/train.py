"""portion-train"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from portion_toolkit.cli.shell import Json, example, new_app, running, show, show_table, suggest

app = new_app()


@app.command(epilog=example("portion-train meals/labels.csv --out runs/mine"))
def main(
    data: Annotated[list[Path], typer.Argument(help="Dataset folders or CSVs.")],
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    recipe: Annotated[Literal["mobile"], typer.Option(help="The kind of model.")] = "mobile",
    init: Annotated[
        str, typer.Option(help="The weights to start from: starter, imagenet or a run folder.")
    ] = "starter",
    epochs: Annotated[int | None, typer.Option(min=1, help="Default: 40, or 260 from imagenet.")] = None,
    image_teacher: Annotated[str | None, typer.Option(help="A timm ViT to distil. Default: DINOv2-S.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the splits and the training.")] = 0,
    as_json: Json = False,
) -> None:
    """Train a phone model: distil an image teacher into it, fit for int8. The same command resumes a run."""
    with running():
        from portion_toolkit.training import MobileRecipe, train

        settings = MobileRecipe(epochs=epochs, image_teacher=image_teacher or MobileRecipe.image_teacher, seed=seed)
        card = train(data, out, init=init, recipe=settings)
        if as_json:
            print(card.model_dump_json(exclude={"seen"}))
        else:
            for split, error in card.error.items():
                guess = error.pmae_of_guessing_the_mean
                rows = [[name, f"{value:.1f}", f"{guess[name]:.1f}"] for name, value in error.pmae.items()]
                show("")
                show_table([f"PMAE % on {error.photos} {split} photos", "model", "guessing the mean"], rows)
        suggest("portion-export", out, "--target", "all")
