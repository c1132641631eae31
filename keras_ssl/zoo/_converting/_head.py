"""Makes a projector of a checkpoint's projection head."""

import dataclasses
import re

import numpy as np

from keras_ssl import layers
from keras_ssl.zoo._converting import _norms
from keras_ssl.zoo._converting._ledger import COPY, Ledger

_LINEAR = re.compile(r"((?:.+\.)?(?:projector|projection_head)\.(?:layers\.)?)(\d+)\.weight")


@dataclasses.dataclass
class _Layer:
    """A linear layer, with any batch norm that follows it."""

    kernel: np.ndarray
    bias: np.ndarray
    norm: _norms.Norm | None

    def with_norm(self) -> list[np.ndarray]:
        """Our dense layer has no bias before a norm, whose mean takes it up."""
        assert self.norm is not None
        return [self.kernel, *self.norm._replace(mean=self.norm.mean - self.bias)]

    def folded(self) -> list[np.ndarray]:
        """A dense layer that does what both do outside training."""
        if self.norm is None:
            return [self.kernel, self.bias]
        factor = self.norm.scale / np.sqrt(self.norm.variance + _norms.EPSILON)
        return [self.kernel * factor, (self.bias - self.norm.mean) * factor + self.norm.offset]


def linear_layers(ledger: Ledger) -> list[tuple[str, int]]:
    """For each, the start of its name and its place in the head."""
    matches = filter(None, map(_LINEAR.fullmatch, ledger.names))
    found = [(x[1], int(x[2])) for x in matches if len(ledger.shape(x[0])) == 2]
    found = sorted([each for each in found if not COPY.search(each[0])] or found)
    if len(heads := dict.fromkeys(start.rstrip(".") for start, _ in found)) > 1:
        raise ValueError(
            f"The checkpoint has several heads: {', '.join(heads)}. --leave-out all but one."
        )
    return found


def build(ledger: Ledger, width: int, activation: str) -> layers.Projector | None:
    """`width` is that of the backbone's features."""
    if not (found := _take_layers(ledger, width)):
        return None
    *hidden, last = found
    has_norms = all(each.norm is not None for each in hidden)
    units = [each.kernel.shape[1] for each in found]
    if activation == "none":
        head = layers.Projector(units, batch_norm=has_norms)
    else:
        head = layers.NonNegProjector(units, activation, batch_norm=has_norms)
    head.build((None, width))
    weights = [each.with_norm() if has_norms else each.folded() for each in hidden]
    head.set_weights([x for each in (*weights, last.folded()) for x in each])
    return head


def _take_layers(ledger: Ledger, width: int) -> list[_Layer]:
    found, expected = [], 0
    for start, place in linear_layers(ledger):
        if place != expected:
            raise ValueError(
                f"Expected a head of linear layers, each with any batch norm and then a ReLU. The "
                f"next would be `{start}{expected}`, and it is `{start}{place}`. To convert the "
                f"backbone alone, add --leave-out {start.rstrip('.')}"
            )
        name, after = f"{start}{place}", f"{start}{place + 1}"
        units = ledger.shape(f"{name}.weight")[0]
        kernel = ledger.take(f"{name}.weight", (units, width)).T
        has_bias, has_norm = f"{name}.bias" in ledger, f"{after}.running_mean" in ledger
        bias = ledger.take(f"{name}.bias", [units]) if has_bias else np.zeros(units, "float32")
        found.append(_Layer(kernel, bias, _norms.take(ledger, after, units) if has_norm else None))
        width, expected = units, place + 2 + has_norm
    return found
