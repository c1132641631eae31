"""Makes a classifier of a saved encoder."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from keras_ssl import evaluation
from keras_ssl._base import locks, stages, writing
from keras_ssl.data.internal import Scored, joined
from keras_ssl.evaluation.internal import (
    MOST_TO_CROSS_TUNING,
    Folds,
    Outcome,
    Tuning,
    examine,
    keep_the_better,
    labelled_features,
    outcome_of,
    score_row,
    trial_folds,
)
from keras_ssl.runs._jobs._labelled import fair_folds, read_labelled
from keras_ssl.runs._jobs._request import READING, Request, origin_of_run
from keras_ssl.runs._jobs._scoring import PathLike, Results
from keras_ssl.runs._jobs._shipping import _class_file


@locks.holding("out")
def fine_tune(
    model: PathLike,
    data: PathLike | None = None,
    out: PathLike | None = None,
    *,
    labels: PathLike | None = None,
    group_column: str | None = None,
    tap: str = "backbone",
    image_size: int | Sequence[int] | None = None,
    overwrite: bool = False,
    progress: stages.Report | None = None,
    **options: Any,
) -> Results:
    """Fine-tunes a saved encoder into a classifier, and scores it on images that it did not learn.

    Fine-tuning must beat the linear probe on held-out training images, or else the probe is kept.
    Without a test split, up to 250 labelled images are cross-validated, and the classifier then
    learns from them all. Of more, a fixed fifth is the test split.

    Args:
        model: As for `evaluate`, like `data`, `labels`, `group_column`, `image_size` and
            `progress`.
        out: A `.keras` file for the classifier, which loads without this package. The name of
            each of its outputs is written beside it, in `NAME.classes.json`, with the place of the
            data, where `export` looks to calibrate.
        tap: The tap that the classifier reads.
        overwrite: Replace those files if they exist.
        **options: The `reading` of `evaluate`. Others are passed to `kssl.evaluation.fine_tune`,
            such as `epochs` and `learning_rate`.

    Returns:
        Three rows as from `evaluate`: that tap's frozen scores, and `fine_tune_top1`, which is the
        classifier's. Each has its `balanced` counterpart inside. The last says which was `kept`,
        `"fine_tuned"` or `"linear_probe"`, and has the accuracy of both under `held_out`.

    Example:

    >>> kssl.backbones.ConvNet((8, 8, 1), filters=8, strides=2, units=0).save(folder / "m.keras")
    >>> kssl.runs.fine_tune(folder / "m.keras", epochs=0)[-1]["metric"]
    'fine_tune_top1'
    """
    file = None if out is None else Path(out).expanduser()
    if file is not None:
        if file.suffix != ".keras":
            raise ValueError(f"The classifier's file must end in .keras. Received {out}.")
        for each in (file, _class_file.beside(file)):
            writing.check_free(each, overwrite)
    reading = {key: options.pop(key) for key in READING if key in options}
    request = Request(data, labels, image_size, {**reading, "group_column": group_column}, progress)
    encoder, source = request.encoder(model), request.origin(origin_of_run(model))
    (images,) = read_labelled(request, source, [encoder])
    y, groups = images.labels, images.groups
    is_crossed = fair_folds([model], source, images).count > 1 and len(y) <= MOST_TO_CROSS_TUNING
    taught = slice(None if is_crossed else len(images.x_train))
    inner = trial_folds(y[taught], None if groups is None else groups[taught])
    folds = inner if is_crossed else Folds.of(images, may_cross=False)
    report = stages.counting(progress, "embedding")
    features = labelled_features(
        encoder, images.splits, folds, [tap], name=str(model), report=report
    )
    tuning = Tuning(
        encoder,
        joined(*images.splits) if is_crossed else images.x_train,
        y[taught],
        tap=tap,
        callbacks=[_Reporting(progress or stages.silent)],
        **options,
    )
    classifier, trial = keep_the_better(tuning, inner)
    guesses = trial.guesses[trial.kept]
    if not is_crossed:
        (chances,) = evaluation.features(classifier, images.x_test).values()
        guesses = chances.argmax(axis=1)
    if file is not None:
        with writing.atomic(file) as partial:
            classifier.save(partial)
        classes = _class_file.describe(classifier, images.class_names, source)
        _class_file.write(file, dataclasses.replace(classes, has_learned_all=is_crossed))
    frozen = examine(features)[tap]
    scored = ("knn", frozen), ("linear", frozen), ("fine_tune", outcome_of(guesses, folds))
    rows = [{"model": "trained", "tap": tap, **_row(*each, images)} for each in scored]
    rows[-1]["kept"] = trial.kept
    if count := len(trial.guesses[trial.kept]):
        rows[-1]["held_out"] = {"images": count, **{x: trial.accuracy(x) for x in trial.guesses}}
    return rows


def _row(probe: str, outcome: Outcome, images: Scored) -> dict[str, Any]:
    balanced = outcome.accuracy(f"{probe}_balanced")._asdict()
    return {**score_row(outcome, f"{probe}_top1", images), "balanced": balanced}


class _Reporting(keras.callbacks.Callback):
    def __init__(self, report: stages.Report) -> None:
        super().__init__()
        self._report, self._step, self._round = report, 0, 0

    def on_train_begin(self, logs: Any = None) -> None:
        self._step, self._round = 0, self._round + 1

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._step += 1
        steps, epochs = self.params["steps"], self.params["epochs"]
        loss, title = {"loss": float(logs["loss"])}, f"Round {self._round}"
        self._report(stages.Progress("training", self._step, steps * epochs, steps, loss, title))
