"""The step on JAX, which passes all state in and out."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import keras
from jax._src import xla_bridge

from keras_ssl._backend.interface import Backend, Function, Gpu, Gradients, Objective, Step, sandbox
from keras_ssl._maths import Tensor

_DETERMINISTIC = "--xla_gpu_deterministic_ops=true"


class JaxBackend(Backend):
    compile_errors = (jax.errors.JAXTypeError, jax.errors.JAXIndexError, IndexError, TypeError)

    def run_train_step(self, model: keras.Model, step: Step, *args: Any) -> Any:
        own = model.trainable_variables, model.non_trainable_variables
        return _threading_state(
            (*own, model.optimizer.variables, model.metrics_variables), step, *args
        )

    def run_test_step(self, model: keras.Model, step: Step, *args: Any) -> Any:
        own = model.trainable_variables, model.non_trainable_variables
        return _threading_state((*own, model.metrics_variables), step, *args)

    def differentiate(
        self, model: keras.Model, objective: Objective, inputs: Sequence[Tensor] = ()
    ) -> Gradients:
        trainable, others = model.trainable_variables, model.non_trainable_variables

        def pure(weights: Sequence[Tensor], inputs: list[Tensor]) -> tuple[Tensor, Any]:
            with sandbox(model):
                _assign(trainable, weights)
                value, results = objective(inputs)
                return value, (results, _values(others))

        gradient = jax.grad(pure, argnums=(0, 1), has_aux=True)
        (of_weights, of_inputs), (results, changed) = gradient(_values(trainable), list(inputs))
        _assign(others, changed)
        return Gradients(of_weights, of_inputs, results)

    def apply(self, model: keras.Model, gradients: Sequence[Tensor | None]) -> None:
        trainable, slots = model.trainable_variables, model.optimizer.variables
        updated = model.optimizer.stateless_apply(_values(slots), gradients, _values(trainable))
        _assign([*trainable, *slots], [*updated[0], *updated[1]])

    def repeat(self, count: int | Tensor, body: Callable[[Any, Any], Any], state: Any) -> Any:
        return jax.lax.fori_loop(0, count, body, state)

    def reduce(self, count: int, function: Function, start: Function, add: Function) -> Any:
        # Both uses then share one trace.
        traced = jax.jit(function)
        state = start(jax.eval_shape(traced, 0))
        return self.repeat(count, lambda index, state: add(state, index, traced(index)), state)

    def devices_per_replica(self) -> int:
        distribution = keras.distribution.distribution()
        return 1 if distribution is None else distribution.device_mesh.devices.size

    def spread(self, x: Tensor) -> Tensor:
        distribution = keras.distribution.distribution()
        if distribution is None or len(x) % self.devices_per_replica():
            return x
        return keras.distribution.distribute_tensor(x, distribution.get_data_layout(x.shape))

    def gpus(self) -> list[Gpu]:
        def capability(device: Any) -> tuple[int, ...]:
            found = re.fullmatch(r"(\d+)\.(\d+)", getattr(device, "compute_capability", ""))
            return (int(found[1]), int(found[2])) if found else (0, 0)

        return [Gpu(x.device_kind, capability(x)) for x in jax.devices() if x.platform == "gpu"]

    def use_deterministic_kernels(self) -> bool:
        # XLA reads its flags once, and JAX has no public way to tell whether it has.
        if not xla_bridge.backends_are_initialized():
            os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {_DETERMINISTIC}".strip()
        return _DETERMINISTIC in os.environ.get("XLA_FLAGS", "") or not self.gpus()

    def allow_tf32(self, is_allowed: bool) -> None:
        jax.config.update("jax_default_matmul_precision", None if is_allowed else "highest")

    def is_out_of_memory(self, error: BaseException) -> bool:
        return super().is_out_of_memory(error) or "RESOURCE_EXHAUSTED" in str(error)


def _threading_state(
    groups: Sequence[Sequence[keras.Variable]], step: Step, state: Sequence[Any], data: Any
) -> Any:
    mapping = [
        pair
        for variables, values in zip(groups, state, strict=True)
        for pair in zip(variables, values, strict=True)
    ]
    with keras.StatelessScope(mapping, collect_losses=True):
        return step(data), tuple(map(_values, groups))


def _values(variables: Sequence[keras.Variable]) -> list[Tensor]:
    return [variable.value for variable in variables]


def _assign(variables: Sequence[keras.Variable], values: Sequence[Tensor]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


BACKEND = JaxBackend()
