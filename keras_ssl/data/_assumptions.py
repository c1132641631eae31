"""Puts into words how the pixels of a set are read."""

from collections.abc import Iterable

import numpy as np

from keras_ssl._base import notes
from keras_ssl.data._dataset import Dataset
from keras_ssl.data._images._preprocessing import Preprocessing
from keras_ssl.data._listing import Assumption, Topic


def tell(assumptions: Iterable[Assumption]) -> None:
    for each in assumptions:
        notes.tell(f"{each.finding} [{each.setting}]")


def of_pixels(dataset: Dataset, even_if_plain: bool = False) -> list[Assumption]:
    """Of a set that has been read: its scale and its framing, unless they change nothing."""
    how, facts, found = dataset.preprocessing, dataset.facts, []
    if even_if_plain or (how.max_value and (facts["max_value"] > 0).any()):
        finding = "Pixels have 8 bits, and are used as they are."
        if how.max_value is not None:
            finding = f"Where a file's type does not say what white is, it is {how.max_value:g}."
        elif facts["max_value"].any():
            finding = "Each file's type says what white is. Some have more than 8 bits."
        found.append(Assumption(Topic.SCALE, finding, "--white NUMBER, for floats"))
    if how.pixel_range is not None:
        finding = "On the 0-255 scale, the encoder spreads {:g} to {:g} over its whole range."
        finding = finding.format(*how.pixel_range)
        found.append(Assumption(Topic.RANGE, finding, "--pixel-range LOW HIGH"))
    start = "Each image is scored and embedded at {}x{}".format(*how.shape)
    if not how.cuts_nothing(facts):
        found.append(_framing(how, facts, start))
    elif even_if_plain:
        finding = f"{start}, with nothing left out."
        found.append(Assumption(Topic.FRAMING, finding, "--framing whole|centre"))
    return found


def _framing(how: Preprocessing, facts: np.ndarray, start: str) -> Assumption:
    share = float(np.median(how.share_in_centre(facts)))
    if how.framing == "centre":
        share *= how.crop_fraction**2
        loss = f"{1 - share:.0%} of a typical one" if share < 0.99 else "the edges of some"
        finding = f"{start} by its centre, without {loss}."
        return Assumption(Topic.FRAMING, finding, "--framing whole")
    area, aspect = how.shape[0] * how.shape[1], np.median(facts["width"] / facts["height"])
    sides = (max(4, 4 * round((area * aspect**x) ** 0.5 / 4)) for x in (-1, 1))
    setting = "--framing centre" + " or --image-size {}x{}".format(*sides) * (share < 0.6)
    return Assumption(Topic.FRAMING, f"{start}, whole, and stretched to that shape.", setting)
