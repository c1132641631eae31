"""What a run trains: a whole encoder on images, or a head on a frozen backbone's features."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from keras_ssl import models
from keras_ssl._backend import graphs
from keras_ssl._base import stages
from keras_ssl._maths import arrays, draws
from keras_ssl._recipes import assembly
from keras_ssl.data.internal import (
    WHOLE_RANGE,
    BatchSource,
    Images,
    Mapped,
    Rows,
    Unchecked,
    WithPositives,
    subset,
)
from keras_ssl.evaluation.internal import cached_taps, cached_views
from keras_ssl.models.internal import any_size, assemble_encoder, augment
from keras_ssl.runs._inputs import Inputs
from keras_ssl.runs._training import _teaching
from keras_ssl.zoo.internal import RESCALED, with_rendering

_PIXELS = ("image", "positive")


class Subject:
    """A whole encoder. It is made outside any strategy, and its own networks are in float32.

    Attributes:
        observer: A method like the trained one, to copy weights into.
        encoder: The observer's encoder, for images that `mapped` returns.
        shipped: The same weights, for the user's images.
        initial_weights: Those of `encoder` before training.
        teaching: What a teacher adds to the run.
    """

    tap = "backbone"

    def __init__(self, inputs: Inputs, report: stages.Report) -> None:
        self.inputs = inputs
        self.observer = assembly.create(inputs.recipe, inputs.shape)
        self.encoder = self.shipped = _for_raw_pixels(self.observer, inputs)
        self.initial_weights = self.encoder.get_weights()
        self.teaching = _teaching.of(inputs, report)

    def source(self) -> BatchSource:
        rows, rescale = self._rows(self.inputs.to_crop()), self.inputs.rescale
        return Mapped(
            rows, lambda batch: {k: rescale(x) if k in _PIXELS else x for k, x in batch.items()}
        )

    def _rows(self, own: Mapping[str, Images]) -> Rows:
        columns = {**own, "label": self.inputs.training_labels, **self.teaching.columns}
        if len(withheld := self.teaching.withheld.rows):
            kept = np.delete(np.arange(len(own["image"])), withheld)
            columns = {name: subset(x, kept) for name, x in columns.items() if x is not None}
        if self.inputs.positives is not None:
            return WithPositives(columns, self.inputs.recipe["batch_size"], self.inputs.positives)
        return Rows(columns, self.inputs.recipe["batch_size"])

    def model(self) -> models.Method:
        return assembly.compiled(self.inputs.recipe, self.inputs.shape, **self.teaching.arguments)

    def mapped(self, images: Images) -> Images:
        return images

    def views(self) -> Images | None:
        """Views that are made already."""
        return None

    def references(self) -> dict[str, Callable[[], Sequence[np.ndarray]]]:
        """Other models to score beside the encoder, such as `"teacher"`, under the tap `backbone`.

        Each function gives the features of both of `inputs.scored.splits`.
        """
        return self.teaching.references


class HeadOnly(Subject):
    """A head on a frozen backbone, whose features are computed once and kept in the cache."""

    tap = "projection"

    def __init__(self, inputs: Inputs, report: stages.Report) -> None:
        self.inputs, self._report = inputs, stages.counting(report, "embedding")
        self._full = assembly.create(inputs.recipe, inputs.shape)
        if not any(head.trainable_weights for head in self._full.projectors):
            raise ValueError(
                "With a frozen backbone only the head trains. Choose one with weights."
            )
        if inputs.recipe["frozen_views"] < 2 and self._full.num_views > 1:
            raise ValueError(
                f"{inputs.recipe['method']['type']} compares views of an image, so `frozen_views` "
                f"must be at least 2. Received {inputs.recipe['frozen_views']}."
            )
        self._shape = (1, 1, self._full.encoder.output["backbone"].shape[-1])
        self._name = inputs.recipe["backbone"]["source"]
        self.observer = assembly.create(inputs.recipe, self._shape, backbone=_passthrough)
        self.encoder = self.observer.encoder
        self.shipped = _for_raw_pixels(self._full, inputs, self.observer.projectors)
        self.initial_weights = self.encoder.get_weights()
        self.teaching = _teaching.of(inputs, report)
        self._views = self._compute_views()

    def source(self) -> BatchSource:
        return self._rows({"image": self._views})

    def model(self) -> models.Method:
        return assembly.compiled(
            self.inputs.recipe, self._shape, _passthrough, **self.teaching.arguments
        )

    def mapped(self, images: Images) -> Images:
        return Unchecked(self._features(images).reshape(-1, *self._shape))

    def views(self) -> Images | None:
        return self._views

    def _features(self, images: Images) -> np.ndarray:
        options: dict[str, Any] = {"name": self._name, "report": self._report, "keep": True}
        return cached_taps(self.shipped, images, ["backbone"], **options)["backbone"]

    def _compute_views(self) -> Images:
        recipe = self.inputs.recipe
        count, seed = recipe["frozen_views"], recipe["seed"]
        if not count:
            # The images themselves, whose features scoring needs anyway.
            plain = self._features(self.inputs.images.x_train)
            return Unchecked(plain.reshape(-1, 1, *self._shape))
        augmenters = (list(self._full.augmenters) * count)[:count]
        columns = self.inputs.to_crop()
        aspects = columns.get("aspect")

        def variant(row: int) -> object:
            own = row, seed, recipe["augmenter"], recipe["pixel_range"]
            return own if aspects is None else (*own, float(aspects[row]))

        def augmented(batch: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
            seeds = draws.fold(seed, rows.astype("int32"))
            batch = self.inputs.rescale(batch).astype("float32")
            views = augment(batch, augmenters, seeds, None if aspects is None else aspects[rows])
            return list(map(arrays.as_array, views))

        with any_size(graphs.walk(self._full.encoder)):
            views = cached_views(
                self._full.encoder,
                columns["image"],
                augmented,
                count,
                variant,
                name=f"{self._name} for {count} views",
                report=self._report,
            )
        return Unchecked(views.reshape(-1, count, *self._shape))


def _passthrough(shape: Sequence[int]) -> keras.Model:
    # The rescaling tells the encoder that these are no pixels for it to scale.
    layers = [keras.Input(tuple(shape)), keras.layers.Rescaling(1.0), keras.layers.Flatten()]
    return keras.Sequential(layers)


def _for_raw_pixels(
    method: models.Method, inputs: Inputs, heads: Sequence[keras.Layer] | None = None
) -> keras.Model:
    """The method's encoder, with the pixels' rescaling inside and their rendering on record."""
    backbone = method.backbone
    low, high = inputs.recipe["pixel_range"]
    if [low, high] != WHOLE_RANGE:
        images, scale = keras.Input(inputs.shape, name="images"), 255 / (high - low)
        rescaled = keras.layers.Rescaling(scale, -low * scale)(images)
        backbone = keras.Model(images, backbone(rescaled), name=RESCALED)
    encoder = assemble_encoder(backbone, heads or method.projectors, inputs.shape)
    return with_rendering(encoder, inputs.rendering)
