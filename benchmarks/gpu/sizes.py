"""How much work each stage does."""

import dataclasses
from typing import Any

SEED = 0


@dataclasses.dataclass(frozen=True)
class Size:
    name: str
    # Of the step check and the speed comparison, which use generated images.
    network: str
    step_batch_size: int
    batch_size: int
    images: int
    # The timed ones, which follow one to warm up.
    epochs: int
    rounds: int
    # Changes to every recipe.
    settings: dict[str, Any]


FULL = Size("full", "resnet18", 64, 512, 50_000, epochs=3, rounds=2, settings={})
# The recipes warm up for ten epochs.
_TOY_SETTINGS = {"backbone": {"type": "convnet"}, "batch_size": 32, "epochs": 12}
TOY = Size("toy", "convnet", 16, 32, 64, epochs=3, rounds=1, settings=_TOY_SETTINGS)
SIZES = {size.name: size for size in (FULL, TOY)}
