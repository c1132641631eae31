"""Removes the folders that the user names, those that a NAS keeps, and those of masks."""

import collections
from collections.abc import Collection
from typing import NamedTuple

from keras_ssl._base import notes
from keras_ssl._base.rules import Rule
from keras_ssl._base.settings import DataConfig, Targets
from keras_ssl.data._layout import _names, _settings
from keras_ssl.data._layout._names import SPLIT_WORDS, Folder, Tree, folded, listed, words
from keras_ssl.data._listing import TEST_NAMES, Assumption, NoSuchPart, Topic

# The bins, snapshots and previews of Synology, QNAP, NetApp and Apple's file sharing.
_OF_SERVERS = {
    *("#recycle", "#snapshot", "@recycle", "@recently-snapshot", "@transcode", "@__thumb"),
    *("@tmp", "@sharebin", "~snapshot", "network trash folder", "temporary items"),
}
# No class is called just this.
_SURE = {"annotation", "annotations", "segmentation", "segmentations", "truth", "groundtruth"}
_MASKS = {*_SURE, "mask", "masks", "label", "labels", "gt", "gts", "seg", "segs", "ann", "trimaps"}
_IMAGES = {
    *_names.IMAGE_WORDS,
    *("photos", "pictures", "frames", "input", "inputs", "rgb", "raw", "original", "originals"),
    *("scans", "xrays", "cxr", "slices", "volumes", "tiles", "patches", "data"),
}
# As in `imagesTr`, `leftImg8bit`, `ground_truth` and `SegmentationClass`.
_FILLERS = {*_names.FILLERS, "tr", "ts", "left", "bit", "ground", "class", "object"}
_NEGATIONS = {"no", "not", "non", "with", "without"}
# Among more folders than this, `frames` and `masks` are two kinds of goods.
_MOST_OTHERS = 3


class Kept(NamedTuple):
    tree: Tree
    # The folders that hold one of images beside one of masks.
    paired: set[Folder]
    assumptions: list[Assumption]


def kept(tree: Tree, config: DataConfig) -> Kept:
    findings = []
    if names := _settings.to_leave_out(config):
        tree, what = _without(tree, {x for name in names for x in _called(name, tree)})
        findings.append(f"Left out {what}, as was asked.")
        if not tree:
            raise ValueError(f"Without {listed(names)}, no file is left. Give --leave-out fewer.")
    bins = {x[: i + 1] for x in tree for i, name in enumerate(x) if name.lower() in _OF_SERVERS}
    if bins and _settings.leaves_out(Rule.SIDE_FILES, config):
        tree, what = _without(tree, bins)
        findings.append(f"Left out {what}, as a file server's own.")
    masks, paired = (set(), set()) if _settings.keeps_masks(config) else _masks(tree)
    if masks:
        tree, what = _without(tree, masks)
        findings.append(f"Left out {what}, as masks or other annotations.")
        if config.targets is not Targets.CONDITIONS:
            notes.warn(f"{findings[-1]} To keep them, give --leave-out none.")
    return Kept(
        tree, paired, [Assumption(Topic.LEFT_OUT, x, _settings.LEAVE_OUT) for x in findings]
    )


def _called(name: str, tree: Tree) -> set[Folder]:
    """The folders whose paths end with this name, which may have slashes."""
    wanted = folded(name).replace("\\", "/").removeprefix("./").strip("/").split("/")
    found = {
        folder[:end]
        for folder in tree
        for end in range(len(wanted), len(folder) + 1)
        if list(map(folded, folder[end - len(wanted) : end])) == wanted
    }
    if not found:
        places = sorted({(depth, part) for folder in tree for depth, part in enumerate(folder)})
        known = listed(dict.fromkeys(part for _, part in places)) or "no folders"
        raise NoSuchPart(
            "leave_out", f"There is no folder {name!r} for --leave-out. The data has {known}."
        )
    return found


def _without(tree: Tree, gone: set[Folder]) -> tuple[Tree, str]:
    """The rest, and words for what went."""
    rest = {
        folder: count
        for folder, count in tree.items()
        if not any(folder[: depth + 1] in gone for depth in range(len(folder)))
    }
    count = sum(tree.values()) - sum(rest.values())
    return rest, f"{count:,} file{'s' * (count != 1)} in {listed(map('/'.join, sorted(gone)))}"


def is_mask(name: str) -> bool:
    """Whether it says nothing else, as `masks` and `train_gt` do."""
    return _is_just(name, _MASKS)


def _masks(tree: Tree) -> tuple[set[Folder], set[Folder]]:
    """The folders of masks, and the parents whose other folders are therefore no classes."""
    children = collections.defaultdict[Folder, collections.Counter[str]](collections.Counter)
    for folder, count in tree.items():
        for depth, name in enumerate(folder):
            children[folder[:depth]][name] += count
    masks, paired = set(), set()
    for parent, sizes in children.items():
        if not (named := {name for name in sizes if _MASKS.intersection(words(name))}):
            continue
        if found := _beside_images(named, sizes.keys() - named):
            paired.add(parent)
        found |= _by_name(sizes, tree.get(parent, 0))
        alike = [name for name in sizes if "mask" in name.lower()]
        if not found and len(sizes) == 2 and list(map(folded, alike)) == ["masks"]:
            notes.warn(
                f"The folder `{alike[0]}` is read as images. If it holds the masks of the folder "
                f"beside it, give --leave-out {alike[0]}."
            )
        masks |= {(*parent, name) for name in found}
    return masks, paired


def _beside_images(named: set[str], others: Collection[str]) -> set[str]:
    if any(_NEGATIONS.intersection(words(name)) for name in named):
        return set()
    images = sum(_is_just(name, _IMAGES) for name in others)
    if images and len(others) - images <= _MOST_OTHERS:
        # VOC keeps its lists of files there.
        return named | {name for name in others if name.lower() == "imagesets"}
    subjects = {_subject(x) for x in others if {*_IMAGES, *SPLIT_WORDS}.intersection(words(x))}
    # Such as `train_masks` beside `train`, or `lung_masks` beside `lung_images`.
    return {name for name in named if _subject(name) and _subject(name) in subjects}


def _by_name(sizes: collections.Counter[str], loose: int) -> set[str]:
    """`loose` counts the files that lie beside these folders."""
    plain = set(filter(is_mask, sizes))
    if sizes.keys() == plain:
        return plain if 2 * loose >= sizes.total() else set()
    splits = {x for y in sizes.keys() - plain if _subject(y) <= SPLIT_WORDS for x in words(y)}
    if splits.intersection(_names.TRAIN_WORDS) and splits.intersection(TEST_NAMES):
        return plain
    return {name for name in plain if _is_just(name, _SURE)}


def _is_just(name: str, kinds: set[str]) -> bool:
    found = set(words(name))
    return bool(found & kinds) and found <= kinds | _FILLERS | SPLIT_WORDS


def _subject(name: str) -> frozenset[str]:
    return frozenset(words(name)) - _MASKS - _IMAGES - _FILLERS
