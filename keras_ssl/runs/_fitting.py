"""The jobs that learn from labels: `fit` and `fine_tune`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_ssl._backend import graphs
from keras_ssl._base import checks, locks, notes, run_folder, stages, writing
from keras_ssl._base.settings import DataConfig, Labels, PathLike
from keras_ssl._concepts import removal
from keras_ssl.data.internal import Dataset
from keras_ssl.evaluation.internal import Features, FineTuner, Outcome, examine, split_for_testing
from keras_ssl.report.internal import task_details, write_fitted
from keras_ssl.runs import _fitted, _inputs, _teaching
from keras_ssl.runs._inputs import Results
from keras_ssl.transfer import Classify, Task
from keras_ssl.transfer.internal import Candidate, Linear, Network, Selection
from keras_ssl.zoo.internal import MANIFEST, PREDICTION, class_file, load_model

# Each fold costs a whole fine-tuning, so only sets whose fifth says too little are crossed.
_MOST_TO_CROSS_TUNING = 250
_KEPT = {"linear": "linear_probe", "fine_tune": "fine_tuned"}


def fit(
    model: PathLike,
    data: PathLike | None,
    out: PathLike,
    *,
    task: str | Task | None = None,
    labels: Labels = None,
    masks: PathLike | None = None,
    ignore: str | int | None = None,
    tap: str | None = None,
    without_concepts: Sequence[int] = (),
    overwrite: bool = False,
    progress: stages.Report | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Fits a task on a model's frozen features, scores it, and writes a folder that stands alone.

    Cross-validation picks the tap and the kind of head, and for a run also its last or its best
    weights. For a student, it may spread the labels over the unlabelled images, by the teacher's
    features. That whole procedure is scored on images that had no part in it. It then runs on all
    the labels that are no test labels.

    Args:
        model: As for `evaluate`, like `data`, `labels`, `masks`, `ignore`, `progress` and
            `**reading`.
        out: A folder for `fitted.keras`, `evaluation.json` and `report.html`. `predict`,
            `evaluate`, `compare` and `export` take it.
        task: `"classify"`, `"multilabel"`, `"regress"`, `"segment"` or `"anomaly"`, or an object
            such as `kssl.transfer.Classify(balanced=False)`. `None` classifies, unless the labels
            are plainly numbers or lists, which it refuses.
        tap: Read this tap, and try no other.
        without_concepts: For a folder from `concepts`, the numbers of those that it must not use.
        overwrite: Replace an earlier result in `out`.

    Returns:
        The content of `evaluation.json`: `results` as from `evaluate`, the `task`, the `tap`, the
        `weights`, and the number of `labelled_images`. If no image can test it honestly, there are
        no results, and `no_score` says why.

    Example:
    >>> np.savez(folder / "few.npz", x_train=images, y_train=labels)
    >>> backbone.save(folder / "m.keras")
    >>> kssl.runs.fit(folder / "m.keras", folder / "few.npz", folder / "out")["labelled_images"]
    16
    """
    is_stated, task = task is not None, _inputs.task(task)
    source = _inputs.masks(masks, ignore, task)
    if task.is_dense and tap is not None:
        raise ValueError(f"--task {task.name} joins several maps by itself. Leave --tap out.")
    if len(without_concepts) and (task.is_dense or tap is not None):
        raise ValueError("--without-concept goes with neither --tap, nor segment, nor anomaly.")
    folder = Path(out).expanduser()
    file, scores, page = (
        folder / x for x in (run_folder.FITTED, run_folder.EVALUATION, run_folder.REPORT)
    )
    outputs = [file, class_file.beside(file), scores, page]
    said = _inputs.given(reading, data=data, labels=labels)
    with locks.exclusive_folder(folder):
        if any((folder / x).exists() for x in (run_folder.ENCODER, run_folder.CONFIG, MANIFEST)):
            raise FileExistsError(f"{folder} holds a run or a zoo entry. Choose another --out.")
        for each in outputs:
            writing.check_free(each, overwrite)
        encoder = load_model(model, said)
        config = _inputs.with_own(said, encoder.data)
        _inputs.spare(outputs, encoder, config, masks)
        if tap is not None:
            checks.choice("tap", tap, encoder.taps)
        removal.check_tap(encoder.layers(), tap)
        removed = len(without_concepts) and removal.checked(encoder.layers(), without_concepts)
        dataset = _inputs.labelled(config, progress, task, source, is_stated)
        task, dataset = task.with_targets(_inputs.read(dataset, encoder, task), source)
        if removed:
            some, report = _inputs.for_training(dataset), stages.counting(progress, "embedding")
            encoder = encoder.replace(
                network=removal.without(encoder.network, removed, some, report)
            )
        if tap is None:
            encoder, dataset = _fitted.adapted(task, encoder, dataset, bool(said.image_size))
        models, guide = {run_folder.ENCODER: encoder}, None
        # A run chose its best weights, and its teacher tells images apart, by their classes.
        if dataset.targets is None:
            models = _fitted.with_best(encoder, said)
            guide = _teaching.guide_of(encoder, config, progress)
        fitted = _fitted.fit(task, models, dataset, progress, tap, guide=guide)
        found = fitted.evaluation()
        details = fitted.outcome and task_details(fitted.outcome, fitted.split.dataset)
        # No earlier score may stay beside the new model.
        for each in outputs[1:]:
            each.unlink(missing_ok=True)
        fitted.model.save(file)
        class_file.write(file, fitted.model.replace(data=config))
        writing.write_json(scores, found)
        write_fitted(found, details, encoder.name, page)
    return found


@locks.holding("out")
def fine_tune(
    model: PathLike,
    data: PathLike | None = None,
    out: PathLike | None = None,
    *,
    labels: Labels = None,
    tap: str = "backbone",
    task: Classify | None = None,
    overwrite: bool = False,
    progress: stages.Report | None = None,
    **options: Any,
) -> Results:
    """Fine-tunes a saved encoder into a classifier, and scores it on images that it did not learn.

    It is `fit` with two candidates: the linear probe, and the fine-tuned network, which must beat
    the probe on held-out training images. Without a test split, up to 250 labelled images are
    cross-validated, and of more a fixed fifth is tested. The classifier then learns from them all.

    Args:
        model: As for `evaluate`, like `data`, `labels` and `progress`.
        out: A `.keras` file for the classifier, which loads without this package. The name of
            each of its outputs is written beside it, in `NAME.classes.json`.
        tap: The tap that the classifier reads.
        task: Such as `kssl.transfer.Classify(balanced=False)`.
        overwrite: Replace those files if they exist.
        **options: The `reading` of `evaluate`. Others are passed to `kssl.evaluation.fine_tune`,
            such as `epochs` and `learning_rate`.

    Returns:
        Three rows as from `evaluate`: that tap's frozen scores, and `fine_tune_top1`, which is the
        classifier's. Each has its `balanced` counterpart inside. The last says which was `kept`,
        `"fine_tuned"` or `"linear_probe"`, and has the accuracy of both under `held_out`.
        There are none if no image can test it honestly.

    Example:

    >>> kssl.backbones.ConvNet((8, 8, 1), filters=8, strides=2, units=0).save(folder / "m.keras")
    >>> kssl.runs.fine_tune(folder / "m.keras", epochs=0)[-1]["metric"]
    'fine_tune_top1'
    """
    file = None if out is None else Path(out).expanduser()
    if file is not None:
        if file.suffix != ".keras":
            raise ValueError(f"The classifier's file must end in .keras. Received {out}.")
        writing.check_free(file, overwrite)
    reading = {key: options.pop(key) for key in DataConfig.settings() if key in options}
    said = _inputs.given(reading, data=data, labels=labels)
    encoder = load_model(model, said)
    config = _inputs.with_own(said, encoder.data)
    checks.choice("tap", tap, encoder.taps)
    # Even its own tap would, once the network has moved.
    removal.check_tap(encoder.layers(), "backbone")
    _inputs.spare([file] if file else [], encoder, config)
    dataset = _inputs.read(_inputs.labelled(config, progress), encoder)
    split = split_for_testing(dataset, encoder.provenance(), most_to_cross=_MOST_TO_CROSS_TUNING)
    dataset, y = split.dataset, split.dataset.labels
    task = (task or Classify()).ready_for(dataset.take(split.may_learn))
    if file is not None:
        class_file.check_free(file, encoder.replace(task=task), overwrite)

    x = encoder.embed(dataset, [tap], progress)[tap]
    callbacks = [_Reporting(progress or stages.silent)]
    network, count = encoder.layers(), len(task.classes)
    tuner = FineTuner(network, dataset.images, y, x, count, tap, callbacks=callbacks, **options)

    def tuned(rows: np.ndarray) -> Network:
        tuner.fit(rows)
        return Network(tuner.trunk, Linear.of(tuner.last_layer()))

    candidates = task.candidates(x, y, tap=tap)[:1]
    if tuner.epochs:
        candidates.append(Candidate("fine_tune", dataset.images, tuned, {"tap": tap}, True))
    selection = Selection(
        task, candidates, y, split.folds.groups, split.may_learn, _MOST_TO_CROSS_TUNING
    )
    fitted = _fitted.select(selection, encoder, split, with_score=True)
    if file is not None:
        network = fitted.model.network
        classifier = keras.Model(network.input, network.output[PREDICTION], name="classifier")
        fitted.model.save(file, graphs.in_stock_layers(classifier))
        class_file.write(file, fitted.model.replace(data=config))
    if fitted.outcome is None:
        notes.logger.warning(split.problem)
        return []
    frozen = examine({tap: Features(x, split.folds, np.arange(len(x)))})[tap]
    scored = ("knn", frozen), ("linear", frozen), (fitted.choice.task.kind, fitted.outcome)
    rows = [{"model": "trained", "tap": tap, **_row(head, x, dataset)} for head, x in scored]
    rows[-1] |= {"metric": "fine_tune_top1", "kept": _KEPT[fitted.choice.task.kind]}
    if len(chose := fitted.choice.rows):
        hits = {
            x.kind: float(np.mean(found.argmax(axis=1) == y[chose]))
            for x, found in fitted.choice.outputs.items()
        }
        rows[-1]["held_out"] = {
            "images": len(chose),
            **{name: hits.get(kind, hits["linear"]) for kind, name in _KEPT.items()},
        }
    return rows


def _row(head: str, outcome: Outcome, dataset: Dataset) -> dict[str, Any]:
    balanced = outcome.accuracy(f"{head}_balanced")._asdict()
    return {**outcome.row(f"{head}_top1", dataset.class_name), "balanced": balanced}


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
