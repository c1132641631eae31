"""Runs an encoder over images, a batch at a time.

Only the backbone's features are kept in the cache. Heads are cheap, so they are run on those each
time, and all heads on one backbone share its features.
"""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from keras_ssl._backend import backend, graphs
from keras_ssl._backend.fingerprint import fingerprint
from keras_ssl._base import checks
from keras_ssl._maths import Taps, arrays
from keras_ssl.data.internal import Images, as_images, batches_of, checked_images, is_stream
from keras_ssl.evaluation import _feature_cache


def features(
    encoder: keras.Model, images: Any, taps: Sequence[str] | None = None
) -> dict[str, np.ndarray]:
    """The outputs of an encoder's taps, as matrices for `kssl.diagnostics` and the probes.

    Args:
        encoder: A model from images to a dict of taps. A single output counts as `backbone`.
        images: (images, height, width, channels) on the 0-255 scale, in memory or on disk, or
            a `tf.data.Dataset` of them.
        taps: The taps to keep. The default is all.

    Example:

    >>> taps = kssl.evaluation.features(kssl.models.SimCLR(backbone).encoder, images)
    >>> taps["projection"].shape
    (16, 128)
    """
    if not is_stream(images):
        return embed(encoder, nonempty_images(images, "images"), taps)
    if hasattr(images, "cardinality") and images.cardinality() == -1:
        raise ValueError("`images` repeats without end. Give one pass over it, or `take` a part.")
    parts = [embed(encoder, x, taps) for x, _ in batches_of(images, "images") if len(x)]
    if not parts:
        raise ValueError("`images` holds no image.")
    return {tap: np.concatenate([each[tap] for each in parts]) for tap in parts[0]}


def embed(
    encoder: keras.Model,
    images: Images,
    taps: Sequence[str] | None = None,
    keys: Sequence[object] | None = None,
    name: str = "the model",
    report: Callable[[int, int], None] | None = None,
    keep: bool = False,
) -> dict[str, np.ndarray]:
    """A flat float32 row for each image, at each tap. Large results are mapped from a spare file.

    With `keys`, which name each image's pixels, slow features are kept in the cache, and with
    `keep` cheap ones too. `name` is what a note on a long pass calls the encoder.
    """
    widths = tap_widths(encoder, images, taps)
    trunk, heads = (encoder, None) if keys is None else _split(encoder, list(widths))
    stored = widths if trunk is encoder else tap_widths(trunk, images)

    def compute(rows: np.ndarray) -> np.ndarray:
        outputs = run_encoder(trunk, images[rows])
        return np.concatenate([outputs[tap] for tap in stored], axis=1)

    identity = None if keys is None else identity_of(trunk, list(stored))
    job = _feature_cache.Pass(identity, keys, [sum(stored.values())], compute, name, keep)
    rows = _feature_cache.results(job, images.shape, report)
    ends = np.cumsum(list(stored.values()))
    found = dict(zip(stored, np.split(rows, ends[:-1], axis=1), strict=True))
    found |= {} if heads is None else embed(heads, rows)
    return {tap: found[tap] for tap in widths}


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


def run_encoder(encoder: keras.Model, batch: np.ndarray) -> dict[str, np.ndarray]:
    if len(batch) == 1:
        # Without AVX-512, oneDNN convolves a lone image 50 times as slowly as a pair.
        return {tap: x[:1] for tap, x in run_encoder(encoder, np.repeat(batch, 2, 0)).items()}
    batch = batch.astype("float32", copy=False)
    # Unlike `predict`, this builds no input pipeline, so repeated calls take no more memory. On
    # several replicas it would return each row once per replica.
    is_alone = backend.replicas(encoder) == 1
    with backend.running(graphs.walk(encoder), synchronized=False):
        outputs = _predict(encoder, batch) if is_alone else encoder(batch, training=False)
    return {
        tap: arrays.as_array(x).astype("float32", copy=False).reshape(len(batch), -1)
        for tap, x in _named(outputs).items()
    }


def _predict(encoder: keras.Model, batch: np.ndarray) -> Any:
    """On a GPU Keras compiles with XLA, which lacks some operations, such as bicubic resizing."""
    try:
        return encoder.predict_on_batch(batch)
    except backend.compile_errors:
        if not encoder.jit_compile:
            raise
    # A mistake that has nothing to do with XLA is raised here.
    outputs = encoder(batch, training=False)
    encoder.jit_compile, encoder.predict_function = False, None
    return outputs


def identity_of(model: keras.Model, *details: object) -> object:
    """It is `None` for a model whose config does not say all that it does."""
    if not isinstance(model, keras.Function | keras.Sequential):
        return None
    try:
        return fingerprint(model), details
    except (NotImplementedError, TypeError, ValueError):
        return None


def _split(encoder: keras.Model, taps: list[str]) -> tuple[keras.Model, keras.Model | None]:
    """The model up to the backbone's features, and one from them to the other taps, if any.

    The first is the whole encoder if it has no such parts.
    """
    if not isinstance(encoder, keras.Function):
        return encoder, None
    outputs = encoder.output if isinstance(encoder.output, dict) else {"backbone": encoder.output}
    ends = [layer for layer in encoder.layers if layer.name == "backbone_tap"]
    if not ends or len(outputs.get("backbone", encoder.input).shape) != 2:
        return encoder, None
    others = [tap for tap in taps if tap != "backbone"]
    trunk = keras.Model(encoder.input, outputs["backbone"])
    if not others:
        return trunk, None
    try:
        heads = _after(encoder, ends[0], others)
    except (ValueError, KeyError):
        # A tap from inside the backbone, such as its feature map.
        return encoder, None
    return trunk, heads


def _after(encoder: keras.Model, end: keras.Layer, taps: list[str]) -> keras.Model:
    """From the features that the layer `end` copies, to these taps."""
    features = []

    def note(layer: keras.Layer, *args: Any, **kwargs: Any) -> Any:
        if layer is end:
            features.append(args[0])
        return layer(*args, **kwargs)

    # A layer's own `input` is that of the first graph that it was in, which may be another.
    twin = keras.models.clone_model(encoder, clone_function=lambda x: x, call_function=note)
    heads = keras.Model(features[0], {tap: twin.output[tap] for tap in taps})
    # This fails if a tap needs the images.
    heads.compute_output_spec(keras.KerasTensor(features[0].shape))
    return heads


def _named(outputs: Any) -> Taps:
    return outputs if isinstance(outputs, dict) else {"backbone": outputs}
