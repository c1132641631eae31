"""Scores and measures every tap of an encoder."""

import itertools
import os
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import numpy as np
import threadpoolctl

from keras_ssl import diagnostics
from keras_ssl._base import checks
from keras_ssl._maths import arrays
from keras_ssl.data import ImageSet
from keras_ssl.evaluation import _features
from keras_ssl.evaluation._probes import knn, linear_probe

_METRICS = {"knn_top1": knn, "linear_top1": linear_probe}
# Features are held for as many taps at a time as fit in this.
_FEATURE_BYTES = 4 * 2**30
# A small probe cannot keep the cores busy alone, and several copies of its features cost little.
_BYTES_SIDE_BY_SIDE = 2**27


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
    metrics = [checks.choice("metric", name, _METRICS) for name in metrics]
    x_train, x_test = (
        _features.nonempty_images(x_train, "x_train"),
        _features.nonempty_images(x_test, "x_test"),
    )
    y_train = arrays.labels(y_train, len(x_train), "y_train")
    y_test = arrays.labels(y_test, len(x_test), "y_test")
    train, test = (np.flatnonzero(arrays.is_labelled(y)) for y in (y_train, y_test))
    if not len(train) or not len(test):
        raise ValueError("Scoring needs some labelled images in both the training and test split.")
    widths = _features.tap_widths(encoder, x_train, taps)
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
        known, asked = (
            _features.sample_rows(each, int(share * len(each))) for each in (train, test)
        )
        banks = _features.collect_taps(encoder, x_train, known, group)
        queries = _features.collect_taps(encoder, x_test, asked, group)
        splits = {tap: (banks[tap], y_train[known], queries[tap], y_test[asked]) for tap in group}
        rows += _probed(splits, metrics)
        del banks, queries, splits
    return rows


def _probed(
    splits: Mapping[str, tuple[np.ndarray, ...]], metrics: Sequence[str]
) -> list[dict[str, Any]]:
    def row(tap: str, metric: str) -> dict[str, Any]:
        return {"tap": tap, "metric": metric, "value": _METRICS[metric](*splits[tap])}

    jobs = list(itertools.product(splits, metrics))
    if sum(split[0].nbytes for split in splits.values()) > _BYTES_SIDE_BY_SIDE:
        return list(itertools.starmap(row, jobs))
    with threadpoolctl.threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as threads:
        return list(threads.map(lambda job: row(*job), jobs))


def score_rows(
    encoder: keras.Model, images: ImageSet, model: str, **options: Any
) -> list[dict[str, Any]]:
    """The rows of `evaluation.json`. `model` is "trained" or "initial"."""
    split = images.x_train, images.y_train, images.x_test, images.y_test
    return [{"model": model, **row} for row in score_taps(encoder, *split, **options)]


def diagnose_taps(
    encoder: keras.Model,
    images: Any,
    labels: Any = None,
    *,
    taps: Sequence[str] | None = None,
    samples: int = 2000,
) -> list[dict[str, Any]]:
    """Runs the main measures of `kssl.diagnostics` on each tap of an encoder.

    They are `width`, `effective_rank`, `lid` (the geometric mean), `lid_variance`, `entropy`,
    `sparsity`, `dead_dimensions` and `dimension_correlation`, and with labels `class_consistency`.

    Args:
        encoder: A model from images to a dict of taps. A single output counts as `backbone`.
        images: (images, height, width, channels) on the 0-255 scale, in memory or on disk.
        labels: One for each image, with -1 for none.
        taps: The taps to measure. The default is all.
        samples: The most images to use. Several measures depend on it.

    Returns:
        A dict of `tap`, `metric` and `value` for each measure.

    Example:

    >>> rows = kssl.evaluation.diagnose_taps(kssl.models.SimCLR(backbone).encoder, images)
    >>> rows[0]
    {'tap': 'backbone', 'metric': 'width', 'value': 12}
    """
    images = _features.nonempty_images(images, "images")
    chosen = _features.sample_rows(np.arange(len(images)), checks.integer("samples", samples))
    labels = None if labels is None else arrays.labels(labels, len(images), "labels")[chosen]
    rows = []
    widths = _features.tap_widths(encoder, images, taps)
    for group in _groups(widths, _FEATURE_BYTES // (4 * len(chosen))):
        for tap, x in _features.collect_taps(encoder, images, chosen, group).items():
            rows += [
                {"tap": tap, "metric": m, "value": v}
                for m, v in diagnose_features(x, labels).items()
            ]
    return rows


def diagnose_features(
    x: np.ndarray, labels: np.ndarray | None, lids: np.ndarray | None = None
) -> dict[str, float]:
    """`lids` spares their computation, if the caller has them."""
    found = {"width": x.shape[1], "effective_rank": diagnostics.effective_rank(x)}
    if len(x) >= 4:
        lids = diagnostics.lid(x) if lids is None else lids
        found["lid"] = diagnostics.geometric_mean(lids)
        found["lid_variance"] = diagnostics.frechet_variance(lids)
    found["entropy"] = diagnostics.matrix_entropy(x)
    found["sparsity"] = diagnostics.sparsity(x)
    found["dead_dimensions"] = diagnostics.dead_dimensions(x)
    found["dimension_correlation"] = diagnostics.dimension_correlation(x)
    if labels is not None and arrays.is_labelled(labels).any():
        found["class_consistency"] = diagnostics.class_consistency(x, labels)
    return found


def _groups(widths: dict[str, int], most: int) -> list[dict[str, int]]:
    groups: list[dict[str, int]] = []
    for tap, width in widths.items():
        if groups and sum(groups[-1].values()) + width <= most:
            groups[-1][tap] = width
        else:
            groups.append({tap: width})
    return groups
