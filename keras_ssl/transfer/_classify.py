"""One class for each image."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import keras
import numpy as np
from scipy import special

from keras_ssl._base import checks, notes
from keras_ssl._maths import Tensor, arrays
from keras_ssl.data.internal import Dataset, Images, subset
from keras_ssl.evaluation.internal import (
    ABSENT,
    Folds,
    Outcome,
    has_classes,
    sample_rows,
    sharpening,
)
from keras_ssl.transfer import _heads, _unknown
from keras_ssl.transfer._selection import Candidate
from keras_ssl.transfer._spreading import Unlabelled
from keras_ssl.transfer._task import Makers, MaskSource, Size, Task

# A vote stores every training row, which soon outweighs a small network.
_MOST_NEIGHBOURS = 1000
_MOST_TO_MEASURE = 500
# It rounds to a confidence of 0, and still keeps the classes in their order.
_UNKNOWN = 1e-5


@dataclasses.dataclass(frozen=True, kw_only=True)
class Classify(Task):
    """Gives each class a probability, by a linear head or by a vote among neighbours.

    The probabilities are calibrated on held-out rows (Guo et al., 2017), and the largest one names
    the class.

    Args:
        balanced: Take all classes to be equally likely beforehand, however many labels each has
            (Menon et al., 2021). If not, the labels' own shares count.
        recall: A class and a share, such as `("faulty", 0.95)`. That class is then named readily
            enough to find this share of its images.
        unknown: The share of images like its own that it may call unknown, since they lie far from
            all that it learned. Their probabilities then sum to 1e-5. With 0, it never does.

    Attributes:
        classes: The name of each output.
        threshold: With `recall`, its class is named once it has this share of the probability that
            it and the likeliest other class have together. The outputs are weighted to that effect.

    Example:
    >>> features = np.repeat(np.eye(2), 5, axis=0)
    >>> task = kssl.transfer.Classify().fit(features, ["oak"] * 5 + ["birch"] * 5)
    >>> task.classes[task.predict([[1.0, 0.1]]).argmax()]
    'oak'
    """

    name = "classify"
    gives = "each class's probability. They sum to 0.00001 for an unknown image"
    balanced: bool = True
    recall: tuple[str, float] | None = None
    unknown: float = 0.01
    temperature: float = 1.0
    threshold: float | None = None
    farthest: float | None = None

    def __post_init__(self) -> None:
        checks.flag("balanced", self.balanced)
        checks.number("unknown", self.unknown, 0, 0.25)
        if self.recall is not None and not (len(self.recall) == 2 and 0 < self.recall[1] < 1):
            raise ValueError(
                "`recall` must be a class and a share between 0 and 1, such as faulty=0.95. "
                f"Received: {self.recall!r}"
            )

    def ready_for(self, dataset: Dataset) -> Self:
        names = dataset.class_names or [str(x) for x in range(dataset.labels.max() + 1)]
        return self._for_classes(names, dataset.labels)

    def _of_array(self, targets: Any, count: int, _: Any) -> tuple[Self, np.ndarray, np.ndarray]:
        targets = arrays.labels(targets, count, "targets")
        if targets.dtype.kind in "iu":
            names, y = np.arange(targets.max() + 1), targets
        elif targets.dtype.kind == "f":
            raise ValueError(
                "`targets` must be class numbers or names. For real numbers, use `Regress`."
            )
        else:
            names, y = np.unique(targets, return_inverse=True)
        return self._for_classes(list(map(str, names)), y), y, y >= 0

    def _for_classes(self, names: Sequence[str], y: np.ndarray) -> Self:
        if len(np.unique(y[y >= 0])) < 2:
            raise ValueError("A classifier needs labelled training images of at least two classes.")
        if self.recall is not None:
            label, share = self.recall
            found = np.sum(y == names.index(checks.choice("class", str(label), names)))
            if found < (needed := math.ceil(share / (1 - share) - 1e-9)):
                raise ValueError(
                    f"A recall of {share:g} needs at least {needed} labelled images of {label!r} "
                    f"to set its threshold, and there are {found}. Label more, or ask for less."
                )
        return self.replace(classes=tuple(names))

    def wanted(self, dataset: Dataset, masks: MaskSource) -> Dataset:
        dataset = super().wanted(dataset, masks)
        return dataset if self.kind or has_classes(dataset) else dataset.take(slice(0))

    def with_targets(self, dataset: Dataset, masks: MaskSource) -> tuple[Self, Dataset]:
        """Classes that it does not know get numbers of their own, and so count as mistakes."""
        if not self.kind:
            return self, dataset
        numbers = {name: number for number, name in enumerate(self.classes)}
        names = [dataset.class_name(number) for number in dataset.labels[dataset.labels >= 0]]
        if unknown := sorted(set(names) - set(numbers)):
            problem = f"The classifier does not know these classes: {', '.join(unknown[:10])}."
            if len(unknown) == len(set(names)):
                raise ValueError(f"{problem} Its own are {', '.join(self.classes[:10])}.")
            notes.warn(f"{problem} Their images count as mistakes.")
        labels = dataset.labels.copy()
        labels[labels >= 0] = [numbers.setdefault(name, len(numbers)) for name in names]
        return self, dataset.replace(labels=labels, class_names=tuple(numbers))

    def network(self, encoder: keras.Model, dataset: Dataset, is_sized: bool) -> keras.Model:
        return encoder

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def _makers(self, rows: int) -> Makers:
        kinds: dict[str, Any] = {"linear": _heads.Linear}
        kinds |= {"knn": _heads.Neighbours} if rows <= _MOST_NEIGHBOURS else {}
        return {
            x: functools.partial(kind.fit, count=len(self.classes)) for x, kind in kinds.items()
        }

    def with_unlabelled(
        self, x: np.ndarray, y: np.ndarray, others: np.ndarray, unlabelled: Unlabelled, **about: str
    ) -> list[Candidate]:
        def fit(rows: np.ndarray) -> _heads.Head:
            classes = np.concatenate([y[rows], unlabelled.classes(rows, y[rows])])
            return _heads.Linear.fit(np.concatenate([x[rows], others]), classes, len(self.classes))

        return [Candidate("linear", x, fit, about, unlabelled=len(others))]

    def adjusted(self, head: _heads.Head, x: Images, y: np.ndarray) -> _heads.Head:
        x = subset(x, sample_rows(np.arange(len(y)), _MOST_TO_MEASURE))
        if isinstance(head, _heads.Network):
            return _heads.Network(head.trunk, self._adjusted(head.head, head.features(x), y))
        return self._adjusted(head, x[:], y)

    def _adjusted(self, head: _heads.Head, x: np.ndarray, y: np.ndarray) -> _heads.Head:
        """Its last output is the distance to `x`, which is a sample of the rows."""
        counts = np.bincount(y, minlength=len(self.classes))
        offsets = np.log(counts.max() / np.maximum(counts, 1)) * self.balanced
        # Each fit picks its own penalty, and with it the size of its logits. They get one size, so
        # that the temperature which suits the folds' heads also suits the last one.
        logits = head(x)[:, counts > 0]
        logits = logits - logits.mean(axis=0)
        scale = 1 / max(float(np.std(logits - logits.mean(axis=1, keepdims=True))), 1e-2)
        offsets = np.where(counts > 0, scale * offsets, ABSENT)
        shifted = _heads.Shifted(head, scale, offsets.astype("float32"))
        return _heads.Joined([shifted, _unknown.Distance.fit(x)])

    def calibrated(self, raw: np.ndarray, y: np.ndarray) -> Self:
        raw, farthest = raw[:, :-1], _unknown.threshold(raw[:, -1], self.unknown)
        # A class that was not taught stands where the least likely one does.
        is_taught = raw > ABSENT / 2
        logits = np.maximum(raw, np.where(is_taught, raw, np.inf).min(axis=1, keepdims=True))
        used = is_taught.any(axis=0)
        factor = sharpening(logits[:, used], np.cumsum(used)[y] - 1, self._weights(y))
        found = self.replace(temperature=1 / factor, farthest=farthest)
        if self.recall is None or not (is_own := y == self._favoured).any():
            return found
        logits = factor * logits[is_own]
        leads = np.sort(
            logits[:, self._favoured] - np.delete(logits, self._favoured, 1).max(axis=1)
        )
        # A new image is as likely to fall into each gap between these (split conformal prediction).
        place = max(int((1 - self.recall[1]) * (len(leads) + 1) + 1e-9), 1) - 1
        return found.replace(threshold=float(special.expit(np.clip(leads[place] - 1e-3, -30, 30))))

    @property
    def _favoured(self) -> int:
        assert self.recall is not None
        return self.classes.index(str(self.recall[0]))

    def _offsets(self) -> np.ndarray:
        offsets = np.zeros(len(self.classes), "float32")
        if self.threshold is not None:
            offsets[self._favoured] = -special.logit(self.threshold)
        return offsets

    def outputs(self, raw: np.ndarray) -> np.ndarray:
        shares = special.softmax(raw[:, :-1] / self.temperature + self._offsets(), axis=1)
        return np.where(raw[:, -1:] > (self.farthest or np.inf), _UNKNOWN * shares, shares)

    def _output_layers(self, raw: Tensor) -> Tensor:
        logits = _heads.shifted(raw[:, :-1], 1 / self.temperature, self._offsets())
        shares = keras.layers.Softmax(dtype="float32")(logits)
        if self.farthest is None:
            return shares
        return keras.ops.where(raw[:, -1:] > self.farthest, _UNKNOWN * shares, shares)

    def _weights(self, y: np.ndarray) -> np.ndarray:
        weights = 1 / np.bincount(y)[y] if self.balanced else np.ones(len(y))
        return weights / weights.mean()

    def losses(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Brier's score, which is far less noisy than the count of mistakes."""
        shares = outputs * np.exp(-self._offsets())
        shares /= shares.sum(axis=1, keepdims=True)
        return self._weights(y) * (np.square(shares).sum(axis=1) - 2 * shares[range(len(y)), y] + 1)

    def outcome(self, outputs: np.ndarray, folds: Folds, dataset: Dataset) -> Outcome:
        folds = dataclasses.replace(folds, labels=dataset.labels)
        outputs = outputs / outputs.sum(axis=1, keepdims=True)
        is_true = np.arange(outputs.shape[1]) == folds.truth[:, None]
        leads = outputs.max(axis=1) - np.sum(outputs * is_true, axis=1)
        metrics = f"{self.kind}_top1", f"{self.kind}_balanced"
        found = (dict.fromkeys(metrics, x[None]) for x in (outputs.argmax(axis=1), leads))
        return Outcome(folds, *found)

    def scores(self, outcome: Outcome, name_of: Callable[[int], str]) -> list[dict[str, Any]]:
        rows, folds = [outcome.row(x, name_of) for x in outcome.guesses], outcome.folds
        rows[1]["guessing"] = 1 / len(self.classes)
        if self.recall is None or not (is_own := folds.truth == self._favoured).any():
            return rows
        guesses = {"recall": outcome.guesses[rows[0]["metric"]][:, is_own]}
        own = Outcome(folds.among(folds.tested[is_own]), guesses)
        return [*rows, {**own.row("recall", name_of), "label": self.recall[0]}]

    def remarks(self) -> list[str]:
        if self.farthest is None:
            return ["It has too few labels to tell unknown images."] * bool(self.unknown)
        return [
            f"It calls images unknown that lie farther off than {1 - self.unknown:.0%} of its own."
        ]

    def row(self, output: np.ndarray, size: Size, in_full: bool) -> dict[str, Any]:
        is_unknown, columns = _is_unknown(output), [f"p_{x}" for x in self.classes if in_full]
        return {
            "label": self.classes[int(output.argmax())],
            "confidence": 0.0 if is_unknown else float(output.max()),
            "unknown": int(is_unknown),
            **dict(zip(columns, output.tolist(), strict=False)),
        }

    def agreement(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        is_same = _is_unknown(before) == _is_unknown(after)
        return is_same & (before.argmax(axis=1) == after.argmax(axis=1))


def _is_unknown(outputs: np.ndarray) -> np.ndarray:
    return outputs.sum(axis=-1) < 0.5
