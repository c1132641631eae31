"""The comparison of runs as a LaTeX table."""

import re
from collections.abc import Sequence

from keras_ssl._base.run_record import METRICS
from keras_ssl.report import _comparison
from keras_ssl.report._comparison import Group

MARK = "% Written by keras-ssl."
_SPECIAL = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    # After a line break, these would be read as its options.
    **{"[": "{[}", "*": "{*}"},
}


def table(found: Sequence[Group]) -> str:
    """A row for each group, the best first, with its mean and deviation over the seeds."""
    header = ["Set-up", "Seeds", "Tap", *(rf"{x} (\%)" for x in METRICS.values()), "Minutes"]
    rows = [
        [
            *map(_text, (group.label, str(len(group.runs)), group.tap)),
            *(_figure([100 * x for x in group.values(metric)]) for metric in METRICS),
            _figure(group.minutes),
        ]
        for group in _comparison.ranked(found)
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
    mean, deviation = _comparison.spread(values)
    return f"{mean:.1f}" if deviation is None else rf"{mean:.1f} $\pm$ {deviation:.1f}"


def _text(text: str) -> str:
    return "".join(_SPECIAL.get(x, x) for x in re.sub(r"\s+", " ", text))
