"""The non-negative paper's CIFAR-10 recipe at its full size, with its head and with a plain one.

It needs a GPU. RUNS keeps the run folders, so it can be stopped and started again.

Usage: python -m benchmarks.accuracy.full_size cifar10.npz RUNS [nonneg] [mlp]
"""

import sys
from pathlib import Path

import keras_ssl as kssl
from benchmarks.shared import record
from keras_ssl._base import run_record

HEADS = {
    "nonneg": {},
    "mlp": {"projector": {"type": "mlp", "units": [2048, 256], "batch_norm": False}},
}


def summary(folder: Path) -> dict:
    run = run_record.read(folder)
    measures = run.measures()
    return {
        "card": next(iter(run.environment["gpus"]), None),
        **{key: run.recipe[key] for key in ("seed", "precision")},
        "steps": run.log[-1]["step"],
        "seconds": round(run.seconds),
        "scores": {" ".join(key): value for key, value in run.scores.items()},
        "projection": {k: v for k, v in measures["projection"].items() if type(v) is not list},
    }


def main(data: str, runs: str, *heads: str) -> None:
    for head in heads or HEADS:
        folder = Path(runs, head)
        if not (folder / "config.toml").exists():
            kssl.runs.train(data, folder, recipe="ncl-cifar", settings=HEADS[head])
        elif not (folder / "report.html").exists():
            kssl.runs.resume(folder)
        command = "python -m benchmarks.accuracy.full_size cifar10.npz RUNS"
        record.update("full_size", command, {"head": head, **summary(folder)}, "head")


if __name__ == "__main__":
    main(*sys.argv[1:])
