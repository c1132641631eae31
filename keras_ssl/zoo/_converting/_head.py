"""Makes a projector of a checkpoint's projection head."""

import re

import numpy as np

from keras_ssl import layers
from keras_ssl.backbones.internal import EPSILON
from keras_ssl.zoo._converting._ledger import COPY, Ledger

_LINEAR = re.compile(r"((?:.+\.)?(?:projector|projection_head)\.(?:layers\.)?)(\d+)\.weight")
# A linear layer's kernel and bias, and the weights of any batch norm that follows it.
_Layer = list[np.ndarray]


def linear_layers(ledger: Ledger) -> list[tuple[str, int]]:
    """For each, the start of its name and its place in the head."""
    matches = filter(None, map(_LINEAR.fullmatch, ledger.shapes))
    found = [(x[1], int(x[2])) for x in matches if len(ledger.shapes[x[0]]) == 2]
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
    has_norms = all(len(each) > 2 for each in hidden)
    units = [kernel.shape[1] for kernel, *_ in found]
    if activation == "none":
        head = layers.Projector(units, batch_norm=has_norms)
    else:
        head = layers.NonNegProjector(units, activation, batch_norm=has_norms)
    head.build((None, width))
    weights = [_with_norm(each) if has_norms else _folded(*each) for each in hidden]
    head.set_weights([x for each in (*weights, _folded(*last)) for x in each])
    return head


def _with_norm(layer: _Layer) -> _Layer:
    """Our dense layer has no bias before a norm, whose mean takes it up."""
    kernel, bias, scale, offset, mean, variance = layer
    return [kernel, scale, offset, mean - bias, variance]


def _folded(kernel: np.ndarray, bias: np.ndarray, *norm: np.ndarray) -> _Layer:
    """A dense layer that does what both do outside training."""
    scale, offset, mean, variance = norm or (1, 0, 0, 1 - EPSILON)
    factor = scale / np.sqrt(variance + EPSILON)
    return [kernel * factor, (bias - mean) * factor + offset]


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
        units = ledger.shapes[f"{name}.weight"][0]
        kernel = ledger.take(f"{name}.weight", (units, width)).T
        has_bias, has_norm = f"{name}.bias" in ledger, f"{after}.running_mean" in ledger
        bias = ledger.take(f"{name}.bias", [units]) if has_bias else np.zeros(units, "float32")
        found.append([kernel, bias, *(ledger.take_norm(after, units) if has_norm else ())])
        width, expected = units, place + 2 + has_norm
    return found
