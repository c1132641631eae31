"""The share of a default run that goes to checkpoints and the monitor, when epochs are short.

A short run finds the rate of training. The bundled sample is then cut or repeated to the size that
gives epochs of the wanted length.

Usage: python -m benchmarks.speed.upkeep
"""

import argparse
import json
import statistics
import tempfile
import tomllib
from pathlib import Path

import numpy as np

import keras_ssl as kssl
from benchmarks.shared import command, options, record
from benchmarks.tables import goals


def recipe(run: Path) -> dict:
    return tomllib.loads((run / "config.toml").read_text())


def images_within(seconds: float, folder: Path) -> int:
    """How many images make an epoch of this length, in whole batches."""
    flags = "--out", folder / "pilot", "--epochs", 3, "--set", "evaluate=false"
    command.run(folder / "cache", "train", *flags)
    rate = statistics.median(command.rates(folder / "pilot"))
    size = recipe(folder / "pilot")["batch_size"]
    return size * max(1, round(rate * seconds / size))


def parser() -> argparse.ArgumentParser:
    flags = options.parser("speed.upkeep", __doc__)
    flags.add_argument("--epoch-seconds", type=float, default=2.0, help="default: %(default)s")
    flags.add_argument("--epochs", type=options.count, default=60, help="default: %(default)s")
    return flags


def main() -> None:
    given, sample = parser().parse_args(), kssl.data.load()
    if given.epochs < 2:
        parser().error("--epochs must be 2 or more, since the first epoch traces")
    with tempfile.TemporaryDirectory() as name:
        folder, data, run = Path(name), Path(name, "images.npz"), Path(name, "run")
        rows = np.arange(images_within(given.epoch_seconds, folder)) % len(sample.x_train)
        np.savez(data, x_train=sample.x_train[rows], y_train=sample.y_train[rows])
        command.run(folder / "cache", "train", data, "--out", run, "--epochs", given.epochs)
        results = {
            **{key: recipe(run)[key] for key in ("seed", "precision", "batch_size", "epochs")},
            "images": len(rows),
            "epoch_seconds": round(len(rows) / statistics.median(command.rates(run)), 2),
            "checks": len(json.loads((run / "monitor.json").read_text())["checks"]),
            "seconds": json.loads((run / "timing.json").read_text())["seconds"],
        }
    record.write("upkeep", record.invocation(parser(), given), **results)
    print(goals.upkeep())


if __name__ == "__main__":
    main()
