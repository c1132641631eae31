"""Runs that stored neither the list of their images nor their provenance."""

import functools
import json
import warnings
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from keras_ssl._base import run_folder, run_record, writing
from keras_ssl._base.settings import DataConfig, Recipe, Table
from keras_ssl._migrations import recipes
from keras_ssl.data.internal import Dataset, Images, Preprocessing, Provenance, digest, open_dataset
from keras_ssl.evaluation.internal import FOLDS, holdout_rows, related


def record(run: run_record.Run) -> run_record.Run:
    """Format 1 scored on a single split, and gave no details of classes."""
    usual = {"folds": 1, "by_class": {}, "margins": {}} if run.diagnostics else {}
    run.recipe, run.diagnostics = recipes.for_its_run(run.recipe), usual | run.diagnostics
    return run


def checkpoint_state(state: Table) -> Table:
    kept = {key: value for key, value in state.items() if key != "data_checksum"}
    return {**kept, "recipe": recipes.for_its_run(state["recipe"])}


def checkpoint_arrays(
    format: int, arrays: dict[str, np.ndarray], names: Sequence[str]
) -> dict[str, np.ndarray]:
    """Format 1 numbered the variables of each group in the order that `names` has."""
    if format > 1:
        return arrays
    new_names = {
        f"{group}/{place}": name
        for group in ("model", "optimizer", "log", "best")
        for place, name in enumerate(x for x in names if x.startswith(f"{group}/"))
    }
    # NumPy before 2.2 stored this argument as an array.
    return {new_names.get(old, old): x for old, x in arrays.items() if old != "allow_pickle"}


def training_set(
    folder: Path, recipe: Recipe, dataset: Dataset, needs_labels: bool, teacher: Sequence[int]
) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows that the run trains on, and those whose labels it is not shown.

    It is `None` if they are not what its checkpoint was made with. `teacher` has the checksum of
    each of the teacher's weights.
    """
    own, tested = _own_training_rows(dataset), _tested(dataset)
    withheld = _withheld(dataset) if recipe.teacher else own[:0]
    if not (files := sorted((folder / run_folder.CHECKPOINTS).glob("step-*.npz"))):
        return np.setdiff1d(own, withheld), tested
    with np.load(files[-1]) as file:
        stored = json.loads(file["state"].tobytes()).get("data_checksum")
    train, rest = dataset.take(own), b""
    if recipe.positives_column:
        numbers: dict[object, int] = {}
        groups = (x or row for row, x in enumerate(train.positives))
        rest += np.array([numbers.setdefault(x, len(numbers)) for x in groups], "<i8").tobytes()
    if needs_labels:
        rest += np.where(np.isin(own, tested), -1, train.labels).astype("int32").tobytes()
    for start in _checksums(train):
        # A student may have got its labels only after it was trained.
        for rows in (withheld, own[:0]):
            taught = np.array([*teacher, *own.searchsorted(rows)], "<u4").tobytes()
            if zlib.crc32(rest + taught, start) == stored:
                return np.setdiff1d(own, rows), tested
    return None


def _checksums(train: Dataset) -> Iterator[int]:
    """Of the pixels: as rows of a cache, as an array, or as those before they were enlarged."""
    images = train.images if train.pictures is None else train.pictures
    yield _of_rows(images)
    yield functools.reduce(lambda crc, image: zlib.crc32(image.tobytes(), crc), _each(images), 0)
    if len(sizes := set(train.facts[["height", "width"]].tolist())) == 1:
        channels = None if train.source.has_files else int(train.facts["channels"][0])
        own = train.preprocessing.replace(size=sizes.pop(), interpolation="bilinear")
        yield _of_rows(train.read_again(own.replace(channels=channels or own.channels)).images)


def _each(images: Images) -> Iterator[np.ndarray]:
    return (images[row] for row in range(len(images)))


def _of_rows(images: Images) -> int:
    return zlib.crc32(np.array([zlib.crc32(x.tobytes()) for x in _each(images)], "<u4").tobytes())


def _own_training_rows(dataset: Dataset) -> np.ndarray:
    """The test rows of a table of labels were trained on too."""
    return np.flatnonzero(~dataset.source.is_test[dataset.places] & ~dataset.is_extra)


def _has_split(dataset: Dataset) -> bool:
    return len(np.unique(dataset.is_test[dataset.labels >= 0])) > 1


def _tested(dataset: Dataset) -> np.ndarray:
    if len(np.unique(dataset.labels[dataset.labels >= 0])) < 2:
        return np.zeros(0, int)
    if _has_split(dataset):
        return np.flatnonzero(dataset.is_test & (dataset.labels >= 0))
    return holdout_rows(dataset.labels, _groups(dataset))


def _groups(dataset: Dataset) -> np.ndarray | None:
    if not (dataset.groups != "").any():
        return None
    found = related(dataset.replace(signatures=None))
    return np.arange(len(dataset)) if found is None else found


def _withheld(dataset: Dataset) -> np.ndarray:
    own, tested = _own_training_rows(dataset), _tested(dataset)
    labelled = own[dataset.labels[own] >= 0]
    are_few = len(tested) and not _has_split(dataset) and FOLDS * len(labelled) <= len(own)
    return labelled if are_few else np.intersect1d(own, tested)


def provenance(folder: Path, recipe: Table, how: Preprocessing, is_best: bool) -> Provenance:
    """Found again in the run's data. What cannot be shown to have been withheld was learned."""

    def stored(name: str) -> Table:
        return writing.read_json(folder / name) if (folder / name).is_file() else {}

    # The monitor picks the best weights by the training labels.
    is_picked = is_best and stored(run_folder.MONITOR).get("metric") == "knn"
    if not (is_picked or recipes.learns_targets(recipe)):
        return Provenance()
    if (dataset := read_if_there(DataConfig.of(recipe), how)) is None:
        return Provenance(is_complete=False)
    rows, tested = _own_training_rows(dataset), _tested(dataset)
    diagnostics = stored(run_folder.DIAGNOSTICS)
    if diagnostics.get("images", len(rows)) > len(rows):
        return Provenance(is_complete=False)
    labelled = np.flatnonzero(dataset.labels >= 0)
    first = len(labelled) - len(tested)
    names = dataset.ids[tested] if dataset.source.has_files else range(first, len(labelled))
    mark = digest(sorted(zip(names, map(dataset.label, tested), strict=True))).hex()
    if diagnostics.get("held_out", mark if "teacher" not in recipe else None) != mark:
        return Provenance.of(dataset.take(rows))
    taught = np.setdiff1d(labelled, tested)
    if "teacher" in recipe:
        seen = np.setdiff1d(rows, _withheld(dataset))
        taught = np.union1d(seen, taught) if is_picked else seen
    return Provenance.of(dataset.take(taught))


def read_if_there(config: DataConfig, how: Preprocessing) -> Dataset | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return open_dataset(config).read(how)
    except (OSError, ValueError):
        return None
