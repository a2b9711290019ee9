"""Closed surfaces with exact volumes: generated pieces of food, and users' scans."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image

from portion_toolkit.data.point_clouds.cloud import check_metres
from portion_toolkit.data.point_clouds.scan import SUFFIXES, read_scan
from portion_toolkit.errors import InputError
from portion_toolkit.io.listing import find_files
from portion_toolkit.rendering.foods import Food


@dataclass(frozen=True)
class Shape:
    points: np.ndarray  # [V, 3]
    faces: np.ndarray  # [F, 3]
    colours: np.ndarray  # linear RGB: [V, 3], or a picture [H, W, 3] that `uv` points into
    uv: np.ndarray | None = None

    @property
    def triangles(self) -> np.ndarray:
        return self.points[self.faces]

    @property
    def volume(self) -> float:
        return abs(float(np.linalg.det(self.triangles - self.points.mean(0)).sum())) / 6

    def turned(self, angle: float, scale: float = 1.0) -> "Shape":
        cos, sin = np.cos(angle), np.sin(angle)
        return replace(self, points=scale * self.points @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]))


def joined(shapes: list[Shape]) -> Shape:
    """They are all coloured by vertex, or all share one picture."""
    starts = np.cumsum([0, *(len(shape.points) for shape in shapes[:-1])])
    points = np.concatenate([shape.points for shape in shapes])
    faces = np.concatenate([shape.faces + start for shape, start in zip(shapes, starts, strict=True)])
    if (uv := shapes[0].uv) is not None:
        return Shape(points, faces, shapes[0].colours, np.tile(uv, (len(shapes), 1)))
    return Shape(points, faces, np.concatenate([shape.colours for shape in shapes]))


@cache
def sphere(rings: int) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors [V, 3] and triangles [F, 3]."""
    around = 2 * rings
    down, turn = np.meshgrid(np.linspace(1e-5, np.pi - 1e-5, rings), np.arange(around) * np.pi / rings, indexing="ij")
    points = np.stack([np.sin(down) * np.cos(turn), np.sin(down) * np.sin(turn), np.cos(down)], -1).reshape(-1, 3)
    a = np.arange((rings - 1) * around)
    b = a - a % around + (a + 1) % around
    return points, np.concatenate([np.stack([a, a + around, b], 1), np.stack([b, a + around, b + around], 1)])


def noise(random: Generator, points: np.ndarray, frequency: float) -> np.ndarray:
    """A smooth random field of about unit variance."""
    return np.sin(points @ random.normal(0, frequency, (3, 18)) + random.uniform(0, 7, 18)).sum(1) / 3


def serving(random: Generator, food: Food, share: float) -> list[Shape]:
    """The pieces of one food, for a dish that has room for this `share` of a full serving."""
    count = max(1, round(random.uniform(food.pieces[0] - 0.5, food.pieces[1] + 0.5) * share))
    radii = np.array(food.radii) * np.exp(food.varies * (random.normal() + 0.7 * random.normal(size=3)).clip(-2, 2))
    colour = np.array(food.colour) * np.exp(random.normal(0, 0.12, 3))
    unit, faces = sphere(int(np.clip(7 * radii.max(), 8, 32)))
    rounded_box, pieces = unit / np.linalg.norm(unit, 2 / food.boxy, axis=1, keepdims=True), []
    for _ in range(count):
        points = rounded_box * np.exp(food.lumpy * noise(random, unit, 2))[:, None]
        points *= radii * random.uniform(0.85, 1.15)
        shade = food.mottled * (0.7 * noise(random, points, 0.8) + 0.5 * noise(random, points, 4))
        pieces.append(Shape(points, faces, colour * np.exp(shade[:, None] * [0.6, 0.9, 1.0])))
    return pieces


def find_scans(folder: Path) -> dict[str, Path]:
    """By name: that of the file's folder if it is alone in one below `folder`, else its own."""
    found = find_files(folder, SUFFIXES)
    if not found:
        raise InputError(f"{folder} holds no PLY, OBJ, GLB or glTF file.")
    parents = [path.parent for path in found]
    scans = {}
    for path in found:
        name = path.parent if path.parent != folder and parents.count(path.parent) == 1 else path.with_suffix("")
        scans[name.relative_to(folder).as_posix()] = path
    return scans


def load_scan(path: Path) -> Shape:
    import trimesh

    mesh = read_scan(path, textures=True)
    if not isinstance(mesh, trimesh.Trimesh):
        raise InputError(f"{path} has points but no faces, so it cannot be rendered.")
    check_metres(mesh.extents.max(), path)
    # A texture's seams split vertices that are one in space. Closed, the surface runs along each edge once each way.
    edges = np.unique(mesh.vertices.round(7), axis=0, return_inverse=True)[1][mesh.edges]
    if not np.array_equal(np.sort(edges @ [len(edges), 1]), np.sort(edges @ [1, len(edges)])):
        raise InputError(f"{path} is not a closed surface, so it has no volume. Fill its holes first.")
    points, faces = 100 * (mesh.vertices - mesh.bounds.mean(0)), np.asarray(mesh.faces)
    if mesh.extents[2] > 1.5 * mesh.extents.min():  # it would fall over, as a cake saved with y up would
        points = np.roll(points, 2 - mesh.extents.argmin(), 1)
    visual = mesh.visual
    if isinstance(visual, trimesh.visual.TextureVisuals):
        picture = getattr(visual.material, "baseColorTexture", None) or getattr(visual.material, "image", None)
        if picture and visual.uv is not None:
            return Shape(points, faces, linear(picture), np.array([0, 1]) + visual.uv * [1, -1])
        return Shape(points, faces, np.tile((visual.material.main_color[:3] / 255) ** 2.2, (len(points), 1)))
    assert visual is not None
    return Shape(points, faces, (visual.vertex_colors[:, :3] / 255) ** 2.2)


def linear(picture: Image.Image) -> np.ndarray:
    picture = picture.convert("RGB")
    picture.thumbnail((768, 768))
    return (np.asarray(picture, np.float32) / 255) ** 2.2
