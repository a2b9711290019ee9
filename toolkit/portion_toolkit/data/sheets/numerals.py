"""Numbers as spreadsheets write them, with a decimal point or a decimal comma."""

import re
from collections.abc import Iterable

_SPACES = " \u00a0\u202f'\u2019"  # between thousands
_FORMS = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{other}{_SPACES}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_PLAIN = {mark: str.maketrans(mark, ".", other + _SPACES) for mark, other in (".,", ",.")}
_UNIT = re.compile(r"(?<=[\d\s])([^\W\d_]+|cm3)$")


def readings(text: str) -> dict[str, float]:
    """The number, by each decimal mark with which it is one: "1,234" has two values, and "12,5" one."""
    return {mark: float(text.translate(_PLAIN[mark])) for mark, form in _FORMS.items() if form.fullmatch(text)}


def without_unit(text: str) -> tuple[str, str]:
    unit = None if text[-1:].isdigit() and not text.endswith("m3") else _UNIT.search(text[-12:])
    return (text.removesuffix(unit[0]).rstrip(), unit[0].lower()) if unit else (text, "")


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Those that some cell can only be read with."""
    return {next(iter(found)) for cell in set(cells) if len(found := readings(without_unit(cell)[0])) == 1}
