"""Finds the folders that are classes."""

import collections
import unicodedata

from keras_ssl._base.rules import Rule
from keras_ssl.data._config import DataConfig
from keras_ssl.data._layout import _settings, _tree
from keras_ssl.data._layout._leaving_out import Kept
from keras_ssl.data._layout._names import FILLERS, IMAGE_WORDS, SPLIT_WORDS, listed, words
from keras_ssl.data._layout._split_folders import Splits
from keras_ssl.data._layout._tree import Folder, Tree


def depths(kept: Kept, splits: Splits, config: DataConfig) -> dict[Folder, int]:
    """For each folder whose files have a class, which of its parts names that."""
    tree = kept.tree
    if config.class_depth is not None:
        return _at(_checked(config.class_depth, tree, splits, config) - 1, tree)
    if not config.follows(Rule.NAMES):
        return _at(splits.depth + 1 if splits.tests else _tree.wrapping(tree), tree)
    rests: collections.Counter[Folder] = collections.Counter()
    for folder, count in tree.items():
        if splits.of(folder) or not splits.trains:
            rests[tuple(folder[depth] for depth in _telling(folder, kept, splits))] += count
    top = _tree.wrapping(rests)
    found = {
        folder: telling[top]
        for folder in tree
        if len(telling := _telling(folder, kept, splits)) > top and not _tree.is_unlabelled(folder)
    }
    taught = {x[depth] for x, depth in found.items() if splits.of(x) not in splits.tests}
    is_wrapper = all(folder[: depth + 1] in kept.paired for folder, depth in found.items())
    return {} if len(taught) == 1 and (is_wrapper or _says_nothing(*taught)) else found


def name_at(folder: Folder, depth: int) -> str:
    return unicodedata.normalize("NFC", folder[depth])


def _at(depth: int, tree: Tree) -> dict[Folder, int]:
    return {x: depth for x in tree if 0 <= depth < len(x) and not _tree.is_unlabelled(x)}


def _telling(folder: Folder, kept: Kept, splits: Splits) -> list[int]:
    """The depths of the parts that could be a class: no split, and no `images` beside `masks`."""
    depths = [depth for depth in range(len(folder)) if folder[:depth] not in kept.paired]
    if (split := splits.of(folder)) is None:
        return depths
    # An archive that is unpacked into a folder of its name gives `train/train/cat`.
    is_doubled = folder[splits.depth + 1 :][:1] == (split,) and len(folder) > splits.depth + 2
    return [depth for depth in depths if not 0 <= depth - splits.depth <= is_doubled]


def _says_nothing(name: str) -> bool:
    return bool(words(name)) and set(words(name)) <= IMAGE_WORDS | SPLIT_WORDS | FILLERS


def _checked(wanted: int, tree: Tree, splits: Splits, config: DataConfig) -> int:
    most = _tree.height(tree)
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
