"""The progress bar and the table of results."""

import contextlib
import datetime
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Table

_METRICS = {"knn_top1": "kNN", "linear_top1": "linear"}
_STAGES = {"measuring": "Measuring the speed", "evaluating": "Scoring every tap"}
_SECONDS_BETWEEN_LINES = 30


@contextlib.contextmanager
def progress_display() -> Iterator[Callable[[Any], None]]:
    """Yields a receiver of `runs.Progress`: a bar on a terminal, and plain lines in a log."""
    console = Console(stderr=True, markup=False, highlight=False)
    columns = (
        progress.BarColumn(bar_width=20),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(
        *columns, console=console, disable=not console.is_terminal, refresh_per_second=2
    ) as bar:
        task = bar.add_task("Starting", total=None)
        first: tuple[float, int] | None = None
        printed = 0.0

        def show(state: Any) -> None:
            nonlocal first, printed
            now = time.monotonic()
            text = _STAGES.get(state.stage)
            if text is None:
                first = first or (now, state.step)
                text = _describe(state, now - first[0], state.step - first[1])
                bar.update(task, completed=state.step, total=state.total_steps)
            bar.update(task, description=text)
            ends = state.step % state.steps_per_epoch == 0 or state.step == state.total_steps
            if not console.is_terminal and (ends or now - printed > _SECONDS_BETWEEN_LINES):
                console.print(text, soft_wrap=True)
                printed = now

        yield show


def _describe(state: Any, seconds: float, steps: int) -> str:
    epoch, epochs = (-(-n // state.steps_per_epoch) for n in (state.step, state.total_steps))
    text = f"epoch {epoch}/{epochs}  step {state.step}/{state.total_steps}"
    text += f"  loss {state.logs['loss']:.3f}"
    if not steps:
        return text
    left = round(seconds / steps * (state.total_steps - state.step))
    return f"{text}  {datetime.timedelta(seconds=left)} left"


def print_results(results: Sequence[Mapping[str, Any]]) -> None:
    """Taps by metric, in percent, with the untrained encoder's scores if there are any."""
    scores = {(row["tap"], row["metric"], row["model"]): row["value"] for row in results}
    taps = list(dict.fromkeys(row["tap"] for row in results))
    models = {"trained": "", "initial": " untrained"}
    columns = [(m, model) for m in _METRICS for model in models if (taps[0], m, model) in scores]
    table = Table("tap", box=box.SIMPLE_HEAD, show_edge=False)
    for metric, model in columns:
        table.add_column(_METRICS[metric] + models[model], justify="right")
    for tap in taps:
        table.add_row(tap, *(f"{scores[tap, *column]:.1%}" for column in columns))
    console = Console(markup=False, highlight=False)
    console.print(table)
    best = (
        f"{max(taps, key=lambda tap: scores[tap, metric, 'trained'])} by {name}"
        for metric, name in _METRICS.items()
    )
    console.print(f"Best tap: {', '.join(best)}.")
