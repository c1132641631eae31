"""The tables of the zoo, from its manifests."""

import json

from benchmarks.shared import record
from benchmarks.tables.layout import table

# The README's choice, with the tap to take.


def manifest(name: str) -> dict:
    return json.loads((record.ROOT / "zoo" / name / "manifest.json").read_text())


def _entries() -> list[dict]:
    return [manifest(x.parent.name) for x in sorted(record.ROOT.glob("zoo/*/manifest.json"))]


def uses() -> str:
    rows = [
        [entry["use"][0].upper() + entry["use"][1:], f"`{entry['name']}`"]
        for entry in _entries()
        if entry.get("use")
    ]
    return table(["For", "Take"], rows)


def codes() -> str:
    cells: dict[tuple[int, str], list[str]] = {}
    for run in record.read("codes")["runs"]:
        shares = [f"{run[key]:.1%}" for key in ("knn", "precision")]
        cells.setdefault((run["bytes"], run["code"]), []).extend(shares)
    header = [f"{x}, {y}" for x in ("Imagenette", "CIFAR-10") for y in ("kNN", "retrieval")]
    rows = [[f"{size:,}", code, *found] for (size, code), found in cells.items()]
    return table(["Bytes an image", "Code", *header], rows)


BLOCKS = (uses, codes)
