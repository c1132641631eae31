"""How long jobs tell where they stand."""

import dataclasses
from collections.abc import Callable, Mapping


@dataclasses.dataclass(frozen=True)
class Progress:
    """Where a job stands. The functions of `kssl.runs` pass one to `progress` after every step.

    Attributes:
        stage: `"reading"` files, `"embedding"` or `"classifying"` images, `"measuring"` the speed,
            `"training"`, `"fitting"` a task, `"evaluating"`,
            `"quantizing"`, `"comparing"` a quantized export,
            `"curating"`, `"learning"` or `"surveying"` concepts, or `"drawing"` a page.
        step: The steps, or the images, done.
        total_steps: Those planned, or 0 if the stage counts none.
        steps_per_epoch: In training, the steps in an epoch.
        logs: In training, the loss and its terms, averaged over the epoch so far. They are
            renewed a few times a second, and at the end of each epoch.
        title: In a sweep, the cell's name.

    Example:

    >>> progress = kssl.runs.Progress("training", step=5, total_steps=20)
    >>> progress.step / progress.total_steps
    0.25
    """

    stage: str
    step: int = 0
    total_steps: int = 0
    steps_per_epoch: int = 1
    logs: Mapping[str, float] = dataclasses.field(default_factory=dict)
    title: str = ""


Report = Callable[[Progress], None]


def silent(_: Progress) -> None:
    pass


def counting(report: Report | None, stage: str) -> Callable[[int, int], None]:
    return lambda done, total: (report or silent)(Progress(stage, done, total))
