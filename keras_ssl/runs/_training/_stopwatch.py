"""Where a run's time goes, and how much of it checkpoints and the monitor may have."""

import contextlib
import time
from collections.abc import Iterator

from keras_ssl.runs._training._checkpoint import State

FIRST_STEP, STEPS, CHECKPOINTS, MONITOR = "first_step", "steps", "checkpoints", "monitor"
# Of the time that the steps take. Together they stay under 5%.
SHARES = {CHECKPOINTS: 0.01, MONITOR: 0.035}


class Stopwatch:
    """Books each second to one activity. The first step has its own, because it compiles."""

    def __init__(self, state: State) -> None:
        self.state = state
        state.spent = dict.fromkeys((FIRST_STEP, STEPS, CHECKPOINTS, MONITOR), 0.0) | state.spent
        self._activity: str | None = None
        self._since = 0.0
        # By activity, what it took each time.
        self._costs: dict[str, list[float]] = {name: [] for name in SHARES}

    def switch(self, activity: str | None) -> float:
        """Returns how long the last activity had gone on."""
        now = time.perf_counter()
        seconds, self._since = now - self._since, now
        if self._activity is not None:
            self.state.spent[self._activity] += seconds
            self.state.seconds += seconds * (self._activity not in SHARES)
        self._activity = activity
        return seconds

    @contextlib.contextmanager
    def pausing_for(self, activity: str) -> Iterator[None]:
        interrupted = self._activity
        self.switch(activity)
        yield
        self._costs[activity].append(self.switch(interrupted))

    def affords(self, activity: str, progress: float) -> bool:
        """Whether doing it once more keeps it within its share of the whole run.

        It must be done at the start and at the end. What that leaves is spread evenly between.
        """
        costs, spent = self._costs[activity] or [0.0], self.state.spent
        first, usual = costs[0], costs[-1]
        spare = SHARES[activity] * spent[STEPS] / progress - first - usual
        return spent[activity] - first + usual <= spare * progress
