"""SimCLR through `model.fit` on arrays. The first epoch compiles, and is not timed.

It uses released names only, since `versus_release.py` also runs it on earlier commits.
"""

import json
import sys
import time

import keras_ssl as kssl  # Before TensorFlow, so that its fast kernels are on.

# isort: split

import keras
import numpy as np

from benchmarks.shared.images import SHAPE
from benchmarks.speed.sides import work


def default(job: dict) -> keras.Model:
    keras.utils.set_random_seed(job["seed"])
    model = kssl.models.SimCLR(kssl.backbones.ConvNet(SHAPE, **job.get("backbone", {})))
    model.compile(**job.get("compile", {}))
    return model


def simclr(job: dict) -> keras.Model:
    """The model of `lightly_side.py`, not yet compiled."""
    keras.utils.set_random_seed(job["seed"])
    keras.config.set_dtype_policy(job["precision"])
    networks = {
        "convnet": lambda: kssl.backbones.ConvNet(SHAPE, **work.CONVNET),
        "resnet18": lambda: kssl.backbones.ResNet(18, SHAPE),
    }
    return kssl.models.SimCLR(
        networks[job["network"]](),
        kssl.layers.Projector(work.HEAD, output_batch_norm=True),
        augmenter=kssl.layers.Augmenter(work.VIEW_SIZE),
    )


def like_lightly(job: dict) -> keras.Model:
    """The work of `lightly_side.py`."""
    model = simclr(job)
    rate = keras.optimizers.schedules.CosineDecay(work.LEARNING_RATE, job["steps"])
    model.compile(keras.optimizers.AdamW(rate), kssl.losses.NTXent(work.TEMPERATURE))
    return model


def time_when_done(model: keras.Model) -> float:
    """A device runs behind Python. Reading a weight waits for every step so far."""
    model.trainable_variables[-1].numpy()
    return time.perf_counter()


class EpochEnds(keras.callbacks.Callback):
    """It has no hook for batches, which would make the device wait at each step."""

    def __init__(self) -> None:
        super().__init__()
        self.times: list[float] = []

    def on_epoch_end(self, epoch: int, logs: dict | None = None) -> None:
        self.times.append(time_when_done(self.model))


def main(job: dict) -> None:
    images, size, ends = np.load(job["data"])["x_train"], job["batch_size"], EpochEnds()
    model = {"default": default, "like_lightly": like_lightly}[job["model"]](job)
    model.fit(images, batch_size=size, epochs=1 + job["epochs"], callbacks=[ends], verbose=0)
    seen = job["epochs"] * (len(images) // size) * size
    print(json.dumps({"images_per_second": round(seen / (ends.times[-1] - ends.times[0]), 1)}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
