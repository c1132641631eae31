"""The teacher of a run that distils."""

import zlib

import keras
import numpy as np

from keras_ssl._base import notes, stages
from keras_ssl._base.settings import DataConfig, Recipe
from keras_ssl.data.internal import Dataset, Preprocessing
from keras_ssl.zoo.internal import TrainedModel, load_model, with_range


def load(recipe: Recipe, run: Preprocessing) -> TrainedModel | None:
    """It sees the same part of each image as the student, on the same scale."""
    if recipe.teacher is None:
        return None
    said = DataConfig(image_size=recipe.teacher_image_size)
    teacher = load_model(recipe.teacher, said, revision=recipe.teacher_revision)
    own = teacher.preprocessing
    how = own.replace(
        framing=run.framing,
        crop_fraction=run.crop_fraction,
        max_value=run.max_value if own.max_value in (None, "auto") else own.max_value,
        rules_off=own.rules_off | run.rules_off,
    )
    teacher = teacher.replace(network=teacher.layers(), preprocessing=how)
    ends = None if own.pixel_range else run.pixel_range
    return with_range(teacher, ends) if ends else teacher


def checksums(teacher: TrainedModel | None) -> list[int]:
    return [zlib.crc32(x.numpy().tobytes()) for x in teacher.network.weights] if teacher else []


def features(teacher: TrainedModel, dataset: Dataset, report: stages.Report) -> np.ndarray:
    seen = dataset.read_again(teacher.preprocessing)
    return teacher.embed(seen, ["backbone"], report, keep=True)["backbone"]


def for_method(
    teacher: TrainedModel, recipe: Recipe, training: Dataset, report: stages.Report
) -> keras.Model | np.ndarray:
    """The network itself if it is live, and otherwise its features of each training image."""
    if not recipe.method["live"]:
        note = (
            "The teacher sees each image once, and its features are kept. If you stop it, "
            "the same command goes on from there."
        )
        notes.tell(f"{note} --max-time leaves this pass out." if recipe.max_time else note)
        return features(teacher, training, report)
    notes.tell("The teacher is live: it sees every view that the student sees.")
    if (ends := training.preprocessing.pixel_range) is None:
        return teacher.network
    # Views are spread out already, and the teacher would spread them again.
    views = keras.Input(teacher.preprocessing.shape, name="images")
    narrow = keras.layers.Rescaling((ends[1] - ends[0]) / 255, ends[0])(views)
    return keras.Model(views, teacher.network(narrow)["backbone"])
