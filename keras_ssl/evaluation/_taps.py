"""Scores and measures every tap of an encoder."""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from keras_ssl import diagnostics
from keras_ssl._base import checks
from keras_ssl._maths import arrays
from keras_ssl.data.internal import Images, Scored, subset
from keras_ssl.evaluation import _features
from keras_ssl.evaluation._cached_taps import cached_taps
from keras_ssl.evaluation._folds import Folds
from keras_ssl.evaluation._outcomes import METRICS, PLAIN, Features, Outcome, examine

# Features are held for as many taps at a time as fit in this.
_FEATURE_BYTES = 4 * 2**30
_MOST_NAMES = 10

# From images and the names of taps to their features.
Compute = Callable[[Images, Sequence[str]], Mapping[str, np.ndarray]]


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
    splits = _some(x_train, train), _some(x_test, test)
    widths = _features.tap_widths(encoder, x_train, taps)
    rows = []
    for group in _groups(widths, _FEATURE_BYTES // (4 * len(labels))):
        found = _sampled(functools.partial(_features.features, encoder), splits, folds, group)
        rows += [
            {"tap": tap, "metric": metric, "value": outcome.accuracy(metric).value}
            for tap, outcome in examine(found, metrics).items()
            for metric in metrics
        ]
        del found
    return rows


def labelled_features(
    encoder: keras.Model,
    splits: Sequence[Images],
    folds: Folds,
    taps: Sequence[str] | None = None,
    widest: int = 0,
    **options: Any,
) -> dict[str, Features]:
    """Each tap's features of the rows of `folds`. The options are those of `cached_taps`.

    Models that are given the same `widest` are scored on the same sample, if they need one.
    """
    widths = _features.tap_widths(encoder, splits[0], taps)
    widths = {tap: max(width, widest) for tap, width in widths.items()}
    most = _FEATURE_BYTES // (4 * len(folds.labels))
    # Large results lie on disk, so all taps come from one pass, except those that need a sample.
    narrow = {tap: width for tap, width in widths.items() if width <= most}
    wide = [{tap: width} for tap, width in widths.items() if width > most]
    found: dict[str, Features] = {}
    for group in filter(None, [narrow, *wide]):
        found |= _sampled(functools.partial(cached_taps, encoder, **options), splits, folds, group)
    return {tap: found[tap] for tap in widths}


def score_rows(
    outcomes: Mapping[str, Mapping[str, Outcome]], images: Scored
) -> list[dict[str, Any]]:
    """The rows of `evaluation.json`, from the outcomes by model and tap.

    The plain scores come first, where programs that count rows have always found them.
    """
    rows = [
        {"model": model, "tap": tap, **score_row(outcome, metric, images)}
        for model, taps in outcomes.items()
        for tap, outcome in taps.items()
        for metric in outcome.guesses
    ]
    return sorted(rows, key=lambda row: row["metric"] not in PLAIN)


def score_row(outcome: Outcome, metric: str, images: Scored) -> dict[str, Any]:
    names = [images.class_name(each) for each in outcome.never_named(metric)[:_MOST_NAMES]]
    return outcome.row(metric) | ({"never_named": names} if names else {})


def _sampled(
    compute: Compute, splits: Sequence[Images], folds: Folds, widths: dict[str, int]
) -> dict[str, Features]:
    share = _FEATURE_BYTES // (4 * len(folds.labels)) / max(widths.values())
    chosen = [np.arange(len(x)) for x in splits]
    if share < 1:
        warnings.warn(
            f"The tap `{next(iter(widths))}` is scored on {share:.0%} of the images, to keep "
            f"its features within {_FEATURE_BYTES // 2**30} GiB.",
            stacklevel=3,
        )
        chosen = [_features.sample_rows(each, int(share * len(each))) for each in chosen]
    rows = np.concatenate([chosen[0], len(splits[0]) + chosen[1]])
    folds = folds.among(rows) if share < 1 else folds
    parts = [compute(_some(x, each), list(widths)) for x, each in zip(splits, chosen, strict=True)]
    return {tap: Features([part[tap] for part in parts], folds, rows) for tap in widths}


def _some(images: Images, rows: np.ndarray) -> Images:
    return images if len(rows) == len(images) else subset(images, rows)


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
