"""Reads finished run folders."""

import dataclasses
import functools
import json
import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from keras_ssl._base import run_folder, writing

METRICS = {"knn_top1": "kNN", "linear_top1": "Linear"}
ALL_METRICS = {**METRICS, "knn_balanced": "Balanced kNN", "linear_balanced": "Balanced linear"}

_PROBES = {"knn_top1": "kNN", "linear_top1": "the linear probe", "fine_tune_top1": "the classifier"}


@dataclasses.dataclass
class Run:
    name: str
    recipe: dict[str, Any]
    log: list[dict[str, float]]
    # The row of each score, by model, tap and metric.
    rows: dict[tuple[str, str, str], dict[str, Any]]
    evaluation: dict[str, Any]
    # These two are empty if the run was told to leave them out.
    diagnostics: dict[str, Any]
    monitor: dict[str, Any]
    environment: dict[str, Any]

    @functools.cached_property
    def scores(self) -> dict[tuple[str, str, str], float]:
        return {key: row["value"] for key, row in self.rows.items()}

    @property
    def models(self) -> dict[str, str]:
        return model_titles(model for model, _, _ in self.scores)

    @property
    def classifier(self) -> dict[str, dict[str, Any]]:
        """The scores of what it ships, under the names of the linear probe's."""
        rows = self.evaluation.get("fitted", {}).get("results", ())
        return dict(zip(("linear_top1", "linear_balanced"), rows, strict=False))

    @property
    def tested_on(self) -> str:
        return describe_test(self.diagnostics["test_images"], self.diagnostics["folds"])

    @property
    def taps(self) -> list[str]:
        return list(dict.fromkeys([*(tap for _, tap, _ in self.scores), *self.measures()]))

    @property
    def main_tap(self) -> str:
        """The tap that training is judged by: the backbone, unless that was frozen."""
        return "projection" if self.recipe.get("freeze_backbone") else "backbone"

    @property
    def best_tap(self) -> str | None:
        """The one that the training labels chose, if there were any."""
        return (self.diagnostics.get("choice") or {}).get("tap")

    @property
    def collapsed(self) -> list[str]:
        """The taps that had collapsed at the last check."""
        return list(self.monitor["checks"][-1]["collapsed"]) if self.monitor.get("checks") else []

    @property
    def seconds(self) -> float:
        """Spent on training steps."""
        starts = [0, *(line["step"] for line in self.log)]
        return sum(
            (line["step"] - start) * self.environment["batch_size"] / line["images_per_second"]
            for line, start in zip(self.log, starts, strict=False)
        )

    def measures(self, model: str = "trained") -> dict[str, dict[str, Any]]:
        return self.diagnostics.get(model, {})


def in_a_sentence(metric: str) -> str:
    return ALL_METRICS[metric][0].lower() + ALL_METRICS[metric][1:]


def model_titles(models: Iterable[str]) -> dict[str, str]:
    """What to call each `model` of some rows of scores, in the order in which to show them."""
    others = [model for model in dict.fromkeys(models) if model not in ("trained", "initial")]
    if not others:
        return {"trained": "trained", "initial": "at the start"}
    return {"trained": "student", **{x: x for x in others}, "initial": "frozen start"}


_SCORES = {
    "top1": "accuracy",
    "balanced": "balanced accuracy",
    "map": "mean average precision",
    "f1_macro": "macro F1",
    "r2": "R²",
    "mae": "mean absolute error",
    "coverage": "share of true values inside their intervals",
    "auroc": "AUROC",
    "pixel_auroc": "pixel AUROC",
    "false_alarms": "rate of false alarms",
    "found": "share of anomalies found",
    "miou": "mean IoU",
}


def score_title(metric: str) -> str:
    """Of a fitted task. A classifier's metrics begin with the kind of its head."""
    return _SCORES.get(metric) or _SCORES.get(metric.rpartition("_")[2], metric)


def score_text(metric: str, value: float) -> str:
    return format(value, {"r2": ".3f", "mae": ".3g"}.get(metric, ".1%"))


def describe_test(images: int, folds: int, groups: int | None = None) -> str:
    counted = f"{images:,} {'test ' * (folds == 1)}images"
    counted += "" if groups is None else f" of {groups:,} groups"
    return counted if folds == 1 else f"{counted}, cross-validated in {folds} folds"


def never_named(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """A sentence for each plain score that hides a class which its probe gave to no image."""
    return [
        f"On `{row['tap']}`, {_PROBES[row['metric']]} never names {', '.join(row['never_named'])}. "
        "The balanced scores give each class equal weight."
        for row in rows
        if row.get("never_named") and row["metric"] in _PROBES
    ]


def read_all(sources: Sequence[str | os.PathLike[str]]) -> list[Run]:
    """A folder of runs, such as a sweep, stands for its finished ones."""
    folders: dict[Path, None] = {}
    for source in map(Path, sources):
        folder = source.expanduser().resolve()
        inside = sorted(path.parent for path in folder.glob(f"*/{run_folder.EVALUATION}"))
        is_run = (folder / run_folder.CONFIG).is_file()
        if not is_run and not inside:
            raise FileNotFoundError(
                f"Expected a run or a folder of runs. There is none at {source}."
            )
        folders |= dict.fromkeys([folder] if is_run else inside)
    if not folders:
        raise ValueError("A report needs at least one run folder.")
    shared = Path(os.path.commonpath([folder.parent for folder in folders]))
    return [read(folder, folder.relative_to(shared).as_posix()) for folder in folders]


def without_results(sources: Sequence[str | os.PathLike[str]]) -> dict[str, str]:
    """The runs in those folders, or in the same sweep, that failed or are unfinished."""
    found: dict[Path, str] = {}
    for folder in (Path(source).expanduser().resolve() for source in sources):
        if (folder / run_folder.CONFIG).is_file():
            folder = folder.parent
        else:
            found |= {
                x.parent: "is unfinished" for x in sorted(folder.glob(f"*/{run_folder.CONFIG}"))
            }
        if (file := folder / run_folder.SWEEP).is_file():
            cells = writing.read_json(file)["cells"]
            found |= {folder / x["name"]: "failed" for x in cells if x["status"] == "failed"}
    return {
        x.name: state for x, state in found.items() if not (x / run_folder.EVALUATION).is_file()
    }


def unfinished(folder: Path) -> FileNotFoundError:
    return FileNotFoundError(
        f"The run {folder} has not finished. Finish it with: keras-ssl train --resume {folder}"
    )


def read(folder: Path, name: str = "") -> Run:
    if not (folder / run_folder.EVALUATION).is_file():
        raise unfinished(folder)

    def optional(file: str) -> dict[str, Any]:
        return writing.read_json(folder / file) if (folder / file).is_file() else {}

    evaluation = optional(run_folder.EVALUATION)
    try:
        recipe = tomllib.loads((folder / run_folder.CONFIG).read_text(encoding="utf-8-sig"))
        lines = (folder / run_folder.METRICS).read_text(encoding="utf-8-sig").splitlines()
        log = [json.loads(line) for line in lines if line.strip()]
        rows = {(x["model"], x["tap"], x["metric"]): x for x in evaluation.get("results", [])}
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"The files of the run {folder} are damaged: {error!r}") from error
    writing.check_format(recipe.pop("format", None), folder / run_folder.CONFIG)
    files = run_folder.DIAGNOSTICS, run_folder.MONITOR, run_folder.ENVIRONMENT
    return Run(name, recipe, log, rows, evaluation, *map(optional, files))
