"""Telling a whole JPEG that lacks its end marker, as some cameras write it, from one that is cut short."""

import hashlib
import io
import re
from collections.abc import Iterator
from pathlib import Path

from PIL.JpegImagePlugin import JpegImageFile

_END = b"\xff\xd9"
_SEGMENT = re.compile(rb"\xff([^\x00\x01\xd0-\xd9\xff])(..)", re.DOTALL)  # a marker, and the length that follows it
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")
_FRAMES = {0xC0, 0xC1, 0xC2}
_PROGRESSIVE = 0xC2
_SCAN = 0xDA
_FILLERS = (bytes(254), bytes(range(254, 0, -1)))


def supply_end_marker(image: JpegImageFile, path: Path) -> None:
    """Give the decoder the marker if it runs out of a file that is whole. Other files pay nothing for this."""
    file = image.fp
    assert file is not None
    supplied = False

    def read(count: int) -> bytes:
        nonlocal supplied
        if (data := file.read(count)) or supplied:
            return data
        supplied = True
        return _END if _is_whole(path.read_bytes()) else b""

    vars(image)["load_read"] = read  # Pillow's own switch is for the whole process, and takes any truncated file


def _is_whole(content: bytes) -> bool:
    """It has every scan, and whatever follows the last one changes no pixel."""
    content = content.removesuffix(b"\xff")
    segments = list(_segments(content))
    if not _has_every_scan(segments):
        return False
    # A decoder that waits for a restart marker skips all else.
    restart = bytes([0xFF, 0xD0 + len(_RESTART.findall(content, segments[-1][2])) % 8])
    return len({_digest(content + filler + restart + filler + _END) for filler in _FILLERS}) == 1


def _segments(content: bytes) -> Iterator[tuple[int, bytes, int]]:
    """Each one's marker, its body and where that ends."""
    end = 0
    while found := _SEGMENT.search(content, end):
        end = found.start(2) + max(2, int.from_bytes(found[2]))
        yield found[1][0], content[found.end() : end], end


def _has_every_scan(segments: list[tuple[int, bytes, int]]) -> bool:
    """Between them, the scans must give the last bit of all 64 coefficients of each component."""
    wanted: set[tuple[int, int]] = set()
    given: set[tuple[int, int]] = set()
    progressive = False
    for marker, body, _ in segments:
        if marker in _FRAMES:
            wanted = {(component, n) for component in body[6::3] for n in range(64)}
            progressive = marker == _PROGRESSIVE
        elif marker == _SCAN and len(body) >= 6:
            first, last, bits = body[-3:] if progressive else (0, 63, 0)
            if bits % 16 == 0:
                given |= {(component, n) for component in body[1:-3:2] for n in range(first, last + 1)}
    return bool(wanted) and wanted <= given


def _digest(content: bytes) -> bytes:
    with JpegImageFile(io.BytesIO(content)) as image:
        return hashlib.sha256(image.tobytes()).digest()
