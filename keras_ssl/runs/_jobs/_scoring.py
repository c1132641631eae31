"""Scores a saved encoder with labels, frozen or fine-tuned."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_ssl import evaluation
from keras_ssl._base import locks, run_folder, writing
from keras_ssl._recipes import resolving
from keras_ssl.data import ImageSet
from keras_ssl.data.internal import absolute_source, read_for_scoring
from keras_ssl.evaluation.internal import score_rows
from keras_ssl.runs import _progress
from keras_ssl.runs._jobs._shipping import _class_file
from keras_ssl.zoo.internal import is_remote, load_as_trained, shape_wanted_by

PathLike = str | os.PathLike[str]
Results = list[dict[str, Any]]


def evaluate(
    model: PathLike,
    data: PathLike | None = None,
    *,
    labels: PathLike | None = None,
    image_size: int | Sequence[int] | None = None,
    progress: _progress.Report | None = None,
) -> Results:
    """Scores every tap of a saved encoder with kNN and a linear probe.

    Args:
        model: Anything that `kssl.zoo.load` takes.
        data: Any source that `kssl.data.load` takes. Images are brought to the model's size.
            Without a labelled test split, a fixed fifth of each class is held out. `None` is a
            run's own data and labels, and otherwise the bundled sample.
        labels: A CSV or a class folder, in place of the data's own labels.
        image_size: A side, or (height, width), in place of the model's own size.
        progress: Called with a `Progress` as files are read.

    Returns:
        Rows of `model` (always `"trained"`), `tap`, `metric` and `value`.

    Example:

    >>> kssl.backbones.ConvNet((8, 8, 1), filters=8, strides=2, units=0).save(folder / "m.keras")
    >>> [row["metric"] for row in kssl.runs.evaluate(folder / "m.keras")]
    ['knn_top1', 'linear_top1']
    """
    encoder = load_as_trained(model, image_size=image_size)
    return score_rows(encoder, _scored(model, encoder, data, labels, progress), "trained")


@locks.holding("out")
def fine_tune(
    model: PathLike,
    data: PathLike | None = None,
    out: PathLike | None = None,
    *,
    labels: PathLike | None = None,
    tap: str = "backbone",
    image_size: int | Sequence[int] | None = None,
    overwrite: bool = False,
    progress: _progress.Report | None = None,
    **options: Any,
) -> Results:
    """Fine-tunes a saved encoder on the training labels, and scores it on the test split.

    Args:
        model: As for `evaluate`, like `data`, `labels`, `image_size` and `progress`.
        out: A `.keras` file for the classifier, which loads without this package. The name of
            each of its outputs is written beside it, in `NAME.classes.json`, with the place of the
            data, where `export` looks to calibrate.
        tap: The tap that the classifier reads.
        overwrite: Replace those files if they exist.
        **options: Passed to `kssl.evaluation.fine_tune`, such as `epochs` and `learning_rate`.

    Returns:
        Rows as from `evaluate`: that tap's frozen scores, and `fine_tune_top1`.

    Example:

    >>> kssl.backbones.ConvNet((8, 8, 1), filters=8, strides=2, units=0).save(folder / "m.keras")
    >>> kssl.runs.fine_tune(folder / "m.keras", epochs=0)[-1]["metric"]
    'fine_tune_top1'
    """
    files = [] if out is None else [Path(out).expanduser()]
    if files and files[0].suffix != ".keras":
        raise ValueError(f"The classifier's file must end in .keras. Received {out}.")
    files += [file.with_suffix(".classes.json") for file in files]
    for file in files:
        writing.check_free(file, overwrite)
    encoder = load_as_trained(model, image_size=image_size)
    images = _scored(model, encoder, data, labels, progress)
    results = score_rows(encoder, images, "trained", taps=[tap])
    classifier = evaluation.fine_tune(
        encoder,
        images.x_train,
        images.y_train,
        tap=tap,
        callbacks=[_Reporting(progress or _progress.silent)],
        **options,
    )
    (guesses,) = evaluation.features(classifier, images.x_test).values()
    accuracy = float(np.mean(guesses.argmax(axis=1) == images.y_test))
    if files:
        with writing.atomic(files[0]) as partial:
            classifier.save(partial)
        origin = _origin(model, data, labels)
        _class_file.write(files[0], _class_file.describe(classifier, images.class_names, origin))
    return [*results, {**results[0], "metric": "fine_tune_top1", "value": accuracy}]


def own_recipe(model: PathLike) -> resolving.Recipe:
    """That of a run folder. Other models have none."""
    config = Path(model).expanduser() / run_folder.CONFIG
    return {} if is_remote(model) or not config.is_file() else resolving.read(config)


def _scored(
    model: PathLike,
    encoder: keras.Model,
    data: PathLike | None,
    labels: PathLike | None,
    progress: _progress.Report | None,
) -> ImageSet:
    origin, report = _origin(model, data, labels), _progress.counting(progress, "reading")
    wanted = shape_wanted_by(encoder)
    return read_for_scoring(origin.data, origin.labels, wanted, report, origin.group_column)


def _origin(model: PathLike, data: PathLike | None, labels: PathLike | None) -> _class_file.Origin:
    own = own_recipe(model)
    source = own.get("data") if data is None else absolute_source(os.fspath(data))
    if labels is None and source == own.get("data"):
        labels = own.get("labels")
    labels = None if labels is None else absolute_source(os.fspath(labels))
    groups = own.get("group_column") if source == own.get("data") else None
    return _class_file.Origin(source, labels, groups)


class _Reporting(keras.callbacks.Callback):
    def __init__(self, report: _progress.Report) -> None:
        super().__init__()
        self._report, self._step = report, 0

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._step += 1
        steps, epochs = self.params["steps"], self.params["epochs"]
        loss = {"loss": float(logs["loss"])}
        self._report(_progress.Progress("training", self._step, steps * epochs, steps, loss))
