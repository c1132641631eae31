"""Finds the devices of a run, and lets its processes agree on things."""

import contextlib
import ctypes
import functools
import json
import os
import platform
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np


class Devices:
    """One process, with whatever device Keras picks."""

    is_chief = True
    replicas = 1

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def largest(self, *values: float) -> list[float]:
        """The largest of each value over all processes. Every process must call it."""
        return list(values)

    def best_precision(self) -> str:
        return "float32"

    def names(self) -> list[str]:
        return list(keras.distribution.list_devices())


class TensorFlowDevices(Devices):
    """All visible GPUs, on all the machines that `TF_CONFIG` names."""

    def __init__(self) -> None:
        import tensorflow as tf

        self._gpus = tf.config.get_visible_devices("GPU")
        if not self._gpus:
            _keep_freed_memory()
        self._workers, self.is_chief = _cluster_role(os.environ.get("TF_CONFIG", ""))
        if self._workers > 1:
            self._strategy = _shared(tf.distribute.MultiWorkerMirroredStrategy)
        elif len(tf.config.list_logical_devices("GPU")) > 1:
            self._strategy = _shared(tf.distribute.MirroredStrategy)
        else:
            self._strategy = tf.distribute.get_strategy()
        self.replicas = self._strategy.num_replicas_in_sync
        self._gather = tf.function(
            lambda row: self._strategy.gather(self._strategy.run(tf.identity, (row,)), axis=0)
        )

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return self._strategy.scope() if self.replicas > 1 else super().scope()

    def largest(self, *values: float) -> list[float]:
        if self._workers == 1:
            return list(values)
        return self._gather(np.array([values], "float64")).numpy().max(axis=0).tolist()

    def best_precision(self) -> str:
        import tensorflow as tf

        details = map(tf.config.experimental.get_device_details, self._gpus)
        oldest = min((each.get("compute_capability", (0, 0)) for each in details), default=None)
        if oldest is None:
            rank = 2 if _cpu_has_bfloat16() else 0
        else:
            rank = 2 if oldest >= (8, 0) else 1 if oldest >= (7, 0) else 0
        # Workers must agree, and float32 is what any mixture of them can run.
        highest, minus_lowest = self.largest(rank, -rank)
        choices = ("float32", "mixed_float16", "mixed_bfloat16")
        return choices[rank] if highest == -minus_lowest else "float32"


class JaxDevices(Devices):
    """All the devices of one JAX process."""

    def __init__(self) -> None:
        self.replicas = len(self.names())

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        if self.replicas == 1:
            return super().scope()
        return keras.distribution.DataParallel().scope()


class TorchDevices(Devices):
    def names(self) -> list[str]:
        return [str(keras.ops.zeros(()).device)]


def is_chief() -> bool:
    return _cluster_role(os.environ.get("TF_CONFIG", ""))[1]


def has_peers() -> bool:
    return _cluster_role(os.environ.get("TF_CONFIG", ""))[0] > 1


def find() -> Devices:
    kinds = {"tensorflow": TensorFlowDevices, "jax": JaxDevices, "torch": TorchDevices}
    backend = keras.backend.backend()
    if backend != "tensorflow" and has_peers():
        raise ValueError(
            f"TF_CONFIG names several workers, which needs TensorFlow, but the backend is "
            f"{backend}. Set KERAS_BACKEND=tensorflow, or unset TF_CONFIG."
        )
    return kinds.get(backend, Devices)()


@contextlib.contextmanager
def explaining_failures() -> Iterator[None]:
    """Turns TensorFlow's errors for a full device or a lost worker into one message."""
    try:
        yield
    except Exception as error:
        tf = sys.modules.get("tensorflow")
        kinds = ("Aborted", "Cancelled", "ResourceExhausted", "Unavailable")
        if tf is None or not isinstance(
            error, tuple(getattr(tf.errors, f"{k}Error") for k in kinds)
        ):
            raise
        cause = str(error).strip().splitlines()[-1][:300]
        raise OSError(
            f"A device ran out of memory, or a worker was lost ({cause}). "
            "Any checkpoints are intact."
        ) from error


@functools.cache
def _shared(strategy: Callable[[], Any]) -> Any:
    """A second strategy in a process reuses the first one's keys, and fails on other shapes."""
    return strategy()


def _cluster_role(text: str) -> tuple[int, bool]:
    """The number of processes, and whether this one is the chief."""
    try:
        config = json.loads(text or "{}")
        cluster = config.get("cluster", {})
        workers = sum(len(cluster.get(job, ())) for job in ("chief", "worker"))
        if workers < 2:
            return 1, True
        kind, index = config["task"]["type"], int(config["task"].get("index", 0))
        cluster[kind][index]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(
            f"Cannot read TF_CONFIG={text!r}. Expected JSON such as "
            '{"cluster": {"worker": ["a:1234", "b:1234"]}, "task": {"type": "worker", "index": 0}}'
        ) from error
    return workers, (kind, index) == ("chief" if "chief" in cluster else "worker", 0)


def processor() -> tuple[str, list[str]]:
    """The CPU's name, and on Linux its instruction sets."""
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    fields = {key.strip(): text.strip() for key, _, text in (x.partition(":") for x in lines)}
    return fields.get("model name") or platform.machine(), fields.get("flags", "").split()


def _cpu_has_bfloat16() -> bool:
    return os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0" and "avx512_bf16" in processor()[1]


def _keep_freed_memory() -> None:
    """By default glibc hands each step's buffers back, and the next step faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**28)
