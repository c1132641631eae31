"""Scores every tap of an encoder."""

import warnings
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_ssl import _checks
from keras_ssl._maths import Taps, arrays
from keras_ssl.evaluation._probes import knn, linear_probe

_METRICS = {"knn_top1": knn, "linear_top1": linear_probe}
# Features are held for as many taps at a time as fit in this.
_FEATURE_BYTES = 4 * 2**30
_PIXELS_PER_BATCH = 256 * 32 * 32


def score_taps(
    encoder: keras.Model,
    x_train: Any,
    y_train: Any,
    x_test: Any,
    y_test: Any,
    *,
    taps: Sequence[str] | None = None,
    metrics: Sequence[str] = tuple(_METRICS),
) -> list[dict[str, Any]]:
    """Runs `knn` and `linear_probe` on each tap of an encoder.

    A tap whose features would take more than 4 GiB is scored on a fixed sample, with a warning.

    Args:
        encoder: A model from images to a dict of taps. A single output counts as `backbone`.
        x_train: (images, height, width, channels) on the 0-255 scale.
        y_train: A label for each. Images with a negative label are left out, in both splits.
        x_test: The test images.
        y_test: A label for each.
        taps: The taps to score. The default is all.
        metrics: Any of `"knn_top1"` and `"linear_top1"`.

    Returns:
        A dict of `tap`, `metric` and `value` for each score, from the first tap to the last.

    Example:

    >>> encoder = kssl.models.SimCLR(backbone).encoder
    >>> scores = kssl.evaluation.score_taps(encoder, images, labels, images, labels)
    >>> [row["tap"] for row in scores if row["metric"] == "knn_top1"]
    ['backbone', 'head_1', 'projection']
    """
    metrics = [_checks.choice("metric", name, _METRICS) for name in metrics]
    x_train, x_test = arrays.as_array(x_train), arrays.as_array(x_test)
    y_train = arrays.labels(y_train, len(x_train), "y_train")
    y_test = arrays.labels(y_test, len(x_test), "y_test")
    train, test = (np.flatnonzero(arrays.is_labelled(y)) for y in (y_train, y_test))
    if not len(train) or not len(test):
        raise ValueError("Scoring needs some labelled images in both the training and test split.")
    sample = _named(encoder(x_train[:1].astype("float32"), training=False))
    names = list(sample) if taps is None else [_checks.choice("tap", tap, sample) for tap in taps]
    widths = {name: int(np.prod(sample[name].shape[1:])) for name in names}
    rows = []
    most = _FEATURE_BYTES // (4 * (len(train) + len(test)))
    for group in _groups(widths, most):
        share = most / sum(group.values())
        if share < 1:
            warnings.warn(
                f"The tap `{next(iter(group))}` is scored on {share:.0%} of the images, to keep "
                f"its features within {_FEATURE_BYTES // 2**30} GiB.",
                stacklevel=2,
            )
        known, asked = _sample(train, share), _sample(test, share)
        banks = _embed(encoder, x_train, known, group)
        queries = _embed(encoder, x_test, asked, group)
        for tap in group:
            split = banks.pop(tap), y_train[known], queries.pop(tap), y_test[asked]
            rows += [{"tap": tap, "metric": m, "value": _METRICS[m](*split)} for m in metrics]
    return rows


def _named(outputs: Any) -> Taps:
    return outputs if isinstance(outputs, dict) else {"backbone": outputs}


def _sample(rows: np.ndarray, share: float) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[: max(1, int(share * len(rows)))])


def _groups(widths: dict[str, int], most: int) -> list[dict[str, int]]:
    groups: list[dict[str, int]] = []
    for tap, width in widths.items():
        if groups and sum(groups[-1].values()) + width <= most:
            groups[-1][tap] = width
        else:
            groups.append({tap: width})
    return groups


def _embed(
    encoder: keras.Model, images: np.ndarray, chosen: np.ndarray, widths: dict[str, int]
) -> dict[str, np.ndarray]:
    features = {tap: np.empty((len(chosen), width), "float32") for tap, width in widths.items()}
    size = max(8, _PIXELS_PER_BATCH // (images.shape[1] * images.shape[2]))
    for start in range(0, len(chosen), size):
        batch = images[chosen[start : start + size]].astype("float32")
        # Unlike `predict`, this builds no input pipeline, so repeated calls take no more memory.
        outputs = _named(encoder.predict_on_batch(batch))
        for tap, array in features.items():
            array[start : start + size] = outputs[tap].reshape(len(batch), -1)
    return features
