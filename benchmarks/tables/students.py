"""The tables of distillation."""

from statistics import mean, median

from benchmarks.shared import record
from benchmarks.tables.accuracy import METRICS
from benchmarks.tables.layout import SETS, table

_TITLES = {
    "teacher": "The teacher, DINOv2-small",
    "pretrained": "**The default student**",
    "start": "Its frozen start, MobileNetV4-small",
    "student": "The student that starts from nothing",
    "simclr": "SimCLR, with its own defaults",
    "supervised": "That small network, trained on 10 labels a class",
}
_WAYS = {
    "start": "MobileNetV4-small, frozen (`fit`)",
    "fine-tuned": "The same, fine-tuned on the labels",
    "student": "**The student, as an int8 file**",
    "teacher": "The teacher, DINOv2-small (`fit`)",
}


def by_name() -> dict[str, dict]:
    return {x["name"]: x for x in record.read("photos")["runs"]}


def photos() -> str:
    runs, rows = by_name(), []
    for name, title in _TITLES.items():
        x = runs[name]
        minutes = f"{x['seconds'] / 60:.1f}" if "seconds" in x else "none"
        scores = [
            x[labels][metric] for labels in ("all_labels", "few_labels") for metric in METRICS
        ]
        rows.append([title, f"{x['weights'] / 1e6:.2f}", minutes, *(f"{y:.1%}" for y in scores)])
    header = ["Model", "Million weights", "Minutes of training", "kNN", "Linear"]
    return table([*header, "kNN, 10 labels a class", "Linear, 10 labels a class"], rows)


def draws_of(way: str, name: str | None = None) -> list[dict]:
    found = [x for x in record.read("small_sets")["runs"] if x["way"] == way]
    return sorted((x for x in found if name in (None, x["set"])), key=lambda x: x["seed"])


def small_sets() -> str:
    def cell(draws: list[dict]) -> str:
        each = ", ".join(f"{100 * x['test']:.1f}" for x in draws)
        return f"{mean(x['test'] for x in draws):.1%} ({each})"

    rows = [[title, *(cell(draws_of(way, x)) for x in SETS)] for way, title in _WAYS.items()]
    runs = draws_of("student")
    minutes = [(x["train"]["seconds"] + x["export"]["seconds"]) / 60 for x in runs]
    memory = max(x[step]["peak_mib"] for x in runs for step in ("train", "export")) / 1024
    held = sum(x["printed"]["low"] <= x["test"] <= x["printed"]["high"] for x in runs)
    return (
        f"{table(['Model', *SETS.values()], rows)}\n\n`train` and `export` together took "
        f"{min(minutes):.1f} to {max(minutes):.1f} minutes, and at most {memory:.1f} GiB. The "
        f"files have at most {max(x['bytes'] for x in runs) / 1e6:.2f} MB, and int8 changed the "
        f"accuracy by {100 * mean(x['test'] - x['float32'] for x in runs):+.1f} points on average. "
        f"Of the {len(runs)} runs, {sum(x['spread_over'] > 0 for x in runs)} chose to spread their "
        f"labels, and {held} printed an interval that holds the test accuracy."
    )


def networks() -> str:
    found = record.read("networks")
    titles = "DINOv2-small's pass", "Training MobileNetV3-small", "Training MobileNetV4-small"
    rows = []
    for title, speeds in zip(titles, found["speeds"].values(), strict=True):
        ours, theirs = (
            max((x for key, x in speeds.items() if key.startswith(side)), key=median)
            for side in ("keras_ssl", "pytorch")
        )
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        ratio = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        rows.append([title, *(f"{median(x):.0f}" for x in speeds.values()), ratio])
    header = ["Images a second", "Ours, float32", "Ours, bfloat16", "PyTorch, float32"]
    header += ["PyTorch, bfloat16", "Our best over its best"]
    return (
        f"{table(header, rows)}\n\nOver all nine networks, no feature differs from PyTorch's by "
        f"more than {max(found['differences'].values()):.0e} in float32."
    )


BLOCKS = (photos, networks, small_sets)
