"""Scores an encoder on a data source."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_ssl import evaluation, layers, models
from keras_ssl.data import ImageSet, load
from keras_ssl.models import _encoder
from keras_ssl.runs import _files, _recipe


def evaluate(
    model: str | os.PathLike[str], data: str | os.PathLike[str] | None = None
) -> list[dict[str, Any]]:
    """Scores every tap of a saved encoder with kNN and a linear probe.

    Args:
        model: A run folder, or a `.keras` file of an encoder, a method or a backbone.
        data: Any labelled source that `kssl.data.load` takes. Images are brought to the model's
            size. Without a labelled test split, a fixed fifth of each class is held out.
            `None` is a run's own data, or for a file the bundled sample.

    Returns:
        Rows of `model` (always `"trained"`), `tap`, `metric` and `value`.

    Example:

    >>> kssl.backbones.ConvNet((8, 8, 1), filters=8, strides=2, units=0).save(folder / "m.keras")
    >>> [row["metric"] for row in kssl.runs.evaluate(folder / "m.keras")]
    ['knn_top1', 'linear_top1']
    """
    path = Path(model).expanduser()
    encoder = _load_encoder(path)
    if data is None and (path / _files.CONFIG).is_file():
        data = _recipe.read(path / _files.CONFIG).get("data")
    height, width, channels = encoder.input_shape[1:]
    size = None if None in (height, width) else (height, width)
    images = for_scoring(load(data, image_size=size, channels=channels))
    if images is None:
        raise ValueError(
            f"{data} has too few labels to score with. Expected a folder per class or `y_train`, "
            "with at least two classes and several images of each."
        )
    if isinstance(encoder(images.x_train[:1].astype("float32")), dict):
        return score(encoder, images, "trained")
    # A bare backbone is scaled and pooled as it is in training.
    wrapped = _encoder.assemble(encoder, [layers.Projector(())], images.x_train.shape[1:])
    return score(wrapped, images, "trained", taps=["backbone"])


def _load_encoder(path: Path) -> keras.Model:
    if (path / _files.CONFIG).exists() and not (path / _files.ENCODER).exists():
        raise FileNotFoundError(
            f"The run {path} has not finished. Finish it with: keras-ssl train --resume {path}"
        )
    file = path / _files.ENCODER if path.is_dir() else path
    if not file.is_file() or file.suffix != ".keras":
        raise FileNotFoundError(f"Expected a run folder or a .keras file. There is none at {path}.")
    try:
        model = keras.saving.load_model(file, compile=False)
    except Exception as error:  # Damage shows up as almost any error, by where it falls.
        raise ValueError(f"Cannot load {file} as a Keras model: {str(error)[:300]}") from error
    encoder = model.encoder if isinstance(model, models.Method) else model
    if len(getattr(encoder, "input_shape", ())) != 4:
        raise ValueError(f"{file} is not a model of images, (batch, height, width, channels).")
    return encoder


def for_scoring(images: ImageSet) -> ImageSet | None:
    """The set with a labelled test split, or `None` if it has too few labels.

    Images that are held out stay in the training split, without their labels.
    """
    if images.y_train is None:
        return None
    classes = np.unique(images.y_train[images.y_train >= 0])
    if len(classes) < 2:
        return None
    if images.y_test is not None and (images.y_test >= 0).any():
        return images
    generator = np.random.default_rng(0)
    members = [generator.permutation(np.flatnonzero(images.y_train == each)) for each in classes]
    held = np.sort(np.concatenate([rows[: (len(rows) + 3) // 5] for rows in members]))
    if not len(held):
        return None
    y_train = images.y_train.copy()
    y_train[held] = -1
    return dataclasses.replace(
        images, y_train=y_train, x_test=images.x_train[held], y_test=images.y_train[held]
    )


def score(
    encoder: keras.Model, images: ImageSet, model: str, **options: Any
) -> list[dict[str, Any]]:
    split = images.x_train, images.y_train, images.x_test, images.y_test
    return [{"model": model, **row} for row in evaluation.score_taps(encoder, *split, **options)]
