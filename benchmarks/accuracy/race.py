"""The newer methods and local views against the default SimCLR, at equal time on Imagenette.

`--rates` times each entrant, which needs an idle machine. Without it, each is then trained for the
steps that fit into the same seconds, and is scored on the validation images.

Usage: python -m benchmarks.accuracy.race IMAGENETTE [--rates]
"""

import tempfile
import time
from pathlib import Path

import keras_ssl as kssl
from benchmarks.shared import options, pinned, record
from keras_ssl._base import run_record

ENTRANTS = {
    "SimCLR": {},
    "SimCLR, `--views 2+6`": {"views": "2+6"},
    "DINO": {"method": "dino"},
    "SwAV": {"method": "swav"},
    "NNCLR": {"method": "nnclr"},
    "LeJEPA": {"method": "lejepa"},
}
SECONDS = 90
QUIET = {"evaluate": False, "monitor_every": 0, **pinned.CENTRE}
# The first steps trace.
UNTIMED, TIMED = 4, 12


def seconds_a_step(data: Path, settings: dict) -> float:
    clock = {}

    def note(state: kssl.runs.Progress) -> None:
        if state.stage == "training":
            clock[state.step] = time.perf_counter()

    with tempfile.TemporaryDirectory() as folder:
        settings = {**settings, **QUIET, "steps": UNTIMED + TIMED + 1}
        kssl.runs.train(data, folder, settings=settings, progress=note)
    return (clock[UNTIMED + TIMED] - clock[UNTIMED]) / TIMED


def scores(data: Path, settings: dict) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        kssl.runs.train(data, folder, settings={**settings, **QUIET})
        encoder = kssl.zoo.load(folder, "backbone")
        x = kssl.data.load(data, image_size=trained_size(Path(folder)), **pinned.CENTRE)
    split = x.x_train, x.y_train, x.x_test, x.y_test
    rows = kssl.evaluation.score_taps(encoder, *split, metrics=["knn_top1", "linear_top1"])
    return {row["metric"]: row["value"] for row in rows}


def trained_size(run: Path) -> list[int]:
    return run_record.read(run).recipe["image_size"]


def main() -> None:
    parser = options.parser("accuracy.race", __doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rates", action="store_true", help="measure speeds, and train nothing")
    given = parser.parse_args()
    command = f"{parser.prog} IMAGENETTE"
    if given.rates:
        rates = {name: seconds_a_step(given.data, x) for name, x in ENTRANTS.items()}
        record.write("race_rates", f"{command} --rates", seconds_a_step=rates)
        return
    for name, each in record.read("race_rates")["seconds_a_step"].items():
        settings = {**ENTRANTS[name], "seed": 0, "steps": round(SECONDS / each)}
        if all(row["settings"] != settings for row in record.runs_so_far("photo_race")):
            row = {"name": name, "seconds": SECONDS, "settings": settings}
            record.update("photo_race", command, row | scores(given.data, settings), "name")


if __name__ == "__main__":
    main()
