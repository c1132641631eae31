"""Opens a classifier from its file, or makes one of an encoder and labels."""

import logging
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np

from keras_ssl._base import stages
from keras_ssl.data.internal import DataConfig, Scored, only_labelled
from keras_ssl.evaluation.internal import probe_classifier, run_encoder
from keras_ssl.runs._jobs._scoring import PathLike
from keras_ssl.runs._jobs._shipping import _class_file
from keras_ssl.runs._jobs._shipping._class_file import Classes

Run = Callable[[np.ndarray], np.ndarray]

_logger = logging.getLogger("keras_ssl")


def running(model: keras.Model) -> Run:
    return lambda images: run_encoder(model, images)["backbone"]


def count_classes(run: Run, shape: tuple[int, ...]) -> int:
    """The number of probabilities that a model gives, or 0 if it gives anything else."""
    images = np.random.default_rng(0).uniform(0, 255, (2, *shape)).astype("float32")
    found = run(images)
    are_shares = found.ndim == 2 and found.min() >= 0 and np.allclose(found.sum(1), 1, atol=0.01)
    return found.shape[1] if are_shares else 0


def named(file: Path, count: int) -> Classes:
    """The classes of a file that gives `count` probabilities."""
    classes, names = _class_file.read(file), _class_file.beside(file)
    if classes is None:
        raise FileNotFoundError(
            f"{file} is a classifier, but {names.name} is not beside it. Copy that file along "
            f'with it, or write it: {{"format": 1, "classes": [the {count} names, in order]}}.'
        )
    if len(classes.names) != count:
        raise ValueError(
            f"{file} has {count} classes, and {names} names {len(classes.names)}. Expected the "
            "names that were written with it."
        )
    return classes


def stored(source: PathLike, encoder: keras.Model) -> Classes | None:
    """The classes of a loaded model, if it is a classifier with its names beside it."""
    file = Path(source).expanduser()
    if file.suffix != ".keras" or not _class_file.beside(file).is_file():
        return None
    # An encoder may share its name with a classifier that was exported from it.
    count = count_classes(running(encoder), encoder.input_shape[1:])
    return named(file, count) if count else None


def lacks_labels(source: PathLike) -> ValueError:
    return ValueError(
        f"{source} is an encoder, and needs labels to become a classifier. Expected at least two "
        "classes, with several images of each. Give --labels, a table or a folder of class "
        f"folders, or use the file from: keras-ssl finetune {source} DATA --out classifier.keras"
    )


def probed(
    source: PathLike,
    encoder: keras.Model,
    tap: str,
    scored: Scored | None,
    origin: DataConfig,
    progress: stages.Report | None,
) -> tuple[keras.Model, Classes]:
    """The frozen encoder under a linear probe. Test images, given or held out, are left aside."""
    if scored is None:
        raise lacks_labels(source)
    images = only_labelled(scored)
    assert images.y_train is not None
    _logger.info(
        f"{source} is an encoder, so a linear probe is fitted on its frozen tap {tap}, with "
        f"{len(images.x_train):,} labelled training images from "
        f"{origin.labels or origin.data or 'the bundled sample'}. `keras-ssl finetune` trains "
        "the whole network, and can be more accurate."
    )
    report = stages.counting(progress, "embedding")
    model = probe_classifier(encoder, images.x_train, images.y_train, tap, str(source), report)
    return model, _class_file.describe(model, images.class_names, origin)
