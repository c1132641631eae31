"""Each task of `fit` with its defaults, scored once on a test set, and again through its export.

SETS holds the folders that `shared/task_sets.py` describes. Name some cases to run only those.
ANOMALIB_PYTHON may name an interpreter that has anomalib.

Usage: python -m benchmarks.accuracy.tasks SETS [CASE]...
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import keras_ssl as kssl
from benchmarks.shared import command, record, task_sets

TEACHER, START = "dinov2-small", "mobilenetv4-small"
# The test images on which an export is compared with its source.
COMPARED = 12


def scored(model: str | Path, data: task_sets.Data, scratch: Path) -> dict:
    folder, file = scratch / "fitted", scratch / "export.onnx"
    fitted = kssl.runs.fit(model, data.train, folder, task=data.task, overwrite=True, **data.given)
    rows = (
        kssl.runs.evaluate(folder, data.test, **data.for_test) if data.test else fitted["results"]
    )
    kssl.runs.export(folder, file, overwrite=True)
    some = task_sets.first_images(data.test or data.train / "test", COMPARED, scratch)
    ours, theirs = (kssl.runs.predict(x, some, probabilities=True) for x in (folder, file))
    pairs = [(a[key], b[key]) for a, b in zip(ours, theirs, strict=True) for key in a]
    return {
        "scores": {row["metric"]: {x: row[x] for x in ("value", "low", "high")} for row in rows},
        "test_images": rows[0]["test_images"],
        "export_bytes": file.stat().st_size,
        "export_difference": max(
            float(a != b) if isinstance(a, str) else abs(a - b) for a, b in pairs
        ),
    }


def student(sets: Path, scratch: Path) -> dict:
    data, run, small = task_sets.streets(sets), scratch / "student", scratch / "small.onnx"
    flags = "--teacher", TEACHER, "--max-time", "10m", "--out", run
    cost = command.run(scratch / "cache", "train", data.train, *flags)
    found = scored(run, data, scratch)
    print(found, flush=True)
    kssl.runs.export(scratch / "fitted", small, quantize="int8", data=data.train)
    int8 = kssl.runs.evaluate(small, data.test, **data.for_test)[0]["value"]
    steps = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])["step"]
    return {
        **found,
        "train": cost,
        "steps": steps,
        "int8": int8,
        "int8_bytes": small.stat().st_size,
    }


def unknown(own: Path, other: Path, scratch: Path) -> dict:
    kssl.runs.fit(TEACHER, own / "photos", scratch / "fitted", labels=own / "labels.csv")
    rows = {x: kssl.runs.predict(scratch / "fitted", x / "test") for x in (own, other)}
    shares = [float(np.mean([row["unknown"] for row in each])) for each in rows.values()]
    return {"own": shares[0], "other": shares[1], "test_images": len(rows[own])}


def patchcore(sets: Path, _: Path) -> dict:
    python = os.environ.get("ANOMALIB_PYTHON", sys.executable)
    side = [python, "-m", "benchmarks.accuracy.patchcore_side", sets / "tiles"]
    return json.loads(subprocess.check_output(side).splitlines()[-1])


CASES = {
    "tiles, PatchCore": patchcore,
    "tiles": lambda sets, scratch: scored(TEACHER, task_sets.tiles(sets), scratch),
    "tiles, start": lambda sets, scratch: scored(START, task_sets.tiles(sets), scratch),
    "streets": lambda sets, scratch: scored(TEACHER, task_sets.streets(sets), scratch),
    "streets, start": lambda sets, scratch: scored(START, task_sets.streets(sets), scratch),
    "streets, student": student,
    "solar": lambda sets, scratch: scored(TEACHER, task_sets.solar(sets), scratch),
    "mosaics": lambda sets, scratch: scored(TEACHER, task_sets.mosaics(sets, scratch), scratch),
    "trash": lambda sets, scratch: unknown(sets / "trash", sets / "flowers", scratch),
    "flowers": lambda sets, scratch: unknown(sets / "flowers", sets / "trash", scratch),
}


def main(sets: str, *cases: str) -> None:
    for case in cases or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            row = {"case": case, "seed": 0, **CASES[case](Path(sets), Path(scratch))}
        print(json.dumps(row), flush=True)
        record.update("tasks", "python -m benchmarks.accuracy.tasks SETS", row, "case")


if __name__ == "__main__":
    main(*sys.argv[1:])
