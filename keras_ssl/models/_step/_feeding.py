"""Turns what `fit` is given into batches, and tells how many make an epoch."""

import dataclasses
import functools
import itertools
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from keras_ssl._backend import backend
from keras_ssl._base import checks
from keras_ssl._maths.arrays import as_array
from keras_ssl.data.internal import Images, as_images, checked_images, checked_labels

DEFAULT_BATCH_SIZE = 256


@dataclasses.dataclass
class Batches:
    """Full batches of arrays. Which rows make a batch depends only on the seed and the step."""

    images: Images
    labels: np.ndarray | None
    batch_size: int
    shuffle: bool = True
    prepare: Callable[[np.ndarray], np.ndarray] = np.asarray
    # Spent on making batches so far.
    seconds: float = 0.0
    # TensorFlow wraps what a generator raises in an error of its own.
    failure: OSError | None = None

    def __post_init__(self) -> None:
        checks.integer("batch_size", self.batch_size, minimum=2)
        if len(self.images) < 2:
            raise ValueError(f"Training needs at least 2 images. Received {len(self.images)}.")
        self.batch_size = min(self.batch_size, len(self.images))

    @property
    def steps_per_epoch(self) -> int:
        return len(self.images) // self.batch_size

    def feed(self, seed: int, first_step: int) -> Any:
        return backend.feed(functools.partial(self._stream, seed, first_step))

    def _stream(self, seed: int, first_step: int) -> Iterator[tuple[np.ndarray, ...]]:
        first_epoch, skipped = divmod(first_step, self.steps_per_epoch)
        for epoch in itertools.count(first_epoch):
            order = np.arange(len(self.images))
            if self.shuffle:
                np.random.default_rng([seed, epoch]).shuffle(order)
            for step in range(skipped, self.steps_per_epoch):
                chosen = order[step * self.batch_size : (step + 1) * self.batch_size]
                began = time.perf_counter()
                try:
                    images = self.prepare(self.images[chosen])
                except OSError as error:
                    self.failure = error
                    raise
                self.seconds += time.perf_counter() - began
                yield (images,) if self.labels is None else (images, self.labels[chosen])
            skipped = 0


def is_array(x: Any) -> bool:
    return isinstance(x, list | Images) or keras.ops.is_tensor(x)


def as_arrays(x: Any, y: Any) -> tuple[Images, np.ndarray | None]:
    x = as_images(x)
    images = checked_images(x, "x") if isinstance(x, np.ndarray) and x.ndim != 5 else x
    return images, None if y is None else checked_labels(as_array(y), len(images), "y")


def for_validation(data: Any, batch_size: int | None) -> Any:
    """Gives validation data the same tidying as training data."""
    if isinstance(data, tuple | list) or is_array(data):
        return tuple(np.asarray(x) for x in as_arrays(*unpack(data)) if x is not None)
    return None if data is None else open_stream(data, batch_size, False)[0]


def open_stream(x: Any, batch_size: int | None, need_length: bool) -> tuple[Any, Any, int | None]:
    """For a data set, loader or generator: what to pass on, its first batch and its length."""
    # Whoever holds a tf.data.Dataset has imported TensorFlow already.
    tf = sys.modules.get("tensorflow")
    length: int | None = None
    if tf is not None and isinstance(x, tf.data.Dataset):
        x = _tidy_dataset(x, batch_size)
        cardinality = int(x.cardinality())
        if cardinality == tf.data.UNKNOWN_CARDINALITY and need_length:
            cardinality = int(x.reduce(0, lambda count, _: count + 1))
        length = cardinality if cardinality >= 0 else None
    elif hasattr(x, "__len__"):
        length = len(x)
    first = next(iter(x), None) if length != 0 else None
    if first is None:
        raise ValueError(
            "The data holds no batch. If it is batched with drop_remainder=True, "
            "make the batch no larger than the number of images."
        )
    if isinstance(x, Iterator):
        x = (batch for batch in itertools.chain([first], x))
    if length is None and need_length:
        raise ValueError("The length of the data is unknown or endless. Pass `steps_per_epoch`.")
    return x, first, length


def _tidy_dataset(dataset: Any, batch_size: int | None) -> Any:
    if isinstance(dataset.element_spec, dict):
        # Other fields may be strings, which JAX and PyTorch cannot take.
        dataset = dataset.map(lambda row: tuple(x for x in unpack(row) if x is not None))
    if len(unpack(dataset.element_spec)[0].shape) == 3 and batch_size is not None:
        return dataset.batch(batch_size)
    if len(unpack(dataset.element_spec)[0].shape) < 4:
        raise ValueError(
            "Expected a data set of batches, (batch, height, width, channels). Received elements "
            f"of shape {unpack(dataset.element_spec)[0].shape}. Batch it, or pass `batch_size`."
        )
    return dataset


def unpack(data: Any) -> tuple[Any, Any]:
    """The images and the labels, or `None`, of a batch."""
    images, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
    if weights is not None:
        raise ValueError("Sample weights are not supported: each loss is one of the whole batch.")
    if isinstance(images, dict):
        return images[checks.choice("field", "image", images)], images.get("label", labels)
    return images, labels
