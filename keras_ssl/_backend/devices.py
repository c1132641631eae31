"""Finds the devices of a run, and the precision that suits them."""

import collections
import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import keras

from keras_ssl._backend import backend, cluster, processor

_PRECISIONS = ("float32", "mixed_float16", "mixed_bfloat16")


class Devices:
    """One process, with whatever device Keras picks."""

    is_chief = True
    replicas = 1
    is_deterministic = False
    _allows_tf32 = True

    def compute_in(self, precision: str) -> None:
        self._allows_tf32 = precision != "float32"
        backend.allow_tf32(self._allows_tf32)

    def kernels(self) -> dict[str, bool]:
        """What a run records of them."""
        has_gpus = bool(backend.gpus())
        is_deterministic = self.is_deterministic or not has_gpus
        return {"tf32": self._allows_tf32 and has_gpus, "deterministic": is_deterministic}

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        """Where the trained model is made, and its variables are read and written."""
        return contextlib.nullcontext()

    def fitting(self) -> contextlib.AbstractContextManager[Any]:
        """Surrounds `fit`."""
        return contextlib.nullcontext()

    def aside(self) -> contextlib.AbstractContextManager[Any]:
        """Inside `fitting`, surrounds the use of a model that was made outside `scope`."""
        return contextlib.nullcontext()

    def largest(self, *values: float) -> list[float]:
        """The largest of each value over all processes. Every process must call it."""
        return list(values)

    def best_precision(self) -> str:
        rank = self._precision_rank()
        # Workers must agree, and float32 is what any mixture of them can run.
        highest, minus_lowest = self.largest(rank, -rank)
        return _PRECISIONS[rank if highest == -minus_lowest else 0]

    def _precision_rank(self) -> int:
        oldest = min((gpu.capability for gpu in backend.gpus()), default=(0, 0))
        return (oldest >= (7, 0)) + (oldest >= (8, 0))

    def check_batch_size(self, size: int) -> None:
        """Refuses a batch that the devices cannot share."""

    def names(self) -> list[str]:
        return list(keras.distribution.list_devices())

    def describe(self) -> str:
        gpus = collections.Counter(gpu.name for gpu in backend.gpus())
        kinds = [name if count == 1 else f"{count} x {name}" for name, count in gpus.items()]
        device = self.names()[0].split(":")[0].upper()
        if device == "CPU":
            device = f"CPU ({processor.name()}, {os.cpu_count()} cores)"
        replicas = [f"{self.replicas} replicas"] if self.replicas > 1 else []
        return ", ".join([*(kinds or [device]), *replicas])


class TensorFlowDevices(Devices):
    """All visible GPUs, on all the machines that `TF_CONFIG` names."""

    def __init__(self) -> None:
        import tensorflow as tf

        from keras_ssl._backend.cpu_kernels import switch

        switch.keep_freed_memory()
        self.is_chief = cluster.is_chief()
        if cluster.has_peers():
            self.distribute_strategy = _shared(tf.distribute.MultiWorkerMirroredStrategy)
        elif len(tf.config.list_logical_devices("GPU")) > 1:
            self.distribute_strategy = _shared(tf.distribute.MirroredStrategy)
        else:
            self.distribute_strategy = tf.distribute.get_strategy()
        self.replicas = self.distribute_strategy.num_replicas_in_sync

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return self.distribute_strategy.scope() if self.replicas > 1 else super().scope()

    def largest(self, *values: float) -> list[float]:
        return backend.largest(self, *values)

    def _precision_rank(self) -> int:
        if backend.gpus():
            return super()._precision_rank()
        has_kernels = os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"
        return 2 if has_kernels and processor.has("avx512_bf16") else 0


class JaxDevices(Devices):
    """All the devices of one JAX process."""

    def __init__(self) -> None:
        self.replicas = len(self.names())
        self._distribution = keras.distribution.DataParallel() if self.replicas > 1 else None

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return super().scope() if self._distribution is None else self._distribution.scope()

    fitting = scope

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        current = keras.distribution.distribution()
        keras.distribution.set_distribution(None)
        try:
            yield
        finally:
            keras.distribution.set_distribution(current)

    def check_batch_size(self, size: int) -> None:
        with self.scope():
            backend.check_batch_size(size)


class TorchDevices(Devices):
    def names(self) -> list[str]:
        return [str(keras.ops.zeros(()).device)]


def find() -> Devices:
    kinds = {"tensorflow": TensorFlowDevices, "jax": JaxDevices, "torch": TorchDevices}
    name = keras.backend.backend()
    if name != "tensorflow" and cluster.has_peers():
        raise ValueError(
            f"TF_CONFIG names several workers, which needs TensorFlow, but the backend is "
            f"{name}. Set KERAS_BACKEND=tensorflow, or unset TF_CONFIG."
        )
    is_wanted = os.environ.get("KERAS_SSL_DETERMINISTIC") != "0"
    is_deterministic = is_wanted and backend.use_deterministic_kernels()
    devices = kinds.get(name, Devices)()
    devices.is_deterministic = is_deterministic
    return devices


@functools.cache
def _shared(strategy: Callable[[], Any]) -> Any:
    """A second strategy in a process reuses the first one's keys, and fails on other shapes."""
    return strategy()
