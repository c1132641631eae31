"""Finds the folders that are splits."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from keras_ssl._base.rules import Rule
from keras_ssl._base.settings import DataConfig
from keras_ssl.data._layout import _settings, _tree
from keras_ssl.data._layout._names import (
    FILLERS,
    IMAGE_WORDS,
    SPLIT_WORDS,
    TRAIN_WORDS,
    folded,
    words,
)
from keras_ssl.data._layout._tree import Folder, Tree
from keras_ssl.data._listing import TEST_NAMES, TRAIN_NAMES

# From each name at one depth to whether it holds folders.
_Level = Mapping[str, bool]
_HINT = re.compile("|".join(sorted(SPLIT_WORDS)), re.IGNORECASE)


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
    top = _tree.wrapping(tree)
    if not config.follows(Rule.NAMES):
        level = _tree.level(tree, top)
        found = Splits(top, _plainly(level, TRAIN_NAMES), _plainly(level, TEST_NAMES))
        return found if found.trains and found.tests else Splits()
    for depth in range(top, _tree.height(tree)):
        found = _at(tree, depth)
        # Among other classes, `train` is a vehicle.
        if found.trains and found.tests and (depth == top or _is_the_rule(found, tree)):
            return found
    return Splits()


def _plainly(level: _Level, names: Sequence[str]) -> list[str]:
    """`seg_train` is a split too, but a class such as `test tube` holds no folders."""
    return [
        top
        for name in names
        for top, holds_folders in level.items()
        if top.lower() == name or (holds_folders and name in re.split(r"[^a-z]+", top.lower()))
    ]


def _at(tree: Tree, depth: int) -> Splits:
    """Folders of files are splits too if their names agree, as `train2017` and `val2017` do."""
    level = {name: deep for name, deep in _tree.level(tree, depth).items() if _HINT.search(name)}
    trains = _with_word(level, TRAIN_WORDS)
    tests = [name for name in _with_word(level, TEST_NAMES) if name not in trains]
    agreed = {frozenset(), *(set(map(_subject, trains)) & set(map(_subject, tests)))}
    sides = ([x for x in side if level[x] or _subject(x) in agreed] for side in (trains, tests))
    return Splits(depth, *sides)


def _with_word(level: _Level, wanted: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(name for word in wanted for name in level if word in words(name)))


def _subject(name: str) -> frozenset[str]:
    return frozenset(words(name)) - SPLIT_WORDS - FILLERS - IMAGE_WORDS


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
    for depth in range(_tree.height(tree)):
        level = _tree.level(tree, depth)
        named = [x for x in level if folded(x) == name] or _with_word(level, [name])
        if len(named) == 1:
            break
    else:
        raise _settings.no_such_split(wanted, _choices(tree))
    tests = list(dict.fromkeys([*named, *_at(tree, depth).tests]))
    others = {x: deep for x, deep in level.items() if x not in tests}
    # Beside `holdout/cat`, the folder `cat` is a class and no split.
    alike = [x for x, deep in others.items() if deep or not level[named[0]]]
    found = Splits(depth, _with_word(others, TRAIN_WORDS) or alike, tests)
    if all(found.of(folder) in tests for folder in tree):
        raise _settings.nothing_to_train_on(wanted)
    return found


def _choices(tree: Tree) -> Sequence[str]:
    return find(tree, DataConfig()).tests or list(_tree.level(tree, _tree.wrapping(tree)))
