"""The result files, which have the same form in a call's folder and in `benchmarks/results`."""

import json
from pathlib import Path

from benchmarks.gpu.sizes import TOY
from benchmarks.shared import record

STEP, SPEED, RECIPES = "gpu_step", "gpu", "gpu_recipes"
# A run replaces one that has the same values for these. A recipe may resume on another card.
KEYS = {
    STEP: ("size", "backend", "card"),
    SPEED: ("size", "backend", "card"),
    RECIPES: ("size", "backend", "recipe"),
}


def read(folder: Path, name: str) -> list[dict]:
    file = folder / f"{name}.json"
    return json.loads(file.read_text())["runs"] if file.exists() else []


def real(name: str, folder: Path | None = None) -> list[dict]:
    """The runs that the docs may show, by default of those in `benchmarks/results`."""
    return [run for run in read(folder or record.RESULTS, name) if run.get("size") != TOY.name]


def find(folder: Path, name: str, like: dict) -> dict | None:
    return next((run for run in read(folder, name) if _is_same(name, run, like)), None)


def add(folder: Path, name: str, run: dict) -> None:
    others = [each for each in read(folder, name) if not _is_same(name, each, run)]
    # A kill must not leave half a file.
    partial = folder / f".{name}.partial"
    partial.write_text(json.dumps({"runs": [*others, run]}, indent=1) + "\n")
    partial.replace(folder / f"{name}.json")


def _is_same(name: str, one: dict, other: dict) -> bool:
    return all(one.get(key) == other.get(key) for key in KEYS[name])
