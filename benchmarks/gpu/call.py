"""What the stages of one call share."""

import dataclasses
from pathlib import Path

from benchmarks.gpu import results
from benchmarks.gpu.clock import Clock
from benchmarks.gpu.sizes import SEED, Size
from benchmarks.shared import record


@dataclasses.dataclass(frozen=True)
class Call:
    command: str
    out: Path
    clock: Clock
    size: Size
    backend: str
    card: str | None
    has_bfloat16: bool

    @property
    def scratch(self) -> Path:
        """For files that are made again when they are needed."""
        return self.out / "scratch"

    def found(self, name: str, **keys: object) -> dict | None:
        """The result of this call or an earlier one like it."""
        return results.find(self.out, name, self._identity() | keys)

    def keep(self, name: str, **figures: object) -> None:
        origin = {"command": self.command, **record.origin(), "seed": SEED}
        results.add(self.out, name, origin | self._identity() | figures)

    def _identity(self) -> dict:
        return {"size": self.size.name, "backend": self.backend, "card": self.card}
