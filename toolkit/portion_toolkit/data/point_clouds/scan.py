"""Clouds from scans and meshes."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from portion_toolkit.data.point_clouds.cloud import POINTS, Cloud, Floats, make_cloud
from portion_toolkit.data.point_clouds.declared import check_scan
from portion_toolkit.errors import InputError

if TYPE_CHECKING:
    import trimesh

SUFFIXES = (".ply", ".obj", ".glb", ".gltf")
_Y_UP = np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])


def read_scan(path: Path, *, textures: bool = False) -> "trimesh.Trimesh | trimesh.PointCloud":
    """All of a file's parts as one, with z up."""
    import trimesh

    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise InputError(f"{path} is not a PLY, OBJ, GLB or glTF file.")
    try:
        check_scan(path)
        scene = trimesh.load_scene(path, skip_materials=not textures, process=False)
        parts = (scene.apply_transform(_Y_UP) if suffix.startswith(".gl") else scene).dump()
        if meshes := [part for part in parts if isinstance(part, trimesh.Trimesh) and len(part.faces)]:
            mesh = meshes[0] if len(meshes) == 1 else cast(trimesh.Trimesh, trimesh.util.concatenate(meshes))
            if not 0 < mesh.area < np.inf:
                raise ValueError("its faces have no area")
            return mesh
        if not (points := [part.vertices for part in parts if hasattr(part, "vertices")]):
            raise ValueError("it holds no points")
        return trimesh.PointCloud(np.concatenate(points))
    except InputError:
        raise
    except Exception as error:  # trimesh's parsers raise whatever a damaged file leads to
        raise InputError(f"{path} cannot be read as a scan: {str(error) or type(error).__name__}.") from None


def from_scan(path: Path, metric: bool) -> Cloud:
    return _from_scan(path.absolute(), metric, path.stat().st_ctime_ns)


@lru_cache(256)
def _from_scan(path: Path, metric: bool, _changed: int) -> Cloud:
    """Many photos can share one scan."""
    scan = read_scan(path)
    points = on_surface(scan.triangles, POINTS) if hasattr(scan, "triangles") else np.asarray(scan.vertices)
    return make_cloud(points, metric, path)


def on_surface(triangles: Floats, count: int) -> Floats:
    """Points spread evenly by area over triangles [F, 3, 3]."""
    random = np.random.default_rng(0)
    area = np.linalg.norm(np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]), axis=1)
    chosen = np.searchsorted(area.cumsum(), (np.arange(count) + 0.5) / count * area.sum())
    return np.einsum("nk,nkd->nd", random.dirichlet([1, 1, 1], count), triangles[chosen])


def as_ply(points: Floats) -> bytes:
    import trimesh

    return trimesh.PointCloud(points).export(file_type="ply")
