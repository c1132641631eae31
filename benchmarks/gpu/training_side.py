"""Starts or resumes one run, and sums it up when it has finished."""

import json
import os
import signal
import sys
import threading
from pathlib import Path

import numpy as np

import keras_ssl as kssl
from benchmarks.shared.images import SHAPE
from keras_ssl._base import run_folder, run_record


def require(data: str, expected: dict) -> None:
    images = kssl.data.load(data)
    found = {
        "train": len(images.x_train),
        "test": 0 if images.y_test is None else len(images.y_test),
        "classes": 0 if images.y_train is None else len(np.unique(images.y_train)),
        "shape": tuple(images.x_train.shape[1:]),
    }
    if found != (expected := {**expected, "shape": SHAPE}):
        raise ValueError(
            f"Expected labelled images with {expected}. {data} has {found}. Pass the whole set, or "
            "try this one with --size toy."
        )


def finish(folder: Path, data: str, recipe: str, settings: dict) -> None:
    if not (folder / run_folder.CONFIG).exists():
        kssl.runs.train(data, folder, recipe=recipe, settings=settings)
    elif not (folder / run_folder.REPORT).exists():
        # The data may have moved, and the run refuses other images.
        kssl.runs.resume(folder, settings={"data": data})


def summary(folder: Path) -> dict:
    run = run_record.read(folder)
    projection = run.measures()["projection"]
    return {
        # The one that the run began on.
        "card": next(iter(run.environment["gpus"]), None),
        **{key: run.recipe[key] for key in ("seed", "precision")},
        "steps": run.log[-1]["step"],
        "seconds": round(run.seconds),
        "scores": {" ".join(key): value for key, value in run.scores.items()},
        "projection": {k: v for k, v in projection.items() if type(v) is not list},
    }


def stop_with_the_caller() -> None:
    """If the caller is killed, the run would otherwise hold the card and its folder for hours."""
    os.read(sys.stdin.fileno(), 1)
    signal.raise_signal(signal.SIGTERM)


def main(job: dict) -> None:
    threading.Thread(target=stop_with_the_caller, daemon=True).start()
    try:
        if job["expected"]:
            require(job["data"], job["expected"])
        finish(Path(job["folder"]), job["data"], job["recipe"], job["settings"])
    except KeyboardInterrupt as stop:
        # The rest of its text names another command to continue with.
        sys.exit(str(stop).partition(" Continue")[0])
    except (OSError, ValueError, FloatingPointError) as error:
        sys.exit(str(error))
    print(json.dumps(summary(Path(job["folder"]))))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
