"""Turns what `fit` is given into batches, and tells how many make an epoch."""

import contextlib
import itertools
import sys
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from keras_ssl._backend import backend
from keras_ssl._base import checks, notes
from keras_ssl._maths.arrays import as_array
from keras_ssl.data.internal import BatchSource, Images, as_images, checked_images, checked_labels
from keras_ssl.models._step import _torch_loaders

DEFAULT_BATCH_SIZE = 256


@contextlib.contextmanager
def feeding(source: BatchSource, seed: int, first_step: int) -> Iterator[Any]:
    """Yields the source's batches from `first_step` on, in a form that Keras's `fit` takes."""
    failures: list[Exception] = []

    def batch(step: int) -> tuple[Any, ...]:
        try:
            return pack(source.batch(seed, step))
        except Exception as error:
            failures.append(error)
            raise

    try:
        yield backend.feed(batch, first_step)
    except Exception:
        # TensorFlow wraps what a source raises in an error of its own.
        if failures:
            raise failures[0] from None
        raise


def is_array(x: Any) -> bool:
    return isinstance(x, list | Images) or keras.ops.is_tensor(x)


def as_arrays(x: Any, y: Any, are_features: bool) -> tuple[Images, np.ndarray | None]:
    x = as_images(x)
    if are_features:
        if x.dtype.kind not in "buif" or not np.isfinite(x).all():
            raise ValueError("`x` must be finite numbers, since the backbone takes features.")
    elif isinstance(x, np.ndarray) and x.ndim != 5:
        x = checked_images(x, "x")
    return x, None if y is None else checked_labels(as_array(y), len(x), "y")


def for_validation(data: Any, batch_size: int | None, are_features: bool) -> Any:
    """Gives validation data the same tidying as training data."""
    if isinstance(data, tuple | list) or is_array(data):
        batch = unpack(data)
        arrays = as_arrays(batch["image"], batch.get("label"), are_features)
        return tuple(np.asarray(x) for x in arrays if x is not None)
    return None if data is None else open_stream(data, batch_size, False)[0]


def open_stream(x: Any, batch_size: int | None, need_length: bool) -> tuple[Any, Any, int | None]:
    """For a data set, loader or generator: what to pass on, its first batch and its length."""
    # Whoever holds a tf.data.Dataset has imported TensorFlow already.
    tf = sys.modules.get("tensorflow")
    length: int | None = None
    x = _torch_loaders.with_channels_last(x)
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
    if _are_views(first):
        notes.warn(
            "Each batch holds several images of one shape, which are taken as views that are "
            "augmented already. To have them augmented, give one alone."
        )
    if isinstance(x, Iterator):
        x = backend.prefetched(itertools.chain([first], x))
    if length is None and need_length:
        raise ValueError("The length of the data is unknown or endless. Pass `steps_per_epoch`.")
    return x, first, length


def _tidy_dataset(dataset: Any, batch_size: int | None) -> Any:
    if isinstance(dataset.element_spec, dict):
        # Other fields may be strings, which JAX and PyTorch cannot take.
        dataset = dataset.map(lambda row: pack(_images_and_labels(row)))
    spec = dataset.element_spec
    first = spec[0] if isinstance(spec, tuple) else spec
    shape = (
        unpack(first)["image"] if isinstance(first, dict) else keras.tree.flatten(first)[0]
    ).shape
    if len(shape) == 3 and batch_size is not None:
        return dataset.batch(batch_size)
    if len(shape) < 4:
        raise ValueError(
            "Expected a data set of batches, (batch, height, width, channels). Received elements "
            f"of shape {shape}. Batch it, or pass `batch_size`."
        )
    return dataset


def _images_and_labels(row: Any) -> dict[str, Any]:
    return {name: column for name, column in unpack(row).items() if name in ("image", "label")}


def pack(batch: dict[str, Any]) -> tuple[Any, ...]:
    """For Keras. Images and labels travel as `(x, y)`, which a user's `train_step` expects."""
    usual = tuple(batch[name] for name in ("image", "label") if name in batch)
    return usual if len(usual) == len(batch) else (batch,)


def _are_views(data: Any) -> bool:
    """As `Dataset.zip` of two augmented sets gives. Labels are never shaped like the images."""
    if not isinstance(data, tuple | list) or len(data) < 2:
        return False
    shapes = [tuple(getattr(each, "shape", ())) for each in data]
    return len(shapes[0]) == 4 and all(shape[1:] == shapes[0][1:] for shape in shapes)


def unpack(data: Any) -> dict[str, Any]:
    """A batch as a dict, with `image` and perhaps `label`, from any form that Keras passes."""
    x, labels, weights = keras.utils.unpack_x_y_sample_weight((data,) if _are_views(data) else data)
    if isinstance(x, tuple | list) and all(len(getattr(view, "shape", ())) == 4 for view in x):
        if not _are_views(x) and len(x) > 1:
            raise ValueError(
                f"Views that are augmented already must have one shape. Received "
                f"{[tuple(view.shape) for view in x]}. For local views, give the images alone, and "
                "the method `Augmenter.multi_crop`."
            )
        x = keras.ops.stack(list(x), axis=1) if len(x) > 1 else x[0]
    if weights is not None:
        raise ValueError("Sample weights are not supported: each loss is one of the whole batch.")
    batch = {"label": labels, **(x if isinstance(x, dict) else {"image": x})}
    checks.choice("field", "image", x if isinstance(x, dict) else batch)
    return {name: column for name, column in batch.items() if column is not None}
