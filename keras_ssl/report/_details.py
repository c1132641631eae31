"""All that a report shows of an encoder, as data, so that it needs neither model nor images."""

import dataclasses
from typing import Any

import numpy as np

from keras_ssl import diagnostics
from keras_ssl._maths import arrays
from keras_ssl.data.internal import Dataset
from keras_ssl.diagnostics.internal import singular_values
from keras_ssl.evaluation import internal as evaluation
from keras_ssl.evaluation import select_features
from keras_ssl.report import _cases, _pictures
from keras_ssl.report._templates import shareable
from keras_ssl.zoo.internal import TrainedModel

_WIDEST = 16_384
_ROWS, _COLUMNS, _MISTAKES = 8, 7, 12
# Hidden layers after a ReLU are sparse too, but by accident.
_SPARSE_TAPS = ("projection", "code")


@dataclasses.dataclass
class TapDetails:
    """A sample of images, and a model whose weights may change between calls."""

    sample: Dataset
    model: TrainedModel

    def features(self, taps: list[str] | None = None) -> dict[str, np.ndarray]:
        widths = evaluation.tap_widths(self.model.network, self.sample.images, taps)
        kept = [tap for tap, width in widths.items() if width <= _WIDEST]
        return self.model.embed(self.sample, kept) if kept else {}

    def measures(self, taps: dict[str, np.ndarray]) -> dict[str, Any]:
        return {tap: _measures(x, self.sample.labels) for tap, x in taps.items()}

    def gallery(self, taps: dict[str, np.ndarray], tap: str) -> dict[str, Any]:
        shown: dict[str, Any] = {}
        if tap in taps:
            others = min(_COLUMNS, len(self.sample)) - 1
            nearest = evaluation.nearest_others(arrays.unit_rows(taps[tap]), others)
            queries = evaluation.sample_rows(np.arange(len(nearest)), _ROWS)
            rows = [[_image(self.sample, x) for x in (row, *nearest[row])] for row in queries]
            shown["neighbours"] = {"tap": tap, "rows": rows}
        sparse = [t for t in _SPARSE_TAPS if t in taps and diagnostics.sparsity(taps[t]) > 0.5]
        if sparse:
            shown["features"] = {"tap": sparse[0], "rows": self._favourites(taps[sparse[0]])}
        return shown

    def _favourites(self, z: np.ndarray) -> list[dict[str, Any]]:
        unit, rows = arrays.unit_rows(z), []
        for column in select_features(z, min(z.shape[1], 12)):
            values = unit[:, column]
            top = [_image(self.sample, x) for x in np.argsort(-values)[:_COLUMNS] if values[x] > 0]
            share = float(np.mean(values != 0))
            rows.append({"feature": int(column), "active": share, "images": top})
        return [row for row in rows if row["images"]]


def task_details(outcome: Any, dataset: Dataset) -> dict[str, Any]:
    """Of what a fitted task made of its test."""
    is_measured = isinstance(outcome, evaluation.Measured)
    return (_cases.details if is_measured else class_details)(outcome, dataset)


def class_details(
    outcome: evaluation.Outcome, dataset: Dataset, features: evaluation.Features | None = None
) -> dict[str, Any]:
    """`classes`, `confusion`, `mistakes` and, for a probe of `features`, `curve`.

    They are of the outcome's last metric, which for the probes is the balanced linear one.
    """
    name, metric = dataset.class_name, [*outcome.guesses][-1]
    rows = range(len(dataset)) if features is None else features.rows
    mistakes = [
        (rows[row], guess) for row, guess in evaluation.worst_mistakes(outcome, metric, _MISTAKES)
    ]
    return {
        "classes": [
            {"label": name(number), "images": count, "recall": recall}
            for number, count, recall in evaluation.recalls(outcome, metric)
        ],
        "confusion": [
            {"label": name(number), "guess": name(guess), "images": count}
            for (number, guess), count in evaluation.confusion(outcome, metric).items()
        ],
        "mistakes": [{**_image(dataset, row), "guess": name(guess)} for row, guess in mistakes],
        "curve": [] if features is None else evaluation.label_curve(features, outcome),
    }


def _image(dataset: Dataset, row: int) -> dict[str, Any]:
    return {
        "path": shareable(dataset.ids[row]) if dataset.source.has_files else None,
        "label": dataset.label(row),
        "jpeg": _pictures.thumbnail(dataset.preprocessing.spread(dataset.images[row])),
    }


def _measures(x: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    lids = diagnostics.lid(x) if len(x) >= 4 else None
    values = singular_values(x, centred=False)[:1024]
    curves = {"spectrum": values / max(values[0], 1e-30)}
    if lids is not None:
        curves["lid_percentiles"] = np.percentile(lids, np.arange(0.5, 100))
    rounded = {name: [float(f"{value:.4g}") for value in each] for name, each in curves.items()}
    return evaluation.diagnose_features(x, labels, lids) | rounded
