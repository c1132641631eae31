"""What a heading says of its column, and a cell of its split."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from keras_ssl.data._layout._names import words
from keras_ssl.data._listing import TEST_NAMES, TRAIN_NAMES

# In the order of precedence.
LABELS = ("label", "labels", "class", "classname", "classlabel")
# These often head something else, so they count only without a rival.
PERHAPS_LABELS = ("category", "target")
SPLITS = ("split", "set", "subset", "partition")

_PATH = re.compile(r"(?=.)(image|img|photo|picture)?(file)?(path|name)?")
_PERHAPS_PATH = re.compile(r"(image|img|photo|picture|file)?id|images|files|paths")
# What pandas writes above its row numbers.
_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
_LABEL_WORDS = {
    *("label", "labels", "class", "classes", "category", "target", "y"),
    *("species", "breed", "diagnosis", "dx", "finding", "grade", "truth", "gt"),
}
_ASIDE_WORDS = {
    *("id", "index", "patient", "subject", "group", "fold"),
    *("date", "note", "notes", "comment", "comments", "width", "height"),
}


def plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", heading)).casefold()


def places_of(name: str | None, headings: Sequence[str], by_number: bool = True) -> list[int]:
    """The columns that a user means by a heading, or else by a number from 1."""
    if not (name := (name or "").strip()):
        return []
    exact = [i for i, x in enumerate(headings) if x == name]
    alike = [i for i, x in enumerate(headings) if plain(x) == plain(name) != ""]
    return exact or alike or [i for i in range(len(headings)) if by_number and str(i + 1) == name]


def of_splits(headings: Sequence[str]) -> list[int]:
    names = list(map(plain, headings))
    return [names.index(name) for name in SPLITS if name in names]


def column_named(name: str, headings: Sequence[str], flag: str, where: object) -> int:
    places = places_of(name, headings)
    if len(places) > 1:
        raise ValueError(
            f"{len(places)} columns of {where} have the heading {name!r}. Give {flag} the number "
            f"of one: {' or '.join(str(i + 1) for i in places)}."
        )
    if not places:
        raise no_column(name, headings, flag, where)
    return places[0]


def no_column(name: str, headings: Sequence[str], flag: str, where: object) -> ValueError:
    return ValueError(
        f"There is no column {name!r} in {where}. Expected one of the headings "
        f"{listed(headings, 40)} for {flag}."
    )


def listed(texts: Sequence[str], most: int = 10) -> str:
    shown = ", ".join(repr(text[:60]) for text in texts[:most])
    return shown + (f" and {len(texts) - most} more" if len(texts) > most else "")


def path_hint(heading: str) -> int:
    """2 for a heading of paths, 1 for one that may be, -1 for row numbers, and otherwise 0."""
    if (text := plain(heading)) == "index" or is_unnamed(heading):
        return -1
    return 2 if _PATH.fullmatch(text) else int(bool(_PERHAPS_PATH.fullmatch(text)))


def is_unnamed(heading: str) -> bool:
    return bool(_UNNAMED.fullmatch(heading))


def is_label_like(heading: str) -> bool:
    return not _LABEL_WORDS.isdisjoint(words(heading))


def is_aside(heading: str) -> bool:
    """Whether it is about the image's source or its row, and so hardly about its class."""
    return not _ASIDE_WORDS.isdisjoint(words(heading)) and not is_label_like(heading)


def split_of(cell: str) -> str | None:
    """`val2017` and `PublicTest` are test splits, but `train_val` and `test tube` are unclear."""
    kinds = set(words(cell)) - {"set", "split", "data", "public", "private"}
    return kinds.pop() if len(kinds) == 1 and kinds <= {*TRAIN_NAMES, *TEST_NAMES} else None


def are_splits(cells: Iterable[str]) -> bool:
    """Whether they name a training split and a test split, and nothing else."""
    kinds = set(map(split_of, cells))
    return None not in kinds and not (kinds.isdisjoint(TRAIN_NAMES) or kinds.isdisjoint(TEST_NAMES))
