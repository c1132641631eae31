"""What the name of a file or of a folder says, and questions about a tree of folders."""

import collections
import re
import unicodedata
from collections.abc import Container, Iterable, Mapping

from keras_ssl.data._listing import TEST_NAMES, TRAIN_NAMES

VIEWS_PICTURE = "keras-ssl-views.png"
EXPLORED = ("index.html", "duplicates.csv", "outliers.csv", "to_label.csv", "doubtful_labels.csv")
OF_CONCEPTS = ("encoder.keras", "index.html", "concepts.csv")
OUTPUTS = (EXPLORED, OF_CONCEPTS)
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

# A path, split at its slashes. The top is ().
Folder = tuple[str, ...]
# How many files lie directly in each folder that has any.
Tree = Mapping[Folder, int]


def is_ordinary(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _SYSTEM_NAMES


def is_run(files: Container[str], folder: str = "") -> bool:
    return f"{folder}config.toml" in files and f"{folder}environment.json" in files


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


def folders_of(paths: Iterable[str]) -> list[Folder]:
    """The files of one folder share one tuple."""
    known: dict[str, Folder] = {"": ()}
    parents = (path.rpartition("/")[0] for path in paths)
    return [known.get(x) or known.setdefault(x, tuple(x.split("/"))) for x in parents]


def is_unlabelled(folder: Folder) -> bool:
    return any(part.lower() in UNLABELLED for part in folder)


def level_of(tree: Tree, depth: int) -> dict[str, bool]:
    """The names at this depth, in order, each with whether most of its files lie deeper."""
    lead: collections.Counter[str] = collections.Counter()
    named = set()
    for folder, count in tree.items():
        if len(folder) > depth:
            lead[folder[depth]] += count if len(folder) > depth + 1 else -count
            if not is_unlabelled(folder):
                named.add(folder[depth])
    return {name: lead[name] > 0 for name in sorted(named)}


def wrapping(tree: Tree) -> int:
    """How many folders only wrap all the others, as that of an unpacked archive often does."""
    depth = 0
    while list(level_of(tree, depth).values()) == [True]:
        depth += 1
    return depth


def height(tree: Tree) -> int:
    return max(map(len, tree), default=0)
