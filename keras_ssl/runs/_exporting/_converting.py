"""Writes a model in a format, and keeps the file only if it agrees with its source."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import keras
import numpy as np

from keras_ssl._backend import graphs
from keras_ssl._base import notes, own_classes
from keras_ssl._maths import arrays
from keras_ssl.backbones.internal import MAPS, with_map
from keras_ssl.runs._exporting._formats import KERAS, USE_TENSORFLOW, Format, opened

_TOLERANCE = 1e-3


def one_output(model: keras.Model, tap: str, any_size: bool) -> keras.Model:
    model = keras.Model(model.input, model.output["backbone" if tap in MAPS else tap])
    if any_size:
        height, width = model.input_shape[1:3]
        if None not in (model := graphs.of_any_size(model)).input_shape[1:3]:
            raise ValueError(
                f"This network works only on images of {height}x{width}, as when it flattens them "
                "or has learned positions. Leave --any-size out."
            )
    if tap in MAPS:
        both = with_map(model, tap)
        return keras.Model(both.input, both.output[tap])
    return model


def convertible(source: keras.Model, kind: Format) -> keras.Model:
    """In stock layers. The formats other than Keras's hold a trace, and can do without."""
    own = {type(x).__name__ for x in graphs.walk(source) if own_classes.is_own(type(x))}
    if own and kind is KERAS:
        try:
            return graphs.in_stock_layers(source, own_too=True)
        except Exception as error:  # It is the user's code, and may raise anything.
            notes.warn(
                f"The file will need your classes {sorted(own)} to load, since their `call` is not "
                f"written with stock layers and `keras.ops` alone: {str(error)[:200]}"
            )
    try:
        return graphs.in_stock_layers(source)
    except (TypeError, ValueError) as error:
        if None not in source.input_shape[1:3]:
            raise
        # A transformer computes with its input's size, which a graph of stock layers cannot.
        if kind is not KERAS:
            return source
        raise ValueError(
            "A keras file of this network takes only one size. Leave --any-size out, or choose "
            "another format."
        ) from error


def write_checked(
    source: keras.Model, plain: keras.Model, kind: Format, path: Path, shape: Sequence[int]
) -> float:
    """The largest relative difference. Free sides are tried at `shape`, and at another size."""
    height, width, channels = shape
    is_free = None in source.input_shape[1:3]
    shapes = [shape, *[(2 * height, width + width // 2, channels)] * is_free]
    batches = [test_images(each) for each in shapes]
    expected = [arrays.as_array(source(images, training=False)) for images in batches]
    with explaining(kind.name, "Try another format, or leave --any-size out." * is_free):
        # Keras exports only what has been called.
        plain(batches[0][:1], training=False)
        kind.write(plain, path)
        run = opened(path)
        found = [np.asarray(run(images)) for images in batches]
    return max(_compare(*pair, kind.name) for pair in zip(found, expected, strict=True))


@contextlib.contextmanager
def explaining(target: str, remedy: str = "") -> Iterator[None]:
    """Keeps a converter quiet, and turns its failure into one message."""
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield
    except (OSError, ImportError):
        raise
    except Exception as error:  # Each converter has errors of its own.
        is_tensorflow = keras.backend.backend() == "tensorflow"
        remedy = (remedy or "Try another format.") if is_tensorflow else USE_TENSORFLOW
        raise ValueError(
            f"Cannot export this model to {target}: {str(error)[:400]}. {remedy}"
        ) from error


def test_images(shape: Sequence[int]) -> np.ndarray:
    generator = np.random.default_rng(0)
    tones = generator.uniform(0, 155, (5, 1, 1, shape[2]))
    return (tones + generator.uniform(0, 100, (5, *shape))).astype("float32")


def _compare(found: np.ndarray, expected: np.ndarray, name: str) -> float:
    if found.shape != expected.shape:
        raise ValueError(f"The {name} export gives shape {found.shape}, not {expected.shape}.")
    scale = max(float(np.abs(expected).max()), 1e-12)
    differences = np.sort(np.abs(found - expected).reshape(len(found), -1).max(axis=1)) / scale
    # In a top-k or quantized head, rounding can tip one image over a threshold.
    if not differences[-2] <= _TOLERANCE or not np.isfinite(differences[-1]):
        raise ValueError(
            f"The {name} export differs from its source by {differences[-1]:.2g} of the largest "
            "output, so it was not kept. Try another format."
        )
    return float(differences[-1])
