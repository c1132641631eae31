"""All that a report shows of an encoder, as data, so that it needs neither model nor images."""

import dataclasses
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from keras_ssl import diagnostics, evaluation
from keras_ssl._maths import arrays
from keras_ssl.data import ImageSet
from keras_ssl.data.internal import Images
from keras_ssl.diagnostics.internal import singular_values
from keras_ssl.evaluation.internal import (
    collect_taps,
    diagnose_features,
    nearest_others,
    sample_rows,
    tap_widths,
)
from keras_ssl.report import _pictures

_WIDEST = 16_384
_ROWS, _COLUMNS = 8, 7
# Hidden layers after a ReLU are sparse too, but by accident.
_SPARSE_TAPS = ("projection", "code")


@dataclasses.dataclass
class TapDetails:
    """A sample of images, and the same as the encoder takes them."""

    sample: ImageSet
    mapped: Images
    rescale: Callable[[np.ndarray], np.ndarray]

    def features(
        self, encoder: keras.Model, known: dict[str, np.ndarray], taps: list[str] | None = None
    ) -> dict[str, np.ndarray]:
        """`known` are taps of the sample that need not be computed again."""
        widths = tap_widths(encoder, self.mapped, taps)
        kept = {tap: width for tap, width in widths.items() if width <= _WIDEST}
        if kept.keys() <= known.keys():
            return {tap: known[tap] for tap in kept}
        return collect_taps(encoder, self.mapped, np.arange(len(self.mapped)), kept)

    def measures(self, taps: dict[str, np.ndarray]) -> dict[str, Any]:
        def of(x: np.ndarray) -> dict[str, Any]:
            lids = diagnostics.lid(x) if len(x) >= 4 else None
            return {**diagnose_features(x, self.sample.y_train, lids), **_distributions(x, lids)}

        return {tap: of(x) for tap, x in taps.items()}

    def gallery(self, taps: dict[str, np.ndarray], tap: str) -> dict[str, Any]:
        shown: dict[str, Any] = {}
        if tap in taps:
            nearest = nearest_others(
                arrays.unit_rows(taps[tap]), min(_COLUMNS, len(self.mapped)) - 1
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
        sample, strip = self.sample, []
        for row in rows:
            number = -1 if sample.y_train is None else int(sample.y_train[row])
            names = sample.class_names
            strip.append(
                {
                    "jpeg": _pictures.thumbnail(self.rescale(sample.x_train[row])),
                    "label": None if number < 0 else names[number] if names else str(number),
                    "path": sample.train_paths[row] if sample.train_paths else None,
                }
            )
        return strip


def _distributions(x: np.ndarray, lids: np.ndarray | None) -> dict[str, list[float]]:
    values = singular_values(x, centred=False)[:1024]
    found = {"spectrum": values / max(values[0], 1e-30)}
    if lids is not None:
        found["lid_percentiles"] = np.percentile(lids, np.arange(0.5, 100))
    return {name: [float(f"{value:.4g}") for value in each] for name, each in found.items()}
