"""Questions about a tree of folders."""

import collections
from collections.abc import Mapping

from keras_ssl.data._layout._names import UNLABELLED

# A path, split at its slashes. The top is ().
Folder = tuple[str, ...]
# How many files lie directly in each folder that has any.
Tree = Mapping[Folder, int]


def is_unlabelled(folder: Folder) -> bool:
    return any(part.lower() in UNLABELLED for part in folder)


def level(tree: Tree, depth: int) -> dict[str, bool]:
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
    while list(level(tree, depth).values()) == [True]:
        depth += 1
    return depth


def height(tree: Tree) -> int:
    return max(map(len, tree), default=0)
