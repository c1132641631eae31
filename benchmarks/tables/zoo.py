"""The tables of the zoo, from its manifests."""

import json

from benchmarks.shared import record
from benchmarks.tables.layout import table

# The README's choice, with the tap to take.
FEW = {
    "imagenette-distilled": "backbone",
    "imagenette-distilled-nonneg": "projection",
    "cifar10-distilled": "backbone",
}


def manifest(name: str) -> dict:
    return json.loads((record.ROOT / "zoo" / name / "manifest.json").read_text())


def score(scores: dict, metric: str = "knn_top1", tap: str = "backbone") -> str:
    """Of a manifest, or of one of its transfers."""
    key = "trained", tap, metric
    (row,) = (x for x in scores["results"] if (x["model"], x["tap"], x["metric"]) == key)
    return f"{row['value']:.1%}"


def _size(entry: dict) -> str:
    return f"{entry['weights']['size'] / 1e6:.1f}"


def _head_tap(entry: dict) -> str:
    return "code" if "code" in entry["taps"] and "backbone" in entry else "projection"


def few_entries() -> str:
    rows = []
    for name, tap in FEW.items():
        entry = manifest(name)
        found = score(entry, tap=tap)
        data = entry["dataset"].split(" (")[0]
        rows.append([f"[`{name}`](zoo/{name})", entry["use"], f"{found} on {data}", _size(entry)])
    return table(["Entry", "Take it for", "kNN accuracy", "MB"], rows)


def _entries() -> list[dict]:
    return [manifest(x.parent.name) for x in sorted(record.ROOT.glob("zoo/*/manifest.json"))]


def uses() -> str:
    rows = [
        [entry["use"][0].upper() + entry["use"][1:], f"`{entry['name']}`"]
        for entry in _entries()
        if entry.get("use")
    ]
    return table(["For", "Take"], rows)


def zoo() -> str:
    rows = [
        [
            f"[`{entry['name']}`](../zoo/{entry['name']})",
            score(entry),
            score(entry, "linear_top1"),
            score(entry, tap=_head_tap(entry)),
            score(entry["transfer"][0], "linear_top1"),
            f"{entry['compute']['steps']:,}",
            _size(entry),
        ]
        for entry in _entries()
    ]
    header = ["Name", "Backbone, kNN", "Backbone, linear", "Head, kNN", "Transfer, linear"]
    return table([*header, "Steps", "MB"], rows)


def codes() -> str:
    cells: dict[tuple[int, str], list[str]] = {}
    for run in record.read("codes")["runs"]:
        shares = [f"{run[key]:.1%}" for key in ("knn", "precision")]
        cells.setdefault((run["bytes"], run["code"]), []).extend(shares)
    header = [f"{x}, {y}" for x in ("Imagenette", "CIFAR-10") for y in ("kNN", "retrieval")]
    rows = [[f"{size:,}", code, *found] for (size, code), found in cells.items()]
    return table(["Bytes an image", "Code", *header], rows)


BLOCKS = (few_entries, uses, zoo, codes)
