"""Chooses among the columns that parquet files and WebDataset shards keep beside their images."""

import re
import sys
import unicodedata
from collections.abc import Collection, Sequence

from keras_ssl._base.settings import DataConfig
from keras_ssl.data._layout._entries import Labels
from keras_ssl.data._layout._names import listed, words
from keras_ssl.data._tables._formats._grid import text_of
from keras_ssl.data._tables._headings import no_column, places_of

# These say what they are, whatever other columns there may be.
_USUAL = ("cls", "label")
_LABEL_WORDS = {*_USUAL, "labels", "class", "classname", "category", "target"}
_FILLERS = {"id", "idx", "index", "name", "txt", "output", "fine", "coarse"}


def named(wanted: str | None, headings: Sequence[str]) -> str | None:
    return next((headings[place] for place in places_of(wanted, headings, by_number=False)), None)


def required(wanted: str, headings: Sequence[str], flag: str, subject: object) -> str:
    if (found := named(wanted, headings)) is None:
        raise no_column(wanted, headings, flag, subject)
    return found


def looks_like_labels(heading: str) -> bool:
    found = set(words(heading))
    return bool(found & _LABEL_WORDS) and found <= _LABEL_WORDS | _FILLERS


def matters(heading: str, config: DataConfig) -> bool:
    asked = config.label_column, config.group_column
    return looks_like_labels(heading) or any(named(each, [heading]) for each in asked)


def label_column(
    candidates: Sequence[str], headings: Sequence[str], config: DataConfig, subject: object
) -> str | None:
    # With labels from elsewhere, `label_column` is about those.
    if headings and config.label_column and not config.labels:
        if config.class_depth is not None:
            raise ValueError("--label-column and --class-depth each name the classes. Give one.")
        return required(config.label_column, headings, "--label-column", subject)
    usual = [x for name in _USUAL if (x := named(name, candidates))]
    if usual or len(candidates) <= 1:
        return next(iter([*usual, *candidates]), None)
    if config.labels or config.class_depth is not None:
        return None
    raise ValueError(
        f"The labels of {subject} could be in {listed(candidates)}. Choose one with "
        "--label-column NAME, or give --class-depth 0 to read no labels."
    )


def image_column(candidates: Sequence[str], config: DataConfig, subject: object) -> str:
    # With labels from elsewhere, `path_column` may be about those.
    if config.path_column and (not config.labels or named(config.path_column, candidates)):
        return required(config.path_column, candidates, "--path-column", subject)
    if len(candidates) > 1:
        raise ValueError(
            f"The images of {subject} could be those in {listed(candidates)}. Choose one with "
            "--path-column NAME."
        )
    return candidates[0]


def cell(value: object) -> str:
    """A label or a group as text, or "". Equal ones are one object."""
    text = "" if isinstance(value, list | dict) else text_of(value)
    return sys.intern(unicodedata.normalize("NFC", text))


def labels(cells: Sequence[str], names: Collection[str], heading: str, subject: object) -> Labels:
    """Without `names`, numbers are in their own order and words in that of the alphabet."""
    found = set(cells) - {""}
    # Two classes are often written -1 and 1. Otherwise -1 means no label.
    if "-1" not in names and (names or found != {"-1", "1"}):
        found.discard("-1")
    if names and (unknown := found.difference(names)):
        raise ValueError(
            f"A row of {subject} has {min(unknown)} as its {heading!r}. Expected -1, or the number "
            "of a class that its file names. Correct it, or give another --label-column."
        )
    are_numbers = all(re.fullmatch(r"-?[0-9]{1,18}", x) for x in found)
    classes = list(names) or sorted(sorted(found), key=int if are_numbers else str)
    return Labels([x if x in found else None for x in cells], classes, f"the column `{heading}`")
