"""What is known of each image of a set, however few of them have a label."""

import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from keras_ssl.data._arrays import ImageSet, row_names
from keras_ssl.data._splits import numbered_groups


class Known(NamedTuple):
    """A row for each training image, then for each test image."""

    # -1 for none.
    labels: np.ndarray
    class_names: Sequence[str]
    is_test: np.ndarray
    # An image without a group has a number to itself.
    groups: np.ndarray


def of(images: ImageSet, labelled: ImageSet | None, group_of: Mapping[str, str] | None) -> Known:
    """`labelled` has the labels in place of those of `images`, under the same paths."""
    names = row_names(images)
    is_test = np.arange(len(names)) >= len(images.x_train)
    groups = numbered_groups(names, group_of or {})
    assert groups is not None
    if labelled is None:
        return Known(_labels(images), images.class_names, is_test, groups)
    given = dict(zip(row_names(labelled), _labels(labelled).tolist(), strict=True))
    if others := sorted(given.keys() - set(names)):
        warnings.warn(
            f"{len(others):,} labelled files, such as {others[0]}, are not in the data, so their "
            "labels are not used. Give data that holds them.",
            stacklevel=1,
        )
    labels = np.array([given.get(name, -1) for name in names])
    return Known(
        labels, labelled.class_names, is_test | np.isin(names, labelled.test_paths), groups
    )


def _labels(images: ImageSet) -> np.ndarray:
    splits = (images.x_train, images.y_train), (images.x_test, images.y_test)
    return np.concatenate(
        [np.full(len(x), -1) if y is None else y for x, y in splits if x is not None]
    )
