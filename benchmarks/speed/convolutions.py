"""A float32 training step with TensorFlow's own convolutions, and with minimal filtering.

Usage: python -m benchmarks.speed.convolutions
"""

from unittest import mock

import keras_ssl  # noqa: F401  Before TensorFlow, so that its fast kernels are on.

# isort: split

import numpy as np

from benchmarks.shared import record
from benchmarks.speed import costs
from keras_ssl._backend import devices
from keras_ssl._backend.cpu_kernels import winograd

NETWORKS = {
    "ConvNet": (256, {}),
    "ConvNet with `max_pool`": (256, {"backbone.max_pool": True}),
    "ResNet-18": (64, {"backbone": "resnet18"}),
}


def compare(batch_size: int, settings: dict) -> dict:
    steps = {}
    for name, pays in (("stock", lambda *_: False), ("filtered", winograd.pays)):
        with mock.patch.object(winograd, "pays", pays):
            steps[name] = costs.traced_step({"precision": "float32", **settings}, batch_size)
    seconds = costs.in_turns(steps, 12)
    return {name: round(batch_size / np.median(each), 1) for name, each in seconds.items()}


def main() -> None:
    devices.find()
    rows = [
        {"network": name, "batch_size": size, "images_per_second": compare(size, settings)}
        for name, (size, settings) in NETWORKS.items()
    ]
    record.write("convolutions", "python -m benchmarks.speed.convolutions", seed=0, runs=rows)


if __name__ == "__main__":
    main()
