"""Put a dish on a table, light it and photograph it by hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import mitsuba as mi
import numpy as np
from numpy.random import Generator
from PIL import Image

from portion_toolkit.io.photo import Size
from portion_toolkit.rendering.shapes import Shape, noise

mi.set_variant("scalar_rgb")  # the others need LLVM or CUDA, and compile each new scene

TABLES = [(0.3, 0.15, 0.06), (0.45, 0.44, 0.42), (0.06, 0.06, 0.07), (0.5, 0.38, 0.24), (0.2, 0.25, 0.3)]


@dataclass(frozen=True)
class View:
    photo: Image.Image
    depth: np.ndarray  # along the camera's axis; 0 where nothing is
    mask: np.ndarray  # each pixel's food, counted from 1
    focal_px: float
    frame_width: float


def photograph(
    random: Generator,
    plate: Shape,
    foods: Sequence[Shape],
    tables: Sequence[np.ndarray],
    size: Size,
    samples: int,
    close: bool,
) -> View:
    """A `close` camera is nearer, and is often held level with the table, before a wall."""
    frame_width, focal = random.uniform(*((24, 44) if close else (36, 50))), random.uniform(0.72, 0.95)
    tilt, bearing = np.radians(45 * random.random() ** 1.5), random.uniform(0, 7)
    if low := close and random.random() < 0.4:
        tilt = np.radians(random.uniform(60, 81))
    towards = np.array([np.cos(bearing), np.sin(bearing), 0])
    axis = np.sin(tilt) * towards - [0, 0, np.cos(tilt)]
    aim = np.array([*random.normal(0, 1.2, 2), 0])
    eye = aim - focal * frame_width * axis
    pose = mi.ScalarTransform4f().look_at(eye, aim, towards + np.array([*random.normal(0, 0.1, 2), 0]))

    def sensor(pixel: str, sampler: dict[str, Any]) -> Any:
        film = {"type": "hdrfilm", "width": size[0], "height": size[1], "rfilter": {"type": pixel}}
        fov = np.degrees(2 * np.arctan(0.5 / focal))
        return mi.load_dict({"type": "perspective", "fov": fov, "to_world": pose, "film": film, "sampler": sampler})

    light, lamp = (
        random.uniform(0.7, 1.2) * np.exp(random.normal(0, 0.08) * np.array([1, 0, -1])),
        random.uniform(0.3, 0.8),
    )
    meshes = [mesh(food, random.uniform(0.3, 0.7)) for food in foods]
    scene = mi.load_dict(
        {
            "type": "scene",
            "sky": {
                "type": "constant",
                "radiance": {"type": "rgb", "value": list((1 - lamp) * light)},
                "sampling_weight": 0.0,  # bounces find it anyway, and aiming at it only adds noise
            },
            "lamp": {
                "type": "directional",
                "direction": [*random.normal(0, 0.5, 2), -1],
                "irradiance": {"type": "rgb", "value": list(3 * lamp * light)},
            },
            "table": _table(random, tables),
            **({"wall": _wall(random, tables, towards)} if low else {}),
            "plate": mesh(plate, random.uniform(0.35, 0.6)),
            **{f"food{n}": each for n, each in enumerate(meshes)},
        }
    )
    tracer = mi.load_dict({"type": "path", "max_depth": 3})
    linear = mi.render(scene, sensor=sensor("tent", {"type": "multijitter"}), integrator=tracer, spp=samples)
    # One ray through the middle of each pixel, so that no depth or mask is a blend of two surfaces.
    prober = mi.load_dict({"type": "aov", "aovs": "at:position,on:shape_index"})
    hits = np.array(
        mi.render(scene, sensor=sensor("box", {"type": "stratified", "jitter": False}), integrator=prober, spp=1)
    )
    numbers = np.array([0, *(meshes.index(shape) + 1 if shape in meshes else 0 for shape in scene.shapes())], np.uint8)
    index = hits[..., 3].round().astype(int)
    depth = np.where(index > 0, (hits[..., :3] - eye) @ axis, 0)
    photo = Image.fromarray(np.array(mi.util.convert_to_bitmap(linear)))
    return View(photo, depth, numbers[index], focal * size[0], frame_width)


def mesh(shape: Shape, roughness: float) -> Any:
    painted = shape.uv is not None
    colour = _bitmap(shape.colours) if painted else {"type": "mesh_attribute", "name": "vertex_color"}
    surface = {"type": "principled", "base_color": colour, "roughness": roughness, "specular": 0.25}
    surface["diffuse_reflectance_sampling_rate"] = 8.0  # most of the light is diffuse, so this cuts noise
    properties = mi.Properties()
    properties["bsdf"] = mi.load_dict({"type": "twosided", "surface": surface})
    made = mi.Mesh("mesh", len(shape.points), len(shape.faces), properties, True, painted)
    if not painted:
        made.add_attribute("vertex_color", 3, shape.colours.clip(0, 1).astype(np.float32).ravel().tolist())
    data = mi.traverse(made)
    data["vertex_positions"] = shape.points.astype(np.float32).ravel()
    data["faces"] = shape.faces.astype(np.uint32).ravel()
    if shape.uv is not None:
        data["vertex_texcoords"] = shape.uv.astype(np.float32).ravel()
    data.update()
    return made


def _table(random: Generator, tables: Sequence[np.ndarray]) -> dict[str, Any]:
    if tables:
        texture = tables[int(random.integers(len(tables)))] * random.uniform(0.6, 1)
    else:
        x, y = np.meshgrid(np.linspace(0, 1, 128), np.linspace(0, random.uniform(1, 6), 128))
        grain = noise(random, np.stack([x, y, 0 * x], -1).reshape(-1, 3), 12).reshape(128, 128, 1)
        colour = np.array(TABLES[random.integers(len(TABLES))]) * np.exp(random.normal(0, 0.2, 3))
        texture = colour * np.exp(random.uniform(0.02, 0.25) * grain)
    repeats = mi.ScalarTransform3f().scale(random.uniform(5, 10))
    return {
        "type": "rectangle",
        "to_world": mi.ScalarTransform4f().rotate([0, 0, 1], random.uniform(0, 180)).scale(200),
        "bsdf": {"type": "diffuse", "reflectance": _bitmap(texture) | {"wrap_mode": "mirror", "to_uv": repeats}},
    }


def _wall(random: Generator, tables: Sequence[np.ndarray], towards: np.ndarray) -> dict[str, Any]:
    wall, at = _table(random, tables if random.random() < 0.5 else []), towards * random.uniform(18, 45)
    return wall | {"to_world": mi.ScalarTransform4f().look_at(at, [0, 0, 0], [0, 0, 1]).scale([200, 40, 1])}


def _bitmap(colours: np.ndarray) -> dict[str, Any]:
    return {"type": "bitmap", "bitmap": mi.Bitmap(colours.clip(0, 1).astype(np.float32)), "raw": True}
