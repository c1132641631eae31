"""Chooses the charts of a report."""

import itertools
from collections.abc import Callable, Sequence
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
        places = range(len(run.taps))
        colours, lines = itertools.cycle(COLOURS), []
        for model, title in run.models.items():
            # A teacher has one tap, which is drawn as a level.
            level = run.scores[model, "backbone", metric]
            values = [100 * run.scores.get((model, tap, metric), level) for tap in run.taps]
            is_start = model == "initial"
            lines.append(Line(title, places, values, GREY if is_start else next(colours), is_start))
        return lines

    def by_tap(points: Callable[[dict[str, Any]], Points]) -> list[Line]:
        colours = itertools.cycle(COLOURS)
        lines = [Line(tap, *points(x), next(colours)) for tap, x in run.measures().items()]
        for tap, found in run.measures("initial").items():
            lines.append(Line(f"{tap} at the start", *points(found), GREY, is_dashed=True))
        return lines

    def over_time(name: str) -> list[Line]:
        return [Line("", *_curve(run, name), COLOURS[0])]

    return _sections(run.taps, by_depth if run.scores else lambda _: [], over_time, by_tap)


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
    rows = [
        row for row in (run.log if name == "loss" else run.monitor.get("checks", ())) if name in row
    ]
    return [row["step"] for row in rows], [
        row[name] * (100 if name == "knn" else 1) for row in rows
    ]


def _spectrum(measures: dict[str, Any]) -> Points:
    # Rounding noise below this would stretch the axis.
    values = [value for value in measures.get("spectrum", ()) if value > 1e-5]
    return range(1, len(values) + 1), values


def _lids(measures: dict[str, Any]) -> Points:
    # The last percentile is often a far outlier.
    values = measures.get("lid_percentiles", [])[:-1]
    return values, np.arange(0.5, len(values)).tolist()
