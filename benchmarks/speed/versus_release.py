"""This working tree beside an earlier commit, on the CPU, in turns with the same interpreter.

The parts are the training rates of `keras-ssl train` and of `model.fit`, and the time and scores of
the README's first command. A part that is left out keeps its earlier result.

Usage: python -m benchmarks.speed.versus_release --commit COMMIT [--parts train fit quickstart]
"""

import argparse
import compileall
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.shared import command, images, options, processes, record
from benchmarks.tables import goals

# Epochs are the timed ones, which follow one that traces.
TRAINING = {"seed": 0, "batch_size": 256, "images": 3072, "epochs": 4}
# The README's command takes minutes.
ROUNDS = {"train": 2, "fit": 2, "quickstart": 1}


def write_images(folder: Path) -> Path:
    x = images.generated(TRAINING["images"], TRAINING["seed"])
    np.savez(folder / "images.npz", x_train=x, y_train=np.arange(len(x)) % 10)
    return folder / "images.npz"


def train(folder: Path, environment: dict[str, str]) -> dict:
    flags = "--out", folder / "run", "--epochs", 1 + TRAINING["epochs"], "--set", "evaluate=false"
    flags += "--seed", TRAINING["seed"], "--batch-size", TRAINING["batch_size"]
    cost = command.run(folder / "cache", "train", write_images(folder), *flags, **environment)
    # Epochs hold equally many images, so this is all of them over all the time.
    rate = statistics.harmonic_mean(command.rates(folder / "run"))
    return {"images_per_second": round(rate, 1), **cost}


def fit(folder: Path, environment: dict[str, str]) -> dict:
    job = {**TRAINING, "model": "default", "data": str(write_images(folder))}
    return processes.side("fit_side", job, **environment)


def quickstart(folder: Path, environment: dict[str, str]) -> dict:
    cost = command.run(folder / "cache", "train", "--out", folder / "run", **environment)
    rows = json.loads((folder / "run/evaluation.json").read_text())["results"]
    trained = (x for x in rows if (x["model"], x["tap"]) == ("trained", "backbone"))
    return {**cost, **{x["metric"]: x["value"] for x in trained}}


PARTS = {part.__name__: part for part in (train, fit, quickstart)}


def check_out(commit: str, folder: Path) -> None:
    archive = ["git", "archive", commit, "keras_ssl", "zoo"]
    content = subprocess.run(archive, stdout=subprocess.PIPE, cwd=record.ROOT, check=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=content, check=True)


def prepare(root: Path) -> dict[str, str]:
    """The environment that runs the copy in this folder."""
    # Otherwise only the fresh copy would pay for compiling its source.
    compileall.compile_dir(root / "keras_ssl", quiet=1)
    environment = processes.importing(root) | processes.NO_CARD
    # Importing Keras also brings the backend's files into memory before either side is timed.
    code = "import keras_ssl, keras; print(keras_ssl.__file__)"
    found = subprocess.check_output(
        [sys.executable, "-c", code], env=processes.environment(**environment), text=True
    ).splitlines()[-1]
    if Path(found).resolve().parents[1] != root.resolve():
        sys.exit(f"Python imports {found}, and not the copy in {root}.")
    return environment


def compare(part: Callable, environments: dict[str, dict], rounds: int) -> dict[str, list]:
    def measure(name: str) -> dict:
        # A new folder each time, so that every cache is empty.
        with tempfile.TemporaryDirectory() as folder:
            return part(Path(folder), environments[name])

    return processes.in_turns(measure, environments, rounds)


def parser() -> argparse.ArgumentParser:
    flags = options.parser("speed.versus_release", __doc__)
    flags.add_argument("--commit", required=True, help="the earlier commit or tag")
    flags.add_argument(
        "--parts", nargs="+", choices=PARTS, default=list(PARTS), help="default: all"
    )
    flags.add_argument("--rounds", type=options.count, help=f"default: {ROUNDS}")
    return flags


def main() -> None:
    given = parser().parse_args()
    if not (release := record.commit(given.commit)):
        sys.exit(f"{given.commit} is not a commit of this repository.")
    with tempfile.TemporaryDirectory() as folder:
        check_out(release, Path(folder))
        environments = {"release": prepare(Path(folder)), "current": prepare(record.ROOT)}
        for name in given.parts:
            setup = {"seed": 0} if name == "quickstart" else {**TRAINING, "data": "generated"}
            sides = compare(PARTS[name], environments, given.rounds or ROUNDS[name])
            run = {"part": name, "release": release, **setup, "sides": sides}
            record.update("versus_release", record.invocation(parser(), given), run, "part")
    print(goals.versus_release())


if __name__ == "__main__":
    main()
