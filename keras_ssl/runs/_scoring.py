"""Scores a saved model with labels."""

from typing import Any

from keras_ssl._base import stages
from keras_ssl._base.settings import Labels, PathLike
from keras_ssl.data.internal import Dataset
from keras_ssl.evaluation.internal import Folds, examine, score_rows, split_for_testing
from keras_ssl.runs import _inputs
from keras_ssl.runs._inputs import Results
from keras_ssl.zoo.internal import TrainedModel, load_model


def evaluate(
    model: PathLike,
    data: PathLike | None = None,
    *,
    labels: Labels = None,
    masks: PathLike | None = None,
    ignore: str | int | None = None,
    progress: stages.Report | None = None,
    **reading: Any,
) -> Results:
    """Scores every tap of an encoder with kNN and a linear probe, or a fitted model as it is.

    Only images that the model has not learned from test it. Without a labelled test split, up to
    5,000 of them are cross-validated, and of more a fixed fifth is tested.

    Args:
        model: Anything that `kssl.zoo.load` takes, or an `.onnx` or `.tflite` export.
        data: Any source that `kssl.data.load` takes. Images are brought to the model's size.
            `None` is a run's own data and labels, and otherwise the bundled sample.
        labels: A table or a class folder, in place of the data's own labels.
        masks: For the tasks `segment` and `anomaly`: a folder of mask images or of LabelMe's
            files, or COCO's JSON file. They are matched to the images by their stems.
        ignore: The value, colour or class of the pixels in those that have no class.
        progress: Called with a `Progress` as files are read and features are computed.
        **reading: Keys of a recipe, in place of what is inferred or on record: `image_size`,
            `framing`, `white`, `pixel_range`, `label_column`, `path_column`, `labels_encoding`,
            `test_split`, `class_depth`, `leave_out` and `group_column`, such as a patient's column.

    Returns:
        Rows of `model` (always `"trained"`), `tap`, `metric` and `value`, with the ends `low` and
        `high` of a 95% interval, the number of `test_images`, and that of `folds`. The plain
        metrics of all taps come first, and then the balanced ones.

    Raises:
        ValueError: If no image is left that can test it honestly.

    Example:

    >>> kssl.backbones.ConvNet((8, 8, 1), filters=8, strides=2, units=0).save(folder / "m.keras")
    >>> [row["metric"] for row in kssl.runs.evaluate(folder / "m.keras")]
    ['knn_top1', 'linear_top1', 'knn_balanced', 'linear_balanced']
    """
    said = _inputs.given(reading, data=data, labels=labels)
    loaded = load_model(model, said)
    task = loaded.task
    source = _inputs.masks(masks, ignore, task)
    dataset = _inputs.labelled(_inputs.with_own(said, loaded.data), progress, task, source)
    dataset = _inputs.read(dataset, loaded)
    if task is not None:
        dataset = task.with_targets(dataset, source)[1]
        split = task.split(dataset, loaded.provenance(), is_fitted=True)
        split.require_score()
        outcome = outcome_of_fitted(loaded, split.dataset, split.folds, progress)
        rows = task.scores(outcome, dataset.class_name)
        return [{"model": "trained", "tap": loaded.tap, **row} for row in rows]
    split = split_for_testing(dataset, loaded.provenance())
    split.require_score()
    features = loaded.features(split.dataset, split.folds, progress=progress)
    (progress or stages.silent)(stages.Progress("evaluating"))
    return score_rows({"trained": examine(features)}, split.dataset.class_name)


def outcome_of_fitted(
    model: TrainedModel, dataset: Dataset, folds: Folds, progress: stages.Report | None
) -> Any:
    """`dataset` has the targets of the model's task."""
    assert model.task is not None
    return model.task.outcome(model.predict(dataset.take(folds.tested), progress), folds, dataset)
