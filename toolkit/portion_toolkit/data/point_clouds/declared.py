"""What a scan's file says that it holds, checked before anything is allocated for it."""

import json
import re
from functools import partial
from pathlib import Path

from portion_toolkit.io.files import check_size

MAX_BYTES = 1_000_000_000
MAX_POINTS = 20_000_000  # and as many faces
_MAX_PARTS = 1000
_HEAD = 1 << 16


def check_scan(path: Path) -> None:
    """Raises ValueError, or whatever a damaged header leads to."""
    check_size(path, MAX_BYTES)
    if (suffix := path.suffix.lower()) == ".ply":
        _check_ply(path)
    elif suffix == ".obj":
        _count_lines(path)
    else:
        _check_gltf(path)


def _check_ply(path: Path) -> None:
    with path.open("rb") as file:
        header, end, _ = file.read(_HEAD).partition(b"end_header")
    if not end:
        raise ValueError("it has no PLY header")
    counts = [int(count) for count in re.findall(rb"^\s*element\s+\S+\s+(\S+)", header, re.MULTILINE)]
    _at_most(max(counts, default=0))
    if b"ascii" in header.splitlines()[1] and _count_lines(path) < len(header.splitlines()) + sum(counts):
        raise ValueError("it is cut short")


def _count_lines(path: Path) -> int:
    """Refuses too many."""
    with path.open("rb") as file:
        blocks = iter(partial(file.read, 1 << 20), b"")
        lines = 1 + sum(max(block.count(b"\n"), block.count(b"\r")) for block in blocks)
    if lines > 2 * MAX_POINTS:
        raise ValueError(f"it has more than {2 * MAX_POINTS:,} lines")
    return lines


def _check_gltf(path: Path) -> None:
    """An array may be declared with no data, and one mesh may be placed many times."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(20)[12:16], "little") if path.suffix.lower() == ".glb" else MAX_BYTES
        scene = json.loads(file.read(min(length, path.stat().st_size)))
    nodes, counts = scene.get("nodes", []), [accessor["count"] for accessor in scene.get("accessors", [])]
    meshes = [mesh["primitives"] for mesh in scene.get("meshes", [])]
    placed = [meshes[node["mesh"]] for node in nodes if "mesh" in node]
    if max(len(nodes), sum(map(len, meshes)), sum(map(len, placed))) > _MAX_PARTS:
        raise ValueError(f"it has more than {_MAX_PARTS:,} parts")
    for each in (meshes, placed):
        _at_most(sum(counts[part["attributes"]["POSITION"]] for mesh in each for part in mesh))
        _at_most(sum(counts[part["indices"]] // 3 for mesh in each for part in mesh if "indices" in part))
    _at_most(sum(counts) // 8)  # a point has a few attributes, and a face three corners
    for buffer in scene.get("buffers", []):
        if not (uri := buffer.get("uri", "data:")).startswith("data:") and (path.parent / uri).exists():
            check_size(path.parent / uri, MAX_BYTES)


def _at_most(count: int) -> None:
    if count > MAX_POINTS:
        raise ValueError(f"it declares more than {MAX_POINTS:,} points or faces")
