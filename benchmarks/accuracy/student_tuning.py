"""Compares recipes for a ConvNet that learns from DINOv2-small, on held-out training images.

A student of stored features gets the steps that two cores would take in `--seconds`. `--rates`
measures that, on a CPU. The runs may then be made on any device, several at a time. Candidates that
the result file holds already are skipped.

Usage: python -m benchmarks.accuracy.student_tuning IMAGENETTE [--rates] [--seconds N] [--jobs N]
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

from benchmarks.accuracy.students import CANDIDATES, FOR_A_GPU
from benchmarks.shared import options, pinned, record, trial
from keras_ssl._backend import backend
from keras_ssl._recipes import assembly, resolving

TEACHER = "dinov2-small"
CORES = 2
# The settings that decide what an image costs.
_COSTLY = ("backbone", "image_size", "augmenter.size", "batch_size")


def cost_of(settings: dict) -> str:
    return json.dumps({key: settings[key] for key in _COSTLY}, sort_keys=True)


def images_per_second(cost: str) -> float:
    """By the processor's time and not by the clock, which other programs would disturb."""
    settings = {**json.loads(cost), "method": "distillation", "precision": "float32"}
    shape = (settings["image_size"], settings["image_size"], 3)
    recipe = resolving.resolve({}, settings, shape)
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


def run(table: Path, name: str, seconds: int, settings: dict) -> dict:
    quick = {"teacher": TEACHER, "evaluate": False, "monitor_every": 0, **pinned.CENTRE}
    with tempfile.TemporaryDirectory() as folder:
        kssl.runs.train(table, folder, settings=quick | settings)
        figures, _ = trial.summary(Path(folder))
        encoder = kssl.zoo.load(folder)
    # Runs may share a device, so their speed means nothing.
    del figures["images_per_second"]
    x = kssl.data.load(table, image_size=settings["image_size"], **pinned.CENTRE)
    split, taps = (x.x_train, x.y_train, x.x_test, x.y_test), ["backbone", "projection"]
    scores = kssl.evaluation.score_taps(encoder, *split, taps=taps, metrics=["knn_top1"])
    card = next((gpu.name for gpu in backend.gpus()), None)
    row = {"name": name, "seconds": seconds, "card": card, "settings": settings, **figures}
    return row | {"knn": {each["tap"]: each["value"] for each in scores}}


def main() -> None:
    parser = options.parser("accuracy.student_tuning", __doc__)
    parser.add_argument("data", type=Path, help="the folder that holds `train`")
    parser.add_argument("--rates", action="store_true", help="measure speeds, and train nothing")
    parser.add_argument("--jobs", type=options.count, default=1, help="runs at a time")
    parser.add_argument("--seconds", type=options.count, default=150, help="default: %(default)s")
    parser.add_argument("--only", nargs="+", choices=CANDIDATES | FOR_A_GPU, metavar="NAME")
    given = parser.parse_args()
    command = f"{parser.prog} IMAGENETTE"
    rates = {x["cost"]: x["images_per_second"] for x in record.runs_so_far("student_rates")}
    if given.rates:
        for cost in sorted({cost_of(x) for x in CANDIDATES.values()}):
            if cost not in rates:
                row = {"cost": cost, "images_per_second": images_per_second(cost)}
                record.update("student_rates", f"{command} --rates", row, "cost")
        return
    done = {
        x["name"] for x in record.runs_so_far("student_tuning") if x["seconds"] == given.seconds
    }
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(given.jobs, spawn, max_tasks_per_child=1) as pool,
    ):
        write_split(given.data, table := Path(folder, "split.csv"))
        jobs = []
        for name in given.only or CANDIDATES:
            settings, length = (CANDIDATES | FOR_A_GPU)[name], {}
            if "epochs" not in settings:
                length["steps"] = given.seconds * rates[cost_of(settings)] // settings["batch_size"]
            if name not in done:
                jobs.append(pool.submit(run, table, name, given.seconds, settings | length))
        for job in as_completed(jobs):
            row = job.result()
            record.update(
                "student_tuning", f"{command} --seconds {given.seconds}", row, "name", "seconds"
            )


if __name__ == "__main__":
    main()
