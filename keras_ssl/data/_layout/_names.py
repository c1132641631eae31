"""What the name of a file or of a folder says."""

import re
import unicodedata
from collections.abc import Collection, Iterable

from keras_ssl.data._listing import TEST_NAMES, TRAIN_NAMES

VIEWS_PICTURE = "keras-ssl-views.png"
EXPLORED = ("index.html", "duplicates.csv", "outliers.csv", "to_label.csv", "doubtful_labels.csv")
UNLABELLED = ("unlabeled", "unlabelled")
TRAIN_WORDS = (*TRAIN_NAMES, "trainval")
SPLIT_WORDS = frozenset((*TRAIN_WORDS, *TEST_NAMES))
IMAGE_WORDS = frozenset(("image", "images", "img", "imgs"))
# These add nothing to a name such as `JPEGImages` or `test_set`.
FILLERS = frozenset(("set", "data", "dataset", "split", "jpeg", "jpg", "png"))

_SYSTEM_NAMES = {
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "icon\r", "@eadir", "$recycle.bin"),
    *("system volume information", "lost+found", "__pycache__", VIEWS_PICTURE),
}
_HUMPS = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_GLUED = re.compile(r"(?<![a-z])(train|test|val|valid)(?=(set|data|images)(?![a-z]))")
_MOST_LISTED = 6


def is_ordinary(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _SYSTEM_NAMES


def is_run(files: Collection[str]) -> bool:
    return "config.toml" in files and "environment.json" in files


def without_explored(files: Collection[str]) -> Collection[str]:
    """Of one folder's files. What `explore` wrote there is no broken image."""
    return set(files) - set(EXPLORED) if all(x in files for x in EXPLORED[:3]) else files


def in_order(name: str) -> str:
    """A key that sorts paths folder by folder."""
    return name.replace("/", "\0")


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def words(name: str) -> list[str]:
    """In lower case and without digits, so `TrainSet_2017` gives `train` and `set`."""
    return re.findall(r"[^\W\d_]+", _GLUED.sub(r"\1 ", _HUMPS.sub(" ", name).lower()))


def listed(names: Iterable[str]) -> str:
    """The first few, for a sentence."""
    shown = [f"`{name}`" for name in names]
    if len(shown) > _MOST_LISTED:
        shown[_MOST_LISTED - 1 :] = [f"{len(shown) - _MOST_LISTED + 1:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
