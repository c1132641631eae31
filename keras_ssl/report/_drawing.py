"""Draws line charts as inline SVG."""

import dataclasses
import io
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

# Told apart with the common kinds of colour blindness (Okabe and Ito, 2008), then some more.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a", "#8c564b")
GREY = "#8a919c"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "keras-ssl",
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.edgecolor": "#c4c9d1",
    "axes.labelcolor": "#586070",
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e8ec",
    "xtick.color": "#586070",
    "ytick.color": "#586070",
    "ytick.left": False,
}


@dataclasses.dataclass
class Line:
    label: str
    x: Sequence[float]
    y: Sequence[float]
    colour: str
    is_dashed: bool = False
    # Half the height of a band around it.
    spread: Sequence[float] | None = None


@dataclasses.dataclass
class Chart:
    title: str
    note: str
    lines: Sequence[Line]
    x_label: str = ""
    # Names for the places 0, 1, ... of the horizontal axis.
    x_names: Sequence[str] = ()
    y_scale: str = "linear"

    def svg(self) -> str:
        """It holds no text of the user's but the names of taps, which Matplotlib escapes."""
        # Imported late, since most programs draw nothing.
        import matplotlib
        from matplotlib.figure import Figure

        with matplotlib.rc_context(_STYLE):
            figure, text = Figure((4.2, 2.6)), io.StringIO()
            self._draw(figure.add_axes((0.14, 0.18, 0.82, 0.78)))
            figure.savefig(text, format="svg", transparent=True)
        body = text.getvalue()[text.getvalue().index("<svg") :]
        return re.sub(r"<metadata>.*?</metadata>|<style.*?</style>", "", body, flags=re.DOTALL)

    def _draw(self, axes: Any) -> None:
        from matplotlib import ticker

        for line in self.lines:
            style = "--" if line.is_dashed else "-"
            marker = "o" if len(line.x) <= 12 else None
            axes.plot(line.x, line.y, style, color=line.colour, lw=1.7, marker=marker, ms=4)
            if line.spread is not None:
                low, high = np.subtract(line.y, line.spread), np.add(line.y, line.spread)
                axes.fill_between(line.x, low, high, color=line.colour, alpha=0.15, lw=0)
        axes.set(xlabel=self.x_label, yscale=self.y_scale)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        if self.y_scale == "linear":
            axes.yaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_locator(ticker.NullLocator())
        if self.x_names:
            axes.set_xticks(range(len(self.x_names)), self.x_names)
            axes.set_xlim(-0.3, len(self.x_names) - 0.7)
