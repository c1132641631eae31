"""Keeps the images that test a student out of its training.

A student learns its teacher's features of each image by heart, so on those images it would score
nearly as the teacher does.
"""

import dataclasses
import logging

import numpy as np

from keras_ssl.data.internal import FOLDS, fifth
from keras_ssl.runs._inputs import Inputs


@dataclasses.dataclass(frozen=True)
class Withheld:
    """`kind` is `"labelled"`, `"fifth"` for a fifth of those, `"tested"` for a split, or `None`."""

    kind: str | None = None
    rows: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, "int64"))


def withheld_from_student(inputs: Inputs) -> Withheld:
    """Few labelled images are all withheld, so that all can be tested by cross-validation."""
    images, scored = inputs.images, inputs.scored
    if scored is None:
        return Withheld()
    if not scored.is_held_out:
        # A table of labels may name a test split among the data's training images.
        names = set(scored.test_paths)
        rows = np.flatnonzero([path in names for path in images.train_paths])
        return Withheld("tested", rows) if len(rows) else Withheld()
    if images.train_paths:
        labelled, tested = (
            np.flatnonzero([path in chosen for path in images.train_paths])
            for chosen in (set(scored.paths), set(scored.test_paths))
        )
    elif "labels" not in inputs.recipe and images.y_train is not None:
        labelled, tested = np.flatnonzero(images.y_train >= 0), fifth(images.y_train)
    else:
        return Withheld()
    if not len(labelled):
        return Withheld()
    are_few = FOLDS * len(labelled) <= len(images.x_train)
    found = Withheld("labelled", labelled) if are_few else Withheld("fifth", tested)
    logging.getLogger("keras_ssl").info(
        f"There is no test split, so {len(found.rows):,} labelled images are kept from the student "
        "to test it."
    )
    return found
