"""Did training help, and what should be used? The page and the terminal say the same."""

import math
from collections.abc import Mapping
from typing import Any

from keras_ssl._base.run_folder import BEST
from keras_ssl._base.run_record import (
    Run,
    describe_test,
    in_a_sentence,
    never_named,
    score_text,
    score_title,
)
from keras_ssl.report._fitted import Answer, of_fitted

Row = Mapping[str, Any]

_MODELS = ("initial", "trained")
# The ratio of the largest class to the smallest, beyond which balanced scores judge a run.
_UNEVEN = 3
# Smaller ratios of speed may be the machine's own noise.
_MUCH_FASTER = 1.5
# With a wider interval than this, a tie says more of the labels than of the models.
_WIDEST_USEFUL = 0.06
_NOT_WORTH_IT = "Training was not worth it."


def noise(a: float, b: float, images: int) -> float:
    """Two standard errors of the gap between two accuracies on so many images."""
    return 2 * math.sqrt(max(a * (1 - a) + b * (1 - b), 1 / images) / images)


def of(run: Run) -> Answer:
    if not run.scores or not run.diagnostics:
        answer = _without_labels(run)
        answer.details += _choice(run) if run.best_tap else []
    else:
        answer = _frozen(run) if run.recipe.get("freeze_backbone") else _with_labels(run)
        if "teacher" in run.recipe and run.main_tap == "backbone":
            answer = _of_student(run) or answer
        rows = [row for key, row in run.rows.items() if key[:2] == ("trained", run.main_tap)]
        answer.details += _references(run) + never_named(rows) + _choice(run)
    answer.details += _agreement(run)
    if run.monitor.get("metric") == "agreement":
        # It keeps its best weights, so whatever went wrong after them does not matter.
        if not run.monitor["best"]["step"]:
            answer.tone, answer.headline = "bad", _NOT_WORTH_IT
    elif problems := run.monitor.get("warnings"):
        answer.details += problems
        if run.main_tap in run.collapsed or (run.collapsed and answer.tone == "unclear"):
            answer.tone, answer.headline = "bad", "The encoder collapsed."
        elif answer.tone == "unclear":
            doubt = "may be" if run.monitor["is_proxy"] else "is"
            answer.tone, answer.headline = "bad", f"The encoder {doubt} worse than the start."
    if not run.scores and answer.tone == "unclear" and _is_healthy(run):
        answer.headline = f"The run is healthy. {answer.headline}"
        losses = run.log[0]["loss"], run.log[-1]["loss"]
        change = ", and the loss went from {:.3g} to {:.3g}".format(*losses) * (len(run.log) > 1)
        answer.details.insert(0, f"No tap collapsed{change}.")
    # A classifier's own weights are named with it.
    best = None if "fitted" in run.evaluation else run.monitor.get("best")
    if best and best["file"] == BEST:
        basis = "a proxy" if run.monitor["is_proxy"] else "kNN on training labels"
        answer.details.append(
            f"By {basis}, the best weights were those of step {best['step']}. "
            f"They are in `{best['file']}`."
        )
    return answer


def _is_healthy(run: Run) -> bool:
    return bool(run.monitor.get("checks")) and not (run.collapsed or run.monitor.get("warnings"))


def _with_labels(run: Run) -> Answer:
    names = [judged(run, probe) for probe in ("knn", "linear")]
    pairs = {metric: [run.scores[m, "backbone", metric] for m in _MODELS] for metric in names}
    margin = max(_margin(run, "initial", metric, *pair) for metric, pair in pairs.items())
    signs = {after > before for before, after in pairs.values() if abs(after - before) > margin}
    changes = [f"{_named(x)} from {a:.1%} to {b:.1%}" for x, (a, b) in pairs.items()]
    details = [
        f"On {run.tested_on}, training took the backbone's {', and its '.join(changes)}. "
        f"Gaps below about {100 * margin:.1f} points are noise."
    ]
    if signs == {True}:
        return Answer("good", "Training helped.", details)
    if signs == {False}:
        return Answer("bad", "The encoder is worse than the start.", details)
    headline = "The two probes disagree." if signs else "Training made no clear difference."
    return Answer("unclear", headline, details)


def _of_student(run: Run) -> Answer | None:
    """What is shipped, beside what its start gives with no teacher and no training."""
    if not (fitted := run.evaluation.get("fitted", {})).get("results"):
        return None
    metric = judged(run, "linear")
    ours, start = run.classifier[metric]["value"], run.scores["initial", "backbone", metric]
    paired = fitted.get("margins", {}).get("initial", {})
    margin = paired.get(metric) or noise(ours, start, run.diagnostics["test_images"])
    kind = "balanced accuracy" if metric.endswith("balanced") else "accuracy"
    details = [
        f"On {run.tested_on}, the {kind} of the student's classifier is {ours:.1%}, and that of a "
        f"linear probe on its frozen start {start:.1%}. Gaps below about {100 * margin:.1f} points "
        "are noise."
    ]
    if ours - start > margin:
        return Answer("good", "Training helped.", details)
    if ours > start:
        return Answer("unclear", "The student leads its frozen start, but within noise.", details)
    if start - ours > margin:
        return Answer("bad", _NOT_WORTH_IT, details)
    return Answer("unclear", "As far as these labels show, training was not worth it.", details)


def _agreement(run: Run) -> list[str]:
    if run.monitor.get("metric") != "agreement":
        return []
    found = {check["step"]: check.get("agreement", 0) for check in run.monitor["checks"]}
    best, last = run.monitor["best"]["step"], max(found)
    text = (
        f"On {run.monitor['samples']:,} held-out images, its agreement with the teacher went from "
        f"{found[0]:.2f} to {found[last]:.2f}."
    )
    kept = f" It was {found[best]:.2f} at step {best:,}, so the encoder has those weights."
    return [text + kept * (best != last)]


def judged(run: Run, probe: str) -> str:
    """The plain metric, unless it could ignore a small class."""
    classes = run.diagnostics["by_class"].get("trained", {}).get("classes", ())
    sizes = [each["images"] for each in classes]
    is_uneven = sizes and max(sizes) > _UNEVEN * min(sizes)
    return f"{probe}_balanced" if is_uneven else f"{probe}_top1"


def _named(metric: str) -> str:
    return f"{in_a_sentence(metric)} accuracy"


def _margin(run: Run, model: str, metric: str, a: float, b: float) -> float:
    """The noise in a gap to this model's backbone. It is smaller where the images are paired."""
    paired = run.diagnostics["margins"].get(model, {})
    return paired.get(metric) or noise(a, b, run.diagnostics["test_images"])


def _references(run: Run) -> list[str]:
    """How the student stands to its teacher."""
    metric, details = judged(run, "linear"), []
    for model in (each for each in run.models if each not in _MODELS):
        ours = run.scores["trained", run.main_tap, metric]
        theirs = run.scores[model, "backbone", metric]
        margin = _margin(run, model, metric, ours, theirs)
        if paired := run.evaluation.get("fitted", {}).get("margins", {}).get(model):
            ours, margin = run.classifier[metric]["value"], paired[metric]
        is_clear = abs(ours - theirs) > margin
        details.append(
            f"The {model}'s {_named(metric)} is {theirs:.1%}, so the student is "
            f"{100 * abs(ours - theirs):.1f} points {'ahead' if ours > theirs else 'behind'}, "
            f"which is {'beyond' if is_clear else 'within'} noise."
        )
    return details


def _frozen(run: Run) -> Answer:
    metric = judged(run, "linear")
    head, backbone = (run.scores["trained", t, metric] for t in ("projection", "backbone"))
    details = [
        f"The backbone was frozen. On {run.tested_on}, {_named(metric)} is {head:.1%} "
        f"after the head and {backbone:.1%} before it.",
        *_sparseness(run),
    ]
    if abs(head - backbone) <= _margin(run, "trained", metric, head, backbone):
        if backbone - head > 0.03:
            return Answer("unclear", "There are too few test images to judge the head.", details)
        return Answer("good", "The head keeps the backbone's accuracy.", details)
    if head > backbone:
        return Answer("good", "The head improves on the backbone.", details)
    return Answer("unclear", "The head gives up some of the backbone's accuracy.", details)


def _sparseness(run: Run) -> list[str]:
    if "features" not in run.diagnostics:
        return []
    tap = run.diagnostics["features"]["tap"]
    found = run.measures()[tap]
    text = f"In `{tap}`, {found['sparsity']:.0%} of the entries are zero"
    if "class_consistency" in found:
        text += f", and class consistency is {found['class_consistency']:.0%}"
    return [f"{text}."]


def _without_labels(run: Run) -> Answer:
    if not run.recipe.get("evaluate", True):
        details = ["Score it with `keras-ssl evaluate`."]
        return Answer("unclear", "This run was not scored.", details)
    details = []
    before, after = (run.measures(model).get(run.main_tap) for model in _MODELS)
    if before and after:
        details.append(
            f"The effective rank of `{run.main_tap}` went from {before['effective_rank']:.1f} to "
            f"{after['effective_rank']:.1f}, of {after['width']}. That is only a proxy: it shows "
            "how many directions the features use, and not whether they suit your task."
        )
    details += _sparseness(run)
    if problem := run.evaluation.get("no_score"):
        return Answer("unclear", "Only a proxy can tell whether it helped.", [*details, problem])
    details.append(
        f"For a real answer, label a few {'new ' * ('teacher' in run.recipe)}images of each class "
        "and run `keras-ssl train --resume RUN --labels FILE`. Until then, `backbone` is the usual "
        "tap to use."
    )
    return Answer("unclear", "Without labels, only a proxy can tell whether it helped.", details)


def _choice(run: Run) -> list[str]:
    if run.best_tap is None:
        return ["No training labels were left to choose a tap with. `backbone` is the usual one."]
    text = f"Best tap: `{run.best_tap}`."
    if fitted := run.evaluation.get("fitted"):
        own = of_fitted(fitted)
        text += f" `predict` and `export --classifier` use it. {own.details[0]}"
        text += f" {own.headline}" if fitted["results"] else ""
    return [text]


def verdict(found: Row) -> Answer:
    """`found` is what `runs.compare` returns."""
    leader, *others = found["models"]
    metric, title = found["metric"], score_title(found["metric"])
    basis = f"Tested on {describe_test(found['test_images'], found['folds'], found['groups'])}. "
    if metric == "accuracy":
        basis += "Accuracy is the mean of a kNN and a linear probe, and each class counts the same."
    else:
        basis += f"The score is the {title}, and a point is a hundredth of it."
    if not others:
        score = score_text(metric, leader["accuracy"])
        return Answer("unclear", f"{leader['model']} scores {score}.", [basis])
    gaps = {gap["behind"]: gap for gap in found["gaps"] if gap["ahead"] == leader["model"]}
    details = [_gap(leader, other, gaps[other["model"]]) for other in others]
    tied = [other for other in others if not gaps[other["model"]]["is_clear"]]
    if not tied:
        return Answer("good", f"{leader['model']} is the most accurate.", [*details, basis])
    fastest = max(tied, key=lambda row: row["images_per_second"])
    if (ratio := fastest["images_per_second"] / leader["images_per_second"]) > _MUCH_FASTER:
        details.append(
            f"{fastest['model']} runs {ratio:,.1f} times as fast, and is the better choice if you "
            f"can risk losing up to {100 * gaps[fastest['model']]['high']:.1f} points."
        )
    if any(gaps[x["model"]]["high"] - gaps[x["model"]]["low"] > _WIDEST_USEFUL for x in tied):
        unit = "labelled images" if found["groups"] is None else "groups"
        details.append(f"Four times as many {unit} would about halve the intervals.")
    names = " or ".join(other["model"] for other in tied)
    headline = f"These labels cannot tell {leader['model']} from {names}."
    return Answer("unclear", headline, [*details, basis])


def _gap(leader: Row, other: Row, gap: Row) -> str:
    return (
        f"{leader['model']} leads {other['model']} by {100 * gap['value']:.1f} points (95% "
        f"interval {100 * gap['low']:+.1f} to {100 * gap['high']:+.1f}), which is "
        f"{'beyond' if gap['is_clear'] else 'within'} noise."
    )
