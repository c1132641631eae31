"""Tells folders of masks and other annotations from classes that have such names."""

import collections
import re
import warnings
from collections.abc import Collection

from keras_ssl.data._layout._names import FILLERS, IMAGE_WORDS, SPLIT_WORDS, TRAIN_WORDS, words
from keras_ssl.data._layout._tree import Folder, Tree
from keras_ssl.data._listing import TEST_NAMES

# No class is called just this.
_SURE = {"annotation", "annotations", "segmentation", "segmentations", "truth", "groundtruth"}
_MASKS = {*_SURE, "mask", "masks", "label", "labels", "gt", "gts", "seg", "segs", "ann", "trimaps"}
_IMAGES = {
    *IMAGE_WORDS,
    *("photos", "pictures", "frames", "input", "inputs", "rgb", "raw", "original", "originals"),
    *("scans", "xrays", "cxr", "slices", "volumes", "tiles", "patches", "data"),
}
# As in `imagesTr`, `leftImg8bit`, `ground_truth` and `SegmentationClass`.
_FILLERS = {*FILLERS, "tr", "ts", "left", "bit", "ground", "class", "object"}
_NEGATIONS = {"no", "not", "non", "with", "without"}
_HINT = re.compile("|".join(sorted(_MASKS)), re.IGNORECASE)
# Among more folders than this, `frames` and `masks` are two kinds of goods.
_MOST_OTHERS = 3


def is_mask(name: str) -> bool:
    """Whether it says nothing else, as `masks` and `train_gt` do."""
    return _is_just(name, _MASKS)


def find(tree: Tree) -> tuple[set[Folder], set[Folder]]:
    """The folders of masks, and the parents whose other folders are therefore no classes."""
    parents = {x[:depth] for x in tree for depth, name in enumerate(x) if _HINT.search(name)}
    children: dict[Folder, collections.Counter[str]] = {x: collections.Counter() for x in parents}
    for folder, count in tree.items():
        for depth, name in enumerate(folder):
            if folder[:depth] in parents:
                children[folder[:depth]][name] += count
    masks, paired = set(), set()
    for parent, sizes in children.items():
        names = _beside_images(sizes)
        paired.update([parent] * bool(names))
        names |= _by_name(sizes, tree.get(parent, 0))
        if not names:
            _warn_if_doubtful(sizes)
        masks |= {(*parent, name) for name in names}
    return masks, paired


def _beside_images(names: Collection[str]) -> set[str]:
    named = {name for name in names if _MASKS.intersection(words(name))}
    if any(_NEGATIONS.intersection(words(name)) for name in named):
        return set()
    others = [name for name in names if name not in named]
    subjects = {_subject(x) for x in others if {*_IMAGES, *SPLIT_WORDS}.intersection(words(x))}
    # Such as `train_masks` beside `train`, or `lung_masks` beside `lung_images`.
    found = {name for name in named if _subject(name) and _subject(name) in subjects}
    images = sum(_is_just(name, _IMAGES) for name in others)
    if images and len(others) - images <= _MOST_OTHERS:
        # VOC keeps its lists of files there.
        return named | {name for name in others if named and name.lower() == "imagesets"}
    return found


def _by_name(sizes: collections.Counter[str], loose: int) -> set[str]:
    """`loose` counts the files that lie beside these folders."""
    found = {name for name in sizes if _is_just(name, _SURE)}
    plain = {name for name in sizes if is_mask(name)}
    splits = {x for name in sizes.keys() - plain if _is_split(name) for x in words(name)}
    if splits.intersection(TRAIN_WORDS) and splits.intersection(TEST_NAMES):
        return plain
    if sizes.keys() == plain:
        return plain if 2 * loose >= sizes.total() else set()
    return found


def _warn_if_doubtful(names: Collection[str]) -> None:
    if len(names) == 2 and sum("mask" in name.lower() for name in names) == 1:
        for name in (name for name in names if name.lower() == "masks"):
            warnings.warn(
                f"The folder `{name}` is read as images. If it holds the masks of the folder "
                f"beside it, give --leave-out {name}.",
                stacklevel=2,
            )


def _is_just(name: str, kinds: set[str]) -> bool:
    found = set(words(name))
    return bool(found & kinds) and found <= kinds | _FILLERS | SPLIT_WORDS


def _is_split(name: str) -> bool:
    return _subject(name) <= SPLIT_WORDS


def _subject(name: str) -> frozenset[str]:
    return frozenset(words(name)) - _MASKS - _IMAGES - _FILLERS
