"""The shape of the learning rate over a run."""

import math
from collections.abc import Callable

from keras import ops

from keras_ssl._maths import Tensor

DECAYS: dict[str, Callable[[Tensor], Tensor]] = {
    "cosine": lambda progress: (1 + ops.cos(math.pi * progress)) / 2,
    "linear": lambda progress: 1 - progress,
    "constant": ops.ones_like,
}


def warmup_decay(step: Tensor, total_steps: Tensor, warmup_steps: Tensor, decay: str) -> Tensor:
    """The share of the peak rate at `step`. It is above 0 from the first step to the last."""
    step, total, warmup = (ops.cast(x, "float32") for x in (step, total_steps, warmup_steps))
    progress = ops.clip((step - warmup) / ops.maximum(total - warmup, 1.0), 0.0, 1.0)
    return ops.where(step < warmup, (step + 1) / (warmup + 1), DECAYS[decay](progress))
