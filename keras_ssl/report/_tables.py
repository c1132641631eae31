"""The comparison of runs as tables, for spreadsheets and for LaTeX."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

from keras_ssl._base import writing
from keras_ssl._base.run_record import ALL_METRICS, METRICS
from keras_ssl.report._comparison import MEASURES, Group, spread

MARK = "% Written by keras-ssl."
_SPECIAL = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    # After a line break, these would be read as its options.
    **{"[": "{[}", "*": "{*}"},
}


def as_csv(found: Sequence[Group]) -> str:
    """A row for each group and tap."""
    metrics, text = [*ALL_METRICS, *MEASURES], io.StringIO()
    columns = [f"{x}_{part}" for x in (*metrics, "minutes") for part in ("mean", "deviation")]
    rows: list[list[Any]] = [["group", *found[0].settings, "runs", "seeds", "tap", *columns, "gap"]]
    for group in found:
        names = [run.name for run in group.runs]
        start = [group.label, *group.settings.values(), " ".join(names), len(names)]
        for tap in group.taps or [""]:
            values = [*(group.values(metric, tap) for metric in metrics), group.minutes]
            figures = [x for each in values for x in (spread(each) if each else (None, None))]
            rows.append([*start, tap, *figures, group.standing if tap == group.tap else ""])
    safe = ([writing.text_cell(x) if isinstance(x, str) else x for x in row] for row in rows)
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(safe)
    return text.getvalue()


def as_latex(found: Sequence[Group]) -> str:
    """A row for each group, the best first, with its mean and deviation over the seeds."""
    header = ["Set-up", "Seeds", "Tap", *(rf"{x} (\%)" for x in METRICS.values()), "Minutes"]
    rows = [
        [
            *map(_text, (group.label, str(len(group.runs)), group.tap)),
            *(_figure([100 * x for x in group.values(metric)]) for metric in METRICS),
            _figure(group.minutes),
        ]
        for group in found
    ]
    header_line, *body = (" & ".join(row) + r" \\" for row in (header, *rows))
    lines = [
        rf"{MARK} It needs \usepackage{{booktabs}}.",
        rf"\begin{{tabular}}{{lrl{'r' * (len(header) - 3)}}}",
        *(r"\toprule", header_line, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"),
    ]
    return "\n".join(lines) + "\n"


def _figure(values: Sequence[float]) -> str:
    if not values:
        return "--"
    mean, deviation = spread(values)
    return f"{mean:.1f}" if deviation is None else rf"{mean:.1f} $\pm$ {deviation:.1f}"


def _text(text: str) -> str:
    return "".join(_SPECIAL.get(x, x) for x in re.sub(r"\s+", " ", text))
