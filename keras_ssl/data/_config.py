"""Where a set of images is, and what the user says about its layout and its labels."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from keras_ssl._base.rules import Rule

TFDS_PREFIX = "tfds:"
# The rules for reading data. Runs of the first release keep its rules, which are number 1.
RULES = 2


@dataclasses.dataclass(frozen=True)
class DataConfig:
    """Each field is the recipe's key of that name. What is `None` is inferred.

    Attributes:
        data: `None` is the bundled sample.
        labels: A table or a class folder, in place of the data's own labels.
        test_split: The name of the split to score on, or `"none"` to train on everything.
        class_depth: Which level of folders names the classes, from 1 for the top. 0 is none.
        leave_out: The names of folders to leave out. `["none"]` keeps all.
    """

    data: str | None = None
    labels: str | None = None
    group_column: str | None = None
    positives_column: str | None = None
    label_column: str | None = None
    path_column: str | None = None
    labels_encoding: str | None = None
    test_split: str | None = None
    class_depth: int | None = None
    leave_out: Sequence[str] | None = None
    data_rules: int = dataclasses.field(default=RULES, compare=False)
    rules_off: Sequence[Rule] = ()

    def follows(self, rule: Rule) -> bool:
        return rule not in self.rules_off and self.data_rules > 1

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    def of(cls, table: Mapping[str, Any]) -> Self:
        return cls(**{key: table[key] for key in cls.names() if table.get(key) is not None})

    def table(self) -> dict[str, Any]:
        """The fields that are not the defaults."""
        usual = vars(DataConfig())
        return {key: value for key, value in vars(self).items() if value != usual[key]}


class NoSuchPart(ValueError):
    """A source lacks the split or the folder that the field `key` names. Its labels may have it."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def absolute_source(source: str | None) -> str | None:
    """The same source from any working directory."""
    if source is None or source.startswith(TFDS_PREFIX):
        return source
    return str(Path(source).expanduser().absolute())
