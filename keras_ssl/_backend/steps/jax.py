"""The step on JAX, which passes all state in and out."""

from collections.abc import Sequence
from typing import Any

import jax
import keras

from keras_ssl._backend.interface import Backend, Trainee
from keras_ssl._maths import Tensor

Groups = Sequence[Sequence[Tensor]]


class JaxBackend(Backend):
    def train_step(self, model: Trainee, *args: Any) -> Any:
        (trainable, other, slots, metrics), data = args
        groups = (
            model.trainable_variables,
            model.non_trainable_variables,
            model.optimizer.variables,
            model.metrics_variables,
        )

        def measure(trainable: Sequence[Tensor]) -> tuple[Tensor, Any]:
            with _scope(groups, (trainable, other, slots, metrics)) as scope:
                loss, results = model._measure(data, True)
                return model.optimizer.scale_loss(loss), (results, _values(scope, groups)[1])

        gradients, (results, other) = jax.grad(measure, has_aux=True)(trainable)
        trainable, slots = model.optimizer.stateless_apply(slots, gradients, trainable)
        with _scope(groups, (trainable, other, slots, metrics)) as scope:
            logs = model._conclude(results, True)
        return logs, _values(scope, groups)

    def test_step(self, model: Trainee, *args: Any) -> Any:
        state, data = args
        groups = (model.trainable_variables, model.non_trainable_variables, model.metrics_variables)
        with _scope(groups, state) as scope:
            logs = super().test_step(model, data)
        return logs, _values(scope, groups)


def _scope(groups: Groups, state: Groups) -> keras.StatelessScope:
    mapping = [
        pair
        for variables, values in zip(groups, state, strict=True)
        for pair in zip(variables, values, strict=True)
    ]
    return keras.StatelessScope(mapping, collect_losses=True)


def _values(scope: keras.StatelessScope, groups: Groups) -> Groups:
    return tuple([scope.get_current_value(variable) for variable in group] for group in groups)


BACKEND = JaxBackend()
