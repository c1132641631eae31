"""Removes the folders that the user names, those of masks, and those that a NAS keeps."""

import warnings
from typing import NamedTuple

from keras_ssl._base.rules import Rule
from keras_ssl._base.settings import DataConfig
from keras_ssl.data._config import NoSuchPart
from keras_ssl.data._layout import _masks, _settings
from keras_ssl.data._layout._names import folded, listed
from keras_ssl.data._layout._tree import Folder, Tree
from keras_ssl.data._listing import Assumption, Topic

# The bins, snapshots and previews of Synology, QNAP, NetApp and Apple's file sharing.
_OF_SERVERS = {
    *("#recycle", "#snapshot", "@recycle", "@recently-snapshot", "@transcode", "@__thumb"),
    *("@tmp", "@sharebin", "~snapshot", "network trash folder", "temporary items"),
}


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
    masks, paired = (set(), set()) if _settings.keeps_masks(config) else _masks.find(tree)
    if masks:
        tree, what = _without(tree, masks)
        findings.append(f"Left out {what}, as masks or other annotations.")
        warnings.warn(f"{findings[-1]} To keep them, give --leave-out none.", stacklevel=2)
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
