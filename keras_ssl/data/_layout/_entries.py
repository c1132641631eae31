"""Turns the places of files into their splits and their classes."""

import collections
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from keras_ssl._base.rules import Rule
from keras_ssl.data._config import DataConfig
from keras_ssl.data._layout import _class_folders, _leaving_out, _settings, _split_folders
from keras_ssl.data._layout._leaving_out import Kept
from keras_ssl.data._layout._names import FILLERS, IMAGE_WORDS, UNLABELLED, listed, words
from keras_ssl.data._layout._split_folders import Splits
from keras_ssl.data._layout._tree import Folder
from keras_ssl.data._listing import Assumption, Entry, Listing, Topic

_NO_CLASS = re.compile(
    r"(no|without)labels?|(un|not|non)(labell?ed|annotated)|to(be)?(label|labell?ed|sort|sorted)"
    r"|un(sorted|classified|categori[sz]ed)"
)
_FILLERS = {*FILLERS, *IMAGE_WORDS, "photos", "pictures", "files", "yet"}


class Labels(NamedTuple):
    """Those that a container gives its files, in place of the names of their folders."""

    of_files: Sequence[str | None]
    # In the order of their numbers.
    classes: Sequence[str]
    # Such as "the column `label`".
    source: str


def folders_of(paths: Iterable[str]) -> list[Folder]:
    """The files of one folder share one tuple."""
    known: dict[str, Folder] = {"": ()}
    parents = (path.rpartition("/")[0] for path in paths)
    return [known.get(x) or known.setdefault(x, tuple(x.split("/"))) for x in parents]


def listing(
    names: Sequence[str], folders: Sequence[Folder], config: DataConfig, given: Labels | None = None
) -> Listing:
    """Each name has its folder, which need not be part of the name. Their order is kept."""
    kept = _leaving_out.kept(collections.Counter(folders), config)
    if config.follows(Rule.SIDE_FILES):
        kept, folders = _with_unlabelled(kept, folders)
    splits = _split_folders.find(kept.tree, config)
    if given is None or config.class_depth is not None:
        depths = _class_folders.depths(kept, splits, config)
        of_folders = {folder: _class_folders.name_at(folder, x) for folder, x in depths.items()}
        labels: Sequence[str | None] = [of_folders.get(folder) for folder in folders]
        given = None
    else:
        labels = given.of_files

    def rows() -> Iterator[tuple[str, Folder, str | None, str | None]]:
        for name, folder, label in zip(names, folders, labels, strict=True):
            if folder in kept.tree:
                yield name, folder, splits.of(folder), label

    pairs = list(dict.fromkeys((split, label) for _, _, split, label in rows() if label))
    scored, spelling = _used(pairs, splits, config, are_folders=given is None)
    held = () if _settings.trains_on_all(config) else splits.tests
    entries = [Entry(name, spelling.get((x, label)), x in held) for name, _, x, label in rows()]
    tested = scored or held
    unused = [name for name in held if name not in tested]
    about_splits = _settings.of_splits(splits.trains if held else (), tested, unused)
    classes = given.classes if given and spelling else ()
    if config.class_depth == 0:
        about_classes = _settings.NO_CLASSES
    elif given:
        about_classes = _settings.of_classes(given.source, classes, "--label-column NAME")
    else:
        levels = (depths[x] + 1 for _, x, split, label in rows() if (split, label) in spelling)
        source = next((f"the folders at level {level}" for level in levels), "the folders")
        found = sorted(set(spelling.values()))
        about_classes = _settings.of_classes(source, found, "--class-depth N, or --labels FILE")
    return Listing(entries, [about_splits, about_classes, *kept.assumptions], classes)


def _with_unlabelled(kept: Kept, folders: Sequence[Folder]) -> tuple[Kept, Sequence[Folder]]:
    """Calls each folder such as `no_label` by the name that is known to be no class."""
    names = {name for folder in kept.tree for name in folder if name.lower() not in UNLABELLED}
    said = {name: "".join(x for x in words(name) if x not in _FILLERS) for name in names}
    found = {name for name in names if _NO_CLASS.fullmatch(said[name])}
    # Bottles may be sorted into `label` and `no_label`.
    if any(re.fullmatch("(with|has)?label", said[name]) for name in names):
        found = {name for name in found if not said[name].endswith("label")}
    if not found:
        return kept, folders
    renamed = {old: tuple(UNLABELLED[0] if x in found else x for x in old) for old in kept.tree}
    folders = [renamed.get(folder, folder) for folder in folders]
    known = set(renamed.values())
    finding = f"The files in {listed(sorted(found))} are taken to have no class."
    told = [*kept.assumptions, Assumption(Topic.CLASSES, finding, "--labels FILE")]
    return Kept(collections.Counter(x for x in folders if x in known), kept.paired, told), folders


def _used(
    pairs: list[tuple[str | None, str]], splits: Splits, config: DataConfig, are_folders: bool
) -> tuple[Sequence[str], dict[tuple[str | None, str | None], str]]:
    """The split to score on, if any, and the class of each pair of split and label that counts."""
    if not splits.tests:
        return (), {pair: pair[1] for pair in pairs}
    # The folders `train/Cat` and `test/cat` are one class.
    key = str.casefold if are_folders else str
    # Beside the splits, a folder such as `extra` is no class.
    trains = [*splits.trains, *[None] * (not splits.trains or not are_folders)]
    known = {key(label): label for name in trains for split, label in pairs if split == name}
    sharing = {split for split, label in pairs if key(label) in known}
    fitting = [name for name in splits.tests if name in sharing]
    if _settings.trains_on_all(config):
        # With `class_depth`, the splits themselves may be the classes.
        scored, used = [], splits.tests if config.class_depth else fitting
    else:
        scored = used = list(fitting if config.test_split is None else splits.tests)[:1]
    return scored, {
        (split, label): known.get(key(label), label)
        for split, label in pairs
        if split in trains or split in used
    }
