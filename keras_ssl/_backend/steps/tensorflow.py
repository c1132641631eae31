"""The step on TensorFlow, under any `tf.distribute` strategy."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_ssl._backend.cpu_kernels import swaps
from keras_ssl._backend.interface import (
    BATCHES_AHEAD,
    Backend,
    Function,
    Gpu,
    Gradients,
    Objective,
    Step,
)
from keras_ssl._maths import Tensor


class TensorFlowBackend(Backend):
    compile_errors = (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError)

    def run_train_step(self, model: keras.Model, step: Step, *args: Any) -> Any:
        return _reducible(step(*args))

    run_test_step = run_train_step

    def compiled_by_shape(self, model: keras.Model, step: Step) -> Callable[..., Any] | None:
        # Keras forgets the batch size once it has seen two. XLA compiles for each size all the
        # same, but then fails on whatever branches on it.
        strategy = model.distribute_strategy

        @tf.function(jit_compile=True)
        @tf.autograph.experimental.do_not_convert
        def compiled(data: Any) -> Any:
            return strategy.experimental_local_results(strategy.run(step, (data,)))[0]

        def function(batches: Iterator[Any]) -> Any:
            chosen = itertools.islice(batches, model.steps_per_execution)
            if not (logs := [compiled(data) for data in chosen]):
                raise StopIteration
            return logs[-1]

        return function

    def differentiate(
        self, model: keras.Model, objective: Objective, inputs: Sequence[Tensor] = ()
    ) -> Gradients:
        with tf.GradientTape() as tape:
            tape.watch(list(inputs))
            value, results = objective(list(inputs))
        of_weights, of_inputs = tape.gradient(value, (model.trainable_variables, list(inputs)))
        return Gradients(of_weights, of_inputs, results)

    def apply(self, model: keras.Model, gradients: Sequence[Tensor | None]) -> None:
        if _replicas() > 1 and _inspects_gradients(model.optimizer):
            gradients = self._on_first_replica(gradients)
        super().apply(model, gradients)

    def repeat(self, count: int | Tensor, body: Callable[[Any, Any], Any], state: Any) -> Any:
        return tf.while_loop(
            lambda index, _: index < count,
            lambda index, state: (index + 1, body(index, state)),
            (tf.constant(0), state),
            parallel_iterations=1,
        )[1]

    def reduce(self, count: int, function: Function, start: Function, add: Function) -> Any:
        if tf.executing_eagerly():
            return super().reduce(count, function, start, add)
        index = tf.TensorSpec((), tf.int32)
        traced = tf.function(function, autograph=False).get_concrete_function(index)
        state = start(traced.structured_outputs)
        return self.repeat(count, lambda index, state: add(state, index, traced(index)), state)

    def share(self, loss: Tensor) -> Tensor:
        """Every replica computes the whole loss, and the optimizer adds up their gradients."""
        return loss / _replicas()

    def _on_first_replica(self, gradients: Sequence[Tensor]) -> list[Tensor]:
        """Gives the summed gradient to the first replica, and zeros to the others.

        Keras clips and looks for overflow before it sums. This way it clips the true gradient,
        and since 0 times infinity is NaN, every worker sees an overflow.
        """
        present = [tf.convert_to_tensor(g) for g in gradients if g is not None]
        summed = iter(self.add_up(present))
        first = tf.equal(self.replica(), 0)
        return [g if g is None else next(summed) * tf.cast(first, g.dtype) for g in gradients]

    def scope(self, model: keras.Model) -> contextlib.AbstractContextManager[Any]:
        if tf.distribute.get_strategy() is model.distribute_strategy:
            return contextlib.nullcontext()
        return model.distribute_strategy.scope()

    def replicas(self, model: keras.Model) -> int:
        return model.distribute_strategy.num_replicas_in_sync

    def side_by_side(self) -> int:
        return _replicas()

    def as_written(self, function: Function) -> Function:
        return tf.autograph.experimental.do_not_convert(function)

    def is_distributed(self) -> bool:
        return tf.distribute.get_strategy().num_replicas_in_sync > 1

    def is_first_here(self) -> bool | Tensor:
        here = len(tf.distribute.get_strategy().extended.worker_devices)
        return tf.equal(self.replica() % here, 0)

    @contextlib.contextmanager
    def running(self, layers: Sequence[keras.Layer], synchronized: bool) -> Iterator[None]:
        # Another replica's thread may have made the change already, and will undo it.
        norms = [
            layer
            for layer in layers
            if isinstance(layer, keras.layers.BatchNormalization)
            and layer.synchronized != (synchronized and _replicas() > 1)
        ]
        for layer in norms:
            layer.synchronized = not layer.synchronized
        try:
            with swaps.running(layers):
                yield
        finally:
            for layer in norms:
                layer.synchronized = not layer.synchronized

    def gather(self, x: Tensor) -> Tensor:
        if _replicas() == 1:
            return x
        gathered = tf.distribute.get_replica_context().all_gather(x, axis=0)
        return tf.ensure_shape(gathered, (None, *x.shape[1:]))

    def add_up(self, values: Sequence[Tensor]) -> list[Tensor]:
        if _replicas() == 1 or not values:
            return list(values)
        return tf.distribute.get_replica_context().all_reduce("SUM", list(values))

    def first_row(self, x: Tensor) -> int | Tensor:
        if _replicas() == 1:
            return 0
        # As floats, because GPUs keep int32 on the host, where collectives cannot reach it.
        sizes = self.gather(tf.cast(tf.shape(x)[:1], "float32"))
        return tf.cast(tf.reduce_sum(sizes[: self.replica()]), "int32")

    def replica(self) -> int | Tensor:
        if _replicas() == 1:
            return 0
        return tf.distribute.get_replica_context().replica_id_in_sync_group

    def largest(self, team: Any, *values: float) -> list[float]:
        if not _has_peers(team.distribute_strategy):
            return list(values)
        gathered = _gatherer(team.distribute_strategy)(np.array([values], "float64"))
        return gathered.numpy().max(axis=0).tolist()

    def feed(self, batch: Callable[[int], Any], first_step: int) -> Any:
        example = keras.tree.map_structure(
            lambda x: tf.TensorSpec(x.shape, x.dtype), batch(first_step)
        )
        parts = keras.tree.flatten(example)

        def read(step: Tensor) -> Any:
            # Not `from_generator`, which makes glibc hand back each step's memory.
            made = tf.numpy_function(
                lambda step: keras.tree.flatten(batch(int(step))),
                [step],
                [part.dtype for part in parts],
            )
            # Fixed shapes let the step trace once, and let TensorFlow fold its constants.
            shaped = [tf.ensure_shape(x, part.shape) for x, part in zip(made, parts, strict=True)]
            return keras.tree.pack_sequence_as(example, shaped)

        options = tf.data.Options()
        options.experimental_distribute.auto_shard_policy = (
            tf.data.experimental.AutoShardPolicy.DATA
        )
        # There is nothing to tune, and closing an iterator can wait for the tuner's next wake-up,
        # which rounds an epoch up to 5, 10, 20 or 41 seconds.
        options.autotune.enabled = False
        batches = tf.data.Dataset.counter(first_step).map(
            tf.autograph.experimental.do_not_convert(read)
        )
        return batches.with_options(options).prefetch(BATCHES_AHEAD)

    def prefetched(self, batches: Iterator[Any]) -> Iterator[Any]:
        # Keras makes a data set of it, and prefetches that.
        yield from batches

    def gpus(self) -> list[Gpu]:
        found = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
        return [
            Gpu(x.get("device_name", "GPU"), x.get("compute_capability", (0, 0))) for x in found
        ]

    def use_deterministic_kernels(self) -> bool:
        # The CPU's kernels are, and this would only slow its input.
        if self.gpus():
            tf.config.experimental.enable_op_determinism()
        return True

    def allow_tf32(self, is_allowed: bool) -> None:
        tf.config.experimental.enable_tensor_float_32_execution(is_allowed)

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, tf.errors.ResourceExhaustedError | MemoryError)

    def reworded(self, error: Exception, text: str) -> Exception:
        is_own = isinstance(error, tf.errors.OpError)
        return type(error)(None, None, text) if is_own else super().reworded(error, text)


def _replicas() -> int:
    context = tf.distribute.get_replica_context()
    return 1 if context is None else context.num_replicas_in_sync


def _inspects_gradients(optimizer: keras.optimizers.Optimizer) -> bool:
    return isinstance(optimizer, keras.optimizers.LossScaleOptimizer) or any(
        (optimizer.clipnorm, optimizer.global_clipnorm, optimizer.clipvalue)
    )


def _reducible(logs: dict[str, Tensor]) -> dict[str, Tensor]:
    """On several workers Keras averages logs over their first axis, which scalars lack."""
    if _has_peers(tf.distribute.get_strategy()):
        return {name: tf.reshape(value, [1]) for name, value in logs.items()}
    return logs


def _has_peers(strategy: tf.distribute.Strategy) -> bool:
    return isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy) and (
        strategy.num_replicas_in_sync > len(strategy.extended.worker_devices)
    )


@functools.cache
def _gatherer(strategy: tf.distribute.Strategy) -> Callable[[np.ndarray], Tensor]:
    return tf.function(lambda row: strategy.gather(strategy.run(tf.identity, (row,)), axis=0))


BACKEND = TensorFlowBackend()
