"""The top-level keys of a recipe."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic
from pydantic import Field, FiniteFloat, NonNegativeInt, PositiveInt

from keras_ssl._base import checks

# A recipe gives the length of its run by one of these.
LENGTHS = ("epochs", "steps", "max_time")
_DEFAULT_EPOCHS = 20
_PRECISIONS = ("auto", "float32", "mixed_float16", "mixed_bfloat16")
_SIZE = "a side or (height, width)"
_UNITS = {"h": 3600, "m": 60, "s": 1}
_DURATION = re.compile(r"(\d+(?:\.\d*)?|\.\d+)(h|m(?:in)?|s)")

_Count = Annotated[PositiveInt | None, Field(description="an integer of at least 1")]
_Path = Annotated[str | None, Field(description="a path")]
_Bool = Annotated[bool, pydantic.BeforeValidator(lambda x: bool(x) if x in (0, 1) else x)]
_Flag = Annotated[_Bool, Field(description="true or false")]
_Sides = Annotated[list[PositiveInt], Field(min_length=1, max_length=2)]
_Positive = Annotated[FiniteFloat, Field(gt=0)]
# The command line reads a name such as 2024 as a number.
_Name = Annotated[str, pydantic.BeforeValidator(lambda x: str(x) if type(x) is int else x)]
_Names = Annotated[list[_Name], pydantic.BeforeValidator(lambda x: x if type(x) is list else [x])]
_Column = Annotated[_Name | None, Field(description="the heading of a column")]
_Framing = Annotated[
    Literal["auto", "centre", "whole"],
    pydantic.BeforeValidator(lambda x: "centre" if x == "center" else x),
]
_Range = Annotated[list[FiniteFloat], Field(min_length=2, max_length=2)]


def _none_as_none(name: Any) -> Any:
    """So that a run's own can be dropped."""
    return None if name == "none" else name


class Options(pydantic.BaseModel, strict=True):
    """Made by `of`. Each description ends the sentence "It must be"."""

    data: _Path = None
    labels: _Path = None
    group_column: Annotated[_Column, pydantic.BeforeValidator(_none_as_none)] = None
    positives_column: _Column = None
    label_column: _Column = None
    path_column: _Column = None
    labels_encoding: str | None = Field(None, description='a name such as "cp1251"')
    test_split: _Name | None = Field(None, description='the name of a split, or "none"')
    class_depth: NonNegativeInt | None = Field(None, description="an integer of at least 0")
    leave_out: _Names | None = Field(None, description='a list of names of folders, or ["none"]')
    data_rules: Literal[1, 2] | None = Field(None, description="1 or 2")
    image_size: PositiveInt | _Sides | None = Field(None, description=_SIZE)
    channels: _Count = None
    framing: _Framing = Field("auto", description='"auto", "centre" or "whole"')
    whole_picture: _Flag = True
    picture_size: PositiveInt | _Sides | None = Field(None, description=_SIZE)
    white: Literal["auto"] | _Positive = Field("auto", description='"auto" or a number above 0')
    teacher: str | None = Field(None, min_length=1, description="a model's name or path")
    teacher_image_size: PositiveInt | _Sides | None = Field(None, description=_SIZE)
    pixel_range: Literal["auto"] | _Range = Field("auto", description='"auto" or [low, high]')
    epochs: _Count = None
    steps: _Count = None
    max_time: str | float | None = Field(None, description="a time such as 90s, 5m or 1h30m")
    views: _Name | None = Field(
        None, pattern=r"^[1-9]\d?(\+\d\d?)?$", description="global and local views, such as 2+6"
    )
    batch_size: int = Field(256, ge=2, description="an integer of at least 2")
    micro_batch_size: _Count = None
    seed: int = Field(0, ge=0, lt=2**31, description=f"an integer from 0 to {2**31 - 1}")
    precision: str = Field("auto", description=f"one of {', '.join(_PRECISIONS)}")
    jit_compile: Literal["auto"] | _Bool = Field("auto", description='"auto", true or false')
    checkpoint_seconds: FiniteFloat = Field(300.0, ge=0, description="a number of at least 0")
    evaluate: _Flag = True
    freeze_backbone: _Flag = False
    frozen_views: int = Field(4, ge=0, le=64, description="an integer from 0 to 64")
    monitor_every: Literal["auto"] | NonNegativeInt = Field(
        "auto", description='"auto" or an integer of at least 0'
    )
    tensorboard: _Flag = False

    @classmethod
    def names(cls) -> list[str]:
        return list(cls.model_fields)

    @classmethod
    def of(cls, recipe: Mapping[str, Any]) -> Self:
        try:
            options = cls(**{key: _plain(recipe[key]) for key in cls.names() if key in recipe})
        except pydantic.ValidationError as error:
            key = str(error.errors()[0]["loc"][0])
            expected = cls.model_fields[key].description
            raise ValueError(
                f"`{key}` must be {expected}. Received: {key}={recipe[key]!r}"
            ) from None
        given = [key for key in LENGTHS if getattr(options, key) is not None]
        if len(given) > 1:
            raise ValueError(
                f"Give only one of {', '.join(LENGTHS)}. Received {' and '.join(given)}."
            )
        if not given:
            options.epochs = _DEFAULT_EPOCHS
        if options.max_time is not None:
            seconds(options.max_time)
        if (ends := options.pixel_range) != "auto" and ends[0] >= ends[1]:
            raise ValueError(
                f"`pixel_range` must be [low, high] with low < high. Received: pixel_range={ends}"
            )
        checks.choice("precision", options.precision, _PRECISIONS)
        return options

    def table(self) -> dict[str, Any]:
        return {key: value for key, value in self if value is not None}


def _plain(value: Any) -> Any:
    """A value from Python, as TOML would give it."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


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
