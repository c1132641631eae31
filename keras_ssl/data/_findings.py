"""Puts into words how a set of images was read."""

import logging
import warnings
from collections.abc import Iterable, Mapping

import numpy as np

from keras_ssl.data._arrays import ImageSet
from keras_ssl.data._cache import StoredImages
from keras_ssl.data._images._preprocessing import Preprocessing, share_in_centre
from keras_ssl.data._listing import Assumption

_MOST_NAMED = 20


def tell(assumptions: Iterable[Assumption]) -> None:
    for each in assumptions:
        logging.getLogger("keras_ssl").info(f"{each.finding} [{each.setting}]")


def warn_of(images: ImageSet, rendering: Preprocessing) -> None:
    if images.skipped:
        count = len(images.skipped)
        warnings.warn(f"Skipped {count} unreadable files: {_named(images.skipped)}", stacklevel=2)
    splits = [x for x in (images.x_train, images.x_test) if isinstance(x, StoredImages)]
    whites = np.concatenate([[0], *(x.whites for x in splits)])
    found, white = np.unique(whites[whites > 0]).tolist(), rendering.fixed_white
    if white is None and len(found) > 1:
        warnings.warn(
            "Each file of floats is scaled by its own values, and these take white to be "
            f"{' or '.join(map(str, found))}. If they share a scale, give it with `white` or "
            f"--white, such as {found[-1]}.",
            stacklevel=2,
        )
    # The classes of white are 255 times apart.
    elif white is not None and found and not white / 100 < found[-1] < white * 100:
        warnings.warn(
            f"Floats are read with white at {white:g}, and these files look as if theirs were "
            f"{found[-1]}. If so, give that with `white` or --white.",
            stacklevel=2,
        )


def of_framing(rendering: Preprocessing, sample: np.ndarray) -> Assumption:
    height, width, _ = rendering.shape
    share = float(np.median(share_in_centre(sample, (height, width))))
    start = f"Each image is scored and embedded at {height}x{width}"
    if fits_frame(rendering, sample):
        return Assumption("Framing", f"{start}, with nothing left out.", "--framing centre|whole")
    if rendering.framing == "centre":
        loss = f"{1 - share:.0%} of a typical one" if share < 0.99 else "the edges of some"
        return Assumption("Framing", f"{start} by its centre, without {loss}.", "--framing whole")
    aspect = np.median(sample[:, 1] / sample[:, 0])
    sides = (max(4, 4 * round((height * width * aspect**x) ** 0.5 / 4)) for x in (-1, 1))
    setting = "--framing centre" + " or --image-size {}x{}".format(*sides) * (share < 0.8)
    return Assumption("Framing", f"{start}, whole, and stretched to that shape.", setting)


def fits_frame(rendering: Preprocessing, sample: np.ndarray) -> bool:
    return bool((share_in_centre(sample, rendering.shape[:2]) > 0.99).all())


def of_white(rendering: Preprocessing, sample: np.ndarray) -> Assumption:
    if rendering.white == "auto":
        finding = (
            f"The model does not record what white is, so these files' own is taken, "
            f"{sample[:, 3].max():g}. Another folder may get another."
        )
    elif rendering.white is not None:
        finding = f"Where a file's type does not say what white is, it is {rendering.white:g}."
    elif sample[:, 3].any():
        finding = "Each file's type says what white is. Some have more than 8 bits."
    else:
        finding = "Pixels have 8 bits, and are used as they are."
    return Assumption("Scale", finding, "--white NUMBER, for floats")


def _named(skipped: Mapping[str, str]) -> str:
    named = [f"{name} ({reason})" for name, reason in list(skipped.items())[:_MOST_NAMED]]
    more = f", and {len(skipped) - _MOST_NAMED} more; `keras-ssl inspect` lists all"
    return ", ".join(named) + (more if len(skipped) > _MOST_NAMED else "")
