"""Compares runs, with those that differ only in their seed taken together."""

import csv
import dataclasses
import io
import json
import math
import statistics
from collections.abc import Sequence
from typing import Any

from scipy import stats

from keras_ssl._base import recipe_keys, writing
from keras_ssl._base.run_record import METRICS, Run
from keras_ssl.report import _answer
from keras_ssl.report._answer import Answer

MEASURES = {
    "effective_rank": "Effective rank",
    "lid": "LID",
    "sparsity": "Sparsity",
    "class_consistency": "Class consistency",
}
_IGNORED = ("seed", "checkpoint_seconds", "evaluate", "monitor_every", "tensorboard")


@dataclasses.dataclass
class Group:
    label: str
    # Those in which the groups differ.
    settings: dict[str, Any]
    runs: list[Run]

    @property
    def taps(self) -> list[str]:
        return self.runs[0].taps

    def values(self, metric: str, tap: str | None = None) -> list[float]:
        """One for each run that has it. The default tap is each run's main one."""
        found = [
            run.scores.get(("trained", tap or run.main_tap, metric))
            if metric in METRICS
            else run.measures().get(tap or run.main_tap, {}).get(metric)
            for run in self.runs
        ]
        return [value for value in found if value is not None]


def groups(runs: Sequence[Run]) -> list[Group]:
    flats = [recipe_keys.flatten(run.recipe) for run in runs]
    for run, flat in zip(runs, flats, strict=True):
        # Runs of one time budget are alike, although their steps differ.
        if budget := run.environment.get("max_time"):
            flat.update(steps=None, max_time=budget)
    keys = [key for key in recipe_keys.differing(flats) if key not in _IGNORED]
    found: dict[str, Group] = {}
    for run, flat in zip(runs, flats, strict=True):
        settings = {key: flat.get(key) for key in keys}
        group = found.setdefault(json.dumps(settings, default=str), Group("", settings, []))
        # A repeat of a seed is no new evidence.
        if all(other.recipe["seed"] != run.recipe["seed"] for other in group.runs):
            group.runs.append(run)
    telling = _telling(list(found.values()))
    for group in found.values():
        parts = [(key, group.settings[key]) for key in telling if group.settings[key] is not None]
        words = [f"{_short(key)} {value}" for key, value in parts]
        group.label = ", ".join(words) or ("baseline" if keys else "all runs")
    return list(found.values())


def _telling(found: Sequence[Group]) -> list[str]:
    """Just enough keys to tell the groups apart, with types first."""

    def kinds(keys: list[str]) -> int:
        return len({repr([group.settings[key] for key in keys]) for group in found})

    chosen: list[str] = []
    for key in sorted(found[0].settings, key=lambda key: not key.endswith(".type")):
        if kinds([*chosen, key]) > kinds(chosen):
            chosen.append(key)
    return chosen


def _short(key: str) -> str:
    return key.removesuffix(".type").replace(".0", "")


def spread(values: Sequence[float]) -> tuple[float, float | None]:
    """The mean, and the deviation if there are several values."""
    return statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None


def is_real(a: Sequence[float], b: Sequence[float]) -> bool:
    """Whether Welch's t-test, at 5%, tells two sets of at least two values apart."""
    (mean_a, deviation_a), (mean_b, deviation_b) = spread(a), spread(b)
    if not deviation_a and not deviation_b:
        return not math.isclose(mean_a, mean_b)
    test = stats.ttest_ind_from_stats(
        mean_a, deviation_a, len(a), mean_b, deviation_b, len(b), equal_var=False
    )
    return bool(test.pvalue < 0.05)


def ranked(found: Sequence[Group]) -> list[Group]:
    def accuracy(group: Group) -> float:
        return statistics.fmean(group.values("linear_top1") or [-1])

    return sorted(found, key=accuracy, reverse=True)


def gap(group: Group, best: Group) -> str:
    """How a group's linear accuracy stands to the best one's."""
    ours, theirs = (each.values("linear_top1") for each in (group, best))
    if not ours or not theirs:
        return "not scored"
    if group is best:
        return "best"
    if any(group.settings.get(key) != best.settings.get(key) for key in ("data", "labels")):
        return "other data"
    a, b = statistics.fmean(ours), statistics.fmean(theirs)
    if min(len(ours), len(theirs)) > 1:
        verdict = "beyond noise" if is_real(ours, theirs) else "within noise"
    else:
        images = best.runs[0].diagnostics.get("test_images") or 1
        verdict = "needs more seeds" if b - a > _answer.noise(a, b, images) else "within noise"
    return f"{100 * (a - b):+.1f}, {verdict}"


def answer(found: Sequence[Group]) -> Answer:
    best, *others = ranked(found)
    single = [_answer.of(run) for g in found for run in g.runs if run.main_tap == "backbone"]
    if not best.values("linear_top1"):
        details = ["The table and the charts compare proxies. Score the runs for a real answer."]
        return Answer("unclear", "Without labels, these runs cannot be ranked.", details)
    mean, _ = spread(best.values("linear_top1"))
    helped = sum(each.tone == "good" for each in single)
    chosen = [
        run.diagnostics["choice"]["tap"] for run in best.runs if run.diagnostics.get("choice")
    ]
    details = [f"Training clearly helped in {helped} of {len(single)} runs."] if single else []
    if chosen:
        tap = statistics.mode(chosen)
        details.append(
            f"Best tap: `{tap}`, chosen on held-out training images in {chosen.count(tap)} of the "
            f"{len(chosen)} runs of that set-up."
        )
    if not others:
        return Answer(
            "good" if helped == len(single) else "unclear",
            f"Linear accuracy is {mean:.1%} on average.",
            details,
        )
    gaps = [gap(group, best) for group in others]
    if "other data" in gaps:
        details.append("Some runs were scored on other data, so their accuracies do not compare.")
    is_clear = all(each.endswith("beyond noise") for each in gaps)
    lead = "beyond noise" if is_clear else "but not clearly"
    headline = f"Ahead, {lead}: {best.label}, with {mean:.1%} linear accuracy."
    return Answer("good" if is_clear else "unclear", headline, details)


def as_csv(found: Sequence[Group]) -> str:
    """A row for each group and tap."""
    order, text = ranked(found), io.StringIO()
    metrics = [*METRICS, *MEASURES]
    columns = [f"{metric}_{part}" for metric in metrics for part in ("mean", "deviation")]
    rows: list[list[Any]] = [["group", *found[0].settings, "runs", "seeds", "tap", *columns, "gap"]]
    for group in order:
        seeds = len(group.runs)
        start = [group.label, *group.settings.values(), " ".join(r.name for r in group.runs), seeds]
        for tap in group.taps or [""]:
            values = (group.values(metric, tap) for metric in metrics)
            figures = [x for each in values for x in (spread(each) if each else (None, None))]
            verdict = gap(group, order[0]) if tap == group.runs[0].main_tap else ""
            rows.append([*start, tap, *figures, verdict.split(", ")[-1]])
    safe = ([writing.text_cell(x) if isinstance(x, str) else x for x in row] for row in rows)
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(safe)
    content = text.getvalue()
    # Without the mark, Excel reads other scripts as Latin letters.
    return content if content.isascii() else f"\ufeff{content}"
