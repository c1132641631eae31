"""Accounts for every tensor of a checkpoint."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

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
# Of PyTorch's batch norms.
EPSILON = 1e-5


class Ledger:
    """Hands each tensor out once.

    Attributes:
        shapes: By name, those of all tensors that the user did not leave out.
    """

    def __init__(self, tensors: Mapping[str, np.ndarray], leave_out: Sequence[str]) -> None:
        # A count of training steps is no weight.
        kept = {k: x for k, x in tensors.items() if not k.endswith("num_batches_tracked")}
        self._left = {_WRAPPING.sub("", name): x for name, x in kept.items()}
        if len(self._left) < len(kept):
            raise ValueError("The checkpoint holds the same names twice, once under `module`.")
        self._dropped: list[str] = []
        for part in leave_out:
            start = _WRAPPING.sub("", f"{part.rstrip('.')}.")
            if not (names := [x for x in self._left if f"{x}.".startswith(start)]):
                raise ValueError(f"--leave-out {part} matches no weight. {summary(self._left)}")
            self._dropped += names
            self._left = {name: x for name, x in self._left.items() if name not in names}
        self.shapes = {name: x.shape for name, x in self._left.items()}

    def __contains__(self, name: str) -> bool:
        return name in self.shapes

    def take(self, name: str, shape: Sequence[int]) -> np.ndarray:
        if name not in self._left:
            raise ValueError(f"Expected the weight `{name}`, and the checkpoint lacks it.")
        if (x := self._left.pop(name)).shape != tuple(shape):
            raise ValueError(
                f"Expected `{name}` of shape {tuple(shape)}. Received {x.shape}. Only the plain "
                "ResNet-18, -34 and -50 are converted, and no wider or grouped one."
            )
        if not np.isfinite(x).all():
            raise ValueError(
                f"`{name}` is not finite. Convert a checkpoint from before it diverged."
            )
        return x

    def take_norm(self, name: str, width: int) -> list[np.ndarray]:
        """A batch norm's scale, offset, mean and variance, which is the order that Keras has."""
        statistics = [self.take(f"{name}.running_{x}", [width]) for x in ("mean", "var")]
        if f"{name}.weight" not in self and f"{name}.bias" not in self:
            return [np.ones(width, "float32"), np.zeros(width, "float32"), *statistics]
        return [*(self.take(f"{name}.{x}", [width]) for x in ("weight", "bias")), *statistics]

    def close(self) -> list[str]:
        """The parts that were left out. It refuses any weight whose purpose is unknown."""
        unknown = [x for x in self._left if not _NOT_OF_THE_ENCODER.match(x)]
        if not any(COPY.search(x) for x in self.shapes if x not in self._left):
            unknown = [x for x in unknown if not COPY.search(x)]
        if unknown:
            parts = _parts_of(unknown, among=self.shapes)
            flags = " ".join(f"--leave-out {part}" for part in parts[:_MOST_LISTED])
            raise ValueError(
                f"These weights have no place in the ResNet or its head: {_listed(unknown)}. "
                f"Nothing was written. If the features do not depend on them, add {flags}"
            )
        return _parts_of([*self._dropped, *self._left], among=self.shapes)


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
