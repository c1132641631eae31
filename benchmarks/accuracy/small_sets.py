"""The README's path on small sets, beside what can be had without it.

Each SET is laid out as `shared/photo_sets.py` says. For each draw of 100 labels, `train` and
`export` run with an empty cache, and the int8 file is scored on `test`. The baselines get the same
labels. Run it on an idle machine.

Usage: python -m benchmarks.accuracy.small_sets SET... [--seeds N...] [--only NAME...]
"""

import csv
import itertools
import json
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import keras_ssl as kssl
from benchmarks.shared import command, options, photo_sets, record

TEACHER, START = "dinov2-small", "mobilenetv4-small"


def student(folder: Path, labels: Path, scratch: Path, *flags: str) -> dict:
    cache, run, file = scratch / "cache", scratch / "run", scratch / "classifier.onnx"
    given = folder / "photos", "--labels", labels, "--teacher", TEACHER, *flags
    trained = command.run(cache, "train", *given, "--out", run)
    exported = command.run(
        cache, "export", run, "--classifier", "--quantize", "int8", "--out", file
    )
    fitted, monitor = (
        json.loads((run / x).read_text()) for x in ("evaluation.json", "monitor.json")
    )
    return {
        **tested(file, folder),
        "float32": tested(run / "fitted.keras", folder)["test"],
        "printed": fitted["fitted"]["results"][0],
        **{key: fitted["fitted"][key] for key in ("tap", "spread_over")},
        "steps": monitor["checks"][-1]["step"],
        "best_step": monitor["best"]["step"],
        "bytes": file.stat().st_size,
        "train": trained,
        "export": exported,
    }


def frozen(model: str, folder: Path, labels: Path, scratch: Path) -> dict:
    kssl.runs.fit(model, folder / "photos", scratch / "fitted", labels=labels)
    return tested(scratch / "fitted", folder)


def fine_tuned(folder: Path, labels: Path, scratch: Path) -> dict:
    """The network itself, even where `finetune` would keep the probe instead."""

    def read(files: list[Path]) -> np.ndarray:
        opened = (Image.open(file).convert("RGB") for file in files)
        return np.stack([each.resize((224, 224), Image.BICUBIC) for each in opened])

    with labels.open(newline="") as table:
        names, classes = zip(*list(csv.reader(table))[1:], strict=True)
    classes, y = np.unique(classes, return_inverse=True)
    start, images = kssl.zoo.load(START, "backbone"), read([folder / "photos" / x for x in names])
    tuned = kssl.evaluation.fine_tune(start, images, y, batch_size=32)
    tests = sorted(folder.glob("test/*/*"))
    guesses = classes[kssl.evaluation.features(tuned, read(tests))["backbone"].argmax(axis=1)]
    return {"test": float(np.mean(guesses == [x.parent.name for x in tests])), "images": len(tests)}


def tested(model: Path, folder: Path) -> dict:
    plain, balanced = kssl.runs.evaluate(model, folder / "test")
    return {"test": plain["value"], "balanced": balanced["value"], "images": plain["test_images"]}


WAYS = {
    "student": student,
    "2m": lambda *given: student(*given, "--max-time", "2m"),
    "10m": lambda *given: student(*given, "--max-time", "10m"),
    "start": lambda *given: frozen(START, *given),
    "fine-tuned": fine_tuned,
    "teacher": lambda *given: frozen(TEACHER, *given),
}


def main() -> None:
    parser = options.parser("accuracy.small_sets", __doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="of the draws")
    parser.add_argument("--only", nargs="+", choices=WAYS, default=list(WAYS), metavar="NAME")
    given = parser.parse_args()
    for seed, folder, way in itertools.product(given.seeds, given.sets, given.only):
        with tempfile.TemporaryDirectory() as name:
            labels = photo_sets.write_labels(folder, seed, Path(name, "labels.csv"))
            row = {"way": way, "set": folder.name, "seed": seed}
            row |= WAYS[way](folder, labels, Path(name))
        print(row, flush=True)
        said = f"{parser.prog} SET... --seeds {seed} --only {way}"
        record.update("small_sets", said, row, "way", "set", "seed")


if __name__ == "__main__":
    main()
