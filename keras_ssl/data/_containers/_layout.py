"""The classes and the splits that the places of files imply."""

import re
import unicodedata
from collections.abc import Sequence

from keras_ssl.data._listing import TEST_NAMES, TRAIN_NAMES, Entry, Listing
from keras_ssl.data._origin import Origin

VIEWS_PICTURE = "keras-ssl-views.png"
_NO_CLASS = ("unlabeled", "unlabelled")
_SYSTEM_NAMES = {
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "icon\r", "@eadir", "$recycle.bin"),
    *("system volume information", "lost+found", "__pycache__", VIEWS_PICTURE),
}


Paths = list[tuple[str, ...]]


def listing(paths: Paths, origin: Origin) -> Listing:
    """`paths` are sorted, and split at their slashes."""
    return Listing(_entries(paths))


def _entries(paths: Paths) -> list[Entry]:
    sorted_out = [parts for parts in paths if not _is_unlabelled(parts)]
    depth = 0
    # An unpacked archive often wraps everything in one more folder.
    while len(tops := _folders(sorted_out, depth)) == 1 and _holds_folders(paths, depth, *tops):
        depth += 1
    trains, tests = (_splits(paths, depth, tops, names) for names in (TRAIN_NAMES, TEST_NAMES))
    # Among other classes, `train` is a vehicle.
    if not (trains and tests):
        return [Entry("/".join(parts), _class(parts, depth)) for parts in paths]
    classes: dict[str, dict[str, str]] = {top: {} for top in tops}
    for parts in sorted_out:
        if label := _class(parts, depth + 1):
            classes[parts[depth]][label.casefold()] = label
    known = {key: label for top in trains for key, label in classes[top].items()}
    # No test folder is trained on. The first that has the training classes is scored on.
    scored = [top for top in tests if classes[top].keys() & known.keys()][:1]
    found = []
    for parts in paths:
        top = parts[depth] if len(parts) > depth else ""
        label = _class(parts, depth + 1) if top in (*trains, *scored) else None
        found.append(
            Entry("/".join(parts), label and known.get(label.casefold(), label), top in tests)
        )
    return found


def _folders(paths: Paths, depth: int) -> list[str]:
    return sorted({parts[depth] for parts in paths if len(parts) > depth + 1})


def _holds_folders(paths: Paths, depth: int, name: str) -> bool:
    """Whether most of this folder's files lie deeper, so that it is more a wrapper than a class."""
    deeper = [len(p) > depth + 2 for p in paths if len(p) > depth + 1 and p[depth] == name]
    return 2 * sum(deeper) > len(deeper)


def _splits(paths: Paths, depth: int, tops: list[str], names: Sequence[str]) -> list[str]:
    """`seg_train` is a split too, but a class such as `test tube` holds no folders."""
    return [
        top
        for name in names
        for top in tops
        if top.lower() == name
        or (name in re.split(r"[^a-z]+", top.lower()) and _holds_folders(paths, depth, top))
    ]


def _is_unlabelled(parts: tuple[str, ...]) -> bool:
    return any(folder.lower() in _NO_CLASS for folder in parts[:-1])


def _class(parts: tuple[str, ...], depth: int) -> str | None:
    if len(parts) < depth + 2 or _is_unlabelled(parts):
        return None
    return unicodedata.normalize("NFC", parts[depth])


def is_ordinary(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _SYSTEM_NAMES
