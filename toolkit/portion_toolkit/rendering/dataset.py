"""`render`: scenes, written as an ordinary CSV dataset."""

import json
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from PIL import Image
from pydantic import BaseModel

from portion_toolkit.artifact.card import QUANTITIES, Source
from portion_toolkit.data import Dataset, Sample
from portion_toolkit.data.point_clouds.cloud import POINTS
from portion_toolkit.data.point_clouds.scan import as_ply, on_surface
from portion_toolkit.data.sheets import sheet
from portion_toolkit.errors import InputError, require
from portion_toolkit.food import Food
from portion_toolkit.io.console import track
from portion_toolkit.io.files import own_folder, whole_file, write_text
from portion_toolkit.io.photo import find_photos, fingerprint, load_upright
from portion_toolkit.rendering.dish import Served, new_plate, serve
from portion_toolkit.rendering.shapes import find_scans, linear, load_scan
from portion_toolkit.rendering.snacks import serve_snacks, side_plate

if TYPE_CHECKING:
    from portion_toolkit.rendering.camera import View

_DEPTH_UNIT_M = 1e-4
_FILES = {"photo": "photos/{}.jpg", "depth": "depth/{}.png", "mask": "masks/{}.png", "cloud": "clouds/{}.ply"}
_RECORD = ".scenes/{}.json"
_UNLISTED = ".unlisted"  # there while the sheets lack some scenes
_BOX = ("x0", "y0", "x1", "y1")
# How the plate is chosen and filled, and what one scene is called.
_MENUS = {"dishes": (new_plate, serve, "dish"), "snacks": (side_plate, serve_snacks, "snack")}


class _Scene(BaseModel):
    """Saved after the scene's files, so a scene that has one is whole."""

    group: str
    focal_px: float
    frame_width_cm: float
    foods: dict[str, dict[str, float]]  # each one's quantities and, if it is in view, its box


def render(
    out: str | Path,
    scenes: int,
    *,
    menu: Literal["dishes", "snacks"] = "dishes",
    scans: str | Path | None = None,
    tables: str | Path | None = None,
    width: int = 512,
    samples: int = 4,
    seed: int = 0,
) -> Path:
    """Render until `out` holds this many scenes, and return its label sheet. The same call resumes, or adds more.

    Every second scene has one of `scans`, a folder of closed meshes in metres. `tables` is a folder of photos of table
    tops. `samples` is the number of light paths to a pixel.
    """
    require("mitsuba", "render")
    from portion_toolkit.rendering.camera import photograph

    out, scanned = Path(out), find_scans(Path(scans)) if scans else {}
    tops = find_photos(Path(tables)) if tables else []
    if tables and not tops:
        raise InputError(f"{tables} holds no photos of table tops.")
    scan_at = lru_cache(16)(load_scan)
    for path in scanned.values():
        scan_at(path)
    textures = [linear(load_upright(path, (768, 768))) for path in tops]
    choose_plate, fill, kind = _MENUS[menu]
    given = {"scans": list(map(fingerprint, scanned.values())), "tables": list(map(fingerprint, tops))}
    given |= {} if menu == "dishes" else {"menu": [menu]}
    with own_folder(out, ".portion-render", json.dumps({"width": width, "samples": samples, "seed": seed} | given)):
        sheet.refuse_if_edited(out)
        for pattern in (*_FILES.values(), _RECORD):
            (out / pattern).parent.mkdir(exist_ok=True)
        done = len(list(out.glob(_RECORD.format("[0-9]*"))))
        for n in track(range(done, scenes), "Rendering", scenes, done):
            random = np.random.default_rng([seed, n])
            name = list(scanned)[n // 2 % len(scanned)] if scanned and n % 2 == 0 else None
            plate = choose_plate(random)
            foods = fill(random, plate, (name, scan_at(scanned[name])) if name else None)
            size, shapes = (width, 3 * width // 4), [food.shape for food in foods]
            view = photograph(random, plate.shape(), shapes, textures, size, samples, menu == "snacks")
            # A scan is one object, whatever it is served with. Generated shapes are new in every scene.
            group = f"scan {fingerprint(scanned[name])}" if name else f"{kind} {seed}-{n}"
            _save(out, f"{n:06}", group, foods, view)
        if done < scenes or not (out / sheet.LABELS).exists() or (out / _UNLISTED).exists():
            _write_sheets(out, max(done, scenes), bool(scanned or tops))
    return out / sheet.LABELS


def _save(out: Path, name: str, group: str, foods: list[Served], view: "View") -> None:
    (out / _UNLISTED).touch()
    depth = (view.depth / 100 / _DEPTH_UNIT_M).round()
    points = on_surface(np.concatenate([food.shape.triangles for food in foods]), POINTS) / 100
    writers: dict[str, Callable[[Path], object]] = {
        "photo": partial(view.photo.save, quality=92),
        "depth": Image.fromarray(np.where(depth < 65535, depth, 0).astype(np.uint16)).save,
        "mask": Image.fromarray(view.mask).save,
        "cloud": lambda path: path.write_bytes(as_ply(points)),
    }
    for kind, write in writers.items():
        with whole_file(out / _FILES[kind].format(name)) as scratch:
            write(scratch)
    described = {}
    for number, food in enumerate(foods, 1):
        box = Image.fromarray(view.mask == number).getbbox()
        shares = dict(zip(_BOX, np.divide(box, 2 * view.photo.size).tolist(), strict=True)) if box else {}
        described[food.name] = food.labels | shares
    scene = _Scene(group=group, focal_px=view.focal_px, frame_width_cm=view.frame_width, foods=described)
    write_text(out / _RECORD.format(name), scene.model_dump_json())


def _write_sheets(out: Path, count: int, from_users_files: bool) -> None:
    samples, amounts = [], {}
    for name in (f"{n:06}" for n in range(count)):
        scene = _Scene.model_validate_json((out / _RECORD.format(name)).read_bytes())
        parts = scene.foods.values()
        known = [key for key in QUANTITIES if all(key in part for part in parts)]
        photo, depth, mask, cloud = (out / pattern.format(name) for pattern in _FILES.values())
        sample = Sample(
            photo=photo,
            ref=name,
            labels={key: round(sum(part[key] for part in parts), 3) for key in known},
            food=next(iter(scene.foods)) if len(parts) == 1 else None,
            foods=tuple(_food(food, part) for food, part in scene.foods.items()),
            group=scene.group,
            rendered=True,
            frame_width_cm=round(scene.frame_width_cm, 3),
            cloud=cloud,
            cloud_is_metric=True,
            depth=depth,
            depth_unit_m=_DEPTH_UNIT_M,
            focal_px=round(scene.focal_px, 3),
            mask=mask,
        )
        samples.append(sample)
        for food, part in scene.foods.items():
            amounts[photo, food] = {key: round(part[key], 4) for key in QUANTITIES if key in part}
    source = Source(
        name=f"Scenes rendered by portion-toolkit{' from private scans or textures' if from_users_files else ''}",
        licence="not stated" if from_users_files else "no restriction",
        credit="Nutrients from USDA FNDDS 2021-2023",
    )
    sheet.write(out, Dataset(source, samples), amounts)
    (out / _UNLISTED).unlink(missing_ok=True)


def _food(name: str, part: dict[str, float]) -> Food:
    known = {key: round(value, 4) for key, value in part.items()}
    box = (known["x0"], known["y0"], known["x1"], known["y1"]) if "x0" in known else None
    return Food(name=name, box=box, mass_g=known.get("mass_g"))
