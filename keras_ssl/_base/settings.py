"""Every setting, declared once. Its key, its flag and its row in the manual come from here."""

import dataclasses
import enum
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field, FiniteFloat, NonNegativeInt, PositiveInt

from keras_ssl._base import checks
from keras_ssl._base.rules import Rule

Table = dict[str, Any]
PathLike = str | os.PathLike[str]
Labels = PathLike | Sequence[PathLike] | None

NONE, TFDS_PREFIX = "none", "tfds:"
# A recipe gives the length of its run by one of these.
LENGTHS = ("epochs", "steps", "max_time")
# The keys about data that a model keeps as its preprocessing.
OF_PREPROCESSING = ("image_size", "framing", "white", "pixel_range")
_PRECISIONS = ("auto", "float32", "mixed_float16", "mixed_bfloat16")
_UNITS = {"h": 3600, "m": 60, "s": 1}
_DURATION = re.compile(r"(\d+(?:\.\d*)?|\.\d+)(h|m(?:in)?|s)")


class Targets(enum.Enum):
    """What a task takes the labels for."""

    CLASSES = enum.auto()
    # Classes, of which the test split may have others than the training split.
    CONDITIONS = enum.auto()
    NUMBERS = enum.auto()
    LISTS = enum.auto()


@dataclasses.dataclass(frozen=True)
class Setting:
    """What is said of a key.

    Attributes:
        meaning: For `--help` and the manual.
        expected: It ends the sentence "It must be".
        metavar: What its flag takes, which is "" for a switch. With `None`, it has no flag.
        flag: The flag, if that is not the key with hyphens.
        may_change: Whether a run can resume with another value.
    """

    meaning: str
    expected: str
    metavar: str | None = None
    flag: str | None = None
    may_change: bool = False


_Bool = Annotated[bool, BeforeValidator(lambda x: bool(x) if x in (0, 1) else x)]
_Size = PositiveInt | Annotated[list[PositiveInt], Field(min_length=1, max_length=2)] | None
# The command line reads a name such as 2024 as a number.
_Name = Annotated[str, BeforeValidator(lambda x: str(x) if type(x) is int else x)]
_Names = Annotated[list[_Name], BeforeValidator(lambda x: x if type(x) is list else [x])]
_Range = Annotated[list[FiniteFloat], Field(min_length=2, max_length=2)]
_COUNT, _FLAG, _SIZE = "an integer of at least 1", "true or false", "a side or (height, width)"


def _column(meaning: str, may_change: bool = True) -> Setting:
    return Setting(meaning, "the heading of a column", "NAME", may_change=may_change)


class DataConfig(pydantic.BaseModel, strict=True, frozen=True):
    """Where images are, and how they are read. What is `None` or `"auto"` is inferred."""

    data: Annotated[str | None, Setting("The images.", "a path", may_change=True)] = None
    labels: Annotated[
        str | Annotated[list[str], Field(min_length=1)] | None,
        Setting(
            "A table or a class folder that labels some images. Several add up.",
            "a path, or a list of paths",
            "PATH...",
            may_change=True,
        ),
    ] = None
    label_column: Annotated[_Name | None, _column("The table's column of labels.")] = None
    path_column: Annotated[_Name | None, _column("The table's column of files.")] = None
    group_column: Annotated[
        _Name | None,
        _column("A column such as a patient, or none. Scores keep each group on one side."),
    ] = None
    positives_column: Annotated[
        _Name | None,
        _column("A column such as a patient. Views come from two images of one group.", False),
    ] = None
    labels_encoding: Annotated[
        str | None,
        Setting("The table's encoding, such as cp1251.", "its name", "NAME", may_change=True),
    ] = None
    test_split: Annotated[
        _Name | None, Setting("The split to score on, or none.", 'a split or "none"', "NAME")
    ] = None
    class_depth: Annotated[
        NonNegativeInt | None,
        Setting(
            "The level of folders that names the classes: 1 is the top, and 0 is none.",
            "an integer of at least 0",
            "N",
        ),
    ] = None
    leave_out: Annotated[
        _Names | None,
        Setting("Names of folders to leave out, or none.", 'names, or ["none"]', "FOLDER..."),
    ] = None
    rules_off: Annotated[
        list[Annotated[Rule, Field(strict=False)]],
        Setting("Rules of reading that are not followed.", f"a list among {', '.join(Rule)}"),
    ] = []
    image_size: Annotated[
        _Size, Setting("The side, or the height and width, that images get.", _SIZE, "N|HxW")
    ] = None
    framing: Annotated[
        Literal["auto", "centre", "whole"],
        BeforeValidator(lambda x: "centre" if x == "center" else x),
        Setting(
            "A model sees the whole image, stretched to its size, or only the centre.",
            '"auto", "centre" or "whole"',
            "whole|centre",
        ),
    ] = "auto"
    white: Annotated[
        Literal["auto"] | Annotated[FiniteFloat, Field(gt=0)],
        Setting("The value that becomes 255, in files of floats.", '"auto" or above 0', "X"),
    ] = "auto"
    pixel_range: Annotated[
        Literal["auto"] | _Range,
        Setting(
            "The part of the 0-255 scale that deep images fill. The model spreads it out.",
            '"auto" or [low, high] with low < high',
            "LOW HIGH",
        ),
    ] = "auto"

    # It is no setting, since the task decides it.
    _targets: Targets = Targets.CLASSES

    @pydantic.field_validator("pixel_range")
    @classmethod
    def _is_rising(cls, ends: Any) -> Any:
        if ends != "auto" and ends[0] >= ends[1]:
            raise ValueError
        return ends

    @classmethod
    def settings(cls) -> dict[str, Setting]:
        fields = cls.model_fields.items()
        return {key: x for key, field in fields for x in field.metadata if isinstance(x, Setting)}

    @classmethod
    def of(cls, table: Mapping[str, Any]) -> Self:
        """From those keys of the table that it has."""
        given = {key: table[key] for key in cls.model_fields if table.get(key) is not None}
        try:
            return cls(**{key: _plain(value) for key, value in given.items()})
        except pydantic.ValidationError as error:
            key = str(error.errors()[0]["loc"][0])
            raise ValueError(
                f"`{key}` must be {cls.settings()[key].expected}. Received: {key}={table[key]!r}"
            ) from None

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def table(self) -> Table:
        """As a TOML file holds it."""
        return self.model_dump(mode="json", exclude_none=True)

    def changes(self) -> Table:
        """The keys that are not at their defaults."""
        return self.model_dump(mode="json", exclude_defaults=True)

    @property
    def targets(self) -> Targets:
        return self._targets

    def with_targets(self, targets: Targets) -> Self:
        found = self.model_copy()
        setattr(found, "_targets", targets)  # noqa: B010
        return found

    def follows(self, rule: Rule) -> bool:
        return rule not in self.rules_off


class Recipe(DataConfig, frozen=True):
    """The settings of a run. Each table names a class by its `type`, beside its arguments."""

    channels: Annotated[
        PositiveInt | None, Setting("1 for grey, 3 for colour, or the bands.", _COUNT, "N")
    ] = None
    crop_fraction: Annotated[
        Annotated[FiniteFloat, Field(gt=0, le=1)],
        Setting("The share of each side that the framing centre keeps.", "above 0, up to 1"),
    ] = 1.0
    whole_picture: Annotated[
        _Bool, Setting("Whether training crops from the whole picture.", _FLAG)
    ] = True
    picture_size: Annotated[_Size, Setting("The size that pictures are cached at.", _SIZE)] = None
    teacher: Annotated[
        Annotated[str, Field(min_length=1)] | None,
        Setting(
            "Distil this model into the backbone, such as dinov2-small.",
            "a model's name or path",
            "MODEL",
        ),
    ] = None
    teacher_revision: Annotated[
        str | None, Setting("The commit of a teacher from Hugging Face.", "a commit's hash")
    ] = None
    teacher_image_size: Annotated[_Size, Setting("The size that the teacher sees.", _SIZE)] = None
    teach_maps: Annotated[
        _Bool,
        Setting(
            "Teach the feature maps too. The default student does if it has no labels.", _FLAG, ""
        ),
    ] = False
    holdout: Annotated[
        Annotated[FiniteFloat, Field(ge=0, le=0.5)],
        Setting(
            "The share of a student's images that choose its best weights; 0.06 with a teacher.",
            "a number from 0 to 0.5",
        ),
    ] = 0.0
    epochs: Annotated[
        PositiveInt | None,
        Setting("The length of the run: 20 by default, and more with a teacher.", _COUNT, "N"),
    ] = None
    steps: Annotated[PositiveInt | None, Setting("The length in steps.", _COUNT)] = None
    max_time: Annotated[
        str | float | None,
        Setting("A limit on the whole command, such as 5m.", "a time such as 90s or 1h30m", "TIME"),
    ] = None
    views: Annotated[
        Annotated[_Name, Field(pattern=r"^[1-9]\d?(\+\d\d?)?$")] | None,
        Setting(
            "Global and small local views of each image, such as 2+6.",
            "global and local views, such as 2+6",
            "N+M",
        ),
    ] = None
    batch_size: Annotated[
        Annotated[int, Field(ge=2)],
        Setting("Images a step, on all devices; fewer with a teacher.", "an integer above 1", "N"),
    ] = 256
    micro_batch_size: Annotated[
        PositiveInt | None,
        Setting("Images that a device runs at once, to save memory.", _COUNT, "N", "--micro-batch"),
    ] = None
    seed: Annotated[
        Annotated[int, Field(ge=0, lt=2**31)],
        Setting("Fixes weights, order and augmentation.", f"an integer from 0 to {2**31 - 1}", "N"),
    ] = 0
    precision: Annotated[
        str, Setting("The Keras policy of the step.", f"one of {', '.join(_PRECISIONS)}")
    ] = "auto"
    jit_compile: Annotated[
        Literal["auto"] | _Bool, Setting("Whether XLA compiles the step.", '"auto", true or false')
    ] = "auto"
    checkpoint_seconds: Annotated[
        Annotated[FiniteFloat, Field(ge=0)],
        Setting("The longest time between checkpoints.", "a number of at least 0", may_change=True),
    ] = 300.0
    evaluate: Annotated[
        _Bool, Setting("Whether to score and measure at the end.", _FLAG, may_change=True)
    ] = True
    freeze_backbone: Annotated[
        _Bool, Setting("Train only the head, on features that are computed once.", _FLAG, "")
    ] = False
    frozen_views: Annotated[
        Annotated[int, Field(ge=0, le=64)],
        Setting("The views of each image under a frozen backbone.", "an integer from 0 to 64"),
    ] = 4
    monitor_every: Annotated[
        Literal["auto"] | NonNegativeInt,
        Setting("Epochs between the monitor's checks.", '"auto" or an integer of at least 0'),
    ] = "auto"
    tensorboard: Annotated[
        _Bool, Setting("Also log to the run's tensorboard folder.", _FLAG, "", may_change=True)
    ] = False

    method: Table = {}
    backbone: Table = {}
    projector: list[Table] = []
    regularizer: list[Table] | None = None
    augmenter: list[Table] | None = None
    loss: Table | None = None
    optimizer: Table = {}
    schedule: Table = {}

    @classmethod
    def of(cls, table: Mapping[str, Any]) -> Self:
        recipe = super().of(table)
        if len(given := [key for key in LENGTHS if getattr(recipe, key) is not None]) > 1:
            raise ValueError(
                f"Give only one of {', '.join(LENGTHS)}. Received {' and '.join(given)}."
            )
        if recipe.max_time is not None:
            seconds(recipe.max_time)
        checks.choice("precision", recipe.precision, _PRECISIONS)
        return recipe if given else recipe.replace(epochs=20)


def _plain(value: Any) -> Any:
    """A value from Python, as TOML would give it."""
    if hasattr(value, "tolist"):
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


def sources(given: Any) -> list[Any]:
    """Labels may come from one place, or from a list of them."""
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def each_source(change: Callable[[Any], Any], given: Any) -> Any:
    found = list(map(change, sources(given)))
    return found if len(found) > 1 else next(iter(found), None)


def absolute_source(source: Any) -> Any:
    """The same source, or sources, from any working directory."""

    def absolute(name: str) -> str:
        return name if name.startswith(TFDS_PREFIX) else str(Path(name).expanduser().absolute())

    return each_source(lambda x: absolute(str(x)), source)
