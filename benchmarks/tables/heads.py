"""The tables of the sparse heads."""

import statistics

from benchmarks.shared import record
from benchmarks.tables.layout import table

MEASURES = {
    "linear": "Linear",
    "knn": "kNN",
    "dead": "Dead features",
    "sparsity": "Sparsity",
    "class_consistency": "Class consistency",
}
# The cells of the claims that it is compared with, and the width of their head.
BASELINES, WIDTH = {"SimCLR": "Plain", "SimCLR, non-negative": "`--projector nonneg`"}, 128


def heads() -> str:
    seeds: dict[str, list[dict]] = {name: [] for name in BASELINES.values()}
    for run in (x for x in record.read("claims")["runs"] if x["cell"] in BASELINES):
        found = run["figures"]
        renamed = {"linear": found["class_backbone"], "dead": found["dead_dimensions"] / WIDTH}
        seeds[BASELINES[run["cell"]]].append(found | renamed)
    for run in record.read("heads")["runs"]:
        seeds.setdefault(run["head"], []).append(run)

    def cell(values: list[float]) -> str:
        return f"{100 * statistics.mean(values):.1f} ± {100 * statistics.stdev(values):.1f}"

    rows = [
        [name, *(cell([x[key] for x in runs]) for key in MEASURES)] for name, runs in seeds.items()
    ]
    return table(["Head", *MEASURES.values()], rows)


def head_tuning() -> str:
    rows = []
    for run in sorted(
        record.read("head_tuning")["runs"], key=lambda x: (x["head"] != "plain", x["head"])
    ):
        changes = {
            key.split(".")[-1]: value for key, value in run["settings"].items() if key != "steps"
        }
        kind = changes.pop("type", "mlp").split(">")[-1]
        text = ", ".join(f"`{key}={value}`" for key, value in changes.items())
        rows.append([f"`{kind}`", text or "None", *(f"{run[key]:.1%}" for key in MEASURES)])
    return table(["Head", "Changes", *MEASURES.values()], rows)


BLOCKS = (heads, head_tuning)
