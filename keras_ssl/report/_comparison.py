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
from keras_ssl._base.run_record import ALL_METRICS, Run
from keras_ssl.report import _answer
from keras_ssl.report._answer import Answer

MEASURES = {
    "effective_rank": "Effective rank",
    "lid": "LID",
    "sparsity": "Sparsity",
    "class_consistency": "Class consistency",
}
_IGNORED = ("seed", "checkpoint_seconds", "evaluate", "monitor_every", "tensorboard", "rules_off")


@dataclasses.dataclass
class Group:
    label: str
    # Those in which the groups differ.
    settings: dict[str, Any]
    runs: list[Run]
    # Equal for groups whose accuracies compare.
    test_set: tuple[Any, ...] = ()
    # The tap that ranks it.
    tap: str = "backbone"

    @property
    def taps(self) -> list[str]:
        return self.runs[0].taps

    @property
    def minutes(self) -> list[float]:
        """Of each run's training steps."""
        return [run.seconds / 60 for run in self.runs]

    @property
    def best_tap(self) -> str:
        """The one that its runs chose most often, without the help of a test split."""
        choices = (run.diagnostics.get("choice") for run in self.runs)
        return statistics.mode([each["tap"] for each in choices if each] or ["backbone"])

    def values(self, metric: str, tap: str | None = None, model: str = "trained") -> list[float]:
        """One for each run that has it. The default tap is the one that ranks the group."""
        found = [
            run.scores.get((model, tap or self.tap, metric))
            if metric in ALL_METRICS
            else run.measures(model).get(tap or self.tap, {}).get(metric)
            for run in self.runs
        ]
        return [value for value in found if value is not None]

    def asides(self) -> list[tuple[str, str, str]]:
        """The title, the tap and the model of the scores that its main row would hide."""
        run = self.runs[0]
        if not run.scores:
            return []
        taps = dict.fromkeys([self.best_tap, "backbone", run.main_tap])
        found = [
            ("best tap" if tap == self.best_tap else "other tap", tap, "trained")
            for tap in taps
            if tap != self.tap
        ]
        others = [(title, "backbone", x) for x, title in run.models.items() if x != "trained"]
        return found + (others if len(others) > 1 else [])


def groups(runs: Sequence[Run]) -> list[Group]:
    flats = [recipe_keys.flatten(run.recipe) for run in runs]
    for run, flat in zip(runs, flats, strict=True):
        # Runs of one time budget are alike, although their steps differ.
        if budget := run.environment.get("max_time"):
            flat.update(steps=None, max_time=budget)
    test_sets = _test_sets(runs)
    _number_changed_data(flats, test_sets)
    keys = [key for key in recipe_keys.differing(flats) if key not in _IGNORED]
    found: dict[str, Group] = {}
    for run, flat, test_set in zip(runs, flats, test_sets, strict=True):
        settings = {key: flat.get(key) for key in keys}
        group = found.setdefault(json.dumps(settings, default=str), Group("", settings, []))
        group.test_set = group.test_set or test_set
        # A repeat of a seed is no new evidence.
        if all(other.recipe["seed"] != run.recipe["seed"] for other in group.runs):
            group.runs.append(run)
    telling = _telling(list(found.values()))
    # Heads on one frozen backbone differ only after it.
    is_of_heads = all(run.recipe.get("freeze_backbone") for run in runs) and not any(
        key.startswith("backbone.") for key in keys
    )
    for group in found.values():
        parts = [(key, group.settings[key]) for key in telling if group.settings[key] is not None]
        words = [f"{_short(key)} {value}" for key, value in parts]
        group.label = ", ".join(words) or ("baseline" if keys else "all runs")
        if group.runs[0].recipe.get("freeze_backbone"):
            group.tap = "projection" if is_of_heads else group.best_tap
    return list(found.values())


def _test_sets(runs: Sequence[Run]) -> list[tuple[Any, ...]]:
    """What each run was scored on, or nothing if it was not. Older runs have no hash of it."""
    is_hashed = all("test_set" in run.diagnostics for run in runs if run.scores)
    counts = "labelled_images", "test_images", *["test_set"] * is_hashed
    return [
        (
            *map(run.recipe.get, ("data", "labels", "group_column")),
            *map(run.diagnostics.get, counts),
        )
        if run.scores
        else ()
        for run in runs
    ]


def _number_changed_data(flats: list[dict[str, Any]], test_sets: list[tuple[Any, ...]]) -> None:
    """Runs of one recipe are no seeds of one set-up if the files changed between them."""
    seen: dict[str, dict[object, int]] = {}
    recipes = [repr(sorted((k, v) for k, v in flat.items() if k not in _IGNORED)) for flat in flats]
    for recipe, test_set in zip(recipes, test_sets, strict=True):
        numbers = seen.setdefault(recipe, {})
        if test_set:
            numbers.setdefault(test_set, len(numbers) + 1)
    for flat, recipe, test_set in zip(flats, recipes, test_sets, strict=True):
        if len(seen[recipe]) > 1:
            flat["test set"] = seen[recipe].get(test_set)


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
    if group.test_set != best.test_set:
        return "other data"
    a, b = statistics.fmean(ours), statistics.fmean(theirs)
    if min(len(ours), len(theirs)) > 1:
        verdict = "beyond noise" if is_real(ours, theirs) else "within noise"
    else:
        images = best.runs[0].diagnostics.get("test_images") or 1
        verdict = "needs more seeds" if b - a > _answer.noise(a, b, images) else "within noise"
    return f"{100 * (a - b):+.1f}, {verdict}"


def gaps(order: Sequence[Group]) -> list[str]:
    """For ranked groups. With several test sets, each group is held only against its own set's."""
    if _share_a_test_set(order):
        return [gap(group, order[0]) for group in order]
    found = []
    for group in order:
        peers = [other for other in order if other.test_set == group.test_set]
        if not group.test_set or group is not peers[0]:
            found.append(gap(group, peers[0]))
        else:
            found.append("first on its data" if len(peers) > 1 else "other data")
    return found


def _share_a_test_set(found: Sequence[Group]) -> bool:
    return len({group.test_set for group in found if group.test_set}) < 2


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
    if not _share_a_test_set(found):
        details.append(
            "Their data, their labels or the images that tested them differ. To score them on the "
            "same ones, run `keras-ssl compare RUN... --data DATA`."
        )
        return Answer("unclear", "These runs have different test sets, so none leads.", details)
    if chosen:
        tap = statistics.mode(chosen)
        details.append(
            f"Best tap: `{tap}`, chosen in {chosen.count(tap)} of the "
            f"{len(chosen)} runs of that set-up."
        )
    if not others:
        return Answer(
            "good" if helped == len(single) else "unclear",
            f"Linear accuracy is {mean:.1%} on average.",
            details,
        )
    is_clear = all(gap(group, best).endswith("beyond noise") for group in others)
    lead = "beyond noise" if is_clear else "but not clearly"
    headline = f"Ahead, {lead}: {best.label}, with {mean:.1%} linear accuracy."
    return Answer("good" if is_clear else "unclear", headline, details)


def as_csv(found: Sequence[Group]) -> str:
    """A row for each group and tap."""
    order, text = ranked(found), io.StringIO()
    metrics = [*ALL_METRICS, *MEASURES]
    columns = [f"{x}_{part}" for x in (*metrics, "minutes") for part in ("mean", "deviation")]
    rows: list[list[Any]] = [["group", *found[0].settings, "runs", "seeds", "tap", *columns, "gap"]]
    for group, standing in zip(order, gaps(order), strict=True):
        seeds = len(group.runs)
        start = [group.label, *group.settings.values(), " ".join(r.name for r in group.runs), seeds]
        for tap in group.taps or [""]:
            values = (group.values(metric, tap) for metric in metrics)
            figures = [x for each in values for x in (spread(each) if each else (None, None))]
            verdict = standing.split(", ")[-1] if tap == group.tap else ""
            rows.append([*start, tap, *figures, *spread(group.minutes), verdict])
    safe = ([writing.text_cell(x) if isinstance(x, str) else x for x in row] for row in rows)
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(safe)
    return text.getvalue()
