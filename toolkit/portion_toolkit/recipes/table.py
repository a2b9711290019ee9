"""The table of recipes."""

from collections.abc import Callable, Collection
from pkgutil import resolve_name

from portion_toolkit.errors import InputError
from portion_toolkit.recipes.spec import Spec

# The first is the default.
_SPECS = (
    "portion_toolkit.training.foodmap.recipe:SPEC",
    "portion_toolkit.training.mobile.recipe:SPEC",
    "portion_toolkit.papers.portionnet.recipe:SPEC",
    "portion_toolkit.papers.geoportion.recipe:SPEC",
    "portion_toolkit.papers.mfp3d.recipe:SPEC",
)
RECIPES: dict[str, Spec] = {spec.name: spec for spec in map(resolve_name, _SPECS)}


def spec_of(name: str) -> Spec:
    if name not in RECIPES:
        raise InputError(f"This release has no {name} recipe, only {', '.join(RECIPES)}. A later one may have it.")
    return RECIPES[name]


def names_where(test: Callable[[Spec], object]) -> list[str]:
    return [name for name, spec in RECIPES.items() if test(spec)]


def first_taking(flags: Collection[str]) -> Spec:
    """The first recipe that takes all these options."""
    if names := names_where(lambda spec: spec.flags.issuperset(flags)):
        return RECIPES[names[0]]
    takers = "; ".join(f"{flag} is for {' and '.join(recipes_taking(flag))}" for flag in flags)
    raise InputError(f"No recipe takes all these options: {takers}.")


def students_of(name: str) -> list[str]:
    """The recipes that take a run of this one as their teacher."""
    return names_where(lambda spec: name in spec.teachers)


def recipes_taking(flag: str) -> list[str]:
    return names_where(lambda spec: flag in spec.flags)


def check_flags(spec: Spec, flags: Collection[str]) -> None:
    for flag in flags:
        if flag not in spec.flags:
            takers = " and ".join(recipes_taking(flag))
            raise InputError(f"{flag} does not apply to the {spec.name} recipe, only to {takers}.")
