"""Trains once, and scores the backbone by kNN."""

import json
import tempfile
import time
from pathlib import Path

import keras

import keras_ssl as kssl
from keras_ssl._base import run_record
from keras_ssl._base.settings import Recipe
from keras_ssl._recipes import assembly


def knn(encoder: keras.Model, images: kssl.data.ImageSet) -> float:
    split = images.x_train, images.y_train, images.x_test, images.y_test
    scores = kssl.evaluation.score_taps(encoder, *split, taps=["backbone"], metrics=["knn_top1"])
    return scores[0]["value"]


def untrained(config: dict, images: kssl.data.ImageSet) -> keras.Model:
    return assembly.create(Recipe.of(config), images.x_train.shape[1:]).encoder


def summary(run: Path) -> tuple[dict, dict]:
    """A run's figures, and its resolved recipe."""
    record = run_record.read(run)
    config, steps = record.recipe, record.log[-1]["step"]
    figures = {
        "seed": config["seed"],
        "precision": config["precision"],
        "steps": steps,
        "images_per_second": round(steps * config["batch_size"] / record.seconds),
    }
    return figures, config


def train(data: Path | str, settings: dict) -> tuple[keras.Model, dict, dict]:
    """The encoder, the run's figures and its recipe.

    `seconds` runs from the first report to the last, so it includes measuring and tracing.
    """
    ticks = []
    with tempfile.TemporaryDirectory() as folder:
        kssl.runs.train(
            data,
            folder,
            settings={**settings, "evaluate": False, "monitor_every": 0},
            progress=lambda _: ticks.append(time.perf_counter()),
        )
        figures, config = summary(Path(folder))
        encoder = keras.saving.load_model(Path(folder, "encoder.keras"))
    return encoder, {**figures, "seconds": round(ticks[-1] - ticks[0], 1)}, config


def run(data: Path | str, settings: dict, images: kssl.data.ImageSet) -> tuple[dict, dict]:
    encoder, figures, config = train(data, settings)
    row = {"settings": settings, **figures, "knn": knn(encoder, images)}
    print(json.dumps(row), flush=True)
    return row, config
