"""All that a report shows of an encoder, as data, so that it needs neither model nor images."""

import dataclasses
from typing import Any

import numpy as np

from keras_ssl import diagnostics, evaluation
from keras_ssl._maths import arrays
from keras_ssl.data.internal import Dataset
from keras_ssl.diagnostics.internal import singular_values
from keras_ssl.evaluation.internal import diagnose_features, nearest_others, sample_rows, tap_widths
from keras_ssl.report import _pictures
from keras_ssl.report._templates import shareable
from keras_ssl.zoo.internal import TrainedModel

_WIDEST = 16_384
_ROWS, _COLUMNS = 8, 7
# Hidden layers after a ReLU are sparse too, but by accident.
_SPARSE_TAPS = ("projection", "code")


@dataclasses.dataclass
class TapDetails:
    """A sample of images, and a model whose weights may change between calls."""

    sample: Dataset
    model: TrainedModel

    def features(self, taps: list[str] | None = None) -> dict[str, np.ndarray]:
        widths = tap_widths(self.model.network, self.sample.images, taps)
        kept = [tap for tap, width in widths.items() if width <= _WIDEST]
        return self.model.embed(self.sample, kept) if kept else {}

    def measures(self, taps: dict[str, np.ndarray]) -> dict[str, Any]:
        def of(x: np.ndarray) -> dict[str, Any]:
            lids = diagnostics.lid(x) if len(x) >= 4 else None
            return {**diagnose_features(x, self.sample.labels, lids), **_distributions(x, lids)}

        return {tap: of(x) for tap, x in taps.items()}

    def gallery(self, taps: dict[str, np.ndarray], tap: str) -> dict[str, Any]:
        shown: dict[str, Any] = {}
        if tap in taps:
            nearest = nearest_others(
                arrays.unit_rows(taps[tap]), min(_COLUMNS, len(self.sample)) - 1
            )
            queries = sample_rows(np.arange(len(nearest)), _ROWS)
            rows = [self._strip([row, *nearest[row]]) for row in queries]
            shown["neighbours"] = {"tap": tap, "rows": rows}
        sparse = [t for t in _SPARSE_TAPS if t in taps and diagnostics.sparsity(taps[t]) > 0.5]
        if sparse:
            shown["features"] = {"tap": sparse[0], "rows": self._favourites(taps[sparse[0]])}
        return shown

    def _favourites(self, z: np.ndarray) -> list[dict[str, Any]]:
        unit, rows = arrays.unit_rows(z), []
        for column in evaluation.select_features(z, min(z.shape[1], 12)):
            values = unit[:, column]
            top = [row for row in np.argsort(-values)[:_COLUMNS] if values[row] > 0]
            share = float(np.mean(values != 0))
            rows.append({"feature": int(column), "active": share, "images": self._strip(top)})
        return [row for row in rows if row["images"]]

    def _strip(self, rows: list[Any]) -> list[dict[str, Any]]:
        sample = self.sample
        return [
            {
                "jpeg": _pictures.thumbnail(sample.preprocessing.spread(sample.images[row])),
                "label": sample.label(row),
                "path": shareable(sample.ids[row]) if sample.source.has_files else None,
            }
            for row in rows
        ]


def _distributions(x: np.ndarray, lids: np.ndarray | None) -> dict[str, list[float]]:
    values = singular_values(x, centred=False)[:1024]
    found = {"spectrum": values / max(values[0], 1e-30)}
    if lids is not None:
        found["lid_percentiles"] = np.percentile(lids, np.arange(0.5, 100))
    return {name: [float(f"{value:.4g}") for value in each] for name, each in found.items()}
