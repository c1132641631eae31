"""Compares recipes for a student of DINOv2-small, on a held-out fifth of the training images.

A student of stored features gets the steps that two cores would take in ten minutes. `--rates`
measures that, on a CPU. The runs may then be made on any device, several at a time. Candidates that
the result file holds already are skipped. It needs the extra `hub`.

Usage: python -m benchmarks.accuracy.student_tuning IMAGENETTE [--rates] [--jobs N]
"""

import csv
import json
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import keras_ssl as kssl

# isort: split

import numpy as np

from benchmarks.accuracy.students import CANDIDATES
from benchmarks.shared import options, record, trial
from keras_ssl._backend import backend
from keras_ssl._recipes import assembly, resolving

TEACHER = "hf://facebook/dinov2-small"
SECONDS, CORES = 600, 2
# The settings that decide what an image costs.
_COSTLY = ("backbone", "image_size", "augmenter.size", "batch_size")


def cost_of(settings: dict) -> str:
    return json.dumps({key: settings[key] for key in _COSTLY}, sort_keys=True)


def images_per_second(cost: str) -> float:
    """By the processor's time and not by the clock, which other programs would disturb."""
    settings = {**json.loads(cost), "method": "distillation", "precision": "float32"}
    shape = (settings["image_size"], settings["image_size"], 3)
    recipe = resolving.options({}, settings).table() | resolving.tables({}, settings, shape)
    random = np.random.default_rng(0)
    x = random.integers(0, 256, (1024, *shape), "uint8")
    model = assembly.compiled(recipe, shape, teacher=random.normal(size=(len(x), 384)))
    model.fit(x, batch_size=settings["batch_size"], verbose=0)
    began = time.process_time()
    model.fit(x, batch_size=settings["batch_size"], epochs=2, verbose=0)
    return round(2 * len(x) * CORES / (time.process_time() - began))


def write_split(data: Path, table: Path) -> None:
    files = sorted((data.resolve() / "train").glob("*/*"))
    rows = [(x, x.parent.name, "train" if i % 5 else "val") for i, x in enumerate(files)]
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "split"), *rows])


def run(table: Path, name: str, settings: dict) -> dict:
    scored = kssl.data.load(table, image_size=settings["image_size"])
    row, _ = trial.run(table, {"teacher": TEACHER, **settings}, scored)
    card = next((gpu.name for gpu in backend.gpus()), None)
    # Runs share a device, so their times mean nothing.
    kept = {key: row[key] for key in ("settings", "seed", "precision", "steps", "knn")}
    return {"name": name, "card": card, **kept}


def main() -> None:
    parser = options.parser("accuracy.student_tuning", __doc__)
    parser.add_argument("data", type=Path, help="the folder that holds `train`")
    parser.add_argument("--rates", action="store_true", help="measure speeds, and train nothing")
    parser.add_argument("--jobs", type=options.count, default=1, help="runs at a time")
    given, command = parser.parse_args(), f"{parser.prog} IMAGENETTE"
    rates = {x["cost"]: x["images_per_second"] for x in record.runs_so_far("student_rates")}
    if given.rates:
        for cost in sorted({cost_of(x) for x in CANDIDATES.values() if "epochs" not in x}):
            if cost not in rates:
                row = {"cost": cost, "images_per_second": images_per_second(cost)}
                record.update("student_rates", f"{command} --rates", row, "cost")
        return
    done = {row["name"] for row in record.runs_so_far("student_tuning")}
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(given.jobs, spawn, max_tasks_per_child=1) as pool,
    ):
        write_split(given.data, table := Path(folder, "split.csv"))
        jobs = []
        for name, settings in CANDIDATES.items():
            length = {}
            if "epochs" not in settings:
                length["steps"] = SECONDS * rates[cost_of(settings)] // settings["batch_size"]
            if name not in done:
                jobs.append(pool.submit(run, table, name, settings | length))
        for job in as_completed(jobs):
            record.update("student_tuning", command, job.result(), "name")


if __name__ == "__main__":
    main()
