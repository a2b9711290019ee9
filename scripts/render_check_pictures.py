"""Render the plates that the gate uses when it has no real photos. Needs the `render` extra.

    python scripts/render_check_pictures.py export/portion_export/check_pictures

Every shape and texture is generated here, so the pictures carry no one else's licence.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mitsuba as mi
import numpy as np
from numpy.random import Generator
from PIL import Image

from portion_toolkit.rendering.camera import TABLES, mesh
from portion_toolkit.rendering.shapes import Shape, noise, sphere

Colour = tuple[float, float, float]
WIDTH = 384
HEIGHT = 288


@dataclass(frozen=True)
class Food:
    colour: Colour  # linear RGB
    radii: tuple[float, float, float]  # of one piece, in cm
    pieces: tuple[int, int]
    lumpy: float = 0.1
    mottled: float = 0.2
    boxy: float = 1.0  # 1 is an ellipsoid; towards 0, a brick


FOODS = {
    "rice": Food((0.8, 0.75, 0.6), (0.42, 0.16, 0.15), (500, 900), mottled=0.05),
    "peas": Food((0.13, 0.3, 0.03), (0.45, 0.45, 0.42), (60, 160), lumpy=0.03),
    "tomatoes": Food((0.6, 0.035, 0.012), (1.5, 1.3, 1.3), (4, 10), lumpy=0.02, mottled=0.08),
    "potatoes": Food((0.55, 0.3, 0.07), (1.9, 1.3, 1.0), (6, 16), mottled=0.45, boxy=0.7),
    "carrots": Food((0.75, 0.16, 0.012), (2.4, 0.6, 0.6), (7, 18), lumpy=0.04, boxy=0.8),
    "leaves": Food((0.07, 0.17, 0.02), (2.2, 1.3, 0.25), (25, 60), lumpy=0.35, mottled=0.5),
    "steak": Food((0.16, 0.055, 0.025), (5.0, 3.3, 1.0), (1, 2), mottled=0.6, boxy=0.7),
    "chicken": Food((0.5, 0.27, 0.11), (2.2, 1.4, 0.9), (5, 11), lumpy=0.2, mottled=0.5, boxy=0.7),
    "sausages": Food((0.25, 0.07, 0.025), (4.6, 1.0, 1.0), (2, 4), lumpy=0.03, mottled=0.4, boxy=0.7),
    "eggs": Food((0.8, 0.55, 0.1), (1.0, 0.8, 0.6), (40, 90), lumpy=0.3),
    "melon": Food((0.8, 0.35, 0.1), (1.5, 1.3, 1.1), (5, 12), lumpy=0.05, mottled=0.1, boxy=0.35),
    "almonds": Food((0.3, 0.11, 0.035), (1.15, 0.62, 0.4), (15, 50), lumpy=0.04),
    "apple": Food((0.45, 0.07, 0.025), (3.7, 3.7, 3.3), (1, 2), lumpy=0.03, mottled=0.5),
    "toast": Food((0.5, 0.28, 0.1), (4.6, 4.2, 0.7), (1, 2), lumpy=0.04, mottled=0.5, boxy=0.4),
}


def heap(random: Generator, food: Food, centre: np.ndarray) -> Any:
    count = random.integers(*food.pieces)
    unit, faces = sphere(int(np.clip(10 * max(food.radii), 5, 40)))
    reach = min(5.0, 0.8 * np.sqrt((count - 1) * food.radii[0] * food.radii[1]))
    pieces = []
    colours = []
    for _ in range(count):
        piece = np.sign(unit) * np.abs(unit) ** food.boxy * (1 + food.lumpy * noise(random, unit, 2))[:, None]
        piece *= np.array(food.radii) * random.uniform(0.8, 1.2)
        turn, bearing, distance = *random.uniform(0, 2 * np.pi, 2), np.sqrt(random.random())
        piece = piece @ np.array([[np.cos(turn), np.sin(turn), 0], [-np.sin(turn), np.cos(turn), 0], [0, 0, 1]])
        height = 0.3 + food.radii[2] + 0.45 * reach * (1 - distance**2) * random.random()
        pieces.append(
            piece + np.array([*(centre + reach * distance * np.array([np.cos(bearing), np.sin(bearing)])), height])
        )
        shade = food.mottled * (0.7 * noise(random, piece, 0.8) + 0.5 * noise(random, piece, 4) + random.normal(0, 0.5))
        colours.append(np.array(food.colour) * np.exp(shade[:, None] * [0.6, 0.9, 1.0]))
    triangles = np.concatenate([faces + n * len(unit) for n in range(count)])
    return mesh(Shape(np.concatenate(pieces), triangles, np.concatenate(colours)), 0.45)


def plate(random: Generator) -> Any:
    unit, faces = sphere(48)
    out = np.arccos(unit[:, 2]) / np.pi  # 0 at the middle, 1 at the rim
    heading = unit[:, :2] / np.linalg.norm(unit[:, :2], axis=1, keepdims=True)
    power = random.choice([2, 2, 5])
    outline = heading / np.linalg.norm(heading, power, axis=1, keepdims=True) * random.uniform(11.5, 13.5)
    points = np.column_stack([outline * out[:, None], 0.3 + 1.5 * np.clip((out - 0.7) / 0.3, 0, 1) ** 1.5])
    return mesh(Shape(points, faces, np.tile(random.uniform(0.73, 0.76, 3), (len(points), 1))), 0.35)


def table(random: Generator) -> dict[str, Any]:
    x, y = np.meshgrid(np.linspace(0, 1, 512), np.linspace(0, 14, 512))
    grain = noise(random, np.stack([x, y, 0 * x], -1).reshape(-1, 3), 9).reshape(512, 512, 1)
    texture = np.array(TABLES[random.integers(len(TABLES))]) * np.exp(random.uniform(0.03, 0.2) * grain)
    return {
        "type": "rectangle",
        "to_world": mi.ScalarTransform4f().rotate([0, 0, 1], random.uniform(0, 180)).scale(50),
        "bsdf": {"type": "diffuse", "reflectance": {"type": "bitmap", "bitmap": mi.Bitmap(texture.astype(np.float32))}},
    }


def render(seed: int) -> Image.Image:
    random = np.random.default_rng(seed)
    names = random.choice(list(FOODS), 1 + seed % 4, replace=False)
    bearings = random.uniform(0, 7) + 2 * np.pi * np.arange(len(names)) / len(names)
    centres = (1.0 if len(names) == 1 else 5.0) * np.stack([np.cos(bearings), np.sin(bearings)], 1)
    light = random.uniform(0.6, 1.1) * random.uniform(0.95, 1.05, 3)
    eye = [*random.normal(0, 3, 2), random.uniform(34, 44)]
    aim = [*random.normal(0, 1.2, 2), 0]
    scene = {
        "type": "scene",
        "integrator": {"type": "path", "max_depth": 4},
        "camera": {
            "type": "perspective",
            "fov": 55,
            "to_world": mi.ScalarTransform4f().look_at(eye, aim, [random.normal(0, 0.2), 1, 0]),
            "film": {"type": "hdrfilm", "width": WIDTH, "height": HEIGHT},
            "sampler": {"type": "ldsampler"},
        },
        "sky": {"type": "constant", "radiance": {"type": "rgb", "value": list(0.35 * light)}},
        "lamp": {
            "type": "directional",
            "direction": [*random.normal(0, 0.4, 2), -1],
            "irradiance": {"type": "rgb", "value": list(1.2 * light)},
        },
        "table": table(random),
        "plate": plate(random),
        **{name: heap(random, FOODS[name], centre) for name, centre in zip(map(str, names), centres, strict=True)},
    }
    linear = mi.render(mi.load_dict(scene), spp=16, seed=seed)
    return Image.fromarray(np.array(mi.util.convert_to_bitmap(linear)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--count", type=int, default=48)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for seed in range(arguments.count):
        render(seed).save(arguments.out / f"plate-{seed:02}.jpg", quality=85)


if __name__ == "__main__":
    main()
