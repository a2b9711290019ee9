"""Which of an image-to-3D tool's meshes is whose."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from portion_toolkit.data import Sample
from portion_toolkit.data.point_clouds.scan import SUFFIXES
from portion_toolkit.errors import InputError

# Beside the photo's name: a file, or the folder that TripoSR was told to write in.
_ENDINGS = [stem + suffix for stem in ("", "/mesh", "/0/mesh") for suffix in SUFFIXES]


def with_meshes(samples: Sequence[Sample], folder: Path) -> list[Sample]:
    """`folder` is laid out as the photos are, below the folder that holds them all. Such a mesh has no scale."""
    root = os.path.commonpath([sample.photo.absolute().parent for sample in samples])
    names = [sample.photo.absolute().relative_to(root).with_suffix("") for sample in samples]
    meshes = [next((p for end in _ENDINGS if (p := folder / f"{name}{end}").is_file()), None) for name in names]
    if not any(meshes):
        raise InputError(f"{folder} has no mesh for any photo. That of the first would be {folder / names[0]}.obj.")
    return [
        replace(sample, cloud=mesh, cloud_is_metric=False, depth=None)
        for sample, mesh in zip(samples, meshes, strict=True)
    ]
