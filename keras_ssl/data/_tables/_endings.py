"""Finds a file by the end of its path, in a time that does not grow with the number of files."""

import functools
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from keras_ssl.data._listing import TEST_NAMES

# It starts with a letter, since some scanners number their files after a dot.
_ENDING = re.compile(r"(?<=[^/])\.[a-z]\w{0,5}$")
_IMAGE = re.compile(
    r"\.(jpe?g|jfif|png|webp|bmp|gif|tiff?|p[bgpn]m|hei[cf]|avif|jp2|j2k|dcm|dicom)$", re.IGNORECASE
)
# What is worked out for more namesakes than this is kept.
_FEW = 8

# Most keys have one name, for which a list would double the memory.
_Groups = dict[str, str | list[str]]


class Endings:
    """Case, the kind of slash and a missing file ending make no difference."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_stem = _grouped(names, lambda name: _stem(_parts(name)[-1]))
        self._called: dict[str, Sequence[str]] = {}
        self._divided: dict[str, _Groups] = {}
        self._best: dict[str, str | None] = {}

    def find(self, path: str, is_whole: bool = False) -> str | None:
        """A bare name may lie anywhere, but folders that are named must agree."""
        *folders, end = _parts(path)
        names = self._named(end)
        # Those whose whole name is the end of the path, as when that is from another machine.
        shorter: tuple[str, Sequence[str]] = "", ()
        # No folder is called "/", so it stands for the top.
        for depth, folder in enumerate([*reversed(folders), *["/"] * is_whole], 1):
            if not names:
                break
            groups = self._by_folder(end, names, depth)
            if "/" in groups and not is_whole:
                shorter = f"//{end}", _members(groups, "/")
            names, end = _members(groups, folder), f"{folder}/{end}"
        return self._choice(end, names) if names else self._choice(*shorter)

    def with_zeros(self, number: str) -> str:
        """The stem that a spreadsheet has made this number of, such as "0012" for "12"."""
        stems = _members(self._by_number, number.lstrip("0"))
        return stems[0] if len(stems) == 1 else number

    @functools.cached_property
    def _by_number(self) -> _Groups:
        return _grouped(filter(str.isdigit, self._by_stem), lambda stem: stem.lstrip("0"))

    def _named(self, last: str) -> Sequence[str]:
        if last in self._called:
            return self._called[last]
        names = _members(self._by_stem, last)
        others = _members(self._by_stem, stem) if (stem := _stem(last)) != last else ()
        found = [*names, *(name for name in others if _parts(name)[-1] == last)]
        if len(names) + len(others) > _FEW:
            self._called[last] = found
        return found

    def _by_folder(self, end: str, names: Sequence[str], depth: int) -> _Groups:
        if end in self._divided:
            return self._divided[end]
        groups = _grouped(names, lambda name: ["/", *_parts(name)][-1 - depth])
        if len(names) > _FEW:
            self._divided[end] = groups
        return groups

    def _choice(self, end: str, names: Sequence[str]) -> str | None:
        if len(names) < 2:
            return names[0] if names else None
        if end in self._best:
            return self._best[end]
        groups = _grouped(names, _rank)
        best = groups[max(groups)]
        found = best if isinstance(best, str) else None
        if len(names) > _FEW:
            self._best[end] = found
        return found


def _rank(name: str) -> str:
    """An image goes before its namesakes, and then a training file before a test file."""
    is_training = set(TEST_NAMES).isdisjoint(_parts(name)[:-1])
    return f"{bool(_IMAGE.search(name)):d}{is_training:d}"


def _grouped(names: Iterable[str], key: Callable[[str], str]) -> _Groups:
    groups: _Groups = {}
    for name in names:
        earlier = groups.setdefault(own := key(name), name)
        if isinstance(earlier, list):
            earlier.append(name)
        elif earlier != name:
            groups[own] = [earlier, name]
    return groups


def _members(groups: _Groups, key: str) -> Sequence[str]:
    found = groups.get(key, ())
    return (found,) if isinstance(found, str) else found


def _stem(last: str) -> str:
    return _ENDING.sub("", last)


def _parts(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text).casefold().replace("\\", "/")
    return posixpath.normpath(text).split("/")
