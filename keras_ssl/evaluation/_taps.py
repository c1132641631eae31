"""Scores and measures every tap of an encoder."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from keras_ssl import diagnostics
from keras_ssl._base import checks, notes
from keras_ssl._maths import arrays
from keras_ssl.data.internal import joined, subset
from keras_ssl.evaluation import _features
from keras_ssl.evaluation._folds import Folds, sample_rows
from keras_ssl.evaluation._outcomes import METRICS, PLAIN, Features, Outcome, examine

# The most that one tap's features may take. Large ones lie on disk.
_FEATURE_BYTES = 4 * 2**30

# From row numbers and the names of taps to their features.
Compute = Callable[[np.ndarray, Sequence[str]], Mapping[str, np.ndarray]]


def score_taps(
    encoder: keras.Model,
    x_train: Any,
    y_train: Any,
    x_test: Any,
    y_test: Any,
    *,
    taps: Sequence[str] | None = None,
    metrics: Sequence[str] = PLAIN,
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
        metrics: Any of `"knn_top1"`, `"linear_top1"`, `"knn_balanced"` and `"linear_balanced"`. The
            last two are the mean recall over the classes, of probes that give each equal weight.

    Returns:
        A dict of `tap`, `metric` and `value` for each score, from the first tap to the last.

    Example:

    >>> encoder = kssl.models.SimCLR(backbone).encoder
    >>> scores = kssl.evaluation.score_taps(encoder, images, labels, images, labels)
    >>> [row["tap"] for row in scores if row["metric"] == "knn_top1"]
    ['backbone', 'head_1', 'projection']
    """
    metrics = [checks.choice("metric", name, METRICS) for name in metrics]
    x_train, x_test = (
        _features.nonempty_images(x_train, "x_train"),
        _features.nonempty_images(x_test, "x_test"),
    )
    y_train = arrays.labels(y_train, len(x_train), "y_train")
    y_test = arrays.labels(y_test, len(x_test), "y_test")
    train, test = (np.flatnonzero(arrays.is_labelled(y)) for y in (y_train, y_test))
    if not len(train) or not len(test):
        raise ValueError("Scoring needs some labelled images in both the training and test split.")
    labels = np.concatenate([y_train[train], y_test[test]])
    folds = Folds.single(labels, None, np.arange(len(train), len(labels)))
    images = joined([subset(x_train, train), subset(x_test, test)])
    found = tap_features(
        lambda rows, names: _features.embed(encoder, subset(images, rows), names),
        _features.tap_widths(encoder, x_train, taps),
        folds,
    )
    return [
        {"tap": tap, "metric": metric, "value": outcome.accuracy(metric).value}
        for tap, outcome in examine(found, metrics).items()
        for metric in metrics
    ]


def tap_features(compute: Compute, widths: Mapping[str, int], folds: Folds) -> dict[str, Features]:
    """All taps come from one pass, except those so wide that they need a sample."""
    rows = np.arange(len(folds.labels))
    sizes = {tap: min(len(rows), _FEATURE_BYTES // (4 * width)) for tap, width in widths.items()}
    found: dict[str, Features] = {}
    for size in set(sizes.values()):
        taps = [tap for tap in sizes if sizes[tap] == size]
        some = sample_rows(rows, size)
        if size < len(rows):
            notes.warn(
                f"The tap `{taps[0]}` is scored on {size / len(rows):.0%} of the images, to keep "
                f"its features within {_FEATURE_BYTES // 2**30} GiB."
            )
        among = folds.among(some) if size < len(rows) else folds
        found |= {tap: Features(x, among, some) for tap, x in compute(some, taps).items()}
    return {tap: found[tap] for tap in widths}


def score_rows(
    outcomes: Mapping[str, Mapping[str, Outcome]], class_name: Callable[[int], str]
) -> list[dict[str, Any]]:
    """The rows of `evaluation.json`, from the outcomes by model and tap. Plain scores are first."""
    rows = [
        {"model": model, "tap": tap, **outcome.row(metric, class_name)}
        for model, taps in outcomes.items()
        for tap, outcome in taps.items()
        for metric in outcome.guesses
    ]
    return sorted(rows, key=lambda row: row["metric"] not in PLAIN)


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
    chosen = sample_rows(np.arange(len(images)), checks.integer("samples", samples))
    labels = None if labels is None else arrays.labels(labels, len(images), "labels")[chosen]
    return [
        {"tap": tap, "metric": metric, "value": value}
        for tap, x in _features.embed(encoder, subset(images, chosen), taps).items()
        for metric, value in diagnose_features(x, labels).items()
    ]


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
