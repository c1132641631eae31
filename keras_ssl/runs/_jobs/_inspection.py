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
from keras_ssl._maths import arrays
from keras_ssl._recipes import assembly, objects, resolving
from keras_ssl.data import ImageSet
from keras_ssl.data.internal import identical
from keras_ssl.evaluation.internal import sample_rows
from keras_ssl.models.internal import make_views
from keras_ssl.report.internal import contact_sheet
from keras_ssl.runs import _inputs
from keras_ssl.runs._jobs._scoring import PathLike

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
        inputs = _inputs.resolve(resolving.read(recipe), changes, report, "float32", is_told=False)
    images = inputs.images
    splits = [x for x in (images.x_train, images.x_test) if x is not None]
    shapes = np.concatenate(
        [inputs.dataset.source_shapes(x, inputs.rendering) for x in splits]
    ).tolist()
    if picture is not None and len(images.x_train):
        with writing.atomic(Path(picture).expanduser()) as partial:
            notes = PngImagePlugin.PngInfo()
            notes.add_text("Software", "keras-ssl")
            _sheet(inputs).save(partial, pnginfo=notes)
    return {
        "train_images": len(images.x_train),
        "test_images": len(shapes) - len(images.x_train),
        "input_shape": inputs.shape,
        "pixel_range": inputs.recipe["pixel_range"],
        "sizes": collections.Counter(tuple(shape[:2]) for shape in shapes).most_common(),
        "channels": collections.Counter(shape[2] for shape in shapes).most_common(),
        "classes": {} if inputs.scored is None else _classes(inputs.scored),
        "skipped": {**images.skipped, **(inputs.scored.skipped if inputs.scored else {})},
        "inferences": [each._asdict() for each in inputs.inferences()],
        "duplicates": _duplicates(inputs),
    }


def _duplicates(inputs: _inputs.Inputs) -> dict[str, Any]:
    images = inputs.images
    # A table of labels may have a split of its own. One that we chose is no fault of the data.
    has_split = inputs.scored is not None and not inputs.scored.is_held_out
    return identical(inputs.dataset.source, images, inputs.scored if has_split else None)._asdict()


def _classes(scored: ImageSet) -> dict[str, list[int]]:
    counts = [collections.Counter(np.asarray(y).tolist()) for y in (scored.y_train, scored.y_test)]
    return {
        scored.class_names[number] if scored.class_names else str(number): [
            split[number] for split in counts
        ]
        for number in sorted({*counts[0], *counts[1]})
    }


def _sheet(inputs: _inputs.Inputs) -> Image.Image:
    rows = sample_rows(np.arange(len(inputs.images.x_train)), _ROWS)
    batch = {name: column[rows] for name, column in inputs.to_crop().items()}
    augmenters = assembly.augmenters(inputs.recipe, inputs.shape)
    views = make_views(
        inputs.rescale(batch["image"]),
        (augmenters * _VIEWS)[: max(_VIEWS, len(augmenters))],
        inputs.recipe["seed"],
        batch.get("aspect"),
    )
    originals = inputs.rescale(inputs.images.x_train[rows])
    return contact_sheet(originals, [arrays.as_array(view) for view in views])
