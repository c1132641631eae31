"""The step on TensorFlow, under any `tf.distribute` strategy."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf

from keras_ssl._backend.cpu_kernels import swaps
from keras_ssl._backend.interface import Backend, Trainee
from keras_ssl._maths import Tensor


class TensorFlowBackend(Backend):
    def train_step(self, model: Trainee, *args: Any) -> Any:
        (data,) = args
        variables = model.trainable_variables
        with tf.GradientTape() as tape:
            loss, results = model._measure(data, True)
            loss = model.optimizer.scale_loss(self.share(loss))
        gradients = tape.gradient(loss, variables)
        if _replicas() > 1 and _inspects_gradients(model.optimizer):
            gradients = self._on_first_replica(gradients)
        model.optimizer.apply(gradients, variables)
        return _reducible(model._conclude(results, True))

    def test_step(self, model: Trainee, *args: Any) -> Any:
        return _reducible(super().test_step(model, *args))

    def share(self, loss: Tensor) -> Tensor:
        """Every replica computes the whole loss, and the optimizer adds up their gradients."""
        return loss / _replicas()

    def _on_first_replica(self, gradients: Sequence[Tensor]) -> list[Tensor]:
        """Gives the summed gradient to the first replica, and zeros to the others.

        Keras clips and looks for overflow before it sums. This way it clips the true gradient,
        and since 0 times infinity is NaN, every worker sees an overflow.
        """
        present = [tf.convert_to_tensor(g) for g in gradients if g is not None]
        summed = iter(tf.distribute.get_replica_context().all_reduce("SUM", present))
        first = tf.equal(self.replica(), 0)
        return [g if g is None else next(summed) * tf.cast(first, g.dtype) for g in gradients]

    def scope(self, model: keras.Model) -> contextlib.AbstractContextManager[Any]:
        if tf.distribute.get_strategy() is model.distribute_strategy:
            return contextlib.nullcontext()
        return model.distribute_strategy.scope()

    def replicas(self, model: keras.Model) -> int:
        return model.distribute_strategy.num_replicas_in_sync

    def running(self, layers: Sequence[keras.Layer]) -> contextlib.AbstractContextManager[None]:
        return swaps.running(layers, _replicas())

    def gather(self, x: Tensor) -> Tensor:
        if _replicas() == 1:
            return x
        gathered = tf.distribute.get_replica_context().all_gather(x, axis=0)
        return tf.ensure_shape(gathered, (None, *x.shape[1:]))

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

    def feed(self, batches: Callable[[], Iterator[tuple[Any, ...]]]) -> Any:
        # Fixed shapes let the step trace once, and let TensorFlow fold its constants.
        signature = tuple(tf.TensorSpec(part.shape, part.dtype) for part in next(batches()))
        options = tf.data.Options()
        options.experimental_distribute.auto_shard_policy = (
            tf.data.experimental.AutoShardPolicy.DATA
        )
        # There is nothing to tune, and closing an iterator can wait for the tuner's next wake-up,
        # which rounds an epoch up to 5, 10, 20 or 41 seconds.
        options.autotune.enabled = False
        dataset = tf.data.Dataset.from_generator(batches, output_signature=signature)
        return dataset.with_options(options).prefetch(2)


def _replicas() -> int:
    context = tf.distribute.get_replica_context()
    return 1 if context is None else context.num_replicas_in_sync


def _inspects_gradients(optimizer: keras.optimizers.Optimizer) -> bool:
    return isinstance(optimizer, keras.optimizers.LossScaleOptimizer) or any(
        (optimizer.clipnorm, optimizer.global_clipnorm, optimizer.clipvalue)
    )


def _reducible(logs: dict[str, Tensor]) -> dict[str, Tensor]:
    """On several workers Keras averages logs over their first axis, which scalars lack."""
    strategy = tf.distribute.get_strategy()
    if isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy) and _has_peers(strategy):
        return {name: tf.reshape(value, [1]) for name, value in logs.items()}
    return logs


def _has_peers(strategy: tf.distribute.Strategy) -> bool:
    return strategy.num_replicas_in_sync > len(strategy.extended.worker_devices)


BACKEND = TensorFlowBackend()
