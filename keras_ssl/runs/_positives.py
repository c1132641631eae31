"""The groups whose images stand in for each other in training."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from keras_ssl._recipes import catalog
from keras_ssl._recipes.resolving import Recipe
from keras_ssl.data.internal import numbered_groups


def numbered(recipe: Recipe, paths: Sequence[str], group_of: Mapping[str, str]) -> np.ndarray:
    """A file without a group is a group of its own."""
    column, method = recipe["positives_column"], recipe["method"]["type"]
    kind = catalog.kind("method", method)
    if kind.num_views < 2 or recipe["freeze_backbone"]:
        subject = (
            "a frozen backbone's views are computed once"
            if kind.num_views > 1
            else f"{method!r} compares no views"
        )
        raise ValueError(f"--positives-column pairs images as views, and {subject}. Leave it out.")
    groups = numbered_groups(paths, group_of)
    assert groups is not None
    sizes = np.bincount(groups)
    if len(sizes) < 2 or sizes.max() < 2:
        raise ValueError(
            f"The column {column!r} puts {len(paths):,} training images in {len(sizes):,} groups. "
            "Expected several groups, and some with several images, for --positives-column."
        )
    logging.getLogger("keras_ssl").info(
        f"Views come from two images of one {column!r}, of which there are {np.sum(sizes > 1):,}. "
        f"{np.sum(sizes == 1):,} images have no partner, and give both views themselves."
    )
    return groups
