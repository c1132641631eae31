"""The time and the memory of each task's `fit` with a very cheap encoder, at two sizes.

The encoder is one convolution, with as many patches and features as the task reads of
DINOv2-small. The images are generated. Run it on an idle machine.

Usage: python -m benchmarks.speed.tasks
"""

import csv
import tempfile
from pathlib import Path

import keras
import numpy as np
from PIL import Image

from benchmarks.shared import command, record

SIDE, CLASSES = 224, 11
# The features of a patch, and the smaller number of images.
TASKS = {
    "multilabel": (384, 200),
    "regress": (384, 200),
    "segment": (768, 20),
    "anomaly": (768, 100),
}


def write_encoder(path: Path, width: int) -> Path:
    keras.utils.set_random_seed(0)
    images = keras.Input((SIDE, SIDE, 3))
    x = keras.layers.AveragePooling2D(7)(keras.layers.Rescaling(1 / 64, -2)(images))
    x = keras.layers.Conv2D(width, 2, 2, activation="tanh")(x)
    keras.Model(images, keras.layers.GlobalAveragePooling2D()(x)).save(path)
    return path


def write_set(folder: Path, count: int) -> dict[str, list]:
    """Pictures of coloured blocks. Returns the flags of each task."""
    generator, rows = np.random.default_rng(0), [("path", "number", "list")]
    colours = generator.integers(40, 216, (CLASSES, 3))
    for part in ("photos", "masks"):
        (folder / part).mkdir(parents=True)
    for number in range(count):
        blocks = generator.choice(generator.choice(CLASSES, 4), (8, 8))
        pixels = colours[blocks] + generator.integers(-40, 40, (8, 8, 3))
        for name, x in ((f"photos/{number}.jpg", pixels), (f"masks/{number}.png", blocks)):
            picture = Image.fromarray(x.astype("uint8"))
            picture.resize((SIDE, SIDE), Image.Resampling.NEAREST).save(folder / name)
        rows.append((f"{number}.jpg", pixels[..., 0].mean(), ";".join(map(str, np.unique(blocks)))))
    with (table := folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return {
        "multilabel": ["--labels", table, "--label-column", "list"],
        "regress": ["--labels", table, "--label-column", "number"],
        "segment": ["--masks", folder / "masks"],
        "anomaly": [],
    }


def main() -> None:
    rows = []
    for task, (width, fewer) in TASKS.items():
        for count in (fewer, 10 * fewer):
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                flags = write_set(folder, count)[task]
                given = write_encoder(folder / "m.keras", width), folder / "photos", "--task", task
                cost = command.run(folder / "cache", "fit", *given, *flags, "--out", folder / "out")
            rows.append({"task": task, "images": count, "seed": 0, **cost})
            print(rows[-1], flush=True)
    record.write("task_costs", "python -m benchmarks.speed.tasks", runs=rows)


if __name__ == "__main__":
    main()
