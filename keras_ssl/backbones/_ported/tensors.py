"""Turns PyTorch's tensors into stock layers that compute the same."""

from collections.abc import Mapping, Sequence

import numpy as np
from keras import layers

from keras_ssl._maths import Tensor
from keras_ssl.backbones import _norms


class Tensors:
    """Hands each tensor out once.

    Attributes:
        shapes: By name, those of all the tensors.
        left: Those that have not been taken.
    """

    def __init__(self, tensors: Mapping[str, np.ndarray]) -> None:
        # A count of training steps is no weight.
        self.left = {k: x for k, x in tensors.items() if not k.endswith("num_batches_tracked")}
        self.shapes = {name: x.shape for name, x in self.left.items()}

    def __contains__(self, name: str) -> bool:
        return name in self.shapes

    def take(self, name: str, shape: Sequence[int] | None = None) -> np.ndarray:
        if name not in self.left:
            raise ValueError(f"Expected the weight `{name}`, and the checkpoint lacks it.")
        if (x := self.left.pop(name)).shape != tuple(shape or x.shape):
            raise ValueError(
                f"Expected `{name}` of shape {tuple(shape or ())}. Received {x.shape}. Only the "
                "plain network is converted, and no wider or grouped one."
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


def filled(layer: layers.Layer, x: Tensor, weights: Sequence[np.ndarray]) -> Tensor:
    y = layer(x)
    layer.set_weights(weights)
    return y


def convolve(x: Tensor, kernel: np.ndarray, stride: int = 1, padding: int | None = None) -> Tensor:
    """A kernel with one input channel for each of several is depthwise."""
    width, inputs, size, _ = kernel.shape
    padding = size // 2 if padding is None else padding
    # At stride 2 Keras's "same" pads one side more than the other, and PyTorch pads both alike.
    is_same = stride == 1 and padding == size // 2
    if padding and not is_same:
        x = layers.ZeroPadding2D(padding)(x)
    shape = size, stride, "same" if is_same else "valid"
    # Drawing random numbers that are about to be replaced would take most of the time.
    if inputs == 1 < x.shape[-1]:
        layer = layers.DepthwiseConv2D(*shape, use_bias=False, depthwise_initializer="zeros")
        return filled(layer, x, [kernel.transpose(2, 3, 0, 1)])
    layer = layers.Conv2D(width, *shape, use_bias=False, kernel_initializer="zeros")
    return filled(layer, x, [kernel.transpose(2, 3, 1, 0)])


def normalize(tensors: Tensors, x: Tensor, name: str, activation: str | None = None) -> Tensor:
    x = filled(_norms.batch_norm(), x, tensors.take_norm(name, x.shape[-1]))
    return layers.Activation(activation)(x) if activation else x


def dense(tensors: Tensors, x: Tensor, name: str, activation: str | None = None) -> Tensor:
    """Of a linear layer, or of a 1x1 convolution on pooled features."""
    kernel = tensors.take(f"{name}.weight")
    bias = [tensors.take(f"{name}.bias")] if f"{name}.bias" in tensors else []
    layer = layers.Dense(len(kernel), activation, use_bias=bool(bias), kernel_initializer="zeros")
    return filled(layer, x, [kernel.reshape(len(kernel), -1).T, *bias])
