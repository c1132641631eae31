"""Candidates for each method's defaults, scored on held-out training images of CIFAR-10.

Usage: python -m benchmarks.accuracy.method_tuning cifar10.npz [METHOD...]

The candidates are in `method_candidates.toml`. One that has a result already is skipped.
"""

import sys
from pathlib import Path

from benchmarks.accuracy.methods import STEPS
from benchmarks.shared import pinned, record, trial, validation

CANDIDATES = Path(__file__).with_name("method_candidates.toml")
COMMAND = "python -m benchmarks.accuracy.method_tuning cifar10.npz"


def main(data: str, *methods: str) -> None:
    with validation.for_tuning(data) as (file, scored):
        for method, candidate in validation.candidates(CANDIDATES):
            # Every candidate sees as many images.
            steps = STEPS * 256 // candidate.get("batch_size", 256)
            settings = {"method": method, **candidate, "steps": steps}
            is_new = all(row["settings"] != settings for row in record.runs_so_far("method_tuning"))
            if is_new and method in (methods or [method]):
                row, _ = trial.run(file, pinned.UNTUNED | settings, scored)
                # The steps are fixed, so this may run on a busy machine.
                del row["seconds"], row["images_per_second"]
                record.update("method_tuning", COMMAND, {**row, "settings": settings}, "settings")


if __name__ == "__main__":
    main(*sys.argv[1:])
