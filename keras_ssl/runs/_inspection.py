"""Tells what a run would see of a data source."""

import collections
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin

from keras_ssl._base import locks, stages, writing
from keras_ssl._base.settings import PathLike, Recipe
from keras_ssl._maths import arrays
from keras_ssl._recipes import assembly, objects, resolving
from keras_ssl.data.internal import Dataset, Provenance
from keras_ssl.evaluation.internal import has_classes, sample_rows, split_for_testing
from keras_ssl.models.internal import make_views
from keras_ssl.report.internal import contact_sheet
from keras_ssl.runs._training import _pixels, _preparing, _training_set

_ROWS, _VIEWS = 8, 7


@locks.holding("picture")
def inspect(
    data: PathLike | None = None,
    picture: PathLike | None = None,
    *,
    recipe: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: stages.Report | None = None,
) -> dict[str, Any]:
    """Reads data as `train` would, which fills the cache, and describes it.

    Args:
        data: As for `train`, like `recipe`, `settings` and `progress`.
        picture: A `.png` to write. Each row is an image, followed by augmented views of it.

    Returns:
        `train_images`, `test_images`, `input_shape`, `pixel_range`; `sizes` and `channels` of the
        sources, as (value, count) from the commonest on; `classes`, from name to the counts that
        a probe trains and tests on; `skipped`, from each unreadable file to the reason;
        `inferences`, each a `topic`, a `finding` and the `setting` that overrides it; and
        `duplicates`: the `groups` of byte-identical files, of which the first `across_splits` have
        files on both sides of the split.

    Example:

    >>> found = kssl.runs.inspect(picture=folder / "views.png")
    >>> found["train_images"], found["classes"]["Bag"]
    (5000, [500, 200])
    """
    if picture is not None:
        if Path(picture).suffix.lower() != ".png":
            raise ValueError(f"The picture's file must end in .png. Received {picture}.")
        writing.check_ours(Path(picture).expanduser(), b"Software\0keras-ssl")
    changes = {**(settings or {}), **({} if data is None else {"data": os.fspath(data)})}
    with tempfile.TemporaryDirectory() as scratch:
        changes, report = objects.as_tables(changes, Path(scratch)), progress or stages.silent
        whole, dataset = _preparing.prepare(
            resolving.read(recipe), changes, report, "float32", False
        )
    training, own = _training_set.choose(whole, dataset), dataset.take(~dataset.is_extra)
    if picture is not None and len(training):
        with writing.atomic(Path(picture).expanduser()) as partial:
            notes = PngImagePlugin.PngInfo()
            notes.add_text("Software", "keras-ssl")
            _sheet(whole, training).save(partial, pnginfo=notes)
    assumptions = *dataset.assumptions, *_pixels.assumptions(whole, dataset, even_if_plain=True)
    return {
        "train_images": len(training),
        "test_images": len(own) - len(training),
        "input_shape": dataset.preprocessing.shape,
        "pixel_range": whole.pixel_range,
        "sizes": collections.Counter(own.facts[["height", "width"]].tolist()).most_common(),
        "channels": collections.Counter(own.facts["channels"].tolist()).most_common(),
        "classes": _classes(dataset) if has_classes(dataset) else {},
        "skipped": dict(dataset.skipped),
        "inferences": [each._asdict() for each in assumptions],
        "duplicates": _duplicates(own),
    }


def _duplicates(dataset: Dataset) -> dict[str, Any]:
    rows_of = collections.defaultdict(list)
    for row, content in enumerate(dataset.facts[["hash", "frame"]].tolist()):
        rows_of[content].append(row)
    groups = [rows for rows in rows_of.values() if len(rows) > 1]
    groups.sort(key=lambda rows: len(set(dataset.is_test[rows])) == 1)
    across = sum(len(set(dataset.is_test[rows])) == 2 for rows in groups)
    return {"groups": [dataset.ids[rows].tolist() for rows in groups], "across_splits": across}


def _classes(dataset: Dataset) -> dict[str, list[int]]:
    split = split_for_testing(dataset, Provenance(), most_to_cross=0)
    labels, count = split.dataset.labels, split.dataset.labels.max() + 1
    totals, tested = (np.bincount(y, minlength=count).tolist() for y in (labels, split.folds.truth))
    return {dataset.class_name(x): [totals[x] - tested[x], tested[x]] for x in np.unique(labels)}


def _sheet(recipe: Recipe, training: Dataset) -> Image.Image:
    some, how = training.take(sample_rows(np.arange(len(training)), _ROWS)), training.preprocessing
    batch, augmenters = _pixels.to_crop(some), assembly.augmenters(recipe, how.shape)
    augmenters = (augmenters * _VIEWS)[: max(_VIEWS, len(augmenters))]
    views = make_views(how.spread(batch["image"][:]), augmenters, recipe.seed, batch.get("aspect"))
    return contact_sheet(how.spread(some.images[:]), [arrays.as_array(view) for view in views])
