"""Students of DINOv2-small on Imagenette, beside their teacher and what one could do without.

RUNS keeps the runs and their cache, so it can be stopped between two of them. The teacher's pass is
timed in full only if RUNS starts empty. It needs the extras `onnx` and `litert`.

Usage: python -m benchmarks.accuracy.photos IMAGENETTE RUNS [NAME...]
"""

import csv
import json
import os
import sys
from pathlib import Path

import keras_ssl as kssl

# isort: split

import numpy as np

from benchmarks.shared import command, pinned, record
from keras_ssl._base import run_record

TEACHER = "dinov2-small"
COMMAND = "python -m benchmarks.accuracy.photos IMAGENETTE RUNS"
SEED, LABELS_A_CLASS = 0, 10
MODELS = {"teacher": TEACHER, "start": "mobilenetv4-small"}
# These steps took ten minutes on two cores.
FLAGS = {
    "student": ("--teacher", TEACHER, "--backbone=convnet", "--set=holdout=0", "--set=steps=2443"),
    "simclr": ("--set=steps=927",),
}
NAMES = ("pretrained", *MODELS, *FLAGS, "supervised")


def write_few_labels(data: Path, table: Path) -> None:
    """Ten training images of each class, and all the validation images."""
    random, rows = np.random.default_rng(SEED), [("path", "label", "split")]
    for folder in sorted((data / "train").iterdir()):
        chosen = random.permutation(sorted(folder.iterdir()))[:LABELS_A_CLASS]
        rows += [(file, folder.name, "train") for file in chosen]
    rows += [(file, file.parent.name, "val") for file in sorted(data.glob("val/*/*"))]
    with table.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def trained(run: Path, *arguments: object) -> dict:
    if not (run / "report.html").exists():
        flags = "--out", run, "--overwrite", "--framing", pinned.CENTRE["framing"]
        command.run(run.parent / "cache", "train", *arguments, *flags)
    found, spent = run_record.read(run), json.loads((run / "timing.json").read_text())["seconds"]
    return {
        "teacher_seconds": round(spent.pop("teacher", 0)),
        "seconds": round(sum(spent.values())),
        "steps": found.log[-1]["step"],
        **{key: found.recipe[key] for key in ("batch_size", "seed", "precision")},
    }


def scores(model: Path | str, data: Path, few: Path) -> dict:
    def backbone(source: Path) -> dict:
        rows = kssl.runs.evaluate(model, source, **pinned.CENTRE)
        return {x["metric"]: x["value"] for x in rows if x["tap"] == "backbone"}

    weights = kssl.zoo.load(model, "backbone").count_params()
    return {"weights": weights, "all_labels": backbone(data), "few_labels": backbone(few)}


def same_network(run: Path) -> list[str]:
    recipe = run_record.read(run).recipe
    changes = {f"backbone.{key}": value for key, value in recipe["backbone"].items()}
    changes |= {
        "augmenter.size": recipe["augmenter"][0]["size"],
        "image_size": recipe["image_size"],
    }
    return [f"--set={key}={json.dumps(value)}" for key, value in changes.items()]


def main(data: Path, runs: Path, names: list[str]) -> None:
    runs.mkdir(exist_ok=True)
    os.environ["KERAS_SSL_CACHE"] = str(runs / "cache")
    write_few_labels(data, few := runs / "few.csv")

    def add(name: str, model: Path | str, **more: object) -> None:
        row = {"name": name, **more, **scores(model, data, few)}
        record.update("photos", COMMAND, row, "name")

    def add_run(name: str, *arguments: object) -> None:
        add(name, runs / name, **trained(runs / name, *arguments))

    for name in names or NAMES:
        if name == "pretrained":
            add_run(name, data, "--teacher", TEACHER)
            for ending in ("onnx", "tflite"):
                file, options = runs / f"student.{ending}", {"classifier": True, "overwrite": True}
                found = kssl.runs.export(runs / name, file, quantize="int8", **options)
                row = {"format": ending, **found["quantization"]}
                record.update("photos_int8", COMMAND, row, "format")
        elif name in MODELS:
            add(name, MODELS[name])
        elif name == "supervised":
            network = same_network(runs / "student")
            add_run(name, few, "--method=supervised", "--set=steps=1000", *network)
        else:
            add_run(name, data, *FLAGS[name])


if __name__ == "__main__":
    main(*(Path(x).resolve() for x in sys.argv[1:3]), sys.argv[3:])
