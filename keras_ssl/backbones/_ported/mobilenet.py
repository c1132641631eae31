"""MobileNetV3 (Howard et al., 2019) and MobileNetV4 (Qin et al., 2024), in timm's layout."""

import dataclasses
import itertools

from keras import layers

from keras_ssl._maths import Tensor
from keras_ssl.backbones._ported.tensors import Tensors, convolve, dense, normalize
from keras_ssl.backbones._pyramid import level


@dataclasses.dataclass(frozen=True)
class MobileNet:
    """What the tensors do not show. They do show each block's kind and widths.

    Attributes:
        strided: The stages that begin by halving the map.
        activation: That of the stem, the head and all but the first `relu_stages`.
    """

    strided: tuple[int, ...]
    activation: str = "relu"
    relu_stages: int = 0

    def __call__(self, tensors: Tensors, x: Tensor) -> Tensor:
        x = _unit(tensors, x, "conv_stem", "bn1", self.activation, stride=2)
        stride = 2
        for stage, block in _blocks(tensors):
            step = 2 if stage in self.strided and not block else 1
            if step > 1:
                x, stride = level(x, stride), 2 * stride
            activation = "relu" if stage < self.relu_stages else self.activation
            x = _block(tensors, x, f"blocks.{stage}.{block}", activation, step)
        x = layers.GlobalAveragePooling2D()(level(x, stride))
        if "norm_head.weight" in tensors:
            return normalize(tensors, dense(tensors, x, "conv_head"), "norm_head", self.activation)
        return dense(tensors, x, "conv_head", self.activation)


def _blocks(tensors: Tensors) -> list[tuple[int, int]]:
    places = (name.split(".")[1:3] for name in tensors.shapes if name.startswith("blocks."))
    return sorted({(int(stage), int(block)) for stage, block in places})


def _block(tensors: Tensors, x: Tensor, name: str, activation: str, stride: int) -> Tensor:
    if f"{name}.conv.weight" in tensors:
        return _unit(tensors, x, f"{name}.conv", f"{name}.bn1", activation, stride)
    branch = _universal if f"{name}.pw_exp.conv.weight" in tensors else _inverted
    y = branch(tensors, x, name, activation, stride)
    return layers.Add()([x, y]) if stride == 1 and x.shape[-1] == y.shape[-1] else y


def _universal(tensors: Tensors, x: Tensor, name: str, activation: str, stride: int) -> Tensor:
    """MobileNetV4's block, in which either depthwise layer may be missing."""
    has_middle = f"{name}.dw_mid.conv.weight" in tensors
    for part, after, step in (
        ("dw_start", None, 1 if has_middle else stride),
        ("pw_exp", activation, 1),
        ("dw_mid", activation, stride),
        ("pw_proj", None, 1),
    ):
        if f"{name}.{part}.conv.weight" in tensors:
            x = _unit(tensors, x, f"{name}.{part}.conv", f"{name}.{part}.bn", after, step)
    return x


def _inverted(tensors: Tensors, x: Tensor, name: str, activation: str, stride: int) -> Tensor:
    """MobileNetV3's block. The first one does not expand."""
    norms = (f"{name}.bn{number}" for number in itertools.count(1))
    if expands := f"{name}.conv_pwl.weight" in tensors:
        x = _unit(tensors, x, f"{name}.conv_pw", next(norms), activation)
    x = _unit(tensors, x, f"{name}.conv_dw", next(norms), activation, stride)
    if f"{name}.se.conv_reduce.weight" in tensors:
        gate = layers.GlobalAveragePooling2D(keepdims=True)(x)
        gate = dense(tensors, gate, f"{name}.se.conv_reduce", "relu")
        x = layers.Multiply()([x, dense(tensors, gate, f"{name}.se.conv_expand", "hard_sigmoid")])
    return _unit(tensors, x, f"{name}.conv_pwl" if expands else f"{name}.conv_pw", next(norms))


def _unit(
    tensors: Tensors, x: Tensor, name: str, norm: str, after: str | None = None, stride: int = 1
) -> Tensor:
    return normalize(tensors, convolve(x, tensors.take(f"{name}.weight"), stride), norm, after)
