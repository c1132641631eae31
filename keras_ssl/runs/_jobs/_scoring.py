"""Scores every tap of a saved encoder with labels."""

import os
from collections.abc import Sequence
from typing import Any

from keras_ssl._base import stages
from keras_ssl.evaluation.internal import examine, labelled_features, score_rows
from keras_ssl.runs._jobs._labelled import fair_folds, read_labelled
from keras_ssl.runs._jobs._request import Request, origin_of_run

PathLike = str | os.PathLike[str]
Results = list[dict[str, Any]]


def evaluate(
    model: PathLike,
    data: PathLike | None = None,
    *,
    labels: PathLike | None = None,
    group_column: str | None = None,
    image_size: int | Sequence[int] | None = None,
    progress: stages.Report | None = None,
    **reading: Any,
) -> Results:
    """Scores every tap of a saved encoder with kNN and a linear probe.

    Without a labelled test split, up to 5,000 labelled images are cross-validated, so that each is
    tested. Of more, or for a model that was trained on these labels, a fixed fifth is tested.

    Args:
        model: Anything that `kssl.zoo.load` takes.
        data: Any source that `kssl.data.load` takes. Images are brought to the model's size.
            `None` is a run's own data and labels, and otherwise the bundled sample.
        labels: A table or a class folder, in place of the data's own labels.
        group_column: A column of the table, such as a patient. No probe is tested on a group that
            it learned from.
        image_size: A side, or (height, width), in place of the model's own size.
        progress: Called with a `Progress` as files are read and features are computed.
        **reading: In place of what is inferred or on record: `framing`, `white`, `pixel_range`,
            `label_column`, `path_column`, `labels_encoding`, `test_split`, `class_depth` and
            `leave_out`, as in a recipe.

    Returns:
        Rows of `model` (always `"trained"`), `tap`, `metric` and `value`, with the ends `low` and
        `high` of a 95% interval, the number of `test_images`, and that of `folds`. The plain
        metrics of all taps come first, and then the balanced ones.

    Example:

    >>> kssl.backbones.ConvNet((8, 8, 1), filters=8, strides=2, units=0).save(folder / "m.keras")
    >>> [row["metric"] for row in kssl.runs.evaluate(folder / "m.keras")]
    ['knn_top1', 'linear_top1', 'knn_balanced', 'linear_balanced']
    """
    request = Request(data, labels, image_size, {**reading, "group_column": group_column}, progress)
    encoder, source = request.encoder(model), request.origin(origin_of_run(model))
    (images,) = read_labelled(request, source, [encoder])
    folds, report = fair_folds([model], source, images), stages.counting(progress, "embedding")
    features = labelled_features(encoder, images.splits, folds, name=str(model), report=report)
    (progress or stages.silent)(stages.Progress("evaluating"))
    return score_rows({"trained": examine(features)}, images)
