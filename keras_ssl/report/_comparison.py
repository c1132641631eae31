"""Compares runs, with those that differ only in their seed taken together."""

import collections
import dataclasses
import enum
import json
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from scipy import stats

from keras_ssl._base import recipe_keys
from keras_ssl._base.run_record import ALL_METRICS, Run, in_a_sentence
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
    # Runs that repeat one of `runs`, with its seed and its results.
    repeats: list[Run] = dataclasses.field(default_factory=list)
    # The tap and the score that rank it.
    tap: str = "backbone"
    metric: str = "linear_top1"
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
        return statistics.fmean(self.values(self.metric) or [-1])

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
    _number_repeats(flats, runs)
    keys = [key for key in recipe_keys.differing(flats) if key not in _IGNORED]
    found: dict[str, Group] = {}
    for run, flat, test_set in zip(runs, flats, test_sets, strict=True):
        settings = {key: flat.get(key) for key in keys}
        group = found.setdefault(json.dumps(settings, default=str), Group(settings, []))
        group.test_set = group.test_set or test_set
        # A repeat of a seed is no new evidence.
        is_repeat = any(other.recipe["seed"] == run.recipe["seed"] for other in group.runs)
        (group.repeats if is_repeat else group.runs).append(run)
    # Plain accuracy would reward a run that ignores a small class.
    is_uneven = any(
        _answer.judged(x, "linear") != "linear_top1" for x in runs if x.diagnostics and x.scores
    )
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
        if is_uneven and group.values("linear_balanced"):
            group.metric = "linear_balanced"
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
        (*(repr(run.recipe.get(x)) for x in keys), *map(run.diagnostics.get, counts))
        if run.scores
        else ()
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


def _number_repeats(flats: list[dict[str, Any]], runs: Sequence[Run]) -> None:
    """If one recipe and seed gave other results, something has changed, such as the images."""
    seen: dict[str, dict[str, int]] = collections.defaultdict(dict)
    for flat, run in zip(flats, runs, strict=True):
        own = seen[
            repr(sorted((k, v) for k, v in flat.items() if k == "seed" or k not in _IGNORED))
        ]
        results = repr((run.scores, [line["loss"] for line in run.log]))
        if (number := own.setdefault(results, len(own) + 1)) > 1:
            flat["attempt"] = number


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
    """Other seeds would move the gap, by Welch's interval, and so would other test images."""
    a, b = group.values(group.metric), best.values(best.metric)
    margin = _answer.noise(group.accuracy, best.accuracy, _test_images(best))
    if best.accuracy - group.accuracy <= margin:
        return Standing.WITHIN_NOISE
    if min(len(a), len(b)) == 1:
        return Standing.FEW_SEEDS
    if sum(parts := [statistics.variance(x) / len(x) for x in (a, b)]):
        freedom = sum(parts) ** 2 / (parts[0] ** 2 / (len(a) - 1) + parts[1] ** 2 / (len(b) - 1))
        margin = math.hypot(margin, stats.t.ppf(0.975, freedom) * math.sqrt(sum(parts)))
    return (
        Standing.BEYOND_NOISE if best.accuracy - group.accuracy > margin else Standing.WITHIN_NOISE
    )


def _test_images(group: Group) -> int:
    """A balanced score is as noisy as a plain one on fewer images."""
    found = group.runs[0].diagnostics
    if group.metric == "linear_top1":
        return found.get("test_images") or 1
    sizes = [each["images"] for each in found["by_class"]["trained"]["classes"]]
    return round(len(sizes) * statistics.harmonic_mean(sizes))


def answer(found: Sequence[Group], missing: Mapping[str, str] = {}) -> Answer:
    """`missing` has the state of each run that has no results."""
    ranking = _ranking(found)
    ranking.details += about_missing(missing)
    for group in found:
        ranking.details += [f"`{run.name}` collapsed." for run in group.runs if run.collapsed]
        ranking.details += [
            f"`{run.name}` repeats another run, with its seed and its results, and is not counted."
            for run in group.repeats
        ]
    return ranking


def about_missing(missing: Mapping[str, str]) -> list[str]:
    return [f"`{name}` {state}, and is left out." for name, state in missing.items()]


def _ranking(found: Sequence[Group]) -> Answer:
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
        headline = f"{ALL_METRICS[best.metric]} accuracy is {best.accuracy:.1%} on average."
        return Answer("good" if helped == len(single) else "unclear", headline, details)
    is_clear = all(group.standing is Standing.BEYOND_NOISE for group in others)
    lead = "beyond noise" if is_clear else "but not clearly"
    score = f"{best.accuracy:.1%} {in_a_sentence(best.metric)} accuracy"
    headline = f"Ahead, {lead}: {best.label}, with {score}."
    return Answer("good" if is_clear else "unclear", headline, details)
