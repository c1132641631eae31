"""What a container or a table says of its files, before any is decoded."""

import dataclasses
import enum
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple

from keras_ssl._base import notes

TRAIN_NAMES = ("train", "training")
TEST_NAMES = ("test", "testing", "val", "valid", "validation", "eval", "dev")
# The explorer's heading for groups. It needs no flag, or forgetting one would leak.
GROUP_HEADING = "holdout_group"
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\0\x1a\xad\u200b\u200e\u200f\u2060\ufeff]")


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
    # These two are only written back, when the explorer saves a table.
    split: str = ""
    # Its label, if it is in a test split that no score comes from.
    unscored: str | None = None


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

    def under(self, folder: PurePath) -> "Listing":
        """The same files, named from outside their folder."""
        entries = [x._replace(name=(folder / x.name).as_posix()) for x in self.entries]
        groups = self.groups and {(folder / x).as_posix(): y for x, y in self.groups.items()}
        return dataclasses.replace(self, entries=entries, groups=groups)


def plain_label(label: str) -> str:
    """What all its spellings share. Single letters keep their case."""
    plain = " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFKC", label)).split()).rstrip(".")
    return plain.casefold() if len(plain) > 1 else label


def added_up(listings: Sequence[Listing]) -> Listing:
    """The labels of several rounds. A later one corrects an earlier one, and erases nothing."""
    found: dict[str, Entry] = {}
    spelling: dict[str, str] = {}
    corrected = []
    for entry in (entry for each in listings for entry in each.entries):
        label = entry.label and spelling.setdefault(plain_label(entry.label), entry.label)
        name, earlier = entry.name, found.get(entry.name, Entry(entry.name))
        corrected += [name] * bool(label and earlier.label and label != earlier.label)
        held = entry if entry.is_test or not earlier.is_test else earlier
        found[name] = held._replace(label=label or earlier.label)
    if corrected:
        notes.warn(
            f"{len(corrected):,} images have different labels in the --labels, and the last "
            f"counts: {', '.join(corrected[:10])}"
        )
    groups = [each.groups for each in listings if each.groups is not None]
    return Listing(
        [found[name] for name in sorted(found, key=lambda name: name.split("/"))],
        list(dict.fromkeys(x for each in listings for x in each.assumptions)),
        groups={name: x for each in groups for name, x in each.items()} if groups else None,
        headings=list(dict.fromkeys(x for each in listings for x in each.headings)),
    )
