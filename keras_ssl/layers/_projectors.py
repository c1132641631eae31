"""The projection heads."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_ssl import activations
from keras_ssl._base import checks, notes
from keras_ssl._maths import Tensor, rows
from keras_ssl.layers import _head

_UNITS = (512, 128)
# It keeps the plain head's accuracy, and none of its features dies.
NON_NEGATIVE: dict[str, Any] = {"units": (256,), "threshold": 0.85}
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "rep_relu": activations.rep_relu,
    "relu": ops.relu,
    "softplus": ops.softplus,
    "sigmoid": ops.sigmoid,
    "exp": ops.exp,
    "gelu": functools.partial(ops.gelu, approximate=False),
    "leakyrelu": functools.partial(ops.leaky_relu, negative_slope=0.01),
}


@keras.saving.register_keras_serializable("keras_ssl")
class Projector(_head.Head):
    """The usual projection head: dense layers with ReLU between them.

    Like every head, it returns its last output, or a dict of all its stages when called with
    `return_taps=True`. The stages are `head_1`, `head_2`, ... and `projection`.

    Args:
        units: The width of each layer. `()` is no head at all.
        batch_norm: Whether hidden layers have batch norm before their ReLU.
        output_batch_norm: Whether the last layer is followed by a batch norm without an offset.

    Example:

    >>> taps = kssl.layers.Projector(units=(32, 8))(np.ones((4, 16)), return_taps=True)
    >>> {name: tuple(value.shape) for name, value in taps.items()}
    {'head_1': (4, 32), 'projection': (4, 8)}
    """

    def __init__(
        self,
        units: Sequence[int] = _UNITS,
        *,
        batch_norm: bool = True,
        output_batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units = checks.widths("units", units)
        self.batch_norm = checks.flag("batch_norm", batch_norm)
        self.output_batch_norm = checks.flag("output_batch_norm", output_batch_norm)
        dtype = self.dtype_policy
        self.blocks = [_head.Block(width, batch_norm, dtype=dtype) for width in self.units[:-1]]
        self.last = []
        if self.units:
            self.last.append(
                keras.layers.Dense(self.units[-1], use_bias=not output_batch_norm, dtype=dtype)
            )
        if output_batch_norm:
            self.last.append(_head.normalization(center=False, dtype=dtype))

    def build(self, input_shape: Sequence[Any]) -> None:
        shape = _head.build_blocks(self.blocks, input_shape)
        for layer in self.last:
            layer.build(shape)
            shape = layer.compute_output_shape(shape)

    def constrain(self, x: Tensor) -> Tensor:
        """Applied to the last layer's output. Override it to make a head of your own."""
        return x

    def _stage_widths(self, width: int) -> dict[str, int]:
        return {**_head.hidden_widths(self.units[:-1]), "projection": (width, *self.units)[-1]}

    def _stages(self, inputs: Tensor, training: bool | None) -> list[Tensor]:
        values = _head.run_blocks(self.blocks, inputs, training)
        x = values[-1]
        for layer in self.last:
            x = layer(x, training=training)
        return [*values[1:], self.constrain(x)]

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "units": tuple(self.units),
            "batch_norm": self.batch_norm,
            "output_batch_norm": self.output_batch_norm,
        }


@keras.saving.register_keras_serializable("keras_ssl")
class NonNegProjector(Projector):
    """A head whose outputs are never negative, which makes them sparse and easy to read.

    From Wang et al. (2024), *Non-negative Contrastive Learning*. The activation is part of the
    head, so it acts at inference too.

    Args:
        units: The width of each layer. `()` applies the activation alone. `None` is one layer of
            256 with a `threshold` of 0.85, which is more accurate than the paper's head.
        activation: `"rep_relu"` or `"relu"` give exact zeros. `"softplus"`, `"sigmoid"` and
            `"exp"` are positive but never sparse. `"gelu"` and `"leakyrelu"` are the paper's
            ablations, and do go negative.
        threshold: If given, each feature is standardized over the images, and is active only when
            it lies this many standard deviations above its mean. Then no feature can fall silent.
            A higher threshold gives a sparser output.
        **kwargs: As for `Projector`.

    Example:

    >>> z = kssl.layers.NonNegProjector(units=(32, 8))(np.random.normal(size=(4, 16)))
    >>> bool(keras.ops.min(z) >= 0)
    True
    """

    _limit = "is never negative"

    def __init__(
        self,
        units: Sequence[int] | None = None,
        activation: str = "rep_relu",
        *,
        threshold: float | None = None,
        **kwargs: Any,
    ) -> None:
        if units is None:
            units = NON_NEGATIVE["units"]
            threshold = NON_NEGATIVE["threshold"] if threshold is None else threshold
        super().__init__(units, **kwargs)
        self.activation = checks.choice("activation", activation, _ACTIVATIONS)
        self.threshold = None if threshold is None else checks.number("threshold", threshold)
        if threshold is not None:
            self.last.append(_head.standardization(dtype=self.dtype_policy))

    def constrain(self, x: Tensor) -> Tensor:
        return _ACTIVATIONS[self.activation](x - self.threshold if self.threshold else x)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "activation": self.activation, "threshold": self.threshold}


@keras.saving.register_keras_serializable("keras_ssl")
class QuantizedProjector(Projector):
    """A head whose outputs each take one of a few values.

    The discretized projector of Ouyang et al. (2025), *Projection Head is Secretly an Information
    Bottleneck*, who use 30 levels with SimCLR and 3 with Barlow Twins.

    Args:
        units: The width of each layer. `()` only quantizes, which suits the end of a stack.
        levels: The number of values in [-1, 1].
        **kwargs: As for `Projector`.

    Example:

    >>> z = kssl.layers.QuantizedProjector(units=(), levels=3)(np.array([[-2.0, 0.1, 2.0]]))
    >>> keras.ops.convert_to_numpy(z).tolist()
    [[-1.0, 0.0, 1.0]]
    """

    _limit = "takes only a few values"

    def __init__(self, units: Sequence[int] = _UNITS, levels: int = 5, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        self.levels = checks.integer("levels", levels, minimum=2)
        if levels == 2:
            notes.warn(
                "With levels=2 the only step is at -1.56, so almost every output is 0. "
                "Use 3 levels or more."
            )

    def constrain(self, x: Tensor) -> Tensor:
        return ops.cast(activations.quantize(x, self.levels), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "levels": self.levels}


@keras.saving.register_keras_serializable("keras_ssl")
class TopKProjector(_head.Head):
    """A head that passes features through a wide code with at most `k` non-zero entries.

    The sparse projector of Ouyang et al. (2025), *Projection Head is Secretly an Information
    Bottleneck*. The code is the tap `code`, and is decoded to the width that entered it. There is
    no reconstruction loss. The authors' configurations have `k=1000, code_units=100_000`.

    Args:
        k: The most non-zero entries in a code.
        code_units: The width of the code.
        units: Widths of dense, batch norm and ReLU layers before the code. The paper has none
            with SimCLR, and `(2048,)` with Barlow Twins.
        standardize: Whether each entry is standardized over the images before the largest are
            chosen. Then every entry has its turn, however small `k` is.

    Example:

    >>> head = kssl.layers.TopKProjector(k=4, code_units=64)
    >>> code = head(np.random.normal(size=(2, 16)), return_taps=True)["code"]
    >>> np.count_nonzero(keras.ops.convert_to_numpy(code), axis=1).tolist()
    [4, 4]
    """

    def __init__(
        self,
        k: int = 256,
        code_units: int = 1024,
        *,
        units: Sequence[int] = (),
        standardize: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.code_units = checks.integer("code_units", code_units)
        self.k = checks.integer("k", k, maximum=code_units)
        self.units = checks.widths("units", units)
        self.standardize = checks.flag("standardize", standardize)
        self.blocks = [_head.Block(width, True, dtype=self.dtype_policy) for width in self.units]
        self.norm = _head.standardization(dtype=self.dtype_policy) if standardize else None

    def build(self, input_shape: Sequence[Any]) -> None:
        shape = _head.build_blocks(self.blocks, input_shape)
        self.pre_bias = self.add_weight(shape=shape[-1:], initializer="zeros", name="pre_bias")
        self.encoder = keras.layers.Dense(self.code_units, dtype=self.dtype_policy)
        self.decoder = keras.layers.Dense(shape[-1], dtype=self.dtype_policy)
        self.encoder.build(shape)
        self.decoder.build((*shape[:-1], self.code_units))
        if self.norm is not None:
            self.norm.build((*shape[:-1], self.code_units))

    def _stage_widths(self, width: int) -> dict[str, int]:
        hidden = _head.hidden_widths(self.units)
        return {**hidden, "code": self.code_units, "projection": (width, *self.units)[-1]}

    def _stages(self, inputs: Tensor, training: bool | None) -> list[Tensor]:
        values = _head.run_blocks(self.blocks, inputs, training)
        x = self.encoder(values[-1] - self.pre_bias)
        code = activations.top_k(
            x if self.norm is None else self.norm(x, training=training), self.k
        )
        return [*values[1:], code, self.decoder(code) + self.pre_bias]

    def get_config(self) -> dict[str, Any]:
        own = {"k": self.k, "code_units": self.code_units, "units": tuple(self.units)}
        return {**super().get_config(), **own, "standardize": self.standardize}


@keras.saving.register_keras_serializable("keras_ssl")
class ReweightingProjector(_head.Head):
    """A head without weights that divides feature `j` by `decay ** j`.

    From Xue et al. (2024), *Investigating the Benefits of Projection Head for Representation
    Learning*.

    Args:
        decay: At least 1. Reported values are 1.05 for SimCLR, 1.5 for SupCon and 1.2 for
            supervised training.

    Example:

    >>> z = kssl.layers.ReweightingProjector(decay=2.0)(np.ones((1, 3)))
    >>> keras.ops.convert_to_numpy(z).tolist()
    [[1.0, 0.5, 0.25]]
    """

    def __init__(self, decay: float = 1.05, **kwargs: Any) -> None:
        # In float16 the factors underflow after a few dozen features.
        if keras.dtype_policies.get(kwargs.get("dtype")).compute_dtype != "float64":
            kwargs["dtype"] = "float32"
        super().__init__(**kwargs)
        self.decay = checks.number("decay", decay, minimum=1.0)

    def _stage_widths(self, width: int) -> dict[str, int]:
        return {"projection": width}

    def _stages(self, inputs: Tensor, training: bool | None) -> list[Tensor]:
        factors = self.decay ** -np.arange(inputs.shape[-1])
        return [rows.widen(inputs) * ops.convert_to_tensor(factors.astype(self.compute_dtype))]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "decay": self.decay}
