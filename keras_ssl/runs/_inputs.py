"""Resolves a recipe together with its data."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_ssl._recipes import catalog, distilling, resolving, trained_backbone
from keras_ssl._recipes.resolving import Recipe
from keras_ssl.data import ImageSet
from keras_ssl.data.internal import (
    WHOLE_RANGE,
    Images,
    RequestedShape,
    Scored,
    absolute_source,
    only_labelled,
    read_for_scoring,
    read_source,
    read_with_labels,
    requested_shape,
    subset,
    transfer_labels,
)
from keras_ssl.evaluation.internal import sample_rows
from keras_ssl.runs import _progress

_SAMPLES = 2000
_FEWEST_TEST_IMAGES_TO_MEASURE = 200


@dataclasses.dataclass
class Inputs:
    recipe: Recipe
    images: ImageSet
    # With a labelled test split, and without unlabelled images.
    scored: Scored | None
    # For a method that needs them.
    training_labels: np.ndarray | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.images.x_train.shape[1:]

    def rescale(self, images: np.ndarray) -> np.ndarray:
        """Spreads the recipe's `pixel_range` over 0-255."""
        low, high = self.recipe["pixel_range"]
        if [low, high] == WHOLE_RANGE:
            return images
        return (images.astype("float32") - low) * np.float32(255 / (high - low))

    def training_images_at(
        self, shape: RequestedShape, report: Callable[[int, int], None]
    ) -> Images:
        """`images.x_train`, row for row, read again in another shape."""
        labels = self.recipe.get("labels")
        source = self.recipe.get("data"), shape, report, labels and Path(labels)
        with warnings.catch_warnings():
            # The first reading has given them.
            warnings.simplefilter("ignore")
            other = read_source(*source, self.recipe.get("group_column"))
        self._check_same_files(self.images.train_paths, other.train_paths)
        return other.x_train

    def _check_same_files(self, own: Sequence[str], other: Sequence[str]) -> None:
        if odd := sorted(set(own) ^ set(other)):
            raise ValueError(
                f"{odd[0]} can be read in only one of two shapes, of which one is {self.shape}. "
                "Remove it from the data."
            )

    def scored_at(self, images: Images, shape: RequestedShape | Sequence[int]) -> Images:
        """`scored.x_train` or `scored.x_test`, row for row, read again in another shape."""
        own, recipe = self.scored, self.recipe
        assert own is not None
        source = recipe.get("data"), recipe.get("labels")
        with warnings.catch_warnings():
            # The first reading has given them.
            warnings.simplefilter("ignore")
            other = read_for_scoring(*source, shape, group_column=recipe.get("group_column"))
        self._check_same_files(own.paths, other.paths)
        return other.splits[[x is images for x in own.splits].index(True)]

    def sample(self) -> ImageSet:
        """Images to measure and to show, as a training split. Unseen ones, if there are enough."""
        source = self.scored
        if source is not None and _has_enough_to_measure(source):
            x, y, paths = source.x_test, source.y_test, source.test_paths
        else:
            x, y, paths = self.images.x_train, self.images.y_train, self.images.train_paths
            if source is not None and "labels" in self.recipe:
                y = transfer_labels(source, self.images)
        assert x is not None
        rows = sample_rows(np.arange(len(x)), _SAMPLES)
        return ImageSet(
            subset(x, rows),
            None if y is None or source is None else y[rows],
            class_names=source.class_names if source else (),
            train_paths=tuple(paths[row] for row in rows if paths),
        )

    def sample_among_scored(self) -> np.ndarray | None:
        """The row of each of `sample`'s images among the scored ones, if all are known there."""
        source, paths = self.scored, self.images.train_paths
        if source is not None and _has_enough_to_measure(source):
            train, test = map(len, source.splits)
            return train + sample_rows(np.arange(test), _SAMPLES)
        # Labelled files from elsewhere may have the same names.
        if source is None or not paths or "labels" in self.recipe:
            return None
        places = {path: row for row, path in enumerate(source.paths)}
        rows = [places.get(paths[row], -1) for row in sample_rows(np.arange(len(paths)), _SAMPLES)]
        return None if -1 in rows else np.array(rows)


def _has_enough_to_measure(scored: Scored) -> bool:
    return len(scored.splits[1]) >= _FEWEST_TEST_IMAGES_TO_MEASURE


def resolve(
    recipe: Recipe, settings: resolving.Settings, report: _progress.Report, precision: str
) -> Inputs:
    """`precision` is what `"auto"` stands for."""
    recipe, settings = distilling.with_teacher(recipe, settings)
    options = resolving.options(recipe, settings)
    # Reading the data can take minutes, so look for misspelt keys first.
    early = resolving.tables(recipe, settings, (32, 32, 3))
    backbone = early["backbone"]
    if options.freeze_backbone and backbone["type"] != trained_backbone.TYPE:
        raise ValueError(
            f"Only a trained backbone is worth freezing, and {backbone['type']!r} starts random. "
            "Give one, such as --backbone hf://facebook/dinov2-small."
        )
    added = trained_backbone.published_settings(backbone, recipe.get("backbone"), settings, options)
    if added:
        settings = {**settings, **added}
        options = resolving.options(recipe, settings)
        backbone = resolving.tables(recipe, settings, (32, 32, 3))["backbone"]
    options.data, options.labels = map(absolute_source, (options.data, options.labels))
    options.precision = precision if options.precision == "auto" else options.precision
    asked = requested_shape(options.image_size, options.channels)
    asked = distilling.shape_for_student(asked, early["method"])
    wanted = trained_backbone.requested_shape_for(backbone, asked)
    images, scored = read_with_labels(
        options.data,
        options.labels,
        wanted,
        _progress.counting(report, "reading"),
        options.group_column,
    )
    if images.train_paths:
        # These came from a sample of the files, which one more stray file would change.
        *options.image_size, options.channels = images.x_train.shape[1:]
    if options.pixel_range == "auto":
        # A saved encoder has its own range inside.
        options.pixel_range = (
            WHOLE_RANGE if trained_backbone.saved(backbone) else _range(images.x_train)
        )
    whole = {**options.table(), **resolving.tables(recipe, settings, images.x_train.shape[1:])}
    whole = distilling.with_length(whole, [*recipe, *settings], len(images.x_train))
    labels = _training_labels(whole, images, scored)
    return Inputs(whole, images, None if scored is None else only_labelled(scored), labels)


def _range(images: Images) -> list[float]:
    """A 12-bit sensor fills a sixteenth of a 16-bit file, which is too dark to learn from."""
    if images.dtype == np.uint8 or not len(images):
        return WHOLE_RANGE
    low, high = np.percentile(images[sample_rows(np.arange(len(images)), 256)], [0.1, 99.9])
    is_odd = high - low > 0.01 and (high - low < 127 or low < -1 or high > 256)
    return [round(float(low), 3), round(float(high), 3)] if is_odd else WHOLE_RANGE


def _training_labels(
    recipe: Recipe, images: ImageSet, scored: ImageSet | None
) -> np.ndarray | None:
    method = recipe["method"]
    kind: Any = catalog.TYPES["method"][method["type"]]
    if not kind.needs_labels:
        return None
    labels = (scored or images).y_train
    if scored is not None and "labels" in recipe:
        labels = transfer_labels(scored, images)
    if labels is None or labels.max(initial=-1) < 0:
        raise ValueError(
            f"The method {method['type']!r} needs labels for its training images, and they have "
            "none. Give a folder per class, --labels or `y_train`, or choose a self-supervised "
            "method."
        )
    if "num_classes" in catalog.defaults("method", method["type"]):
        method.setdefault("num_classes", int(labels.max()) + 1)
    return labels
