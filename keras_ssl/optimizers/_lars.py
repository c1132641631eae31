"""Layer-wise adaptive rate scaling."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_ssl._base import checks
from keras_ssl._maths import Tensor
from keras_ssl.optimizers._schedule import checked_rate


@keras.saving.register_keras_serializable("keras_ssl")
class LARS(keras.optimizers.Optimizer):
    """SGD with momentum, whose step for each tensor is in proportion to that tensor's norm.

    From You et al. (2017). The defaults are those of the non-negative and bottleneck papers.
    LDReg's are `eta=0.001, clip=False, decay_in_norm=True`. A learning rate that suits one does
    not suit the other.

    Args:
        learning_rate: A number or a schedule.
        momentum: The share of the last update that is kept.
        weight_decay: The L2 coefficient. It is added to the gradient before the scaling, unlike
            the decoupled decay of Keras's optimizers.
        eta: The trust coefficient.
        clip: Cap each tensor's scaling at the learning rate.
        decay_in_norm: Scale by ‖g + decay · w‖ instead of ‖g‖ + decay · ‖w‖.
        exclude_1d: Give biases and normalization parameters neither decay nor scaling.
        **kwargs: As for any Keras optimizer.

    Example:

    >>> weights = keras.Variable([[3.0, 4.0]])
    >>> optimizer = kssl.optimizers.LARS(1.0, weight_decay=0.0, eta=0.1)
    >>> optimizer.apply([keras.ops.convert_to_tensor([[10.0, 0.0]])], [weights])
    >>> weights.numpy().round(3).tolist()
    [[2.5, 4.0]]
    """

    def __init__(
        self,
        learning_rate: Any = 0.4,
        momentum: float = 0.9,
        weight_decay: float = 1e-4,
        eta: float = 0.02,
        *,
        clip: bool = True,
        decay_in_norm: bool = False,
        exclude_1d: bool = True,
        name: str = "lars",
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=checked_rate(learning_rate), name=name, **kwargs)
        self.momentum = checks.number("momentum", momentum, maximum=1)
        # Not `weight_decay`, which the base class would apply once more.
        self.l2 = checks.number("weight_decay", weight_decay)
        self.eta = checks.positive("eta", eta)
        self.clip = checks.flag("clip", clip)
        self.decay_in_norm = checks.flag("decay_in_norm", decay_in_norm)
        self.exclude_1d = checks.flag("exclude_1d", exclude_1d)

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self.velocities = self.add_optimizer_variables(variables, "velocity")

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        learning_rate = ops.cast(learning_rate, variable.dtype)
        update = ops.cast(ops.convert_to_tensor(gradient, sparse=False), variable.dtype)
        if len(variable.shape) > 1 or not self.exclude_1d:
            update = self._adapt(update, ops.convert_to_tensor(variable), learning_rate)
        velocity = self.velocities[self._get_variable_index(variable)]
        update = self.momentum * velocity + update
        self.assign(velocity, update)
        self.assign_sub(variable, learning_rate * update)

    def _adapt(self, gradient: Tensor, weights: Tensor, learning_rate: Tensor) -> Tensor:
        decayed = gradient + self.l2 * weights
        unscaled = decayed if self.decay_in_norm else gradient
        weight_norm, gradient_norm = (ops.sqrt(ops.sum(ops.square(x))) for x in (weights, unscaled))
        extra = 0.0 if self.decay_in_norm else self.l2 * weight_norm + 1e-8
        trust = self.eta * weight_norm / (gradient_norm + extra)
        if self.clip:
            trust = ops.minimum(trust / ops.maximum(learning_rate, 1e-30), 1)
        return ops.where((weight_norm > 0) & (gradient_norm > 0), trust * decayed, unscaled)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "momentum": self.momentum,
            "weight_decay": self.l2,
            "eta": self.eta,
            "clip": self.clip,
            "decay_in_norm": self.decay_in_norm,
            "exclude_1d": self.exclude_1d,
        }
