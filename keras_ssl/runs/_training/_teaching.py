"""The teacher of a run that distils."""

import dataclasses
import logging
import time
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from keras_ssl._base import stages
from keras_ssl.data.internal import WHOLE_RANGE, Images
from keras_ssl.evaluation.internal import cached_taps
from keras_ssl.runs._inputs import Inputs
from keras_ssl.runs._training._withholding import Withheld, withheld_from_student
from keras_ssl.zoo.internal import load_as_trained, range_of, rendering_of

_logger = logging.getLogger("keras_ssl")


class Teaching:
    """What a run without a teacher has.

    Attributes:
        arguments: For the method.
        columns: For the batch source.
        references: Other models to score, as functions that give the features of
            `inputs.scored.splits`.
        seconds: The time that the teacher took before training.
        withheld: The training images that the run must not learn from.
    """

    def __init__(self) -> None:
        self.arguments: dict[str, Any] = {}
        self.columns: dict[str, np.ndarray] = {}
        self.references: dict[str, Callable[[], Sequence[np.ndarray]]] = {}
        self.seconds = 0.0
        self.withheld = Withheld()

    def checksum(self, start: int) -> int:
        """Tells a resumed run that its teacher and its withheld images are still the same."""
        return start


class Taught(Teaching):
    def __init__(self, inputs: Inputs, report: stages.Report) -> None:
        super().__init__()
        began, recipe = time.perf_counter(), inputs.recipe
        self._inputs, self._report, self._name = inputs, report, recipe["teacher"]
        encoder = load_as_trained(self._name, image_size=recipe.get("teacher_image_size"))
        own, run = rendering_of(encoder), inputs.rendering
        white = run.white if own.white in (None, "auto") else own.white
        rules = min(own.rules, run.rules)
        self._rendering = dataclasses.replace(own, framing=run.framing, white=white, rules=rules)
        recipe["teacher_image_size"] = list(encoder.input_shape[1:3])
        self._weights = [zlib.crc32(x.numpy().tobytes()) for x in encoder.weights]
        # A teacher with no range of its own inside expects the whole one.
        low, high = recipe["pixel_range"]
        scale, has_own = 255 / (high - low), bool(range_of(encoder))
        is_odd = [low, high] != WHOLE_RANGE
        self._for_files = (
            _after(encoder, scale, -low * scale) if is_odd and not has_own else encoder
        )
        self.withheld = withheld_from_student(inputs)
        self.references = {"teacher": self._scored_features}
        if recipe["method"]["live"]:
            _logger.info("The teacher is live: it sees every view that the student sees.")
            for_views = _after(encoder, 1 / scale, low) if is_odd and has_own else encoder
            self.arguments = {"teacher": for_views}
            return
        note = (
            "The teacher sees each image once, and its features are kept. If you stop it, "
            "the same command goes on from there."
        )
        _logger.info(f"{note} --max-time leaves this pass out." if "max_time" in recipe else note)
        images = inputs.training_images_at(self._rendering)
        self.arguments = self.columns = {"teacher": self._features(images)}
        self.seconds = time.perf_counter() - began

    def checksum(self, start: int) -> int:
        return zlib.crc32(np.array([*self._weights, *self.withheld.rows], "<u4").tobytes(), start)

    def _scored_features(self) -> list[np.ndarray]:
        return list(map(self._features, self._inputs.scored_at(self._rendering)))

    def _features(self, images: Images) -> np.ndarray:
        report = stages.counting(self._report, "embedding")
        options: dict[str, Any] = {"name": self._name, "report": report, "keep": True}
        return cached_taps(self._for_files, images, ["backbone"], **options)["backbone"]


def of(inputs: Inputs, report: stages.Report) -> Teaching:
    return Taught(inputs, report) if "teacher" in inputs.recipe else Teaching()


def _after(encoder: keras.Model, scale: float, offset: float) -> keras.Model:
    images = keras.Input(encoder.input_shape[1:], name="images")
    return keras.Model(images, encoder(keras.layers.Rescaling(scale, offset)(images))["backbone"])
