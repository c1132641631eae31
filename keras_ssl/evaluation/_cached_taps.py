"""An encoder's taps, with the slow part taken from the feature cache.

Only the backbone's features are stored. Heads are cheap, so they are run on those each time, and
all heads on one backbone share its features.
"""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from keras_ssl._backend.fingerprint import fingerprint
from keras_ssl.data.internal import Images
from keras_ssl.evaluation import _feature_cache
from keras_ssl.evaluation._features import nonempty_images, run_encoder, tap_widths

_ROWS_PER_BATCH = 1024


def cached_taps(
    encoder: keras.Model,
    images: Images,
    taps: Sequence[str] | None = None,
    *,
    name: str = "the model",
    report: Callable[[int, int], None] | None = None,
    keep: bool = False,
) -> dict[str, np.ndarray]:
    """A flat float32 row for each image, at each tap. Large results are mapped from a spare file.

    Args:
        encoder: A model from images to a dict of taps. A single output counts as `backbone`.
        images: In memory or on disk.
        taps: The taps to return. The default is all.
        name: What the note on a long pass calls the encoder.
        report: Called with the number of images computed so far, and the number to compute.
        keep: Store the features even if they were cheap to compute.
    """
    images = nonempty_images(images, "images")
    widths = tap_widths(encoder, images, taps)
    trunk, heads = _split(encoder, list(widths))
    stored = widths if trunk is encoder else tap_widths(trunk, images)

    def compute(batch: np.ndarray, _: np.ndarray) -> np.ndarray:
        outputs = run_encoder(trunk, batch)
        return np.concatenate([outputs[tap] for tap in stored], axis=1)

    identity = _identity(trunk, list(stored))
    job = _feature_cache.Pass(identity, (sum(stored.values()),), compute, name, keep)
    rows = _feature_cache.features(job, images, report)
    ends = np.cumsum(list(stored.values()))
    found = dict(zip(stored, np.split(rows, ends[:-1], axis=1), strict=True))
    if heads is not None:
        found |= {tap: _feature_cache.empty((len(rows), widths[tap])) for tap in heads.output}
        for start in range(0, len(rows), _ROWS_PER_BATCH):
            part = slice(start, start + _ROWS_PER_BATCH)
            for tap, values in run_encoder(heads, np.array(rows[part])).items():
                found[tap][part] = values
    return {tap: found[tap] for tap in widths}


def cached_views(
    encoder: keras.Model,
    images: Images,
    views: Callable[[np.ndarray, np.ndarray], list[np.ndarray]],
    count: int,
    variant: Callable[[int], object],
    *,
    name: str = "the model",
    report: Callable[[int, int], None] | None = None,
) -> np.ndarray:
    """The backbone's features of `count` views of each image, as (images, views, features).

    `views` makes them from a batch and its row numbers. `variant` gives all that the views of a row
    depend on besides its image.
    """
    trunk, _ = _split(encoder, ["backbone"])
    if trunk is not encoder:
        # Views may have another size, if the caller lets the encoder's own parts take it.
        trunk.input_spec = None

    def compute(batch: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.stack([run_encoder(trunk, x)["backbone"] for x in views(batch, rows)], axis=1)

    shape = count, encoder.output["backbone"].shape[-1]
    job = _feature_cache.Pass(_identity(trunk, "views"), shape, compute, name, True, variant)
    return _feature_cache.features(job, images, report)


def _identity(model: keras.Model, *details: object) -> object:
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
