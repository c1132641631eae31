"""Holds training images out, so that choices are made without the test set."""

from pathlib import Path

import numpy as np

import keras_ssl as kssl

HELD_OUT = 5000


def validation_set(data: str, path: Path) -> kssl.data.ImageSet:
    images = kssl.data.load(data)
    held, kept = np.split(np.random.default_rng(0).permutation(len(images.x_train)), [HELD_OUT])
    x, y = images.x_train, images.y_train
    np.savez(path, x_train=x[kept], y_train=y[kept], x_test=x[held], y_test=y[held])
    return kssl.data.load(path)
