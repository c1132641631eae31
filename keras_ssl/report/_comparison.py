"""Compares runs, with those that differ only in their seed taken together."""

import collections
import dataclasses
import enum
import json
import math
import statistics
from collections.abc import Sequence
from typing import Any

from scipy import stats

from keras_ssl._base import recipe_keys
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


class Standing(enum.StrEnum):
    """Of a group's linear accuracy, to the highest on its test set."""

    BEST = "best"
    FIRST = "first on its data"
    ALONE = "other data"
    BEYOND_NOISE = "beyond noise"
    WITHIN_NOISE = "within noise"
    FEW_SEEDS = "needs more seeds"
    UNSCORED = "not scored"


@dataclasses.dataclass
class Group:
    # Those in which the groups differ.
    settings: dict[str, Any]
    runs: list[Run]
    # Equal for groups whose accuracies compare.
    test_set: tuple[Any, ...] = ()
    label: str = ""
    # The tap that ranks it.
    tap: str = "backbone"
    standing: Standing = Standing.UNSCORED
    gap: float | None = None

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
        return statistics.mode([run.best_tap for run in self.runs if run.best_tap] or ["backbone"])

    @property
    def accuracy(self) -> float:
        return statistics.fmean(self.values("linear_top1") or [-1])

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
    """The most accurate first."""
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
        group = found.setdefault(json.dumps(settings, default=str), Group(settings, []))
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
        words = [
            f"{key.removesuffix('.type').replace('.0', '')} {group.settings[key]}"
            for key in telling
            if group.settings[key] is not None
        ]
        group.label = ", ".join(words) or ("baseline" if keys else "all runs")
        if group.runs[0].recipe.get("freeze_backbone"):
            group.tap = "projection" if is_of_heads else group.best_tap
    order = sorted(found.values(), key=lambda group: group.accuracy, reverse=True)
    _set_standings([group for group in order if group.test_set])
    return order


def _test_sets(runs: Sequence[Run]) -> list[tuple[Any, ...]]:
    """What each run was scored on, or nothing if it was not. A hash counts if all have one."""
    is_hashed = all("test_set" in run.diagnostics for run in runs if run.scores)
    counts = "labelled_images", "test_images", *["test_set"] * is_hashed
    keys = "data", "labels", "group_column"
    return [
        (*map(run.recipe.get, keys), *map(run.diagnostics.get, counts)) if run.scores else ()
        for run in runs
    ]


def _number_changed_data(flats: list[dict[str, Any]], test_sets: list[tuple[Any, ...]]) -> None:
    """Runs of one recipe are no seeds of one set-up if the files changed between them."""
    seen: dict[str, dict[object, int]] = collections.defaultdict(dict)
    recipes = [repr(sorted((k, v) for k, v in flat.items() if k not in _IGNORED)) for flat in flats]
    for recipe, test_set in zip(recipes, test_sets, strict=True):
        if test_set:
            seen[recipe].setdefault(test_set, len(seen[recipe]) + 1)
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


def spread(values: Sequence[float]) -> tuple[float, float | None]:
    """The mean, and the deviation if there are several values."""
    return statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None


def _set_standings(scored: Sequence[Group]) -> None:
    by_test_set = collections.defaultdict(list)
    for group in scored:
        by_test_set[group.test_set].append(group)
    for best, *others in by_test_set.values():
        own = Standing.FIRST if others else Standing.ALONE
        best.standing = Standing.BEST if len(by_test_set) == 1 else own
        for group in others:
            group.standing, group.gap = _behind(group, best), group.accuracy - best.accuracy


def _behind(group: Group, best: Group) -> Standing:
    """By Welch's t-test at 5%, which takes several seeds of each."""
    a, b = group.values("linear_top1"), best.values("linear_top1")
    if min(len(a), len(b)) == 1:
        images = best.runs[0].diagnostics.get("test_images") or 1
        noise = _answer.noise(group.accuracy, best.accuracy, images)
        is_wide = best.accuracy - group.accuracy > noise
        return Standing.FEW_SEEDS if is_wide else Standing.WITHIN_NOISE
    is_clear = not math.isclose(group.accuracy, best.accuracy)
    if spread(a)[1] or spread(b)[1]:
        test = stats.ttest_ind_from_stats(*spread(a), len(a), *spread(b), len(b), equal_var=False)
        is_clear = test.pvalue < 0.05
    return Standing.BEYOND_NOISE if is_clear else Standing.WITHIN_NOISE


def answer(found: Sequence[Group]) -> Answer:
    best, *others = found
    if best.standing is Standing.UNSCORED:
        details = ["The table and the charts compare proxies. Score the runs for a real answer."]
        return Answer("unclear", "Without labels, these runs cannot be ranked.", details)
    single = [_answer.of(run) for g in found for run in g.runs if run.main_tap == "backbone"]
    helped = sum(each.tone == "good" for each in single)
    details = [f"Training clearly helped in {helped} of {len(single)} runs."] if single else []
    if best.standing is not Standing.BEST:
        details.append(
            "Their data, their labels or the images that tested them differ. To score them on the "
            "same ones, run `keras-ssl compare RUN... --data DATA`."
        )
        return Answer("unclear", "These runs have different test sets, so none leads.", details)
    if chosen := [run.best_tap for run in best.runs if run.best_tap]:
        details.append(
            f"Best tap: `{best.best_tap}`, chosen in {chosen.count(best.best_tap)} of the "
            f"{len(chosen)} runs of that set-up."
        )
    if not others:
        headline = f"Linear accuracy is {best.accuracy:.1%} on average."
        return Answer("good" if helped == len(single) else "unclear", headline, details)
    is_clear = all(group.standing is Standing.BEYOND_NOISE for group in others)
    lead = "beyond noise" if is_clear else "but not clearly"
    headline = f"Ahead, {lead}: {best.label}, with {best.accuracy:.1%} linear accuracy."
    return Answer("good" if is_clear else "unclear", headline, details)
