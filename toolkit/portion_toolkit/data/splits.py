"""Splits that cannot leak: a plate, and every copy of its photos, is on one side only."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from portion_toolkit.artifact.card import Seen
from portion_toolkit.data.sample import Sample, Split
from portion_toolkit.errors import InputError
from portion_toolkit.io.console import note

Selection = Literal["train", "val", "test", "all"]
HELD_OUT_SHARE = 0.1  # of the photos, for validation and again for test
ENOUGH_WEIGHED = 30  # plates: a tenth of fewer says less about a model than many model-labelled ones do
_HELD_OUT: tuple[Split, ...] = ("test", "val", "train")  # the most first


def plates(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Samples that share a group or a photo, directly or through other samples."""
    parent = {sample.group: sample.group for sample in samples}

    def root(group: str) -> str:
        while parent[group] != group:
            parent[group] = parent[parent[group]]
            group = parent[group]
        return group

    first_group: dict[str, str] = {}
    for sample in samples:
        parent[root(sample.group)] = root(first_group.setdefault(sample.fingerprint, sample.group))
    found = defaultdict(list)
    for sample in samples:
        found[root(sample.group)].append(sample)
    return list(found.values())


def without_leaks(samples: Sequence[Sample]) -> tuple[list[Sample], list[str]]:
    """For official splits, which the user cannot mend: of a plate that is in several, the most held out is kept."""
    sides: dict[str, Split | None] = {}
    for plate in plates(samples):
        marked = {sample.split for sample in plate}
        sides |= dict.fromkeys((s.group for s in plate), next((side for side in _HELD_OUT if side in marked), None))
    kept = [sample for sample in samples if sample.split in (None, sides[sample.group])]
    leaks = [sample for sample in samples if sample.split not in (None, sides[sample.group])]
    return kept, [f"{s.ref}: it is in {s.split}, and its plate is in {sides[s.group]} too" for s in leaks]


def cut(samples: Sequence[Sample], seen: Seen, seed: int) -> dict[Split, list[Sample]]:
    """Keep the splits that the data gives and cut the missing ones by plate.

    `seen` is what the starting weights already know. Those plates are never cut into a split that would flatter them.
    """
    marked: dict[Split | None, list[list[Sample]]] = defaultdict(list)
    for plate in sorted(plates(samples), key=lambda plate: _shuffle_key(plate, seed)):
        plate = _on_one_side(plate)
        marked[next((sample.split for sample in plate if sample.split), None)].append(plate)

    free, spare = marked.pop(None, []), []
    if any(sample.is_labelled and not sample.rendered for sample in samples):  # then rendered scenes only help to train
        spare = [plate for plate in free if plate[0].rendered]
        free = [plate for plate in free if not plate[0].rendered]
    kinds = _kinds_to_hold_out(marked["train"] + free)
    if not marked["test"]:
        marked["test"], free = _hold_out(free, kinds, {*seen.train, *seen.val})
    marked["train"] = sorted(marked["train"] + free, key=lambda plate: _shuffle_key(plate, seed))
    if not marked["val"]:
        marked["val"], marked["train"] = _hold_out(marked["train"], kinds, set(seen.train))
    marked["train"] += spare

    names: tuple[Split, ...] = ("train", "val", "test")
    splits = {name: [replace(sample, split=name) for plate in marked[name] for sample in plate] for name in names}
    for name in ("val", "test"):
        splits[name] = _without(splits[name], set(seen.train))
    if not splits["train"] or not splits["val"]:
        raise InputError(
            f"Too few plates: {len(samples)} photos give {len(splits['train'])} to train on and {len(splits['val'])} "
            "to validate on. Each needs at least one group of its own, and the starting model must not know the second."
        )
    return splits


def unseen(samples: Sequence[Sample], seen: Seen, split: Selection) -> list[Sample]:
    """The samples of a split that it is fair to measure a model on.

    Unmarked photos are test photos, unless the model validated on them.
    """
    trained, validated = set(seen.train), set(seen.val)

    def side(sample: Sample) -> str:
        return "val" if sample.fingerprint in validated else sample.split or "test"

    known = trained | validated if split == "test" else trained
    fair = _without(samples, known)
    chosen = [sample for sample in fair if split in ("all", side(sample))]
    if left_out := sum(split in ("all", side(sample)) for sample in samples) - len(chosen):
        note(f"Left out {left_out} photos of plates that the model has seen in training.")
    return chosen


def _without(samples: Sequence[Sample], known: set[str]) -> list[Sample]:
    spoilt = {s.group for plate in plates(samples) if any(s.fingerprint in known for s in plate) for s in plate}
    return [sample for sample in samples if sample.group not in spoilt]


def _shuffle_key(plate: list[Sample], seed: int) -> bytes:
    """By content, so that neither the order of rows nor the names of files move a plate to another split."""
    return hashlib.sha256(f"{seed}{min(sample.fingerprint for sample in plate)}".encode()).digest()


def _kinds_to_hold_out(pool: list[list[Sample]]) -> list[set[str]]:
    """Sets of groups that each give their own share, so that model-labelled plates cannot crowd out weighed ones.

    A few weighed plates among many model-labelled ones are in no set, and all train.
    """
    groups = {plate[0].group for plate in pool}
    by_model = sum(any(sample.model_labelled for sample in plate) for plate in pool)
    if not by_model:
        return [groups]
    weighed = {plate[0].group for plate in pool if any(sample.is_weighed for sample in plate)}
    return [weighed, groups - weighed] if len(weighed) >= min(ENOUGH_WEIGHED, by_model) else [groups - weighed]


def _hold_out(
    pool: list[list[Sample]], kinds: list[set[str]], known: set[str]
) -> tuple[list[list[Sample]], list[list[Sample]]]:
    """A share of each kind of plate, and the rest."""
    taken = [plate for kind in kinds for plate in _take([plate for plate in pool if plate[0].group in kind], known)]
    groups = {plate[0].group for plate in taken}
    return taken, [plate for plate in pool if plate[0].group not in groups]


def _take(pool: list[list[Sample]], known: set[str]) -> list[list[Sample]]:
    """Whole plates that add up to about the held-out share of the photos. Takes one at least, but never the last."""
    wanted = HELD_OUT_SHARE * sum(map(len, pool))
    new = [n for n, plate in enumerate(pool) if not any(sample.fingerprint in known for sample in plate)]
    taken, photos = set(), 0
    for n in new:
        if photos + len(pool[n]) / 2 <= wanted:
            taken.add(n)
            photos += len(pool[n])
    if not taken and new and len(pool) > 1:
        taken.add(min(new, key=lambda n: len(pool[n])))
    return [pool[n] for n in sorted(taken)]


def _on_one_side(plate: list[Sample]) -> list[Sample]:
    marked = [sample for sample in plate if sample.split]
    if len({sample.split for sample in marked}) <= 1:
        return plate
    first: dict[tuple[str, str], Sample] = {}
    for sample in marked:
        ties = [("are one photo", sample.fingerprint)]
        if not sample.group_is_guessed:
            ties.append(("are in one group", sample.group))
        for tie in ties:
            if (other := first.setdefault(tie, sample)).split != sample.split:
                raise InputError(
                    f"{other.photo.name} ({other.ref}, {other.split}) and {sample.photo.name} ({sample.ref}, "
                    f"{sample.split}) {tie[0]} but in two splits. Put them in the same split."
                )
    # Equal labels may be chance, which is no reason to stop. The held-out side keeps its photos.
    side = "test" if any(sample.split == "test" for sample in marked) else "val"
    dropped = ", ".join(sample.ref for sample in plate if sample.split != side)
    note(f"Left out {dropped}: the same labels as a {side} photo. Add a group column if they are other plates.")
    return [sample for sample in plate if sample.split == side]
