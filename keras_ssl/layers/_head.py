"""What all projection heads have in common."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_ssl._backend import graphs, replicas
from keras_ssl._maths import Taps, Tensor


class Head(keras.layers.Layer):
    """A layer with named stages, of which the last is `projection`."""

    def _stage_widths(self, width: int) -> dict[str, int]:
        """The name and width of each stage, in order, for inputs of this width."""
        raise NotImplementedError

    def _stages(self, inputs: Tensor, training: bool | None) -> list[Tensor]:
        raise NotImplementedError

    def call(
        self, inputs: Tensor, training: bool | None = None, return_taps: bool = False
    ) -> Tensor | Taps:
        with replicas.synchronizing(graphs.walk(self)):
            stages = self._stages(inputs, training)
        if not return_taps:
            return stages[-1]
        return dict(zip(self._stage_widths(inputs.shape[-1]), stages, strict=True))

    def compute_output_shape(self, input_shape: Sequence[int]) -> tuple[int, ...]:
        return (*input_shape[:-1], self._stage_widths(input_shape[-1])["projection"])

    def compute_output_spec(
        self, inputs: Tensor, training: bool | None = None, return_taps: bool = False
    ) -> Any:
        specs = {
            name: keras.KerasTensor((*inputs.shape[:-1], width), self.compute_dtype)
            for name, width in self._stage_widths(inputs.shape[-1]).items()
        }
        return specs if return_taps else specs["projection"]


class Block(keras.layers.Layer):
    """Dense, optional batch norm, and ReLU."""

    def __init__(self, units: int, batch_norm: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dense = keras.layers.Dense(units, use_bias=not batch_norm, dtype=self.dtype_policy)
        self.norm = normalization(dtype=self.dtype_policy) if batch_norm else None

    def build(self, input_shape: Sequence[int]) -> None:
        self.dense.build(input_shape)
        if self.norm is not None:
            self.norm.build(self.dense.compute_output_shape(input_shape))

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        x = self.dense(inputs)
        return keras.ops.relu(x if self.norm is None else self.norm(x, training=training))


def normalization(**kwargs: Any) -> keras.layers.Layer:
    # Keras's momentum of 0.99 leaves the moving statistics far behind in a short run.
    return keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5, **kwargs)


def standardization(**kwargs: Any) -> keras.layers.Layer:
    """With a scale or an offset to learn, training could silence a feature again."""
    return normalization(center=False, scale=False, **kwargs)


def build_blocks(blocks: Sequence[Block], input_shape: Sequence[int]) -> tuple[int, ...]:
    """Builds blocks that run one after another, and returns the shape that leaves the last."""
    shape = tuple(input_shape)
    for block in blocks:
        block.build(shape)
        shape = (*shape[:-1], block.dense.units)
    return shape


def run_blocks(blocks: Sequence[Block], inputs: Tensor, training: bool | None) -> list[Tensor]:
    """The inputs, followed by the output of each block."""
    values = [inputs]
    for block in blocks:
        values.append(block(values[-1], training=training))
    return values


def hidden_widths(units: Sequence[int]) -> dict[str, int]:
    return {f"head_{number}": width for number, width in enumerate(units, 1)}
