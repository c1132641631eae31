"""Finds the splits among folders, and among the names of shards such as `train-0001.tar`."""

import collections
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from keras_ssl._base.rules import Rule
from keras_ssl._base.settings import DataConfig
from keras_ssl.data._layout import _leaving_out, _names, _settings
from keras_ssl.data._layout._names import SPLIT_WORDS, TRAIN_WORDS, Folder, Tree, folded, words
from keras_ssl.data._listing import TEST_NAMES

_ENDING = re.compile(r"(\.tar)?\.\w+$", re.IGNORECASE)
# Hugging Face may put a hash after the numbers.
_NUMBER = re.compile(r"(?<=\D)[-_. ]\d+(-of-\d+(-[0-9a-f]+)?)?$")


class Splits(NamedTuple):
    depth: int = 0
    trains: Sequence[str] = ()
    # The first is the one that is best to score on.
    tests: Sequence[str] = ()

    def of(self, folder: Folder) -> str | None:
        name = folder[self.depth] if len(folder) > self.depth else None
        return name if name in self.trains or name in self.tests else None


def find(tree: Tree, config: DataConfig) -> Splits:
    """With `test_split="none"` too, since the classes lie inside the splits."""
    if config.test_split is not None and not _settings.trains_on_all(config):
        return _around(config.test_split, tree)
    top, knows_all = _names.wrapping(tree), config.follows(Rule.NAMES)
    for depth in range(top, _names.height(tree) if knows_all else top + 1):
        found = _at(tree, depth, knows_all)
        # Among other classes, `train` is a vehicle.
        if found.trains and found.tests and (depth == top or _is_the_rule(found, tree)):
            return found
    return Splits()


def _at(tree: Tree, depth: int, knows_all: bool = True) -> Splits:
    """`seg_train` is a split if it holds folders, or if `seg_test` agrees. `test tube` is none."""
    level = _names.level_of(tree, depth)
    trains = _with_word(level, TRAIN_WORDS)
    tests = [name for name in _with_word(level, TEST_NAMES) if name not in trains]
    agreed = {frozenset(), *(set(map(_subject, trains)) & set(map(_subject, tests)))}

    def is_split(name: str) -> bool:
        return level[name] or (
            _subject(name) in agreed if knows_all else name.lower() in SPLIT_WORDS
        )

    return Splits(depth, list(filter(is_split, trains)), list(filter(is_split, tests)))


def _with_word(names: Iterable[str], wanted: Sequence[str]) -> list[str]:
    said = {name: words(name) for name in names}
    return list(dict.fromkeys(name for word in wanted for name in said if word in said[name]))


def _subject(name: str) -> frozenset[str]:
    return frozenset(words(name)) - SPLIT_WORDS - _names.FILLERS - _names.IMAGE_WORDS


def _is_the_rule(splits: Splits, tree: Tree) -> bool:
    """Whether they lie side by side and hold most files, as in `cat/train` and `cat/test`."""
    first, second = (
        {folder[: splits.depth] for folder in tree if splits.of(folder) in side}
        for side in (splits.trains, splits.tests)
    )
    inside = sum(count for folder, count in tree.items() if splits.of(folder))
    return bool(first & second) and 2 * inside > sum(tree.values())


def _around(wanted: str, tree: Tree) -> Splits:
    """The splits, when the user has named the one to test on."""
    name = folded(wanted).strip("/")
    for depth in range(_names.height(tree)):
        level = _names.level_of(tree, depth)
        named = [x for x in level if folded(x) == name] or _with_word(level, [name])
        if len(named) == 1:
            break
    else:
        choices = find(tree, DataConfig()).tests or [*_names.level_of(tree, _names.wrapping(tree))]
        raise _settings.no_such_split(wanted, choices)
    tests = list(dict.fromkeys([*named, *_at(tree, depth).tests]))
    others = {x: deep for x, deep in level.items() if x not in tests}
    # Beside `holdout/cat`, the folder `cat` is a class and no split.
    alike = [x for x, deep in others.items() if deep or not level[named[0]]]
    found = Splits(depth, _with_word(others, TRAIN_WORDS) or alike, tests)
    if all(found.of(folder) in tests for folder in tree):
        raise _settings.nothing_to_train_on(wanted)
    return found


def of_shards(inside: Mapping[str, Sequence[Folder]], config: DataConfig) -> list[Folder]:
    """The folder of each member, from each shard's path and the folders of its members."""
    parents = {file: tuple(file.split("/")[:-1]) for file in inside}
    added = _added(inside, parents, config) if len(inside) > 1 else {}
    found = []
    for file, folders in inside.items():
        start = (*parents[file], *filter(None, [added.get(file)]))
        whole = {folder: (*start, *folder) for folder in set(folders)}
        found += [whole[folder] for folder in folders]
    return found


def _added(
    inside: Mapping[str, Sequence[Folder]], parents: Mapping[str, Folder], config: DataConfig
) -> dict[str, str]:
    """The shards that stand for a folder, with its name. Others are only parts of one tree."""
    stems = {file: _ENDING.sub("", file.rpartition("/")[2]) for file in inside}
    series = {file: _NUMBER.sub("", stem) for file, stem in stems.items()}

    def called(names: Sequence[str]) -> dict[str, str]:
        return {
            file: name
            for file in inside
            for name in names
            if folded(name) in map(folded, (file.rpartition("/")[2], stems[file], series[file]))
        }

    tree = collections.Counter(parents[file] + x for file in inside for x in inside[file])
    tested = called([config.test_split or ""])
    is_flat = not any(tree)
    if is_flat and config.class_depth and not _by_series(series, tested):
        found = stems
    elif find(tree, DataConfig()).tests:
        found = {}
    elif any(map(_leaving_out.is_mask, series.values())):
        found = series
    else:
        found = _by_series(series, tested)
    unlabelled = {file: x for file in inside for x in words(stems[file]) if x in _names.UNLABELLED}
    return found | unlabelled | called(_settings.to_leave_out(config))


def _by_series(series: Mapping[str, str], tested: Mapping[str, str]) -> dict[str, str]:
    """Nothing, unless some shards are for testing and some are not."""
    said = {
        file: next((word for word in words(name) if word in SPLIT_WORDS), name)
        for file, name in series.items()
    }
    tests = {file: name for file, name in said.items() if name in TEST_NAMES} | dict(tested)
    if not tests or (len(tests) == len(series) and not tested):
        return {}
    has_train = any(name in TRAIN_WORDS for name in said.values())
    return (said if has_train else dict.fromkeys(series, "train")) | tests
