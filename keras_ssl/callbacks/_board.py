"""Logs to TensorBoard, under any backend."""

import os
from collections.abc import Mapping

from keras_ssl._base import extras


def require_tensorboard() -> None:
    extras.require("tensorboard.summary", "tensorboard")


class Board:
    """It makes its file at the first write."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        require_tensorboard()
        self._folder = os.fspath(folder)
        self._writer = None

    def write(self, step: int, values: Mapping[str, float]) -> None:
        from tensorboard.summary import Writer

        writer = self._writer = self._writer or Writer(self._folder)
        for name, value in values.items():
            writer.add_scalar(name, float(value), step)
        writer.flush()

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
        self._writer = None
