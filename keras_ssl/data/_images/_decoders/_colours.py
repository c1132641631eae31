"""Shows a picture as a viewer does: in sRGB, and on a background where it is transparent."""

import functools
import io
from typing import Any

import numpy as np
from PIL import Image, ImageCms

from keras_ssl._base.rules import Rule
from keras_ssl.data._images import _scale
from keras_ssl.data._images._preprocessing import Preprocessing

# Ink above this share of white would hardly show on white.
_LIGHT = 0.6


def in_srgb(x: np.ndarray, profile: Any, preprocessing: Preprocessing) -> np.ndarray:
    """Converts RGB of 8 or 16 bits from its ICC profile. A fourth band stays as it is."""
    is_rgb = x.shape[2] in (3, 4) and x.dtype in (np.uint8, np.uint16)
    if not is_rgb or not (transform := to_srgb(profile, "RGB", preprocessing)):
        return x
    rgb = np.ascontiguousarray(x[..., :3])
    if x.dtype == np.uint8:
        rgb = np.asarray(transform.apply(Image.fromarray(rgb)))
    else:
        # Pillow has no colours of 16 bits.
        import imagecodecs

        srgb = transform.output_profile.tobytes()
        rgb = imagecodecs.cms_transform(rgb, profile, srgb, colorspace="rgb", outcolorspace="rgb")
    return rgb if x.shape[2] == 3 else np.dstack([rgb, x[..., 3]])


def to_srgb(
    profile: Any, mode: str, preprocessing: Preprocessing
) -> ImageCms.ImageCmsTransform | None:
    """`None` if there is nothing to convert."""
    is_wanted = isinstance(profile, bytes) and preprocessing.follows(Rule.PROFILES)
    return _transform(profile, mode) if is_wanted else None


@functools.lru_cache(16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:  # Broken metadata is no reason to lose the picture.
        return None
    if mode != "RGB":
        return transform
    # sRGB goes by many names, so it is known by what it does.
    cube = (np.indices((6, 6, 6)).T * 51).reshape(1, -1, 3)
    found = np.asarray(transform.apply(Image.fromarray(cube.astype("uint8"))))
    return transform if np.abs(found - cube).mean() > 0.5 else None


def without_alpha(x: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    """For formats whose second or fourth band is always alpha. It stays if it has a channel."""
    if x.shape[2] not in (2, 4) or preprocessing.channels == x.shape[2]:
        return x
    if preprocessing.follows(Rule.ALPHA):
        return _on_background(x)
    colour, alpha = x[..., :-1], x[..., -1:]
    if x.dtype != np.uint8 or (colour != colour[0, 0]).any() or (alpha == alpha[0, 0]).all():
        return colour
    # Without the rule, only a drawing in one ink gets a background.
    share, paper = alpha / np.float32(255), 255 if colour[0, 0].mean() < 128 else 0
    return (share * colour + (1 - share) * paper).round().astype("uint8")


def without_doubtful_alpha(
    x: np.ndarray, preprocessing: Preprocessing, is_premultiplied: bool = False
) -> np.ndarray:
    """Some writers call any second or fourth band alpha, so one that varies like data is kept."""
    if x.shape[2] not in (2, 4) or preprocessing.channels == x.shape[2]:
        return x
    last = x[..., -1]
    is_spare = np.mean((last == last.max()) | (last == 0)) > 0.9
    if preprocessing.follows(Rule.ALPHA) and last.min() < last.max():
        seen, hidden = _sample(x, last > 0), _sample(x, last == 0)
        is_mask = is_spare and 2 * np.sum(seen[:, -1] == _opaque(last)) > len(seen)
        if is_mask or (_is_flat(seen, is_premultiplied) and _is_flat(hidden, False)):
            # Deep measurements may fill little of their type, and a background must not widen them.
            values = np.unique(np.nan_to_num(seen[:, :-1]))
            return _on_background(x, is_premultiplied, values[-1] if len(values) > 256 else None)
        is_spare = False
    return x[..., :-1] if preprocessing.channels is not None or is_spare else x


def _on_background(
    x: np.ndarray, is_premultiplied: bool = False, paper: float | None = None
) -> np.ndarray:
    """By default on white, or on black if nearly all that shows is light."""
    colour, alpha = x[..., :-1], x[..., -1:]
    opaque = _opaque(alpha)
    # An alpha that hides everything was never filled in.
    if alpha.min() >= opaque or not alpha.max() > 0:
        return colour
    if paper is None:
        seen = np.nan_to_num(_sample(x, alpha[..., 0] > 0).astype("float64"))
        weights = seen[:, -1] / opaque
        tones = seen[:, :-1].mean(1) / (weights if is_premultiplied else 1)
        is_typed = x.dtype.kind in "iu" and x.itemsize <= 2
        white = np.iinfo(x.dtype).max if is_typed else _scale.max_value_of(colour)
        paper = 0 if np.average(tones > _LIGHT * white, weights=weights) > 0.9 else white
    if x.dtype == np.uint8 and not is_premultiplied:
        # Pillow is many times quicker.
        picture = Image.fromarray(x)
        ground = Image.new(picture.mode[:-1], picture.size, (int(paper),) * colour.shape[2])
        ground.paste(picture, mask=picture)
        return np.atleast_3d(np.asarray(ground))
    share = np.clip(alpha / np.float32(opaque), 0, 1)
    found = (colour if is_premultiplied else share * colour) + (1 - share) * paper
    if x.dtype.kind in "iu":
        found = np.minimum(found.round(), np.iinfo(x.dtype).max)
    return found.astype(x.dtype)


def _opaque(alpha: np.ndarray) -> int:
    """A deep file's alpha may have fewer bits than its type."""
    if alpha.dtype.kind == "f":
        return _scale.max_value_of(alpha)
    peak = int(alpha.max())
    return peak if peak in (2**12 - 1, 2**15 - 1) else 255 if peak <= 255 else max(peak, 65535)


def _sample(x: np.ndarray, where: np.ndarray) -> np.ndarray:
    """A few thousand of those pixels, as rows."""
    places = np.flatnonzero(where)
    return x[np.unravel_index(places[:: len(places) // 4096 + 1], where.shape)]


def _is_flat(pixels: np.ndarray, is_premultiplied: bool) -> bool:
    """Whether most have one of a few colours, as those of a drawing do."""
    colours = pixels[:, :-1]
    colours = (colours / pixels[:, -1:]).round(1) if is_premultiplied else colours
    counts = np.unique(colours, axis=0, return_counts=True)[1]
    return bool(np.sort(counts)[-4:].sum() >= 0.8 * len(pixels))
