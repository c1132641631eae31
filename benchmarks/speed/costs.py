"""How time and memory grow with size, and what a regularizer adds to a step.

Usage: python -m benchmarks.speed.costs
"""

import functools
import threading
import time
from collections.abc import Callable

import keras_ssl as kssl  # Before TensorFlow, so that its fast kernels are on.

# isort: split

import numpy as np
import psutil
import tensorflow as tf

from benchmarks.shared import record
from keras_ssl._backend import devices
from keras_ssl._recipes import assembly, resolving

GENERATOR = np.random.default_rng(0)


def cost(function: Callable[[], object]) -> dict:
    """The time of one call, and how far it raised the memory of the process."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def sample() -> None:
        while not done.wait(0.02):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=sample).start()
    began = time.perf_counter()
    function()
    seconds = time.perf_counter() - began
    done.set()
    return {"seconds": round(seconds, 3), "extra_mib": round((max(sizes) - sizes[0]) / 2**20)}


def by_rows(count: int) -> list[dict]:
    """512 features, with a fifth as many test rows. The information is with 128 of them."""
    y = GENERATOR.integers(0, 10, count * 6 // 5)
    x = (
        GENERATOR.standard_normal((len(y), 512), "float32")
        + np.eye(10, 512, dtype="float32")[y] * 2
    )
    split = x[:count], y[:count], x[count:], y[count:]
    jobs = {
        "kNN": lambda: kssl.evaluation.knn(*split),
        "linear probe": lambda: kssl.evaluation.linear_probe(*split),
        "LID": lambda: kssl.diagnostics.lid(split[0]),
        "matrix information": lambda: kssl.diagnostics.matrix_mutual_information(
            split[0], split[0][:, :128]
        ),
    }
    return [{"name": name, "rows": count, **cost(job)} for name, job in jobs.items()]


def by_batch(size: int) -> list[dict]:
    """The value and the gradient, for two views with 512 and 128 features."""
    h, z = ([tf.random.normal((size, width), seed=0) for _ in "ab"] for width in (512, 128))
    views = [{"backbone": a, "projection": b} for a, b in zip(h, z, strict=True)]
    losses, regularizers = kssl.losses, kssl.regularizers
    pairwise = losses.NTXent, losses.Spectral, losses.BarlowTwins, losses.VICReg, losses.InfoNCE
    jobs = {kind.__name__: (kind(), *z) for kind in pairwise}
    jobs["SupCon"] = (losses.SupCon(), *z, tf.range(size) % 10)
    for kind in (
        regularizers.LDReg,
        regularizers.InformationBottleneck,
        regularizers.VarianceCovariance,
    ):
        jobs[kind.__name__] = (kind(), views)
    rows = []
    for name, (term, *arguments) in jobs.items():
        step = functools.partial(
            tf.function(functools.partial(gradients, term), autograph=False), arguments
        )
        step()
        rows.append({"name": name, "batch_size": size, **cost(step)})
    return rows


def gradients(term: Callable, arguments: list) -> list:
    floats = [x for x in tf.nest.flatten(arguments) if x.dtype.is_floating]
    with tf.GradientTape() as tape:
        tape.watch(floats)
        value = term(*arguments)
    return [value, tape.gradient(value, floats)]


def traced_step(settings: dict, batch_size: int = 256) -> Callable[[], object]:
    """One training step of a recipe, on random 32-pixel images."""
    shape = (32, 32, 3)
    images = tf.constant(GENERATOR.integers(0, 256, (batch_size, *shape), "uint8"))
    recipe = resolving.resolve({}, settings, shape)
    step = tf.function(assembly.compiled(recipe, shape).train_step, autograph=False)
    step(images)
    return functools.partial(step, images)


def in_turns(steps: dict[str, Callable[[], object]], rounds: int) -> dict[str, np.ndarray]:
    """The seconds of each call, after two rounds to warm up. Drift hits the steps alike."""
    seconds: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(2 + rounds):
        for name, step in steps.items():
            began = time.perf_counter()
            step()
            seconds[name].append(time.perf_counter() - began)
    return {name: np.array(each[2:]) for name, each in seconds.items()}


def overhead(precision: str) -> dict:
    """What each regularizer adds to the default step."""
    variants = {"none": [], "ldreg": "ldreg", "bottleneck": "bottleneck"}
    steps = {
        name: traced_step({"precision": precision, "regularizer": regularizer})
        for name, regularizer in variants.items()
    }
    seconds = in_turns(steps, 40)
    plain = seconds.pop("none")
    added = {name: round(np.median(each / plain) - 1, 4) for name, each in seconds.items()}
    return {"precision": precision, "step_seconds": round(np.median(plain), 4), **added}


def main() -> None:
    rows = [row for count in (5000, 50_000) for row in by_rows(count)]
    batches = [row for size in (256, 1024, 4096) for row in by_batch(size)]
    steps = [overhead(each) for each in sorted({"float32", devices.find().best_precision()})]
    record.write(
        "costs", "python -m benchmarks.speed.costs", seed=0, rows=rows, batches=batches, steps=steps
    )


if __name__ == "__main__":
    main()
