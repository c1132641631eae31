"""The teacher of a run that distils."""

import zlib
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np

from keras_ssl._backend import graphs
from keras_ssl._base import notes, run_folder, stages
from keras_ssl._base.extras import MissingExtra
from keras_ssl._base.settings import DataConfig, Recipe
from keras_ssl._migrations import models as older
from keras_ssl.backbones.internal import PATCHES, catalog, with_grid, with_patches
from keras_ssl.data.internal import Dataset, Preprocessing, open_dataset
from keras_ssl.evaluation.internal import embed, sample_rows
from keras_ssl.zoo.internal import TrainedModel, load_model, with_range

# More unlabelled images add little, and their graph grows with the square.
_MOST_TO_SPREAD_OVER = 3000
AXES, _IMAGES_FOR_AXES, _LEAST_VARIANCE = 128, 64, 1e-3
# Finer maps teach more. Fewer images are enlarged, until they have as many patches as these.
_IMAGES_AT_OWN_SIZE, _LARGEST_SCALE = 1000, 1.75


class Guide(NamedTuple):
    """A student's teacher, and unlabelled images to spread labels over.

    The student has learned from them all, so none of them, nor a copy of one, can test it.
    """

    teacher: TrainedModel
    unlabelled: Dataset


def guide(teacher: TrainedModel, learned: Dataset) -> Guide:
    rows = np.flatnonzero(learned.labels < 0)
    return Guide(teacher, learned.take(sample_rows(rows, _MOST_TO_SPREAD_OVER)))


def guide_of(model: TrainedModel, config: DataConfig, report: stages.Report | None) -> Guide | None:
    """For a student that is still in its run folder."""
    if model.data is None or not (folder := Path(model.name).expanduser()).is_dir():
        return None
    if not any(file.name == run_folder.CONFIG and file.is_file() for file in model.files):
        return None
    try:
        teacher = load(Recipe.of(older.recipe_of_run(folder)), model.preprocessing)
    except (ValueError, OSError, MissingExtra) as error:
        notes.tell(f"No labels are spread, since the teacher is not at hand. {error}")
        return None
    if teacher is None:
        return None
    dataset = open_dataset(config, stages.counting(report, "reading"))
    if not len(some := guide(teacher, dataset.take(dataset.is_train)).unlabelled):
        return None
    some = some.read(model.preprocessing)
    return Guide(teacher, some.take(model.provenance().has_learned(some)))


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
    if catalog.pinned(recipe.teacher):
        # These are known to keep their features in bfloat16, which takes half the time.
        graphs.set_precision(teacher.network, recipe.precision)
    ends = None if own.pixel_range else run.pixel_range
    return with_range(teacher, ends) if ends else teacher


def checksums(teacher: TrainedModel | None) -> list[int]:
    return [zlib.crc32(x.numpy().tobytes()) for x in teacher.network.weights] if teacher else []


def features(teacher: TrainedModel, dataset: Dataset, report: stages.Report | None) -> np.ndarray:
    seen = dataset.read_again(teacher.preprocessing)
    return teacher.embed(seen, ["backbone"], report, keep=True)["backbone"]


def with_maps(
    teacher: TrainedModel, dataset: Dataset, report: stages.Report | None
) -> dict[str, np.ndarray]:
    """Its features, and from the same pass its patches along their principal axes."""
    scale = np.clip(np.sqrt(_IMAGES_AT_OWN_SIZE / len(dataset)), 1, _LARGEST_SCALE)
    size = scale * np.array(teacher.preprocessing.size)
    network = with_grid(teacher.network, lambda step: [step * round(x / step) for x in size])
    how = teacher.preprocessing.replace(size=network.input_shape[1:3])
    teacher = teacher.replace(network=network, preprocessing=how)
    seen, network = dataset.read_again(teacher.preprocessing), with_patches(teacher.network)
    *grid, width = (patches := network.output[PATCHES]).shape[1:]
    some = seen.images[sample_rows(np.arange(len(seen)), _IMAGES_FOR_AXES)]
    x = embed(network, some, [PATCHES])[PATCHES].reshape(-1, width)
    x = x - (mean := x.mean(axis=0))
    variances, axes = (each[..., ::-1] for each in np.linalg.eigh(x.T @ x))
    # Half whitened, so that large areas such as the sky do not drown the small things.
    axes = axes / np.maximum(variances / (variances[0] or 1), _LEAST_VARIANCE) ** 0.25
    # A narrow teacher's are filled up with zeros.
    axes = axes @ np.eye(width, AXES)
    reduced = (layer := keras.layers.Dense(AXES, dtype="float32"))(patches)
    layer.set_weights([axes, -mean @ axes])
    network = keras.Model(network.input, {"backbone": network.output["backbone"], PATCHES: reduced})
    found = teacher.replace(network=network).embed(seen, None, report, keep=True)
    maps = found[PATCHES].reshape(len(seen), *grid, -1)
    return {"teacher": found["backbone"], "teacher_maps": maps}


def live(teacher: TrainedModel, run: Preprocessing) -> keras.Model:
    """The network, for the views of a run."""
    notes.tell("The teacher is live: it sees every view that the student sees.")
    if (ends := run.pixel_range) is None:
        return teacher.network
    # Views are spread out already, and the teacher would spread them again.
    views = keras.Input(teacher.preprocessing.shape, name="images")
    narrow = keras.layers.Rescaling((ends[1] - ends[0]) / 255, ends[0])(views)
    return keras.Model(views, teacher.network(narrow)["backbone"])
