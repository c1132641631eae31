"""Shows progress: a bar on a terminal, and plain lines in a log."""

import contextlib
import datetime
import time
from collections.abc import Callable, Iterator
from typing import Any

from rich import progress
from rich.console import Console

_STAGES = {
    "reading": "Reading files",
    "embedding": "Computing features",
    "classifying": "Classifying",
    "quantizing": "Quantizing",
    "comparing": "Comparing with float32",
    "curating": "Comparing the images",
    "learning": "Learning the concepts",
    "surveying": "Finding the concepts",
    "drawing": "Drawing the page",
    "measuring": "Measuring the speed",
    "fitting": "Choosing and fitting the head",
    "evaluating": "Scoring the features",
}
_SECONDS_BETWEEN_LINES = 30


@contextlib.contextmanager
def display() -> Iterator[Callable[[Any], None]]:
    """Yields a receiver of `runs.Progress`."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    columns = (
        progress.BarColumn(bar_width=20),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(
        *columns,
        console=console,
        disable=not console.is_terminal,
        refresh_per_second=2,
        transient=True,
    ) as bar:
        task = bar.add_task("Starting", total=None, visible=False)
        current, began, first_step, printed = None, 0.0, 0, 0.0

        def show(state: Any) -> None:
            nonlocal current, began, first_step, printed
            now = time.monotonic()
            is_new = current != (current := (state.title, state.stage, state.total_steps))
            if is_new:
                began, first_step = now, state.step
            text = _describe(state, now - began, state.step - first_step)
            done, total = (state.step, state.total_steps) if state.total_steps else (0, 1)
            bar.update(task, description=text, completed=done, total=total, visible=True)
            ends = state.step == state.total_steps or (
                state.stage == "training" and state.step % state.steps_per_epoch == 0
            )
            is_due = is_new or ends or now - printed > _SECONDS_BETWEEN_LINES
            # Bad files are tried again at each run, which takes no time worth a line.
            is_brief = state.stage in ("reading", "embedding") and state.total_steps < 100
            if is_due and not is_brief and not console.is_terminal:
                console.print(text, soft_wrap=True)
                printed = now

        yield show


def _describe(state: Any, seconds: float, steps: int) -> str:
    if state.stage == "training":
        epoch, epochs = (-(-n // state.steps_per_epoch) for n in (state.step, state.total_steps))
        parts = [f"epoch {epoch}/{epochs}", f"step {state.step}/{state.total_steps}"]
        parts.append(f"loss {state.logs['loss']:.3f}")
    else:
        parts = [
            _STAGES[state.stage],
            f"{state.step}/{state.total_steps}" * bool(state.total_steps),
        ]
    if steps > 0:
        left = round(seconds / steps * (state.total_steps - state.step))
        parts.append(f"{datetime.timedelta(seconds=left)} left")
    return "  ".join(filter(None, [state.title, *parts]))
