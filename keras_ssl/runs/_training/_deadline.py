"""`max_time`, which limits the whole command."""

import dataclasses
import time

from keras_ssl._base import notes, stages

# Of the limit. Less training than this would waste all the rest.
_LEAST_TO_TRAIN = 0.1
# The first batches of a pass pay for tracing. These many more are timed.
_UNTIMED, _TIMED = 2, 3


@dataclasses.dataclass(frozen=True)
class Deadline:
    """`started` is by `time.perf_counter`."""

    started: float
    seconds: float

    def left(self) -> float:
        return self.started + self.seconds - time.perf_counter()

    def for_training(self, to_finish: float) -> float:
        if (left := self.left() - to_finish) >= (least := _LEAST_TO_TRAIN * self.seconds):
            return left
        notes.warn(
            f"Reading, compiling and scoring take about {self.seconds - left:.0f} of the "
            f"{self.seconds:.0f} seconds of --max-time, so the run is very short and still ends "
            "late. Give it more time."
        )
        return least

    def guarding(self, report: stages.Report) -> stages.Report:
        """For a teacher's pass, which it stops at its first batches if that cannot fit."""
        ticks: list[tuple[float, int]] = []

        def guarded(state: stages.Progress) -> None:
            report(state)
            ticks.append((time.perf_counter(), state.step))
            if len(ticks) != _UNTIMED + _TIMED:
                return
            (began, first), (now, last) = ticks[_UNTIMED - 1], ticks[-1]
            needed = (now - began) / (last - first) * (state.total_steps - last)
            if needed > self.left() - _LEAST_TO_TRAIN * self.seconds:
                raise ValueError(
                    f"The teacher's pass over {state.total_steps:,} images needs about "
                    f"{needed:.0f} more seconds, and --max-time leaves {max(self.left(), 0):.0f} "
                    "for that, training and scoring. Give more time or fewer images, or make the "
                    "teacher quicker with --set teacher_image_size=112."
                )

        return guarded
