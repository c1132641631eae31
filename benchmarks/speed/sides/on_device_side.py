"""The step of `fit_side.py` in a bare loop, on one batch that is on the device already.

The step still augments. Only `fit`, shuffling, batching and the copy to the device are left out.
"""

import itertools
import json
import sys
import time
from collections.abc import Callable

from benchmarks.speed.sides import fit_side  # Before TensorFlow, so that its fast kernels are on.

# isort: split

import keras
import numpy as np

# Takes this many steps, and returns the time at which the device has finished them.
Loop = Callable[[int], float]


def stateful(model: keras.Model, batch: np.ndarray) -> Loop:
    tensor = keras.ops.convert_to_tensor(batch)
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        # A constant can stay on the host until an operation moves it.
        tensor = tf.identity(tensor)

    def loop(steps: int) -> float:
        for _ in range(steps):
            model.train_function([(tensor,)])
        return fit_side.time_when_done(model)

    return loop


def stateless(model: keras.Model, batch: np.ndarray) -> Loop:
    import jax

    groups = model.trainable_variables, model.non_trainable_variables
    groups += model.optimizer.variables, model.metrics_variables
    state = tuple([variable.value for variable in group] for group in groups)
    batches = itertools.repeat((jax.device_put(batch),))

    def loop(steps: int) -> float:
        nonlocal state
        for _ in range(steps):
            _, state = model.train_function(state, batches)
        jax.block_until_ready(state)
        return time.perf_counter()

    return loop


def main(job: dict) -> None:
    batch, model = np.load(job["data"])["x_train"][: job["batch_size"]], fit_side.like_lightly(job)
    # As `fit` does. It is PyTorch's training mode.
    if keras.backend.backend() == "torch":
        model.train()
    model.make_train_function()
    loop = (stateless if keras.backend.backend() == "jax" else stateful)(model, batch)
    timed = job["steps"] - job["skipped"]
    began = loop(job["skipped"])
    print(json.dumps({"images_per_second": round(timed * len(batch) / (loop(timed) - began), 1)}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
