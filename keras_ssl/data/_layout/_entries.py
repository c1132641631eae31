"""Turns the places of files into their splits and their classes."""

import collections
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from keras_ssl._base.rules import Rule
from keras_ssl._base.settings import DataConfig, Targets
from keras_ssl.data._layout import _leaving_out, _names, _settings, _splits
from keras_ssl.data._layout._leaving_out import Kept
from keras_ssl.data._layout._names import FILLERS, IMAGE_WORDS, Folder, Tree, listed, words
from keras_ssl.data._layout._splits import Splits
from keras_ssl.data._listing import TEST_NAMES, Assumption, Entry, Listing, Topic

_NO_CLASS = re.compile(
    r"(no|without)labels?|(un|not|non)(labell?ed|annotated)|to(be)?(label|labell?ed|sort|sorted)"
    r"|un(sorted|classified|categori[sz]ed)"
)
_DATE = re.compile(r"(19|20)\d\d([-_. ]?(0[1-9]|1[0-2])([-_. ]?(0[1-9]|[12]\d|3[01]))?)?")
_FILLERS = {*FILLERS, *IMAGE_WORDS, "photos", "pictures", "files", "yet"}


class Labels(NamedTuple):
    """Those that a container gives its files, in place of the names of their folders."""

    of_files: Sequence[str | None]
    # In the order of their numbers.
    classes: Sequence[str]
    # Such as "the column `label`".
    source: str


def listing(
    names: Sequence[str], folders: Sequence[Folder], config: DataConfig, given: Labels | None = None
) -> Listing:
    """Each name has its folder, which need not be part of the name. Their order is kept."""
    kept = _leaving_out.kept(collections.Counter(folders), config)
    if config.follows(Rule.SIDE_FILES):
        kept, folders = _with_unlabelled(kept, folders)
    splits, told = _splits.find(kept.tree, config), list(kept.assumptions)
    if given is None or config.class_depth is not None:
        depths = _class_depths(kept, splits, config)
        of_folders = {
            folder: unicodedata.normalize("NFC", folder[x]) for folder, x in depths.items()
        }
        dates = sorted(set(of_folders.values()))
        if config.class_depth is None and config.follows(Rule.DATES) and _are_dates(dates):
            finding = f"The folders {listed(dates)} are taken for dates, and not for classes."
            of_folders, level = {}, min(depths.values()) + 1
            told.append(Assumption(Topic.CLASSES, finding, f"--class-depth {level}"))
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
    written = {x: _as_cell(x, config) for x in splits.tests}

    def entry(name: str, split: str | None, label: str | None) -> Entry:
        found = Entry(
            name, spelling.get((split, label)), split in held, written.get(split or "", "")
        )
        return found._replace(unscored=label) if found.is_test and split not in scored else found

    entries = [entry(name, split, label) for name, _, split, label in rows()]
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
    return Listing(entries, [about_splits, about_classes, *told], classes)


def _as_cell(split: str, config: DataConfig) -> str:
    """A table knows fewer names of splits than folders do: `seg_test` is `test` there."""
    if _names.folded(split) == _names.folded(config.test_split or "").strip("/"):
        return config.test_split or ""
    return next((word for word in TEST_NAMES if word in words(split)), split)


def _with_unlabelled(kept: Kept, folders: Sequence[Folder]) -> tuple[Kept, Sequence[Folder]]:
    """Calls each folder such as `no_label` by the name that is known to be no class."""
    names = {
        name for folder in kept.tree for name in folder if name.lower() not in _names.UNLABELLED
    }
    said = {name: "".join(x for x in words(name) if x not in _FILLERS) for name in names}
    found = {name for name in names if _NO_CLASS.fullmatch(said[name])}
    # Bottles may be sorted into `label` and `no_label`.
    if any(re.fullmatch("(with|has)?label", said[name]) for name in names):
        found = {name for name in found if not said[name].endswith("label")}
    if not found:
        return kept, folders
    renamed = {
        old: tuple(_names.UNLABELLED[0] if x in found else x for x in old) for old in kept.tree
    }
    folders = [renamed.get(folder, folder) for folder in folders]
    known = set(renamed.values())
    finding = f"The files in {listed(sorted(found))} are taken to have no class."
    told = [*kept.assumptions, Assumption(Topic.CLASSES, finding, "--labels FILE")]
    return Kept(collections.Counter(x for x in folders if x in known), kept.paired, told), folders


def _class_depths(kept: Kept, splits: Splits, config: DataConfig) -> dict[Folder, int]:
    """For each folder whose files have a class, which of its parts names that."""
    tree = kept.tree
    if config.class_depth is not None:
        return _at(_checked(config.class_depth, tree, splits, config) - 1, tree)
    if not config.follows(Rule.NAMES):
        return _at(splits.depth + 1 if splits.tests else _names.wrapping(tree), tree)
    rests: collections.Counter[Folder] = collections.Counter()
    for folder, count in tree.items():
        if splits.of(folder) or not splits.trains:
            rests[tuple(folder[depth] for depth in _telling(folder, kept, splits))] += count
    top = _names.wrapping(rests)
    found = {
        folder: telling[top]
        for folder in tree
        if len(telling := _telling(folder, kept, splits)) > top and not _names.is_unlabelled(folder)
    }
    taught = {x[depth] for x, depth in found.items() if splits.of(x) not in splits.tests}
    is_wrapper = all(folder[: depth + 1] in kept.paired for folder, depth in found.items())
    return {} if len(taught) == 1 and (is_wrapper or _says_nothing(*taught)) else found


def _at(depth: int, tree: Tree) -> dict[Folder, int]:
    return {x: depth for x in tree if 0 <= depth < len(x) and not _names.is_unlabelled(x)}


def _telling(folder: Folder, kept: Kept, splits: Splits) -> list[int]:
    """The depths of the parts that could be a class: no split, and no `images` beside `masks`."""
    depths = [depth for depth in range(len(folder)) if folder[:depth] not in kept.paired]
    if (split := splits.of(folder)) is None:
        return depths
    # An archive that is unpacked into a folder of its name gives `train/train/cat`.
    is_doubled = folder[splits.depth + 1 :][:1] == (split,) and len(folder) > splits.depth + 2
    return [depth for depth in depths if not 0 <= depth - splits.depth <= is_doubled]


def _are_dates(names: Sequence[str]) -> bool:
    return bool(names) and all(map(_DATE.fullmatch, names))


def _says_nothing(name: str) -> bool:
    return bool(words(name)) and set(words(name)) <= IMAGE_WORDS | _names.SPLIT_WORDS | FILLERS


def _checked(wanted: int, tree: Tree, splits: Splits, config: DataConfig) -> int:
    most = _names.height(tree)
    if not 0 <= wanted <= most:
        raise ValueError(
            f"--class-depth is {wanted}, and the folders of the data are at most {most} deep. "
            f"Expected a level from 1 for the top, or 0 for no classes."
        )
    if splits.tests and wanted == splits.depth + 1 and not _settings.trains_on_all(config):
        raise ValueError(
            f"--class-depth {wanted} names the splits {listed([*splits.trains, *splits.tests])}. "
            "Give the level of the classes, or add --test-split none if these are the classes."
        )
    return wanted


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
        if config.targets is not Targets.CLASSES:
            fitting = [name for name in splits.tests if any(x == name for x, _ in pairs)]
        scored = used = list(fitting if config.test_split is None else splits.tests)[:1]
    return scored, {
        (split, label): known.get(key(label), label)
        for split, label in pairs
        if split in trains or split in used
    }
