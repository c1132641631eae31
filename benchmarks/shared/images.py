"""CIFAR-shaped images, for benchmarks whose work does not depend on what the images show."""

import numpy as np

SHAPE = (32, 32, 3)


def generated(count: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).integers(0, 256, (count, *SHAPE), "uint8")
