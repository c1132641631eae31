"""What a model has learned from. It holds hashes, and no path."""

import base64
import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from keras_ssl.data import _copies
from keras_ssl.data._cache import digest
from keras_ssl.data._dataset import Dataset

_LEARNED = np.dtype([("hash", "<u8"), ("signature", "u1", _copies.SIGNATURE_BYTES)])
_ARRAYS = {"learned": _LEARNED, "groups": np.dtype("<u8"), "unlabelled": np.dtype("<u8")}


@dataclasses.dataclass(frozen=True, eq=False)
class Provenance:
    """It travels inside the model, and includes that of the models which this one came from.

    Attributes:
        learned: The images that it was given a target for: a label, or a teacher's features.
        groups: Hashes of those images' groups.
        unlabelled: Hashes of the images that it was trained on with no target.
        sources: The `name`, `revision` and `license` of each published model in its past.
        is_complete: False if it learned from images that are not on record.
    """

    learned: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, _LEARNED))
    groups: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, "<u8"))
    unlabelled: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, "<u8"))
    sources: tuple[Mapping[str, str], ...] = ()
    is_complete: bool = True

    @classmethod
    def of(cls, learned: Dataset | None = None, unlabelled: Dataset | None = None) -> Self:
        found = cls() if unlabelled is None else cls(unlabelled=np.unique(unlabelled.facts["hash"]))
        if learned is None:
            return found
        rows = np.zeros(len(learned), _LEARNED)
        rows["hash"], rows["signature"] = learned.facts["hash"], learned.signatures[:]
        groups = _group_hashes(learned)[learned.groups != ""]
        return dataclasses.replace(found, learned=_distinct(rows), groups=np.unique(groups))

    def __or__(self, other: "Provenance") -> "Provenance":
        arrays = {x: _distinct(np.append(getattr(self, x), getattr(other, x))) for x in _ARRAYS}
        sources = (*self.sources, *(x for x in other.sources if x not in self.sources))
        is_complete = self.is_complete and other.is_complete
        return Provenance(**arrays, sources=sources, is_complete=is_complete)

    def has_learned(self, dataset: Dataset) -> np.ndarray:
        """For each row, whether it learned from that image, a copy of it, or one of its group."""
        found = np.isin(dataset.facts["hash"], self.learned["hash"])
        if len(self.groups):
            found |= np.isin(_group_hashes(dataset), self.groups)
        if len(self.learned) and len(rest := np.flatnonzero(~found)):
            pairs = _copies.matches(dataset.signatures[rest], self.learned["signature"])
            found[rest[pairs[:, 0]]] = True
        return found if self.is_complete else found | ~dataset.is_test

    def table(self) -> dict[str, Any]:
        arrays = {x: base64.b64encode(getattr(self, x).tobytes()).decode() for x in _ARRAYS}
        return {"sources": list(self.sources), "is_complete": self.is_complete, **arrays}

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Self:
        arrays = {x: np.frombuffer(base64.b64decode(table[x]), kind) for x, kind in _ARRAYS.items()}
        return cls(**arrays, sources=tuple(table["sources"]), is_complete=table["is_complete"])


def _distinct(rows: np.ndarray) -> np.ndarray:
    return np.unique(rows.view(f"V{rows.itemsize}")).view(rows.dtype)


def _group_hashes(dataset: Dataset) -> np.ndarray:
    return np.frombuffer(b"".join(digest(name)[:8] for name in dataset.groups), "<u8")
