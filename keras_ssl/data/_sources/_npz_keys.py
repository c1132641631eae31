"""Tells from their names which arrays of an `.npz` are images and which are labels."""

import re
from collections.abc import Sequence
from pathlib import Path

from keras_ssl._base.rules import Rule
from keras_ssl.data._config import DataConfig
from keras_ssl.data._layout._names import UNLABELLED, listed
from keras_ssl.data._listing import TEST_NAMES, TRAIN_NAMES

IMAGES, LABELS = "x", "y"
# By split and by role, the name of an array.
Keys = dict[tuple[str, str], str]

_MOST_NAMED = 20
_OWN = {(split, role): f"{role}_{split}" for split in ("train", "test") for role in "xy"}
_ROLES = {IMAGES: "x|images?|imgs?|data|inputs?", LABELS: "y|labels?|targets?"}
_SPLIT = "|".join((*TRAIN_NAMES, *TEST_NAMES, *UNLABELLED))


def parsed(name: str) -> tuple[str, str] | None:
    """The split and the role that a name says. The split may be empty."""
    letters = re.sub(r"[\W_]", "", name).lower()
    for role, words in _ROLES.items():
        if found := re.fullmatch(f"(?:({_SPLIT})(?:set)?)?(?:{words})({_SPLIT})?", letters):
            split = found[1] or found[2] or ""
            return "train" if split in TRAIN_NAMES else split, role
    return None


def chosen(names: Sequence[str], path: Path, config: DataConfig) -> Keys:
    """Our own names, such as `x_train`, are taken whatever else there is."""
    found = {place: name for place, name in _OWN.items() if name in names}
    places: dict[tuple[str, str], list[str]] = {}
    for name in names if config.follows(Rule.NAMES) else ():
        if (place := parsed(name)) and (place[0] or "x_train" not in names):
            places.setdefault((place[0] or "train", place[1]), []).append(name)
    for place, rivals in places.items():
        if len(rivals) > 1 and place not in found:
            what = "images" if place[1] == IMAGES else "labels"
            raise ValueError(
                f"The {what} of {path} could be in {listed(rivals)}. Save it with the one that is "
                f"meant as `{place[1]}_{place[0]}`."
            )
        found.setdefault(place, rivals[0])
    if len(names) == 1 and not found:
        found["train", IMAGES] = names[0]
    needed = {"train", *(split for split, _ in found if split == "test")}
    if any((split, IMAGES) not in found for split in needed):
        raise ValueError(
            f"{path} holds the arrays {list(names[:_MOST_NAMED])}. Expected `x_train`, and "
            "optionally `y_train`, and `x_test` with `y_test`; or names such as `images` and "
            "`labels`, or `train_images` and `train_labels`. Write it with "
            "np.savez(path, x_train=images)."
        )
    return found
