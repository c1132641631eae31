"""Scores several models on the same labels."""

import os
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_ssl._base import checks, locks, stages
from keras_ssl.data.internal import Scored
from keras_ssl.evaluation.internal import (
    examine,
    inference_batch_size,
    labelled_features,
    rank,
    run_encoder,
    score_row,
    tap_widths,
)
from keras_ssl.report.internal import check_page, class_details, verdict, write_models
from keras_ssl.runs._jobs._labelled import fair_folds, read_labelled
from keras_ssl.runs._jobs._request import Request
from keras_ssl.runs._jobs._scoring import PathLike

_SECONDS_TO_TIME, _FEWEST_BATCHES, _MOST_BATCHES = 0.5, 3, 20


@locks.holding("out")
def compare(
    models: Sequence[PathLike],
    data: PathLike,
    out: PathLike | None = None,
    *,
    labels: PathLike | None = None,
    group_column: str | None = None,
    tap: str = "backbone",
    image_size: int | Sequence[int] | None = None,
    progress: stages.Report | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Scores models on the same images and folds, and tells their gaps from noise.

    A model's accuracy is the mean of `knn_balanced` and `linear_balanced`. The folds are those of
    `evaluate`. Only labelled images pass through the models, each at its own size.

    Args:
        models: Each is anything that `kssl.zoo.load` takes.
        data: As for `evaluate`, like `labels`, `group_column`, `image_size` and `progress`.
        out: An `.html` file for a page that also shows each class, the worst mistakes, and the
            accuracy with fewer labels. An earlier page is replaced.
        tap: The tap that is scored, in every model.
        **reading: As for `evaluate`.

    Returns:
        A dict of:
            - `models`, the most accurate first: each `model` with its `accuracy`, the ends `low`
              and `high` of a 95% interval, `weights`, `images_per_second`, `input_shape`, `scores`
              (rows as from `evaluate`), `classes`, `confusion`, `mistakes` and `curve`.
            - `gaps`: for each pair, who is `ahead` and `behind`, by what `value`, from `low` to
              `high`, and whether it `is_clear`. The intervals hold for all pairs at once.
            - `best`: the model that is clearly ahead of all others, or `None`.
            - `verdict`: sentences that say so.
            - `tap`, `test_images`, `folds`, and the number of tested `groups` or `None`.

    Example:

    >>> sample = kssl.data.load()
    >>> np.savez(folder / "few.npz", x_train=sample.x_train[:60], y_train=sample.y_train[:60])
    >>> kssl.backbones.ConvNet((8, 8, 1), filters=8, strides=2, units=0).save(folder / "m.keras")
    >>> models = [folder / "m.keras", "fashion-mnist-simclr-nonneg"]
    >>> kssl.runs.compare(models, folder / "few.npz")["models"][0]["model"]
    'fashion-mnist-simclr-nonneg'
    """
    names = [os.fspath(x) for x in ([models] if isinstance(models, str | os.PathLike) else models)]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"Expected one model or more, each named once. Received {names}.")
    if out is not None:
        check_page(out)
    # A mistake in the last name should not wait for the first model's pass.
    request = Request(data, labels, image_size, {**reading, "group_column": group_column}, progress)
    encoders, source = (
        {name: _opened(name, tap, request) for name in names},
        request.shared_origin(names),
    )
    sets = dict(zip(names, read_labelled(request, source, list(encoders.values())), strict=True))
    folds = fair_folds(names, source, sets[names[0]])
    widest = max(tap_widths(encoders[x], sets[x].x_train, [tap])[tap] for x in names)
    report, features = stages.counting(progress, "embedding"), {}
    for name, encoder in encoders.items():
        options: dict[str, Any] = {"widest": widest, "name": name, "report": report}
        features[name] = labelled_features(encoder, sets[name].splits, folds, [tap], **options)[tap]
    (progress or stages.silent)(stages.Progress("measuring"))
    costs = {name: _cost(encoders[name], tap, sets[name]) for name in names}
    (progress or stages.silent)(stages.Progress("evaluating"))
    outcomes = examine(features)
    ranked, gaps = rank(outcomes)
    # Mistakes are shown as the model with the largest images saw them.
    shown = max(sets.values(), key=lambda images: np.prod(images.x_train.shape[1:]))
    for row in ranked:
        outcome = outcomes[name := row["model"]]
        scores = [score_row(outcome, metric, shown) for metric in outcome.guesses]
        row |= {**costs[name], "scores": scores, **class_details(features[name], outcome, shown)}
    folds, leader = features[names[0]].folds, ranked[0]["model"]
    is_clear = bool(gaps) and all(gap["is_clear"] for gap in gaps if gap["ahead"] == leader)
    found = {
        "tap": tap,
        "test_images": len(folds.tested),
        "folds": folds.count,
        "groups": None if folds.groups is None else len(np.unique(folds.groups[folds.tested])),
        "best": leader if is_clear else None,
        "models": ranked,
        "gaps": gaps,
    }
    if out is not None:
        write_models(found, Path(out).expanduser())
    for mistake in (each for row in ranked for each in row["mistakes"]):
        del mistake["jpeg"]
    answer = verdict(found)
    return {"verdict": [answer.headline, *answer.details], **found}


def _opened(name: str, tap: str, request: Request) -> keras.Model:
    encoder = request.encoder(name)
    try:
        checks.choice("tap", tap, encoder.output)
    except ValueError as error:
        raise ValueError(f"For {name}: {error}") from None
    return encoder


def _cost(encoder: keras.Model, tap: str, images: Scored) -> dict[str, Any]:
    """Of the network up to the tap, on images that are decoded already."""
    network = keras.Model(encoder.input, encoder.output[tap])
    size = inference_batch_size(images.x_train.shape[1:])
    batch = images.x_train[np.arange(size) % len(images.x_train)].astype("float32")
    # The first batch also pays for tracing.
    run_encoder(network, batch)
    seconds: list[float] = []
    while len(seconds) < (_MOST_BATCHES if sum(seconds) < _SECONDS_TO_TIME else _FEWEST_BATCHES):
        began = time.perf_counter()
        run_encoder(network, batch)
        seconds.append(time.perf_counter() - began)
    return {
        "weights": network.count_params(),
        "images_per_second": size / statistics.median(seconds),
        "input_shape": list(encoder.input_shape[1:]),
    }
