"""The tables of the sparse heads."""

from benchmarks.shared import record
from benchmarks.tables.layout import table

MEASURES = {
    "linear": "Linear",
    "knn": "kNN",
    "dead": "Dead features",
    "sparsity": "Sparsity",
    "class_consistency": "Class consistency",
}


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


BLOCKS = (head_tuning,)
