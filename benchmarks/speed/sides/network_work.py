"""The work that both sides of `speed/networks.py` do."""

import itertools
import sys
import time
from collections.abc import Callable

import numpy as np

TEACHER = "facebook/dinov2-small"
STUDENTS = ("timm/mobilenetv3_small_100.lamb_in1k", "timm/mobilenetv4_conv_small.e2400_r224_in1k")
REPOSITORIES = (
    *STUDENTS,
    "timm/mobilenetv3_large_100.ra_in1k",
    *("timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k"),
    *("microsoft/resnet-18", "microsoft/resnet-50"),
    *(TEACHER, "facebook/dinov2-base"),
)
PASS_SIDE, PASS_IMAGES = 224, 64
TRAINING_SIDE, BATCH_SIZE, STEPS, WIDTH = 128, 32, 30, 384


def images(count: int, side: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (count, side, side, 3), "uint8")


def stripes() -> list[np.ndarray]:
    """Batches of one image: of the published size, and of one that no stride divides."""
    grids = (np.indices((1, *size, 3), "float32")[1:] for size in ((224, 224), (150, 201)))
    return [(7 * y + 13 * x + 85 * band + y * x // 4) % 256 for y, x, band in grids]


def serve(run: Callable[[], object], count: int) -> None:
    """Prints the images a second of a first call, which compiles, and of one for each line read."""
    for _ in itertools.chain([""], sys.stdin):
        began = time.perf_counter()
        run()
        print(round(count / (time.perf_counter() - began), 1), flush=True)
