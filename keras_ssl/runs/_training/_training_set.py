"""The images that a run trains on. They are chosen once, and stored by name."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_ssl._base import notes, run_folder, writing
from keras_ssl._base.settings import Recipe
from keras_ssl._migrations import runs as older
from keras_ssl._recipes import catalog
from keras_ssl.data.internal import Dataset
from keras_ssl.evaluation.internal import related, to_withhold
from keras_ssl.runs._training._preparing import needs_labels

_SMALLEST_HOLDOUT, _LARGEST_HOLDOUT = 16, 256


def choose(recipe: Recipe, dataset: Dataset) -> Dataset:
    """Its rows have only the labels that the method is shown, and its test split is the holdout.

    A student learns its teacher's features of each image by heart, so it must not see the images
    that test it. A method that learns from labels may see them, but not their labels.
    """
    rows, none = np.flatnonzero(dataset.is_train), np.zeros(0, int)
    if not (recipe.teacher or needs_labels(recipe)):
        return _taken(recipe, dataset, rows, none)
    withheld = rows[to_withhold(dataset, may_take_all=bool(recipe.teacher))[rows]]
    if len(withheld) == len(rows):
        raise ValueError(
            "Every training image is needed to test the model, or is a copy of one that is, or is "
            "in its group. Give more images, or train without labels."
        )
    if not recipe.teacher:
        return _taken(recipe, dataset, rows, withheld)
    if len(withheld):
        notes.tell(f"{len(withheld):,} images are kept from the student, to test it.")
    training = _taken(recipe, dataset, np.setdiff1d(rows, withheld), none)
    return training.replace(is_test=_holdout(training, recipe.holdout * bool(recipe.monitor_every)))


def _holdout(training: Dataset, share: float) -> np.ndarray:
    """Whole groups and sets of copies, since a student knows the copy of an image by heart."""
    count = min(round(share * len(training)), _LARGEST_HOLDOUT)
    if count < _SMALLEST_HOLDOUT:
        return training.is_test
    groups = np.arange(len(training)) if (found := related(training)) is None else found
    sizes = np.bincount(groups)
    order = np.random.default_rng(0).permutation(np.flatnonzero(sizes <= count))
    is_held = np.isin(groups, order[np.cumsum(sizes[order]) <= count])
    return is_held & (is_held.sum() >= _SMALLEST_HOLDOUT)


def _taken(recipe: Recipe, dataset: Dataset, rows: np.ndarray, hidden: np.ndarray) -> Dataset:
    is_shown = needs_labels(recipe) & ~np.isin(np.arange(len(dataset)), hidden)
    training = dataset.replace(labels=np.where(is_shown, dataset.labels, -1)).take(rows)
    training = training.replace(is_test=np.zeros(len(rows), bool))
    if recipe.positives_column is not None:
        _check_pairs(recipe, training)
    return training


def store(folder: Path, training: Dataset, teacher: Sequence[int]) -> None:
    """`teacher` has the checksum of each of the teacher's weights."""
    content = {
        "images": training.ids.tolist(),
        "labelled": np.flatnonzero(training.labels >= 0).tolist(),
        "holdout": np.flatnonzero(training.is_test).tolist(),
        "classes": training.class_names,
        "checksum": _checksum(training, teacher),
    }
    writing.write_json(folder / run_folder.TRAINING_SET, content, indent=None)


def restore(folder: Path, recipe: Recipe, dataset: Dataset, teacher: Sequence[int]) -> Dataset:
    """Images and labels that were added since the start play no part in training."""
    taught = f", or the weights of {recipe.teacher}," if recipe.teacher else ""
    problem = (
        f"The images or labels in {recipe.data}{taught} are not those that this run started with"
    )
    if not (file := folder / run_folder.TRAINING_SET).is_file():
        if found := older.training_set(folder, recipe, dataset, needs_labels(recipe), teacher):
            return _taken(recipe, dataset, *found)
        raise ValueError(f"{problem}. Restore them, or start a new run.")
    stored = writing.read_json(file)
    row_of = {name: row for row, name in enumerate(dataset.ids) if not dataset.is_extra[row]}
    if gone := [name for name in stored["images"] if name not in row_of]:
        raise ValueError(
            f"{problem}: {len(gone):,} are gone or unreadable, such as {gone[0]}. Restore them, or "
            "start a new run."
        )
    rows = np.array([row_of[name] for name in stored["images"]])
    if classes := stored["classes"]:
        # A new class must not change the numbers of the others.
        numbers = [classes.index(x) if x in classes else -1 for x in dataset.class_names]
        labels = np.array([*numbers, -1], "int32")[dataset.labels]
        dataset = dataset.replace(labels=labels, class_names=tuple(classes))
    training = _taken(recipe, dataset, rows, np.delete(rows, stored["labelled"]))
    if _checksum(training, teacher) != stored["checksum"]:
        raise ValueError(f"{problem}. Restore them, or start a new run.")
    if added := np.sum(dataset.is_train) - np.sum(dataset.is_train[rows]):
        notes.tell(f"The run keeps to its own images, and leaves out {added:,} others.")
    return training.replace(is_test=np.isin(np.arange(len(rows)), stored.get("holdout", [])))


def _checksum(training: Dataset, teacher: Sequence[int]) -> int:
    columns = training.facts["hash"], training.labels, positives(training), teacher
    return zlib.crc32(b"".join(np.asarray(x).astype("<u8").tobytes() for x in columns))


def positives(training: Dataset) -> np.ndarray:
    """The number of each image's group. An image in none has one to itself."""
    numbers: dict[object, int] = {}
    groups = (name or row for row, name in enumerate(training.positives))
    return np.array([numbers.setdefault(group, len(numbers)) for group in groups])


def _check_pairs(recipe: Recipe, training: Dataset) -> None:
    column = recipe.positives_column
    refusal = "--positives-column pairs images as views, and {}. Leave it out."
    if catalog.kind("method", method := recipe.method["type"]).num_views < 2:
        raise ValueError(refusal.format(f"{method!r} compares no views"))
    if recipe.freeze_backbone:
        raise ValueError(refusal.format("a frozen backbone's views are computed once"))
    sizes = np.bincount(positives(training))
    if len(sizes) < 2 or sizes.max() < 2:
        raise ValueError(
            f"The column {column!r} puts {len(training):,} training images in {len(sizes):,} "
            "groups. Expected several groups, and some with several images, for --positives-column."
        )
    notes.tell(
        f"Views come from two images of one {column!r}, of which there are {np.sum(sizes > 1):,}. "
        f"{np.sum(sizes == 1):,} images have no partner, and give both views themselves."
    )
