"""The tables of distillation."""

from benchmarks.shared import record
from benchmarks.tables.accuracy import METRICS
from benchmarks.tables.layout import table

_TITLES = {
    "teacher": "The teacher, DINOv2-small",
    "student": "**Its student**",
    "simclr": "SimCLR, with its own defaults",
    "supervised": "The student's network, trained on 10 labels a class",
}


def by_name() -> dict[str, dict]:
    return {x["name"]: x for x in record.read("photos")["runs"]}


def photos() -> str:
    runs, rows = by_name(), []
    for name, title in _TITLES.items():
        x = runs[name]
        minutes = f"{x['seconds'] / 60:.1f}" if "seconds" in x else "none"
        if name == "student":
            minutes += f", after {runs['teacher']['pass_seconds'] / 60:.1f} for the teacher's pass"
        scores = [
            x[labels][metric] for labels in ("all_labels", "few_labels") for metric in METRICS
        ]
        rows.append([title, f"{x['weights'] / 1e6:.2f}", minutes, *(f"{y:.1%}" for y in scores)])
    header = ["Model", "Million weights", "Minutes of training", "kNN", "Linear"]
    return table([*header, "kNN, 10 labels a class", "Linear, 10 labels a class"], rows)


def photos_int8() -> str:
    rows = [
        [
            f"`.{x['format']}`, {precision}",
            f"{file['bytes'] / 1e6:.2f}",
            f"{file['milliseconds']:.2f}",
            f"{file['accuracy']:.1%}",
        ]
        for x in record.read("photos_int8")["runs"]
        for precision, file in x["files"].items()
    ]
    return table(["File", "MB", "Milliseconds an image", "Accuracy"], rows)


def student_tuning() -> str:
    rows = [
        [x["name"], f"{x['steps']:,}", *(f"{x['knn'][y]:.1%}" for y in ("backbone", "projection"))]
        for x in sorted(record.read("student_tuning")["runs"], key=lambda x: x["name"])
    ]
    return table(["Candidate", "Steps", "Backbone kNN", "Projection kNN"], rows)


BLOCKS = (photos, photos_int8, student_tuning)
