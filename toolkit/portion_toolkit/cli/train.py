"""portion-train"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from portion_toolkit.cli import recipes
from portion_toolkit.cli.foods import Fndds, LlmBoxes, LlmConnections, LlmGrams, LlmModel, LlmUrl, detector_for
from portion_toolkit.cli.shell import Json, example, new_app, running, show, show_table, suggest
from portion_toolkit.io.console import is_main_process, note
from portion_toolkit.recipes.spec import IMAGENET, Spec
from portion_toolkit.recipes.table import RECIPES, check_flags, students_of

if TYPE_CHECKING:
    from portion_toolkit.artifact.card import Card

app = new_app()


@app.command(epilog=example("portion-train meals/labels.csv --out runs/mine"))
@recipes.with_recipe_options
def main(
    data: Annotated[list[Path], typer.Argument(help="Dataset folders or label sheets.")],
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    recipe: Annotated[recipes.RecipeName | None, typer.Option(help=recipes.RECIPE_HELP)] = None,
    init: Annotated[str | None, typer.Option(help=recipes.INIT_HELP)] = None,
    teacher: Annotated[Path | None, typer.Option(help=recipes.TEACHER_HELP)] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help=recipes.EPOCHS_HELP)] = None,
    batch: Annotated[int | None, typer.Option(min=1, help=recipes.BATCH_HELP)] = None,
    accumulate: Annotated[int | None, typer.Option(min=1, help=recipes.ACCUMULATE_HELP)] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the splits and the training.")] = 0,
    as_json: Json = False,
    llm_url: LlmUrl = None,
    llm_model: LlmModel = None,
    llm_boxes: LlmBoxes = None,
    llm_grams: LlmGrams = False,
    llm_connections: LlmConnections = 4,
    fndds: Fndds = None,
    **options: Any,
) -> None:
    """Fine-tune a starter on your photos, or train another model. The same command resumes."""
    with running():
        from portion_toolkit.training.run import choose_recipe, flags_for, train

        given = {name: value for name, value in options.items() if value != recipes.OPTIONS[name].default}
        detector = detector_for(llm_url, llm_model, llm_boxes, llm_connections, llm_grams)
        flags = [recipes.OPTIONS[name].flag for name in given] + flags_for(teacher, detector, fndds)
        spec = RECIPES[recipe] if recipe else choose_recipe(init, flags, teacher)
        check_flags(spec, flags)
        if not recipe:
            note(f"Recipe: {spec.name}.")
        common = {"epochs": epochs, "batch": batch, "accumulate": accumulate, "seed": seed}
        settings: dict[str, Any] = {name: value for name, value in common.items() if value is not None}
        settings |= _settings(spec, given, from_model=(init or spec.start) != IMAGENET)
        card = train(
            data, out, init=init, teacher=teacher, recipe=spec.settings(**settings), detector=detector, fndds=fndds
        )
        if not is_main_process():
            return
        if as_json:
            print(card.model_dump_json(exclude={"seen": True, "foods": {"names"}}))
        else:
            _show_error(card)
        if spec.exports:
            suggest("portion-export", out, "--target", "all")
        elif students_of(spec.name):
            suggest("portion-train", *data, "--teacher", out, "--out", "runs/phone")


def _settings(spec: Spec, given: dict[str, Any], from_model: bool) -> dict[str, Any]:
    settings = {}
    for option in spec.options:
        if option.name in given:
            settings[option.setting or option.name] = option.convert(given[option.name])
            if option.fixed_by_init and from_model:
                note(f"{option.flag} has no effect: the model that the run starts from keeps its own.")
    return settings


def _show_error(card: "Card") -> None:
    if card.foods:
        show(f"The foods that it was asked about are {card.foods.trained_on}.")
    for split, error in ((split, each) for split, both in card.error.items() for each in both.by_kind_of_label):
        guess = error.pmae_of_guessing_the_mean
        rows = [[name, f"{value:.1f}", f"{guess[name]:.1f}"] for name, value in error.pmae.items()]
        rendered = f" ({error.rendered} rendered)" if error.rendered else ""
        show("\nAgainst a model's labels, not weighed ones:" if error.model_labelled else "")
        show_table([f"PMAE % on {error.photos} {split} photos{rendered}", "model", "guessing the mean"], rows)


if __name__ == "__main__":  # for `torchrun -m`
    app()
