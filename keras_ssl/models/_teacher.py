"""A network that gives targets, and that no gradient moves."""

import math
import types
from typing import Any

import keras
from keras import ops

from keras_ssl._backend import graphs
from keras_ssl._base import checks
from keras_ssl._maths import Tensor


@keras.saving.register_keras_serializable("keras_ssl")
class Teacher(keras.Model):
    """A copy of a network that stays frozen, or follows a student as a moving average.

    Make it in a method's `build`, call it in `forward`, and let it `follow` in `after_step`. In a
    model of your own, let it follow after the optimizer's step. No gradient passes through its
    outputs.

    Args:
        network: The model to copy. It is left as it is.
        momentum: The share of its own weights that it keeps at each `follow`. At 1 it is frozen,
            and always runs in inference mode. Below 1 its batch norm keeps statistics of its own.

    Example:

    >>> teacher = kssl.models.Teacher(backbone, momentum=0.99)
    >>> teacher.follow(backbone)
    >>> teacher(images).shape == backbone(images).shape, teacher.trainable_weights
    (True, [])
    """

    def __init__(self, network: keras.Model, momentum: float = 1.0, **kwargs: Any) -> None:
        # The network casts its input itself.
        super().__init__(**{"autocast": False, **kwargs})
        self.momentum = checks.number("momentum", momentum, maximum=1)
        if not getattr(network, "built", False):
            raise ValueError(f"A teacher copies a built Keras model. Received: {network!r}")
        try:
            self.network = graphs.copy(network)
        except (NotImplementedError, TypeError, ValueError):
            self.network = _OtherWeights(network, shares_statistics=momentum < 1)
        # Freezing the layers instead would put their batch norm in inference mode.
        for variable in self.network.weights:
            variable.trainable = False
        self.built = True

    def call(self, images: Tensor, training: bool | None = None) -> Any:
        outputs = self.network(images, training=bool(training) and self.momentum < 1)
        return keras.tree.map_structure(ops.stop_gradient, outputs)

    def follow(self, student: keras.Model, progress: float | Tensor = 0.0) -> None:
        """Moves towards the trainable weights of `student`, which has the network's form.

        Args:
            student: Usually the model that was copied.
            progress: From 0 to 1, such as `Method.run_progress()`. Along it the momentum rises
                to 1 on a cosine.
        """
        rate = self._rate(progress)
        for target, online in zip(self.network.weights, student.weights, strict=True):
            if online.trainable:
                target.assign(target + rate * (online - target))

    def _rate(self, progress: float | Tensor) -> Tensor:
        return (1 - self.momentum) * (1 + ops.cos(math.pi * progress)) / 2

    def get_config(self) -> dict[str, Any]:
        network = keras.saving.serialize_keras_object(self.network)
        return {"name": self.name, "network": network, "momentum": self.momentum}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "Teacher":
        return cls(**keras.saving.deserialize_keras_object(config, custom_objects))


class _OtherWeights(keras.Layer):
    """Runs a network that cannot be copied, for want of `get_config`, on weights of its own."""

    def __init__(self, network: keras.Model, shares_statistics: bool) -> None:
        super().__init__(autocast=False)
        # Keras would count the weights of an attribute as this layer's.
        self._shared = types.SimpleNamespace(network=network, pairs=[])
        for each in network.weights:
            own = self.add_weight(each.shape, "zeros", each.dtype, autocast=False, name=each.name)
            own.assign(each.numpy())
            if each.trainable or not shares_statistics:
                self._shared.pairs.append((each, own))
        self.built = True

    def call(self, images: Tensor, training: bool | None = None) -> Any:
        network = self._shared.network
        values = {id(theirs): own for theirs, own in self._shared.pairs}
        state = [(x, values.get(id(x), x).value) for x in network.variables]
        with keras.StatelessScope(state):
            return network(images, training=training)
