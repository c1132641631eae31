"""The default SimCLR's time for each step, and the memory that its steps add to the process."""

import json
import resource
import sys

from benchmarks.speed.sides import fit_side  # Before TensorFlow, so that its fast kernels are on.

# isort: split

import keras
import numpy as np
import psutil

from benchmarks.shared import images


class StepEnds(keras.callbacks.Callback):
    def __init__(self) -> None:
        super().__init__()
        self.times: list[float] = []

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        self.times.append(fit_side.time_when_done(self.model))


def peak_mib() -> int:
    """The kernel's own high-water mark, which misses no brief peak."""
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit)


def main(job: dict) -> None:
    x = images.generated(job["steps"] * job["batch_size"], job["seed"])
    model, ends = fit_side.default(job), StepEnds()
    idle = round(psutil.Process().memory_info().rss / 2**20)
    model.fit(x, batch_size=job["batch_size"], callbacks=[ends], verbose=0)
    if len(ends.times) != job["steps"]:
        raise RuntimeError(f"Expected {job['steps']} steps, but `fit` reported {len(ends.times)}.")
    seconds = np.diff(ends.times).round(3).tolist()
    print(json.dumps({"idle_mib": idle, "peak_mib": peak_mib(), "step_seconds": seconds}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
