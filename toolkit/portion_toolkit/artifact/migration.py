"""Cards of formats 1 and 2, whose outputs were known by their names alone."""

from typing import Any

_UNITS = {"g": "g", "ml": "mL", "kcal": "kcal"}
_ENDS = {"low": "lower_bound", "high": "upper_bound"}
_NAMED = {
    "class_scores": {"kind": "class_scores"},
    "refusal": {"kind": "refusal"},
    "mass_map": {"kind": "amount_map", "unit": "g", "of": "mass_g"},
    "food_mass_g": {"kind": "slot_amounts", "unit": "g", "of": "mass_g"},
    "ownership": {"kind": "ownership"},
}


def with_kinds(card: dict[str, Any]) -> dict[str, Any]:
    """The card in format 3. What is damaged in it is left for validation to name."""
    declared = dict(_NAMED)
    try:
        for quantity in card["means"]:
            unit = _UNITS.get(quantity.rpartition("_")[2], "")
            declared[quantity] = {"kind": "amount", "unit": unit}
            for end, kind in _ENDS.items():
                declared[f"{quantity}_{end}"] = {"kind": kind, "unit": unit, "of": quantity}
        outputs = [port | declared.get(port["name"], {}) for port in card["outputs"]]
    except (KeyError, TypeError, AttributeError):
        return card
    return card | {"format_version": 3, "outputs": outputs}
