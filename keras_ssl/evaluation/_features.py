"""Runs an encoder over images, a batch at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np

from keras_ssl._backend import backend, graphs
from keras_ssl._base import checks
from keras_ssl._maths import Taps, arrays
from keras_ssl.data.internal import Images, as_images, checked_images

_PIXELS_PER_BATCH = 256 * 32 * 32


def features(
    encoder: keras.Model, images: Any, taps: Sequence[str] | None = None
) -> dict[str, np.ndarray]:
    """The outputs of an encoder's taps, as matrices for `kssl.diagnostics` and the probes.

    Args:
        encoder: A model from images to a dict of taps. A single output counts as `backbone`.
        images: (images, height, width, channels) on the 0-255 scale, in memory or on disk.
        taps: The taps to keep. The default is all.

    Example:

    >>> taps = kssl.evaluation.features(kssl.models.SimCLR(backbone).encoder, images)
    >>> taps["projection"].shape
    (16, 128)
    """
    images = nonempty_images(images, "images")
    return collect_taps(encoder, images, np.arange(len(images)), tap_widths(encoder, images, taps))


def nonempty_images(images: Any, name: str) -> Images:
    images = as_images(images)
    if isinstance(images, np.ndarray):
        images = checked_images(images, name)
    if not len(images):
        raise ValueError(f"`{name}` holds no image.")
    return images


def tap_widths(
    encoder: keras.Model, images: Images, taps: Sequence[str] | None = None
) -> dict[str, int]:
    is_known = isinstance(encoder, keras.Function) and encoder.input_shape[1:] == images.shape[1:]
    sample = _named(encoder.output) if is_known else {}
    if not sample or any(None in x.shape[1:] for x in sample.values()):
        sample = _named(encoder(images[:1].astype("float32"), training=False))
    taps = [taps] if isinstance(taps, str) else taps
    names = list(sample) if taps is None else [checks.choice("tap", tap, sample) for tap in taps]
    return {name: int(np.prod(sample[name].shape[1:])) for name in names}


def inference_batch_size(shape: Sequence[int]) -> int:
    return int(np.clip(_PIXELS_PER_BATCH // (shape[0] * shape[1]), 8, 256))


def run_encoder(encoder: keras.Model, batch: np.ndarray) -> dict[str, np.ndarray]:
    batch = batch.astype("float32", copy=False)
    # Unlike `predict`, this builds no input pipeline, so repeated calls take no more memory. On
    # several replicas it would return each row once per replica.
    is_alone = backend.replicas(encoder) == 1
    with backend.running(graphs.walk(encoder), synchronized=False):
        outputs = encoder.predict_on_batch(batch) if is_alone else encoder(batch, training=False)
    return {
        tap: arrays.as_array(x).astype("float32", copy=False).reshape(len(batch), -1)
        for tap, x in _named(outputs).items()
    }


def stream_taps(
    encoder: keras.Model, images: Images, rows: np.ndarray
) -> Iterator[tuple[slice, dict[str, np.ndarray]]]:
    """The taps of these rows, with their places among `rows`."""
    size = inference_batch_size(images.shape[1:])
    for start in range(0, len(rows), size):
        part = slice(start, start + size)
        yield part, run_encoder(encoder, images[rows[part]])


def collect_taps(
    encoder: keras.Model, images: Images, rows: np.ndarray, widths: dict[str, int]
) -> dict[str, np.ndarray]:
    found = {tap: np.empty((len(rows), width), "float32") for tap, width in widths.items()}
    for part, outputs in stream_taps(encoder, images, rows):
        for tap, array in found.items():
            array[part] = outputs[tap]
    return found


def sample_rows(rows: np.ndarray, most: int, seed: int = 0) -> np.ndarray:
    """A fixed random choice of the rows, in order."""
    return np.sort(np.random.default_rng(seed).permutation(rows)[: max(1, most)])


def _named(outputs: Any) -> Taps:
    return outputs if isinstance(outputs, dict) else {"backbone": outputs}
