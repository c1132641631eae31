"""What a run trains: a whole encoder on images, or a head on a frozen backbone's features."""

import hashlib
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from keras_ssl import models
from keras_ssl._backend import graphs
from keras_ssl._maths import arrays, draws
from keras_ssl._recipes import assembly
from keras_ssl.data.internal import (
    WHOLE_RANGE,
    BatchSource,
    Cache,
    CacheItem,
    Images,
    Mapped,
    Rows,
    digest,
)
from keras_ssl.evaluation.internal import inference_batch_size, run_encoder
from keras_ssl.models.internal import any_size, assemble_encoder, augment
from keras_ssl.runs import _progress
from keras_ssl.runs._inputs import Inputs


class Subject:
    """A whole encoder. It is made outside any strategy, and its own networks are in float32.

    Attributes:
        observer: A method like the trained one, to copy weights into.
        encoder: The observer's encoder, for images that `mapped` returns.
        shipped: The same weights, for the user's images.
        initial_weights: Those of `encoder` before training.
    """

    tap = "backbone"

    def __init__(self, inputs: Inputs, report: _progress.Report) -> None:
        self.inputs = inputs
        self.observer = assembly.create(inputs.recipe, inputs.shape)
        self.encoder = self.shipped = _for_raw_pixels(self.observer, inputs)
        self.initial_weights = self.encoder.get_weights()

    def source(self) -> BatchSource:
        rows, rescale = self._rows(self.inputs.images.x_train), self.inputs.rescale
        return Mapped(rows, lambda batch: {**batch, "image": rescale(batch["image"])})

    def _rows(self, images: Images) -> Rows:
        columns = {"image": images, "label": self.inputs.training_labels}
        return Rows(columns, self.inputs.recipe["batch_size"])

    def model(self) -> models.Method:
        return assembly.compiled(self.inputs.recipe, self.inputs.shape)

    def mapped(self, images: Images) -> Images:
        return images

    def views(self) -> Images | None:
        """Views that are made already."""
        return None

    def references(self) -> dict[str, Callable[[Images], Any]]:
        """Other models to score beside the encoder, such as `"teacher"`, under the tap `backbone`.

        Each function is called with the very objects `inputs.scored.x_train` and `.x_test`, and
        returns a row of features for each image, in that order. The rows' files are
        `inputs.scored.train_paths` and `.test_paths`, and `inputs.scored_at(images, shape)` gives
        the same rows in another shape, such as `shape_wanted_by(teacher)`.
        """
        return {}


class HeadOnly(Subject):
    """A head on a frozen backbone, whose features are computed once and kept in the cache."""

    tap = "projection"

    def __init__(self, inputs: Inputs, report: _progress.Report) -> None:
        self.inputs, self._report = inputs, _progress.counting(report, "embedding")
        self._full = assembly.create(inputs.recipe, inputs.shape)
        if not any(head.trainable_weights for head in self._full.projectors):
            raise ValueError(
                "With a frozen backbone only the head trains. Choose one with weights."
            )
        self._shape = (1, 1, self._full.encoder.output["backbone"].shape[-1])
        weights = [zlib.crc32(w.tobytes()) for w in self._full.backbone.get_weights()]
        self._identity = weights, inputs.recipe["backbone"], inputs.recipe["pixel_range"]
        self.observer = assembly.create(inputs.recipe, self._shape, backbone=_passthrough)
        self.encoder = self.observer.encoder
        self.shipped = _for_raw_pixels(self._full, inputs, self.observer.projectors)
        self.initial_weights = self.encoder.get_weights()
        self._views = self._compute_views()

    def source(self) -> BatchSource:
        return self._rows(self._views)

    def model(self) -> models.Method:
        return assembly.compiled(self.inputs.recipe, self._shape, backbone=_passthrough)

    def mapped(self, images: Images) -> Images:
        return self._cached(images, self._shape, lambda row: (), lambda batch, rows: [batch])

    def views(self) -> Images | None:
        return self._views

    def _compute_views(self) -> Images:
        recipe = self.inputs.recipe
        count, seed = recipe["frozen_views"], recipe["seed"]
        augmenters = (list(self._full.augmenters) * count)[:count]

        def augmented(batch: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
            seeds = draws.fold(seed, rows.astype("int32"))
            return list(map(arrays.as_array, augment(batch, augmenters, seeds)))

        return self._cached(
            self.inputs.images.x_train,
            (count, *self._shape),
            lambda row: (row, seed, recipe["augmenter"]),
            augmented,
        )

    def _cached(
        self,
        images: Images,
        shape: Sequence[int],
        how: Callable[[int], object],
        views: Callable[[np.ndarray, np.ndarray], list[np.ndarray]],
    ) -> Images:
        encoder = self._full.encoder
        size = inference_batch_size(self.inputs.shape)

        def produce(places: list[int]) -> Iterator[CacheItem]:
            for start in range(0, len(places), size):
                rows = np.array(places[start : start + size])
                batch = self.inputs.rescale(images[rows]).astype("float32")
                with any_size(graphs.walk(encoder)):
                    found = [run_encoder(encoder, x)["backbone"] for x in views(batch, rows)]
                yield from ((each, self._shape) for each in np.stack(found, axis=1))
                self._report(start + len(rows), len(places))

        contents = (hashlib.sha1(images[row].tobytes()).digest() for row in range(len(images)))
        keys = [digest(content, how(row)) for row, content in enumerate(contents)]
        cache = Cache((self._identity, self.inputs.shape), shape, "float32")
        return cache.fetch(keys, produce, tidy=False)[0]


def _passthrough(shape: Sequence[int]) -> keras.Model:
    # The rescaling tells the encoder that these are no pixels for it to scale.
    layers = [keras.Input(tuple(shape)), keras.layers.Rescaling(1.0), keras.layers.Flatten()]
    return keras.Sequential(layers)


def _for_raw_pixels(
    method: models.Method, inputs: Inputs, heads: Sequence[keras.Layer] | None = None
) -> keras.Model:
    """The method's encoder, with the rescaling of the pixels inside."""
    backbone = method.backbone
    low, high = inputs.recipe["pixel_range"]
    if [low, high] != WHOLE_RANGE:
        images, scale = keras.Input(inputs.shape, name="images"), 255 / (high - low)
        rescaled = keras.layers.Rescaling(scale, -low * scale)(images)
        backbone = keras.Model(images, backbone(rescaled), name="rescaled_backbone")
    return assemble_encoder(backbone, heads or method.projectors, inputs.shape)
