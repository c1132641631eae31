"""What a container or a table says of its files, before any is decoded."""

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from typing import NamedTuple

TRAIN_NAMES = ("train", "training")
TEST_NAMES = ("test", "testing", "val", "valid", "validation", "eval", "dev")


class Topic(enum.StrEnum):
    ENCODING = "Encoding"
    COLUMNS = "Columns"
    SPLITS = "Splits"
    CLASSES = "Classes"
    LEFT_OUT = "Left out"
    SCALE = "Scale"
    RANGE = "Range"
    FRAMING = "Framing"
    CROPS = "Crops"


class Assumption(NamedTuple):
    """One thing that was concluded about the data, in words for the user."""

    # "Splits", "Classes", "Left out", "Columns", "Encoding", "Scale" and so on.
    topic: str
    # A whole sentence.
    finding: str
    # The flag that overrides it, such as "--test-split NAME".
    setting: str


class NoSuchPart(ValueError):
    """A source lacks the split or the folder that the setting `key` names. Its labels may not."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Entry(NamedTuple):
    # With forward slashes. It is relative to the container, or the absolute path of a file outside.
    name: str
    label: str | None = None
    is_test: bool = False


@dataclasses.dataclass(frozen=True)
class Listing:
    """Entries are in an order that depends on neither the file system nor a table's rows."""

    entries: Sequence[Entry]
    assumptions: Sequence[Assumption] = ()
    # In the order of their numbers, if the data numbers them. Otherwise they are sorted.
    classes: Sequence[str] = ()
    # From an entry's name to its cell under `group_column`, if there is such a column.
    groups: Mapping[str, str] | None = None
    # Those of a table, as they are written.
    headings: Sequence[str] = ()
