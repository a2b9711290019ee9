"""The options of `portion-train` that come from the table of recipes."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

import typer

from portion_toolkit.artifact.starters import STARTERS
from portion_toolkit.recipes.options import Option
from portion_toolkit.recipes.spec import IMAGENET, Spec
from portion_toolkit.recipes.table import RECIPES, recipes_taking

Command = TypeVar("Command", bound=Callable[..., None])

OPTIONS = {option.name: option for spec in RECIPES.values() for option in spec.options}


def _for_each(describe: Callable[[Spec], object]) -> str:
    """Such as "16", or "25 for a; 40 for b and c"."""
    groups: dict[object, list[str]] = {}
    for name, spec in RECIPES.items():
        groups.setdefault(describe(spec), []).append(name)
    if len(groups) == 1:
        return str(*groups)
    return "; ".join(f"{value} for {', '.join(names)}" for value, names in groups.items())


def _epochs(spec: Spec) -> str:
    if spec.fine_tuning_epochs:
        return f"{spec.fine_tuning_epochs} ({spec.epochs} from {IMAGENET})"
    return str(spec.epochs)


RecipeName: Any = Literal[tuple(RECIPES)]
RECIPE_HELP = (
    " ".join(f"{name}: {spec.summary}." for name, spec in RECIPES.items())
    + " Default: that of --init, or else the first that takes the teacher and the options given."
)
INIT_HELP = f"{', '.join(STARTERS)}, {IMAGENET} or a run folder. Default: {_for_each(lambda spec: spec.start)}."
TEACHER_HELP = "A run or a starter to distil. " + " ".join(
    f"{name}: one of {' or '.join(RECIPES[name].teachers)}." for name in recipes_taking("--teacher")
)
EPOCHS_HELP = f"Default: {_for_each(_epochs)}."
BATCH_HELP = f"Photos in one pass. Default: {_for_each(lambda spec: spec.settings.batch)}."
ACCUMULATE_HELP = f"Passes to a step, over all processes. Default: {_for_each(lambda spec: spec.settings.accumulate)}."


def with_recipe_options(command: Command) -> Command:
    """Show Typer every recipe's options in place of the command's `**options`."""
    signature = inspect.signature(command)
    *common, _ = signature.parameters.values()
    vars(command)["__signature__"] = signature.replace(parameters=[*common, *map(_parameter, OPTIONS.values())])
    return command


def _parameter(option: Option) -> inspect.Parameter:
    described = typer.Option(
        *[option.flag] if option.default is False else [],  # a switch that is off needs no --no- form
        help=f"{', '.join(recipes_taking(option.flag))}: {option.help}",
        min=option.min,
        max=option.max,
    )
    kind = option.kind | None if option.default is None else option.kind
    return inspect.Parameter(
        option.name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=Annotated[kind, described]
    )
