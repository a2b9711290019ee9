"""The list of a run's validation and test photos, which the gate compares on."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from portion_toolkit.artifact.run_folder import HELD_OUT
from portion_toolkit.data.sample import Sample
from portion_toolkit.errors import InputError
from portion_toolkit.io.console import note
from portion_toolkit.io.files import write_text
from portion_toolkit.io.photo import fingerprint

_SAMPLES = TypeAdapter(list[Sample])


def write_held_out(run: Path, samples: Sequence[Sample]) -> None:
    write_text(run / HELD_OUT, _SAMPLES.dump_json([sample.absolute() for sample in samples]).decode())


def listed_held_out(run: Path) -> list[Sample]:
    """The run's validation and test photos, as they were when it finished."""
    if not (run / HELD_OUT).is_file():
        return []
    try:
        return _SAMPLES.validate_json((run / HELD_OUT).read_bytes())
    except ValidationError:
        raise InputError(f"{run / HELD_OUT} is damaged. Name the photos with --data instead.") from None


def read_held_out(run: Path) -> list[Sample]:
    """Those that are still on this machine and unchanged."""
    listed = listed_held_out(run)
    present = [
        sample for sample in listed if sample.photo.is_file() and fingerprint(sample.photo) == sample.fingerprint
    ]
    if gone := len(listed) - len(present):
        note(f"{gone} of the run's {len(listed)} held-out photos have moved or changed. --data can point to them.")
    return present
