"""Measures an encoder on one fixed sample, cheaply enough to do it every epoch."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from keras_ssl import diagnostics, models
from keras_ssl._backend import graphs
from keras_ssl._base import checks
from keras_ssl._maths import arrays
from keras_ssl.data.internal import Images, subset
from keras_ssl.evaluation.internal import embed, leave_one_out, run_encoder, sample_rows
from keras_ssl.models.internal import any_size, loss_terms, make_views

Check = dict[str, Any]

_MOST_PAIRS = 128
_NARROWEST_TO_JUDGE = 8


Labelled = tuple[Images, np.ndarray]


@dataclasses.dataclass
class Sample:
    """Images or stored features to measure, and labelled ones to vote among, perhaps the same.

    `teacher` has a teacher's features of `images`, which its student must not have trained on.
    """

    images: Images
    labelled: Labelled | None
    teacher: np.ndarray | None = None

    @classmethod
    def of(
        cls, take: Callable[[np.ndarray], Images], count: int, labelled: Labelled | None, most: int
    ) -> "Sample":
        """`take` gives some of `count` images by their rows."""
        # A handful of labelled images is too few to show a collapse.
        if labelled is not None and 2 * len(labelled[1]) >= min(most, count):
            return cls(labelled[0], labelled)
        return cls(take(sample_rows(np.arange(count), most)), labelled)


def labelled_sample(images: Images, labels: np.ndarray | None, most: int) -> Labelled | None:
    """`None` if the labels are too few for a vote."""
    if labels is None or np.sum(np.unique(labels[labels >= 0], return_counts=True)[1] > 1) < 2:
        return None
    rows = sample_rows(np.flatnonzero(labels >= 0), most)
    return subset(images, rows), labels[rows]


@dataclasses.dataclass
class Probe:
    """`watched` are the taps that may not collapse, and `views` two views of some images."""

    sample: Sample
    tap: str
    watched: Sequence[str]
    views: Sequence[np.ndarray] = ()
    loss: Callable[..., Any] | None = None

    def check(self, encoder: keras.Model) -> Check:
        taps = embed(encoder, self.sample.images, [self.tap, *self.watched])
        x = taps[self.tap]
        if not all(np.isfinite(each).all() for each in taps.values()):
            return {"collapsed": {self.tap: "has outputs that are not finite"}}
        check: Check = {"effective_rank": diagnostics.effective_rank(x)}
        if len(x) >= 4:
            check["lid"] = diagnostics.geometric_mean(diagnostics.lid(x))
        if self.sample.labelled is not None:
            voters, labels = self.sample.labelled
            bank = (
                x if voters is self.sample.images else embed(encoder, voters, [self.tap])[self.tap]
            )
            check["knn"] = leave_one_out(bank, labels)
        if self.sample.teacher is not None:
            check["agreement"] = agreement(taps["projection"], self.sample.teacher)
        if self.loss is not None:
            check |= self._estimates(encoder)
        reasons = {tap: collapse(taps[tap]) for tap in self.watched}
        return {**check, "collapsed": {tap: why for tap, why in reasons.items() if why}}

    def _estimates(self, encoder: keras.Model) -> Check:
        with any_size(graphs.walk(encoder)):
            first, second = (run_encoder(encoder, view) for view in self.views)
        pairs = [view[tap] for tap in ("backbone", "projection") for view in (first, second)]
        if not all(np.isfinite(each).all() for each in pairs):
            return {}
        h1, h2, z1, z2 = pairs
        estimates = diagnostics.bottleneck_estimates(h1, h2, z1, z2, self._total)
        return {f"{name}_estimate": estimates[name] for name in ("lower", "upper")}

    def _total(self, *views: np.ndarray) -> float:
        assert self.loss is not None
        return sum(loss_terms(self.loss, *map(keras.ops.convert_to_tensor, views)).values())


def create(
    model: models.Method,
    loss: Any,
    sample: Sample,
    tap: str,
    views: Images | None = None,
) -> Probe:
    """`views` are made already, (images, views, ...). Otherwise the model makes some."""
    # With labels, a sound head maps each class to a point.
    watched = ["backbone"] if model.needs_labels else ["backbone", "projection"]
    probe = Probe(sample, checks.choice("tap", tap, model.encoder.output), watched)
    source = sample.images if views is None else views
    # A row of stored features is a single view.
    has_pairs = len(source) > 1 and source.ndim > 2
    if loss is not None and tuple(model.loss_arguments) == ("z1", "z2") and has_pairs:
        chosen = source[sample_rows(np.arange(len(source)), _MOST_PAIRS)]
        made = make_views(chosen, [*model.augmenters, *model.augmenters][:2], 0)
        probe.views, probe.loss = [arrays.as_array(view) for view in made[:2]], loss
    return probe


def agreement(student: np.ndarray, teacher: np.ndarray) -> float:
    """The correlation between two models' cosines of all pairs of images. Any widths will do."""
    pairs = np.triu_indices(len(student), 1)
    units = (arrays.unit_rows(x - x.mean(axis=0)) for x in (student, teacher))
    cosines = np.stack([(x @ x.T)[pairs] for x in units])
    first, second = arrays.unit_rows(cosines - cosines.mean(axis=1, keepdims=True))
    return float(first @ second)


def collapse(x: np.ndarray) -> str | None:
    """How features have collapsed, if they have. Zeros and few levels are no collapse."""
    if len(x) < 2 * _NARROWEST_TO_JUDGE:
        return None
    x = x[:1024].astype("float64")
    centred = x - x.mean(axis=0)
    # Shares of variance, unlike the effective rank, are not lifted by rounding noise.
    narrow = min(centred, centred.T, key=len)
    variances = np.linalg.eigvalsh(narrow @ narrow.T)
    if variances.sum() <= 1e-8 * np.sum(np.square(x)):
        return "gives every image the same output"
    if x.shape[1] >= _NARROWEST_TO_JUDGE and variances[-2:].sum() > 0.995 * variances.sum():
        return f"varies in at most 2 of its {x.shape[1]} dimensions"
    return None
