"""The top-level keys of a recipe."""

import dataclasses
import math
import os
import re
from collections.abc import Mapping
from typing import Any, Self

from keras_ssl._base import checks

# A recipe gives the length of its run by one of these.
LENGTHS = ("epochs", "steps", "max_time")
_DEFAULT_EPOCHS = 20
_PRECISIONS = ("auto", "float32", "mixed_float16", "mixed_bfloat16")
_UNITS = {"h": 3600, "m": 60, "s": 1}
_DURATION = re.compile(r"(\d+(?:\.\d*)?|\.\d+)(h|m(?:in)?|s)")


@dataclasses.dataclass
class Options:
    data: str | None = None
    labels: str | None = None
    image_size: int | list[int] | None = None
    channels: int | None = None
    pixel_range: str | list[float] = "auto"
    epochs: int | None = None
    steps: int | None = None
    max_time: str | float | None = None
    batch_size: int = 256
    micro_batch_size: int | None = None
    seed: int = 0
    precision: str = "auto"
    jit_compile: bool | str = "auto"
    checkpoint_seconds: float = 300.0
    evaluate: bool = True
    freeze_backbone: bool = False
    frozen_views: int = 4
    monitor_every: int | str = "auto"
    tensorboard: bool = False

    def __post_init__(self) -> None:
        given = [key for key in LENGTHS if getattr(self, key) is not None]
        if len(given) > 1:
            raise ValueError(
                f"Give only one of {', '.join(LENGTHS)}. Received {' and '.join(given)}."
            )
        if not given:
            self.epochs = _DEFAULT_EPOCHS
        for key in ("epochs", "steps", "channels", "micro_batch_size"):
            if getattr(self, key) is not None:
                checks.integer(key, getattr(self, key))
        if self.max_time is not None:
            seconds(self.max_time)
        for key in ("data", "labels"):
            value = getattr(self, key)
            if not isinstance(value, str | os.PathLike | None):
                raise ValueError(f"`{key}` must be a path. Received: {key}={value!r}")
            setattr(self, key, None if value is None else os.fspath(value))
        if self.pixel_range != "auto":
            self.pixel_range = _range(self.pixel_range)
        checks.integer("batch_size", self.batch_size, minimum=2)
        checks.integer("seed", self.seed, 0, 2**31 - 1)
        checks.choice("precision", self.precision, _PRECISIONS)
        if self.jit_compile != "auto":
            checks.flag("jit_compile", self.jit_compile)
        checks.number("checkpoint_seconds", self.checkpoint_seconds)
        for key in ("evaluate", "freeze_backbone", "tensorboard"):
            checks.flag(key, getattr(self, key))
        checks.integer("frozen_views", self.frozen_views, 2, 64)
        if self.monitor_every != "auto":
            checks.integer("monitor_every", self.monitor_every, minimum=0)

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    def of(cls, recipe: Mapping[str, Any]) -> Self:
        return cls(**{key: recipe[key] for key in cls.names() if key in recipe})

    def table(self) -> dict[str, Any]:
        return {key: value for key, value in dataclasses.asdict(self).items() if value is not None}


def _range(value: Any) -> list[float]:
    ends = list(value) if isinstance(value, list | tuple) else []
    ends = [checks.number("pixel_range", end, -math.inf) for end in ends]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError(f'`pixel_range` must be "auto" or [low, high]. Received: {value!r}')
    return ends


def seconds(duration: str | float) -> float:
    """Reads a duration such as `90`, `90s`, `5m` or `1h30m`."""
    if not isinstance(duration, str):
        return checks.positive("max_time", duration)
    text = duration.lower().replace(" ", "")
    text += "s" if re.fullmatch(r"[\d.]+", text) else ""
    total = sum(float(number) * _UNITS[unit[0]] for number, unit in _DURATION.findall(text))
    if _DURATION.sub("", text) or not total:
        raise ValueError(
            f"`max_time` must be a time such as 90s, 5m or 1h30m. Received {duration!r}."
        )
    return total
