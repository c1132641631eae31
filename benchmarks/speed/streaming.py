"""The cost of a folder of JPEGs as it grows, and its training rate beside arrays in memory.

The files are CIFAR-10 images enlarged to 160 x 120, which are read as 64 x 64. Run it on an idle
machine.

Usage: python -m benchmarks.speed.streaming cifar10.npz
"""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.shared import command, record

SMALL, LARGE = 4000, 40_000


def write_files(data: str, folder: Path) -> None:
    for index, image in enumerate(np.load(data)["x_train"][:LARGE]):
        path = folder / ("small" if index < SMALL else "rest") / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).resize((160, 120)).save(path, quality=90)


def train(folder: Path, data: Path, epochs: int) -> dict:
    # Without scores, whose features take memory by the number of labels.
    flags = "--out", folder / "run", "--overwrite", "--epochs", epochs, "--set", "evaluate=false"
    # Arrays of the model's size have no more of the picture, and both must do the same work.
    return command.run(folder / "cache", "train", data, *flags, "--set", "whole_picture=false")


def main(data: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, sizes = Path(name), []
        write_files(data, folder / "all")
        for count, files in ((SMALL, folder / "all/small"), (LARGE, folder / "all")):
            sizes.append({"files": count, "command": "train", **train(folder, files, 1)})
            flags = "--out", folder / f"{count}.npz"
            embedding = command.run(folder / "cache", "embed", folder / "run", files, *flags)
            sizes.append({"files": count, "command": "embed", **embedding})
        paths = sorted((folder / "all/small").iterdir())
        np.savez(folder / "a.npz", x_train=[Image.open(p).resize((64, 64)) for p in paths])
        rates: dict[str, list[float]] = {"folder": [], "memory": []}
        # In turns, since the machine's speed drifts.
        for kind in ("folder", "memory", "memory", "folder"):
            train(folder, folder / ("all/small" if kind == "folder" else "a.npz"), 4)
            rates[kind] += command.rates(folder / "run")
    share = statistics.median(rates["folder"]) / statistics.median(rates["memory"])
    results = {"seed": 0, "sizes": sizes, "images_per_second": rates, "share": round(share, 3)}
    record.write("streaming", "python -m benchmarks.speed.streaming cifar10.npz", **results)


if __name__ == "__main__":
    main(sys.argv[1])
