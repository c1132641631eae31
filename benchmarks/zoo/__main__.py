"""Trains the entries that the zoo still lacks, adds them to it, and scores their transfer.

DATA holds `cifar10.npz`, `fashion_mnist.npz` and the folder `imagenette`. RUNS keeps the run
folders, so it can be stopped and started again. Name some entries to make only those. Those that
use DINOv2 need the extra `hub`.

Usage: python -m benchmarks.zoo DATA RUNS [NAME]...
"""

import sys
from pathlib import Path

import keras_ssl as kssl
from benchmarks.shared import record
from benchmarks.zoo import sets
from benchmarks.zoo.entries import DINO, ENTRIES, Entry

ZOO = record.ROOT / "zoo"


def train(entry: Entry, data: Path, run: Path) -> None:
    if not (run / "config.toml").exists():
        kssl.runs.train(
            sets.path(data, entry.trained_on or entry.data), run, settings=entry.settings
        )
    elif not (run / "report.html").exists():
        kssl.runs.resume(run)


def add(entry: Entry, data: Path, run: Path) -> None:
    kssl.zoo.add(
        run,
        run.name,
        ZOO,
        license=entry.license,
        dataset=sets.CREDITS[entry.data],
        description=entry.description,
        use=entry.use,
        data=entry.trained_on and sets.path(data, entry.data),
        # A head alone is small already.
        float16=entry.settings.get("backbone") != DINO,
    )


def main(data: Path, runs: Path, names: list[str]) -> None:
    for name in names or ENTRIES:
        entry = ENTRIES[name]
        if not (ZOO / name).exists():
            train(entry, data, runs / name)
            add(entry, data, runs / name)
        if "transfer" not in kssl.zoo.info(ZOO / name):
            other = sets.path(data, entry.transfer)
            kssl.zoo.score(ZOO / name, other, dataset=sets.CREDITS[entry.transfer])
        print(ZOO / name, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
