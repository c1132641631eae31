"""Chooses among the columns that parquet files and WebDataset shards keep beside their images."""

import math
import re
import sys
import unicodedata
import warnings
from collections.abc import Collection, Sequence

from keras_ssl._base.settings import DataConfig
from keras_ssl.data._layout import _masks, _settings
from keras_ssl.data._layout._entries import Labels
from keras_ssl.data._layout._names import listed, words
from keras_ssl.data._listing import Assumption

# These say what they are, whatever other columns there may be.
_USUAL = ("cls", "label")
_LABEL_WORDS = {*_USUAL, "labels", "class", "classname", "category", "target"}
_FILLERS = {"id", "idx", "index", "name", "txt", "output", "fine", "coarse"}


def named(wanted: str | None, headings: Collection[str]) -> str | None:
    """The heading that the user means, whatever its case and its punctuation."""
    if wanted is None or wanted in headings:
        return wanted
    return next((heading for heading in headings if is_meant(wanted, heading)), None)


def is_meant(wanted: str, heading: str) -> bool:
    return re.sub(r"[\W_]", "", wanted).casefold() == re.sub(r"[\W_]", "", heading).casefold()


def looks_like_labels(heading: str) -> bool:
    found = set(words(heading))
    return bool(found & _LABEL_WORDS) and found <= _LABEL_WORDS | _FILLERS


def label_column(
    candidates: Collection[str], headings: Collection[str], config: DataConfig, subject: object
) -> str | None:
    # With labels from elsewhere, `label_column` is about those.
    wanted = None if config.labels else config.label_column
    if wanted is not None and config.class_depth is not None:
        raise ValueError("--label-column and --class-depth each name the classes. Give only one.")
    if wanted is not None:
        return _required(wanted, headings, "--label-column", subject)
    usual = [x for name in _USUAL if (x := named(name, candidates))]
    if usual or len(candidates) <= 1:
        return next(iter([*usual, *candidates]), None)
    if config.labels or config.class_depth is not None:
        return None
    raise ValueError(
        f"The labels of {subject} could be in {listed(candidates)}. Choose one with "
        "--label-column NAME, or give --class-depth 0 to read no labels."
    )


def image_column(
    candidates: Collection[str], config: DataConfig, subject: object
) -> tuple[str, list[Assumption]]:
    # With labels from elsewhere, `path_column` may be about those.
    if config.path_column and (not config.labels or named(config.path_column, candidates)):
        chosen, masks = _required(config.path_column, candidates, "--path-column", subject), []
    else:
        masks = [x for x in candidates if _masks.is_mask(x) and not _settings.keeps_masks(config)]
        masks = masks if len(masks) < len(candidates) else []
        chosen, *others = (x for x in candidates if x not in masks)
        if others:
            raise ValueError(
                f"The images of {subject} could be those in {listed([chosen, *others])}. Choose "
                "one with --path-column NAME."
            )
    found = [Assumption("Columns", f"The images are those in `{chosen}`.", "--path-column NAME")]
    if masks:
        finding = f"Left out the images in {listed(masks)}, as masks or other annotations."
        warnings.warn(finding, stacklevel=2)
        found.append(Assumption("Left out", finding, "--path-column NAME"))
    return chosen, found


def _required(wanted: str, headings: Collection[str], flag: str, subject: object) -> str:
    if (found := named(wanted, headings)) is None:
        expected = f"Expected one of {list(headings)}" if headings else "It has none"
        raise ValueError(f"There is no column {wanted!r} for {flag} in {subject}. {expected}.")
    return found


def cell(value: object) -> str | None:
    """A label or a group as text. Equal ones are one object."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, float) and (math.isnan(value) or value.is_integer()):
        value = None if math.isnan(value) else int(value)
    if value is None or isinstance(value, list | dict):
        return None
    return sys.intern(unicodedata.normalize("NFC", str(value).strip())) or None


def labels(cells: Sequence[str | None], source: str, names: Sequence[str] = ()) -> Labels:
    """Without `names`, numbers are in their own order and words in that of the alphabet."""
    if names:
        return Labels(cells, names, source)
    found = {x for x in cells if x is not None}
    # Two classes are often written -1 and 1. Otherwise -1 means no label.
    if "-1" in found and found != {"-1", "1"}:
        cells, found = [None if x == "-1" else x for x in cells], found - {"-1"}
    are_numbers = all(re.fullmatch(r"-?[0-9]{1,18}", x) for x in found)
    return Labels(cells, sorted(sorted(found), key=int if are_numbers else str), source)


def groups(names: Sequence[str], cells: Sequence[str | None]) -> dict[str, str]:
    return {name: value for name, value in zip(names, cells, strict=True) if value is not None}
