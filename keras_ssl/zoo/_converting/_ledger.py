"""Accounts for every tensor of a checkpoint."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from keras_ssl.backbones.internal import resnet, tensors

# What parallel training and `torch.compile` put into names.
_WRAPPING = re.compile(r"(?<![^.])(module|_orig_mod)\.")
# The slowly moving copy that some methods keep of their network.
COPY = re.compile(r"momentum|teacher|target|encoder_k|\bema\b")
# Parts that only serve training, or that classify.
_NOT_OF_THE_ENCODER = re.compile(
    r"([a-zA-Z_]\w*\.)*(fc\.(weight|bias)$|queue\w*$|(linear|classifier|online_cls|online_classifier"
    r"|predictor|prediction_head|prototypes|memory_bank|criterion)\.)"
)
_MOST_LISTED = 40


class Ledger(tensors.Tensors):
    """Its `shapes` are those of all tensors that the user did not leave out."""

    def __init__(self, stored: Mapping[str, np.ndarray], leave_out: Sequence[str]) -> None:
        super().__init__({resnet.usual_name(_WRAPPING.sub("", k)): x for k, x in stored.items()})
        if len(self.left) < len(tensors.Tensors(stored).left):
            raise ValueError("The checkpoint holds the same names twice, once under `module`.")
        self._dropped: list[str] = []
        for part in leave_out:
            start = _WRAPPING.sub("", f"{part.rstrip('.')}.")
            if not (names := [x for x in self.left if f"{x}.".startswith(start)]):
                raise ValueError(f"--leave-out {part} matches no weight. {summary(self.left)}")
            self._dropped += names
            for name in names:
                del self.left[name], self.shapes[name]

    def close(self) -> list[str]:
        """The parts that were left out. It refuses any weight whose purpose is unknown."""
        unknown = [x for x in self.left if not _NOT_OF_THE_ENCODER.match(x)]
        if not any(COPY.search(x) for x in self.shapes if x not in self.left):
            unknown = [x for x in unknown if not COPY.search(x)]
        if unknown:
            parts = _parts_of(unknown, among=self.shapes)
            flags = " ".join(f"--leave-out {part}" for part in parts[:_MOST_LISTED])
            raise ValueError(
                f"These weights have no place in the ResNet or its head: {_listed(unknown)}. "
                f"Nothing was written. If the features do not depend on them, add {flags}"
            )
        return _parts_of([*self._dropped, *self.left], among=self.shapes)


def summary(names: Iterable[str]) -> str:
    return f"The checkpoint has: {_listed(_parts_of(names))}."


def _parts_of(names: Iterable[str], among: Iterable[str] = ()) -> list[str]:
    """The shortest beginnings of these names that take in none of the others `among`."""
    chosen = list(names)
    others = {start for name in set(among) - set(chosen) for start in _starts(name)}
    found = (next((x for x in _starts(name) if x not in others), name) for name in chosen)
    return list(dict.fromkeys(found))


def _starts(name: str) -> list[str]:
    steps = name.split(".")
    return [".".join(steps[:count]) for count in range(1, len(steps) + 1)]


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + f" and {more:,} more" * (more > 0)
