"""Writes what a finished run holds: the encoder, its scores, and the report."""

from pathlib import Path

import numpy as np

from keras_ssl import report
from keras_ssl._base import run_folder, stages, writing
from keras_ssl.runs._jobs import _scoring
from keras_ssl.runs._training._examining import examined
from keras_ssl.runs._training._monitoring import RunMonitor
from keras_ssl.runs._training._state import State
from keras_ssl.runs._training._subjects import Subject


def finish(
    folder: Path,
    subject: Subject,
    monitor: RunMonitor | None,
    state: State,
    weights: list[np.ndarray],
    progress: stages.Report,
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
        results, diagnostics = examined(subject, progress)
        writing.write_json(folder / run_folder.DIAGNOSTICS, diagnostics, indent=None)
    if state.recipe["evaluate"] or not (folder / run_folder.EVALUATION).exists():
        writing.write_json(folder / run_folder.EVALUATION, {"results": results})
    report.write([folder], folder / run_folder.REPORT)
    return results


def _save(subject: Subject, weights: list[np.ndarray], path: Path) -> None:
    subject.encoder.set_weights(weights)
    with writing.atomic(path) as partial:
        subject.shipped.save(partial)
