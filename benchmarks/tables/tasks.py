"""The tables of the tasks of `fit`."""

from benchmarks.shared import record
from benchmarks.tables.layout import table
from keras_ssl._base.run_record import score_text, score_title

_CASES = {
    "tiles": ("Magnetic tiles, `anomaly`", "DINOv2-small"),
    "tiles, start": ("", "MobileNetV4-small"),
    "tiles, PatchCore": ("", "anomalib's PatchCore on ResNet-18, with every patch"),
    "streets": ("CamVid, `segment`", "DINOv2-small"),
    "streets, start": ("", "MobileNetV4-small"),
    "streets, student": ("", "Its student"),
    "solar": ("Solar cells, `regress`", "DINOv2-small"),
    "mosaics": ("Mosaics, `multilabel`", "DINOv2-small"),
}


def _runs() -> dict[str, dict]:
    return {row["case"]: row for row in record.runs_so_far("tasks")}


def _score(metric: str, row: dict) -> str:
    value, *ends = (score_text(metric, row[x]) for x in ("value", "low", "high") if x in row)
    return value + f" ({' to '.join(x.rstrip('%') for x in ends)})" * bool(ends)


def tasks() -> str:
    runs, rows = _runs(), []
    for case, names in _CASES.items():
        (metric, first), *others = runs[case]["scores"].items()
        rest = "; ".join(
            f"{score_title(name)} {score_text(name, x['value'])}" for name, x in others
        )
        rows.append([*names, f"{score_title(metric)} {_score(metric, first)}", rest])
    student = runs["streets, student"]
    largest = max(x.get("export_difference", 0) for x in runs.values())
    return (
        f"{table(['Set and task', 'Model', 'Score', 'Others'], rows)}\n\nThe student took "
        f"{student['train']['seconds'] / 60:.1f} minutes under a limit of ten. Its int8 file has "
        f"{student['int8_bytes'] / 1e6:.1f} MB, and scores {student['int8']:.1%}. On twelve images "
        f"of each set, the numbers of an ONNX export were within {largest:.0e} of `predict`."
    )


def unknown_images() -> str:
    runs = _runs()
    rows = [
        [title, *(f"{runs[name][key]:.1%}" for key in ("own", "other"))]
        for name, title in (("trash", "TrashNet"), ("flowers", "Flowers"))
    ]
    return table(["Classifier of", "Its own photos called unknown", "The other set's"], rows)


def task_costs() -> str:
    runs = record.read("task_costs")["runs"]
    rows = [
        [
            f"`{few['task']}`",
            *(
                f"{x['images']:,}: {x['seconds']:.0f} s, {x['peak_mib'] / 1024:.1f} GiB"
                for x in both
            ),
        ]
        for both in zip(runs[::2], runs[1::2], strict=True)
        for few in both[:1]
    ]
    return table(["Task", "Images", "Ten times as many"], rows)


BLOCKS = (tasks, unknown_images, task_costs)
