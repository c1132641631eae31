"""Candidates for each method's defaults, scored on held-out training images of CIFAR-10.

Usage: python -m benchmarks.accuracy.method_tuning cifar10.npz [METHOD...]

The candidates are in `method_candidates.toml`. One that has a result already is skipped.
"""

import dataclasses
import sys
import tempfile
import tomllib
from pathlib import Path

from benchmarks.accuracy.methods import STEPS
from benchmarks.shared import record, trial, validation
from keras_ssl._base.recipe_keys import flatten

CANDIDATES = Path(__file__).with_name("method_candidates.toml")
COMMAND = "python -m benchmarks.accuracy.method_tuning cifar10.npz"
# The images that vote. All 45,000 would take a quarter of each run's time.
VOTERS = 15_000


def candidates() -> list[dict]:
    """Each method's `start` spells out all that was tuned, so that no default matters."""
    return [
        {"method": method, **flatten(table.get("start", {})), **flatten(changes)}
        for method, table in tomllib.loads(CANDIDATES.read_text()).items()
        for changes in table["changes"]
    ]


def main(data: str, *methods: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        images = validation.validation_set(data, file := Path(folder, "validation.npz"))
        few = {name: getattr(images, name)[:VOTERS] for name in ("x_train", "y_train")}
        scored = dataclasses.replace(images, **few)
        for candidate in candidates():
            settings = {**candidate, "steps": STEPS}
            is_done = any(
                row["settings"] == settings for row in record.runs_so_far("method_tuning")
            )
            if not is_done and candidate["method"] in (methods or [candidate["method"]]):
                row, _ = trial.run(file, settings, scored)
                # The steps are fixed, so this may run on a busy machine.
                del row["seconds"], row["images_per_second"]
                record.update("method_tuning", COMMAND, row, "settings")


if __name__ == "__main__":
    main(*sys.argv[1:])
