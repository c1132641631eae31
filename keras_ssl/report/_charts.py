"""Chooses the charts of a report."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from keras_ssl._base.run_record import METRICS, Run
from keras_ssl.report._comparison import Group, spread
from keras_ssl.report._drawing import COLOURS, GREY, Chart, Line

Points = tuple[Sequence[float], Sequence[float]]
Sections = dict[str, list[Chart]]

_TREND = "A trend indicator of what the backbone knows of labels, and no true bound."
_CHECKED = {
    "knn": ("kNN on training labels (%)", "Each image is classed by its nearest other images."),
    "agreement": ("Agreement with the teacher", "On held-out images. It picks the best weights."),
    "effective_rank": ("Effective rank", "A proxy. Falling towards 1 means collapse."),
    "lid": ("Local dimensionality", "The geometric mean of LID. A low one means local collapse."),
    "lower_estimate": ("Bottleneck: lower estimate", _TREND),
    "upper_estimate": ("Bottleneck: upper estimate", _TREND),
}
_LOSS = "Loss", "It shows that the optimizer works, but not that the features are good."
_DEPTH = "The accuracy of each tap, from the input to the output."
_SPECTRUM = "Singular values over the largest. The slower they fall, the more directions are used."
_LID = "The share of images (%) whose neighbourhood has at most this many dimensions."


def of_one(run: Run) -> Sections:
    def by_depth(metric: str) -> list[Line]:
        values = {}
        for model, title in run.models.items() if run.scores else ():
            # A teacher has one tap, which is drawn as a level.
            level = run.scores[model, "backbone", metric]
            values[title] = [run.scores.get((model, tap, metric), level) for tap in run.taps]
        return _of_models(values, run.models["initial"])

    def by_tap(points: Callable[[dict[str, Any]], Points]) -> list[Line]:
        colours = itertools.cycle(COLOURS)
        lines = [Line(tap, *points(x), next(colours)) for tap, x in run.measures().items()]
        for tap, found in run.measures("initial").items():
            lines.append(Line(f"{tap} at the start", *points(found), GREY, is_dashed=True))
        return lines

    def over_time(name: str) -> list[Line]:
        return [Line("", *_curve(run, name), COLOURS[0])]

    return _sections(run.taps, by_depth, over_time, by_tap)


def of_several(found: Sequence[Group]) -> Sections:
    coloured = list(zip(found, itertools.cycle(COLOURS)))
    taps = [*dict.fromkeys(t for g in found for t in g.taps if t != "projection"), "projection"]

    def by_depth(metric: str) -> list[Line]:
        lines = []
        for group, colour in coloured:
            values = {i: v for i, tap in enumerate(taps) if (v := group.values(metric, tap))}
            figures = [spread(each) for each in values.values()]
            means, bands = ([100 * (each[i] or 0) for each in figures] for i in (0, 1))
            lines.append(Line(group.label, list(values), means, colour, spread=bands))
        return lines

    def each_run(points: Callable[[Run], Points]) -> list[Line]:
        return [Line(g.label, *points(run), colour) for g, colour in coloured for run in g.runs]

    return _sections(
        taps,
        by_depth,
        lambda name: each_run(lambda run: _curve(run, name)),
        lambda points: each_run(lambda run: points(run.measures().get(run.main_tap, {}))),
    )


def by_labels(models: Mapping[str, Any], start: str = "") -> list[Chart]:
    """From each model's class details. There is no chart if there is only one point to draw."""
    curves = {name: details["curve"] for name, details in models.items() if details["curve"]}
    sizes = [f"{point['labels_per_class']:,g}" for point in next(iter(curves.values()), ())]
    values = {name: [point["value"] for point in curve] for name, curve in curves.items()}
    note = "Where a line still rises at the right, more labels will help."
    title, lines = "Accuracy by labels per class (%)", _of_models(values, start)
    return [Chart(title, note, lines, "labels per class", sizes)] if len(sizes) > 1 else []


def _of_models(accuracies: Mapping[str, Sequence[float]], start: str) -> list[Line]:
    """The model that is called `start` is grey and dashed."""
    colours, lines = itertools.cycle(COLOURS), []
    for name, y in accuracies.items():
        colour = GREY if name == start else next(colours)
        lines.append(Line(name, range(len(y)), [100 * x for x in y], colour, name == start))
    return lines


def _sections(
    taps: Sequence[str],
    by_depth: Callable[[str], list[Line]],
    over_time: Callable[[str], list[Line]],
    of_measures: Callable[[Callable[[dict[str, Any]], Points]], list[Line]],
) -> Sections:
    sections = {
        "depth": [
            Chart(f"{name} accuracy (%)", _DEPTH, by_depth(metric), x_names=taps)
            for metric, name in METRICS.items()
        ],
        "training": [
            Chart(*texts, over_time(name), "step")
            for name, texts in {"loss": _LOSS, **_CHECKED}.items()
        ],
        "geometry": [
            Chart("Spectrum", _SPECTRUM, of_measures(_spectrum), "rank", y_scale="log"),
            Chart("LID distribution", _LID, of_measures(_lids), "local intrinsic dimensionality"),
        ],
    }
    for chart in itertools.chain(*sections.values()):
        chart.lines = [line for line in chart.lines if len(line.x)]
    return {name: [chart for chart in charts if chart.lines] for name, charts in sections.items()}


def _curve(run: Run, name: str) -> Points:
    rows = [x for x in (run.log if name == "loss" else run.monitor.get("checks", ())) if name in x]
    return [x["step"] for x in rows], [x[name] * (100 if name == "knn" else 1) for x in rows]


def _spectrum(measures: dict[str, Any]) -> Points:
    # Rounding noise below this would stretch the axis.
    values = [value for value in measures.get("spectrum", ()) if value > 1e-5]
    return range(1, len(values) + 1), values


def _lids(measures: dict[str, Any]) -> Points:
    # The last percentile is often a far outlier.
    values = measures.get("lid_percentiles", [])[:-1]
    return values, np.arange(0.5, len(values)).tolist()
