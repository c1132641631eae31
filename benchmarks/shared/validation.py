"""Holds training images out, so that choices are made without the test set."""

import contextlib
import dataclasses
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import keras_ssl as kssl
from keras_ssl._base.recipe_keys import flatten

HELD_OUT = 5000
# The images that the probes learn from. All 45,000 would take a quarter of each run's time.
VOTERS = 15_000


def validation_set(data: str, path: Path) -> kssl.data.ImageSet:
    images = kssl.data.load(data)
    held, kept = np.split(np.random.default_rng(0).permutation(len(images.x_train)), [HELD_OUT])
    x, y = images.x_train, images.y_train
    np.savez(path, x_train=x[kept], y_train=y[kept], x_test=x[held], y_test=y[held])
    return kssl.data.load(path)


@contextlib.contextmanager
def for_tuning(data: str) -> Iterator[tuple[Path, kssl.data.ImageSet]]:
    """A file to train on, and the images to score with."""
    with tempfile.TemporaryDirectory() as folder:
        images = validation_set(data, file := Path(folder, "validation.npz"))
        few = {name: getattr(images, name)[:VOTERS] for name in ("x_train", "y_train")}
        yield file, dataclasses.replace(images, **few)


def candidates(file: Path) -> list[tuple[str, dict]]:
    """For each table's name, its `start` with each of its `changes`, as settings."""
    return [
        (name, {**flatten(table.get("start", {})), **flatten(changes)})
        for name, table in tomllib.loads(file.read_text()).items()
        for changes in table["changes"]
    ]
