"""Resolves a recipe together with its data."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from keras_ssl._base import stages
from keras_ssl._recipes import (
    arguments,
    catalog,
    distilling,
    first_release,
    resolving,
    trained_backbone,
)
from keras_ssl._recipes.resolving import Recipe
from keras_ssl.data import ImageSet
from keras_ssl.data.internal import (
    RULES,
    WHOLE_RANGE,
    Assumption,
    DataConfig,
    Dataset,
    Images,
    Pictures,
    Preprocessing,
    Scored,
    absolute_source,
    check_same_files,
    only_labelled,
    subset,
    tell,
    transfer_labels,
)
from keras_ssl.evaluation.internal import sample_rows
from keras_ssl.runs import _pixels, _positives
from keras_ssl.zoo.internal import load_as_trained, range_of

_SAMPLES = 2000
_FEWEST_TEST_IMAGES_TO_MEASURE = 200


@dataclasses.dataclass
class Inputs:
    recipe: Recipe
    dataset: Dataset
    rendering: Preprocessing
    images: ImageSet
    # What to crop from, if not `images.x_train`.
    pictures: Pictures | None
    # With a labelled test split, and without unlabelled images.
    scored: Scored | None
    # For a method that needs them.
    training_labels: np.ndarray | None
    # The number of each training image's group, if views come from two images of one.
    positives: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.images.x_train.shape[1:]

    def rescale(self, images: np.ndarray) -> np.ndarray:
        """Spreads the recipe's `pixel_range` over 0-255."""
        low, high = self.recipe["pixel_range"]
        if [low, high] == WHOLE_RANGE:
            return images
        return (images.astype("float32") - low) * np.float32(255 / (high - low))

    def to_crop(self) -> dict[str, Images]:
        """The columns of a batch that views are made of."""
        if self.pictures is None:
            return {"image": self.images.x_train}
        return {"image": self.pictures.images, "aspect": self.pictures.aspects}

    def inferences(self) -> list[Assumption]:
        return [*self.dataset.assumptions, *self.of_pixels(even_if_plain=True)]

    def of_pixels(self, even_if_plain: bool) -> list[Assumption]:
        framing = self.dataset.framing(self.rendering, even_if_plain)
        return [
            *self.dataset.scale(self.rendering, even_if_plain),
            *_pixels.of_range(self.recipe),
            *framing,
            *(_pixels.of_crops(self.recipe, self.pictures) if framing or self.pictures else ()),
        ]

    def training_images_at(self, rendering: Preprocessing) -> Images:
        """`images.x_train`, row for row, in another rendering."""
        other = self.dataset.images(rendering)
        check_same_files(self.images.train_paths, other.train_paths)
        return other.x_train

    def scored_at(self, rendering: Preprocessing) -> Sequence[Images]:
        """`scored.splits`, row for row, in another rendering."""
        assert self.scored is not None
        other = self.dataset.labelled(rendering)
        check_same_files(self.scored.paths, other.paths)
        return other.splits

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
    recipe: Recipe,
    settings: resolving.Settings,
    report: stages.Report,
    precision: str,
    is_told: bool = True,
) -> Inputs:
    """`precision` is what `"auto"` stands for. With `is_told`, what is inferred is logged."""
    recipe, settings = distilling.with_teacher(first_release.for_any_data(recipe), settings)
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
    asked = dataclasses.replace(
        Preprocessing.asked(options.image_size, options.channels),
        framing=options.framing,
        white=options.white,
        rules=options.data_rules or RULES,
    )
    asked = distilling.shape_for_student(asked, early["method"], options.teacher)
    source = trained_backbone.saved(backbone)
    saved = load_as_trained(source) if source else None
    if (
        saved
        and range_of(saved)
        and "pixel_range" in settings
        and options.pixel_range not in ("auto", WHOLE_RANGE)
    ):
        raise ValueError(f"{source} has a pixel range of its own inside. Leave --pixel-range out.")
    wanted = trained_backbone.rendering_for(backbone, asked, saved)
    dataset = Dataset(DataConfig.of(options.table()), stages.counting(report, "reading"))
    inferences, group_of = dataset.assumptions, dataset.positives()
    tell(inferences if is_told else ())
    first = dataset.settled(wanted)
    tables = resolving.tables(recipe, settings, first.shape)
    if "picture_size" not in settings and recipe.get("image_size") != options.image_size:
        # The recipe's was chosen for its own size of image.
        options.picture_size = None
    size = _pixels.settled_picture_size(options, dataset, first, tables)
    images, rendering, pictures = dataset.read(wanted, size)
    scored = dataset.scored(rendering)
    # These came from a sample of the files, which one more stray file would change.
    if images.train_paths:
        *options.image_size, options.channels = rendering.shape
    if size is not None and (images.train_paths or pictures is not None):
        options.picture_size = list(size)
    options.framing = "whole" if rendering.framing == "whole" else "centre"
    options.white = rendering.white or "auto"
    options.pixel_range = _pixels.settled_range(options.pixel_range, images.x_train, saved)
    whole = {**options.table(), **tables}
    whole = distilling.with_length(whole, [*recipe, *settings], len(images.x_train))
    labels = _training_labels(whole, images, scored)
    scored = None if scored is None else only_labelled(scored)
    inputs = Inputs(whole, dataset, rendering, images, pictures, scored, labels)
    if group_of is not None:
        inputs.positives = _positives.numbered(whole, images.train_paths, group_of)
    tell(inputs.of_pixels(even_if_plain=False) if is_told else ())
    return inputs


def _training_labels(
    recipe: Recipe, images: ImageSet, scored: ImageSet | None
) -> np.ndarray | None:
    method = recipe["method"]
    kind = catalog.kind("method", method["type"])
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
    if "num_classes" in arguments.defaults("method", method["type"]):
        method.setdefault("num_classes", int(labels.max()) + 1)
    return labels
