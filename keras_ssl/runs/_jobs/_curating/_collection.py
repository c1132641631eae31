"""All the images of a source as one list, as a model sees them."""

import dataclasses
import os
from collections.abc import Iterator

import numpy as np

from keras_ssl._base import checks, stages
from keras_ssl.data.internal import DataConfig, Images, joined, row_names, subset, tell
from keras_ssl.evaluation.internal import cached_taps
from keras_ssl.runs import _pixels
from keras_ssl.runs._jobs._request import PathLike, Request, origin_of_run
from keras_ssl.zoo.internal import range_of, rendering_of

_THUMBNAIL = 96
# Hidden layers after a ReLU are sparse too, but by accident.
_SPARSE_TAPS = ("code", "projection")


class Collection:
    """Its rows are the training images, then the test images."""

    def __init__(self, model: PathLike, tap: str, request: Request) -> None:
        self.name, self.tap, self._progress = os.fspath(model), tap, request.progress
        self.encoder = request.encoder(model)
        checks.choice("tap", tap, self.encoder.output)
        self.dataset = request.dataset(request.origin(origin_of_run(model)))
        if self.dataset.origin.labels and not self.dataset.has_files:
            if request.labels:
                raise ValueError(
                    "--labels names files, and this data has none. Put labels in its `y_train`, "
                    "with -1 for an image without one."
                )
            # They are the run's, and are of other images.
            self.dataset = request.dataset(DataConfig(self.dataset.origin.data))
        tell(self.dataset.assumptions)
        images, self.rendering, _ = self.dataset.read(rendering_of(self.encoder))
        tell(self.dataset.of_pixels(self.rendering))
        self.images = (
            images.x_train if images.x_test is None else joined(images.x_train, images.x_test)
        )
        _pixels.check_range(self.encoder, self.images)
        self.paths = row_names(images)
        self.skipped = images.skipped
        self.known = self.dataset.known_of(images, self.rendering)

    def features(self, images: Images | None = None, keep: bool = True) -> np.ndarray:
        """Of its own images, unless others are given."""
        x, report = (
            self.images if images is None else images,
            stages.counting(self._progress, "embedding"),
        )
        return cached_taps(self.encoder, x, [self.tap], name=self.name, report=report, keep=keep)[
            self.tap
        ]

    def sparse_code(self, rows: np.ndarray) -> tuple[str, np.ndarray] | None:
        """The name and the values of a tap that is mostly zeros, if the head has one."""
        for tap in (x for x in _SPARSE_TAPS if x in self.encoder.output):
            z = cached_taps(self.encoder, subset(self.images, rows), [tap], name=self.name)[tap]
            if z.min() >= 0 and 0 < np.count_nonzero(z) < z.size / 2:
                return tap, z
        return None

    def pictures(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """For people, so in more detail than a model of small images was given."""
        x = subset(self.images, rows)
        sources, size = self.dataset.source_shapes(x, self.rendering), np.array(x.shape[1:3])
        scale = min(_THUMBNAIL / size.max(), np.median((sources[:, :2] / size).min(axis=1)))
        if self.dataset.has_files and scale > 1.2:
            height, width = (size * scale).round().astype(int).tolist()
            channels = 3 if x.shape[3] == 1 else x.shape[3]
            larger = dataclasses.replace(self.rendering, size=(height, width), channels=channels)
            x = self.dataset.some([self.paths[row] for row in rows], larger)
        low, high = range_of(self.encoder) or _pixels.usual_range(x)
        return ((x[row].astype("float32") - low) * (255 / (high - low)) for row in range(len(x)))

    def label(self, number: int) -> str | None:
        names = self.known.class_names
        return None if number < 0 else names[number] if names else str(number)
