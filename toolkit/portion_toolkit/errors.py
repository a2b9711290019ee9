"""The one exception that means "the input is wrong" rather than "the program is"."""

from collections.abc import Sequence
from importlib.util import find_spec

_FAULTS_SHOWN = 10


class InputError(Exception):
    """A file, folder or option cannot be used. The message names the cause; commands print it and exit 2."""


def listed(heading: str, faults: Sequence[str]) -> str:
    """A message with a line for each of the first few faults."""
    more = [f"and {len(faults) - _FAULTS_SHOWN} more rows"] if len(faults) > _FAULTS_SHOWN else []
    return "\n  ".join([heading, *faults[:_FAULTS_SHOWN], *more])


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise InputError(f'This needs {module}. Install it with: pip install "portion-toolkit[{extra}]"')
