"""Writes what a finished run holds: the encoder, its scores, and the report."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from keras_ssl import report
from keras_ssl._base import run_folder, writing
from keras_ssl.evaluation import knn, linear_probe
from keras_ssl.evaluation.internal import score_rows
from keras_ssl.report.internal import TapDetails, choose_tap
from keras_ssl.runs import _progress
from keras_ssl.runs._jobs import _scoring
from keras_ssl.runs._training._monitoring import RunMonitor
from keras_ssl.runs._training._state import State
from keras_ssl.runs._training._subjects import Subject


def finish(
    folder: Path,
    subject: Subject,
    monitor: RunMonitor | None,
    state: State,
    weights: list[np.ndarray],
    progress: _progress.Report,
) -> _scoring.Results:
    seconds = {activity: round(value, 3) for activity, value in state.spent.items()}
    writing.write_json(folder / run_folder.TIMING, {"seconds": seconds})
    if monitor is not None:
        writing.write_json(folder / run_folder.MONITOR, monitor.summary())
    if monitor is not None and (best := monitor.earlier_best()) is not None:
        _save(subject, best, folder / run_folder.BEST)
    else:
        (folder / run_folder.BEST).unlink(missing_ok=True)
    _save(subject, weights, folder / run_folder.ENCODER)
    results: _scoring.Results = []
    if state.recipe["evaluate"]:
        results, diagnostics = _examine(subject, progress)
        writing.write_json(folder / run_folder.DIAGNOSTICS, diagnostics, indent=None)
    if state.recipe["evaluate"] or not (folder / run_folder.EVALUATION).exists():
        writing.write_json(folder / run_folder.EVALUATION, {"results": results})
    report.write([folder], folder / run_folder.REPORT)
    return results


def _save(subject: Subject, weights: list[np.ndarray], path: Path) -> None:
    subject.encoder.set_weights(weights)
    with writing.atomic(path) as partial:
        subject.shipped.save(partial)


def _examine(
    subject: Subject, progress: _progress.Report
) -> tuple[_scoring.Results, dict[str, Any]]:
    """The encoder holds the trained weights, and is left with the initial ones."""
    inputs, encoder = subject.inputs, subject.encoder
    scored, sample = inputs.scored, inputs.sample()
    details = TapDetails(sample, subject.mapped(sample.x_train), inputs.rescale)
    if scored is not None and scored.x_test is not None:
        x_train, x_test = subject.mapped(scored.x_train), subject.mapped(scored.x_test)
        scored = dataclasses.replace(scored, x_train=x_train, x_test=x_test)
    progress(_progress.Progress("evaluating"))

    def score(model: str) -> _scoring.Results:
        return [] if scored is None else score_rows(encoder, scored, model)

    results, taps = score("trained"), details.features(encoder)
    # Labels that the encoder was trained on would favour its last tap.
    is_fair = inputs.training_labels is None
    choice = choose_tap(encoder, scored) if scored is not None and is_fair else None
    diagnostics = {
        "images": len(inputs.images.x_train),
        "input_shape": inputs.shape,
        "labelled_images": 0 if scored is None else len(scored.x_train),
        "test_images": 0 if scored is None or scored.x_test is None else len(scored.x_test),
        "samples": len(sample.x_train),
        "choice": choice,
        "trained": details.measures(taps),
        **details.gallery(taps, subject.tap if choice is None else choice["tap"]),
    }
    encoder.set_weights(subject.initial_weights)
    diagnostics["initial"] = details.measures(details.features(encoder, [subject.tap]))
    results += score("initial")
    for model, features in subject.references().items():
        if (own := inputs.scored) is not None:
            train, test = (np.asarray(features(x)[:]) for x in own.splits)
            for metric, probe in (("knn_top1", knn), ("linear_top1", linear_probe)):
                value = probe(train, own.y_train, test, own.y_test)
                results.append(
                    {"model": model, "tap": "backbone", "metric": metric, "value": value}
                )
    return results, diagnostics
