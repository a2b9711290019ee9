"""`label`: a multimodal LLM's foods, boxes and grams for a user's photos, as sheets to train on."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import cast

from pydantic import BaseModel

from portion_toolkit.artifact.card import Source
from portion_toolkit.data.readers.pieces import one_per_name
from portion_toolkit.data.sample import FRAME_WIDTHS_CM, Dataset, Sample
from portion_toolkit.data.sheets import sheet
from portion_toolkit.errors import InputError, listed
from portion_toolkit.food import NUTRIENTS, Box, Food
from portion_toolkit.io.console import track
from portion_toolkit.io.files import own_folder
from portion_toolkit.io.photo import find_photos, upright_size
from portion_toolkit.io.threads import ahead
from portion_toolkit.meals.boxes import Convention
from portion_toolkit.meals.detector import Detector, EndpointError
from portion_toolkit.meals.nutrients import Table, open_table
from portion_toolkit.meals.prompt import Answer, LabelPrompt
from portion_toolkit.meals.vocabulary import known_food

__all__ = ["Labelled", "label"]

_NOTHING_TO_LABEL = {"no food": "it shows no food", "unclear": "its food cannot be made out"}


class Labelled(BaseModel):
    sheet: Path
    photos: int = 0  # rows of the sheet
    empty_dishes: int = 0  # rows of 0 g
    without_nutrients: int = 0  # rows that have only a mass, because a food of theirs is unmatched
    unmatched: dict[str, int] = {}  # each such name with its number of photos, the most frequent first
    left_out: list[str] = []  # photos with nothing to label
    failed: list[str] = []  # photos that cannot be read, or that got no usable reply


def label(
    photos: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    url: str,
    model: str,
    boxes: Convention | None = None,
    connections: int = 4,
    fndds: str | Path | None = None,
) -> Labelled:
    """Write labels.csv and foods.csv in `out`, for photos and folders of them. Each photo is sent to `url` once.

    Replies are cached, so the same call resumes. `fndds` is as for `open_table`, and the rest as for a `Detector`.
    """
    out = Path(out)
    paths = _photos([photos] if isinstance(photos, str | Path) else photos)
    detector = Detector(url, model, boxes=boxes, ask_grams=True, connections=connections, prompt=LabelPrompt)
    table = open_table(fndds)
    result = Labelled(sheet=out / sheet.LABELS)
    with own_folder(out, ".portion-label", "label"):
        sheet.refuse_if_edited(out)
        _refuse_if_for_other_photos(result.sheet, paths)
        answers = _ask(detector, paths, result)
        if not answers:
            raise InputError(listed("No photo could be labelled:", result.failed + result.left_out))
        names = Counter(food.name for answer in answers.values() for food in answer.foods)
        per_100g = {name: found for name in names if (found := _per_100g(name, table))}
        amounts = {
            (photo, food.name): {
                name: round(per_100g[food.name][name] * (food.mass_g or 0) / 100, 1) for name in NUTRIENTS
            }
            for photo, answer in answers.items()
            for food in answer.foods
            if food.name in per_100g
        }
        samples = [
            _sample(p, answer, [amounts.get((p, f.name)) for f in answer.foods]) for p, answer in answers.items()
        ]
        # A local server may name a model by its path.
        source = Source(name=f"Private photos, model-labelled by {PureWindowsPath(model).name}", licence="not stated")
        sheet.refuse_if_edited(out)  # again, since asking can take hours
        sheet.write(out, Dataset(source, samples), amounts)
    result.photos = len(samples)
    result.empty_dishes = sum(not sample.foods for sample in samples)
    result.without_nutrients = sum("energy_kcal" not in sample.labels for sample in samples)
    result.unmatched = {name: count for name, count in names.most_common() if name not in per_100g}
    return result


def _photos(given: Iterable[str | Path]) -> list[Path]:
    found: dict[Path, Path] = {}
    for path in map(Path, given):
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if not (inside := find_photos(path) if path.is_dir() else [path]):
            raise InputError(f"{path} has no photos.")
        found |= {photo.resolve(): photo for photo in inside}
    return list(found.values())


def _refuse_if_for_other_photos(labels: Path, photos: Sequence[Path]) -> None:
    """A photo that has been deleted is not among the sheet's samples, and needs its row no longer."""
    before = sheet.read(labels).samples if labels.exists() else []
    if others := {sample.photo.resolve() for sample in before} - {photo.resolve() for photo in photos}:
        raise InputError(f"{labels} has labels for {min(others)}, which would be lost. Give it too, or another --out.")


def _ask(detector: Detector, photos: Sequence[Path], result: Labelled) -> dict[Path, Answer]:
    """The answers that give a label. The other photos are named in `result`."""
    answers = {}
    replies = track(ahead(detector.answer, photos, detector.connections), "Labelling photos", len(photos))
    for done, (photo, reply) in enumerate(zip(photos, replies, strict=True)):
        try:
            answer = reply.result()
        except InputError as error:
            result.failed.append(str(error))
            continue
        except EndpointError as error:
            resume = f"\nStopped at photo {done + 1} of {len(photos)}. The replies are kept: the same command resumes."
            raise EndpointError(f"{error}{resume if done else ''}") from None
        if reason := _NOTHING_TO_LABEL.get(answer.scene):
            result.left_out.append(f"{photo}: {reason}")
        else:
            answers[photo] = replace(answer, foods=[_rounded(food) for food in one_per_name(answer.foods)])
    return answers


def _rounded(food: Food) -> Food:
    box = food.box and cast(Box, tuple(round(side, 3) for side in food.box))
    return Food(name=food.name.lower(), box=box, mass_g=food.mass_g and round(food.mass_g, 1))


def _per_100g(name: str, table: Table | None) -> dict[str, float] | None:
    entry = known_food(name) or (table.match(name) if table else None)
    return entry.per_100g if entry else None


def _sample(photo: Path, answer: Answer, amounts: Sequence[dict[str, float] | None]) -> Sample:
    """`amounts` has each food's nutrients, where they are known. A total without one of them would be too low."""
    labels = {"mass_g": round(sum(food.mass_g or 0 for food in answer.foods), 1)}
    if len(known := [each for each in amounts if each]) == len(amounts):
        labels |= {name: round(sum(each[name] for each in known), 1) for name in NUTRIENTS}
    return Sample(
        photo=photo,
        ref=str(photo),
        labels=labels,
        foods=tuple(answer.foods),
        group_is_guessed=True,
        model_labelled=True,
        frame_width_cm=_long_side_cm(photo, answer.width_cm or 0),
    )


def _long_side_cm(photo: Path, width_cm: float) -> float | None:
    """A sheet's frame_width_cm is along the photo's long side. None if no photo of a meal spans that."""
    width, height = upright_size(photo)
    long_side_cm = round(width_cm * max(width, height) / width, 1)
    return long_side_cm if FRAME_WIDTHS_CM[0] <= long_side_cm <= FRAME_WIDTHS_CM[1] else None
