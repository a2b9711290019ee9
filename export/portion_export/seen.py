"""The hashes of the photos that a model has seen. They lie beside an exported file, since the file goes into an app."""

from pathlib import Path

from portion_toolkit.artifact.card import Card, Seen
from portion_toolkit.io.files import checksum

SEEN = "seen.json"


def seen_checksum(seen: Seen) -> str | None:
    """It ties a file to its list, and tells nothing of any one photo."""
    return checksum([seen.model_dump_json().encode()]) if seen.train or seen.val else None


def write_seen(seen: Seen, folder: Path) -> None:
    (folder / SEEN).write_text(seen.model_dump_json(), encoding="utf-8")


def restore_seen(card: Card, folder: Path) -> None:
    """A list that is missing, damaged or another model's leaves the card as one that `lacks_seen`."""
    if not (card.exported and card.lacks_seen):
        return
    try:
        seen = Seen.model_validate_json((folder / SEEN).read_bytes())
    except (OSError, ValueError):
        return
    if seen_checksum(seen) == card.exported.seen_sha256:
        card.seen = seen
