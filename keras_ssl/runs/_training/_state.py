"""What a run knows beside its variables."""

import dataclasses
from typing import Any


@dataclasses.dataclass
class State:
    """It is part of each checkpoint."""

    recipe: dict[str, Any]
    data_checksum: int
    step: int = 0
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    # Spent on the steps of the epoch in progress.
    seconds: float = 0.0
    # Seconds of the whole run, by activity.
    spent: dict[str, float] = dataclasses.field(default_factory=dict)
    # The monitor's checks, and a checksum of the images and labels that it uses.
    checks: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    checked: int = 0
    best_step: int = 0
