"""TIFF, with the axes of microscopes and the missing data of maps."""

import functools
import io
import math
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from PIL import Image

from keras_ssl._base.rules import Rule
from keras_ssl.data._images import _scale
from keras_ssl.data._images._decoders import _colours, _decoder, _picture, _pixels
from keras_ssl.data._images._decoders._decoder import Decoded, Decoder, check_frames, check_size
from keras_ssl.data._images._preprocessing import Preprocessing

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage, TiffPageSeries

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_GDAL_NODATA, _ICC_PROFILE = 42113, 34675
_PREMULTIPLIED = 1
# Of faxes, and the first kind of JPEG.
_COMPRESSIONS_FOR_PILLOW = (2, 3, 4, 6)
# tifffile's letters for rows, columns, channels and samples, and for axes that have no name.
_IMAGE_AXES, _UNNAMED_AXES = "YXCS", "IQ"
# What scanners of slides store beside the slide.
_SIDE_IMAGES = re.compile(r"(thumbnail|label|macro|overview|map)( image)?", re.IGNORECASE)

# The page that has a frame's tags, and what reads its bands. Pillow reads those that have `None`.
_Frame = tuple["TiffPage", Callable[[], np.ndarray] | None]


def _read(file: BinaryIO, preprocessing: Preprocessing) -> Iterator[Decoded]:
    import tifffile

    @functools.cache
    def picture() -> Image.Image:
        file.seek(0)
        # Pillow would ask for a descriptor, or else read the whole file again for each page.
        return Image.open(io.BytesIO(file.read()), formats=["TIFF"])

    # tifffile fails on a file whose name is `None`.
    name = None if isinstance(getattr(file, "name", None), str) else "unnamed.tif"
    with tifffile.TiffFile(file, name=name) as tiff:
        if preprocessing.follows(Rule.TAGS):
            _keep_to_this_file(tiff)
        if preprocessing.follows(Rule.FRAMES):
            frames = _all_frames(tiff, preprocessing)
        else:
            frames = [next(_frames(tiff, tiff.series[0], preprocessing))]
        for page, read in frames:
            if read is None:
                picture().seek(*page.treeindex)
                yield _picture.frame_of(picture(), preprocessing)
            else:
                x = _pixels.upright(
                    _as_tagged(read(), page, preprocessing), page.tags.valueof(_pixels.ORIENTATION)
                )
                yield Decoded(x, x.shape[:2])


def _keep_to_this_file(tiff: Any) -> None:
    """tifffile would join a stack's other files, and each would give the same planes."""
    tiff.is_mmstack = tiff.is_ndtiff = False
    if len(set(re.findall(r"FileName=(\"[^\"]*|'[^']*)", tiff.ome_metadata or ""))) > 1:
        tiff.is_ome = False


def _all_frames(tiff: "TiffFile", preprocessing: Preprocessing) -> list[_Frame]:
    """Without thumbnails and masks. tifffile keeps a pyramid's levels within their series."""
    check_frames(len(tiff.pages), 0)
    whole = [
        each
        for each in tiff.series
        if not (each.keyframe.is_reduced or each.keyframe.is_mask)
        and not _SIDE_IMAGES.fullmatch(each.name)
    ]
    frames, pixels = list[_Frame](), 0
    for series in whole or tiff.series[:1]:
        for page, read in _frames(tiff, series, preprocessing):
            frames.append((page, read))
            pixels += page.imagelength * page.imagewidth
            check_frames(len(frames), pixels)
    # tifffile gathers the pages of each size.
    return sorted(frames, key=lambda frame: frame[0].treeindex)


def _frames(
    tiff: "TiffFile", series: "TiffPageSeries", preprocessing: Preprocessing
) -> Iterator[_Frame]:
    first, axes, obeys = series.keyframe, {*series.axes}, preprocessing.follows(Rule.TAGS)
    check_size(first.imagelength, first.imagewidth, 3)
    pages = (page.aspage() for page in series if page is not None)
    is_declared = obeys and axes >= {*"YX"} and bool(axes - {*"YXS", *_UNNAMED_AXES})
    has_frames = preprocessing.follows(Rule.FRAMES)
    if _is_for_pillow(first, obeys):
        yield from ((page, None) for page in (pages if has_frames else [tiff.pages.first]))
    elif is_declared or (has_frames and _is_stack(series, preprocessing.channels)):
        yield from ((first, read) for read in _planes(tiff, series))
    # Plain pages are those of a document, unless just so many channels are asked for.
    elif "I" in axes and (
        series.shape[0] != preprocessing.channels or (has_frames and "S" in axes)
    ):
        yield from ((page, functools.partial(_by_shape, page)) for page in pages)
    else:
        yield first, functools.partial(_by_shape, series)


def _is_for_pillow(page: "TiffPage", obeys_tags: bool) -> bool:
    """Palettes, CMYK and the like, which it converts."""
    if page.photometric == _WHITE_IS_ZERO and not obeys_tags:
        return True
    is_plain = page.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB)
    return not is_plain or (obeys_tags and page.compression in _COMPRESSIONS_FOR_PILLOW)


def _is_stack(series: "TiffPageSeries", channels: int | None) -> bool:
    """Whether an array that was saved without names for its axes cannot be one image's bands."""
    sides = [side for side in series.shape if side > 1]
    if "Q" not in series.axes or len(sides) < 3:
        return False
    count, height, width = sides[:3]
    if len(sides) > 3 or width <= 4:
        return len(sides) > 3
    if count < min(height, width):
        return channels not in (None, count) and (count, channels) != (3, 1)
    return count != height == width and channels != width


def _planes(tiff: "TiffFile", series: "TiffPageSeries") -> Iterator[Callable[[], np.ndarray]]:
    """Each gives all channels at one depth, time and so on, and reads only their pages."""
    shape, axes, page = series.shape, series.axes, series.keyframe
    _pixels.one_image((page.imagelength, page.imagewidth), series.dtype)
    # The leading axes count pages, and the others lie within a page.
    split = next(i for i in range(len(shape)) if math.prod(shape[i:]) == page.size)
    sides = [n if axis in _IMAGE_AXES else 1 for n, axis in zip(shape, axes, strict=True)]
    check_size(*sides[:split], page.size)

    @functools.lru_cache(1)
    def pages(corner: tuple[int, ...]) -> np.ndarray:
        places = (np.add((0, *corner), step) for step in np.ndindex(1, *sides[:split]))
        numbers = (np.ravel_multi_index(tuple(each), (1, *shape[:split])) for each in places)
        x = np.stack([_page(tiff, series, int(number)) for number in numbers])
        return x.reshape(*sides[:split], *shape[split:])

    def read(number: int) -> np.ndarray:
        corner = tuple(map(int, np.unravel_index(number, np.floor_divide(shape, sides))))
        within = (slice(i, i + n) for i, n in zip(corner[split:], sides[split:], strict=True))
        x = pages(corner[:split])[(slice(None),) * split + tuple(within)]
        x = np.moveaxis(x, [axes.index("Y"), axes.index("X")], [0, 1])
        return x.reshape(*x.shape[:2], -1)

    return (functools.partial(read, i) for i in range(math.prod(shape) // math.prod(sides)))


def _page(tiff: "TiffFile", series: "TiffPageSeries", number: int) -> np.ndarray:
    first = series.keyframe
    if not series.is_truncated:
        page = series[number]
        if page is None:
            raise _decoder.UnreadableError("it lacks a page that its description lists")
        return page.asarray().ravel()
    # A long stack of ImageJ describes only its first page, which the others follow.
    tiff.filehandle.seek(first.dataoffsets[0] + number * first.nbytes)
    return tiff.filehandle.read_array(tiff.byteorder + series.dtype.char, first.size)


def _by_shape(source: "TiffPage | TiffPageSeries") -> np.ndarray:
    check_size(*source.shape)
    x = source.asarray()
    x = np.moveaxis(x, 0, -1) if source.axes == "SYX" else x
    return _pixels.bands_last(x, is_known="S" in source.axes)


def _as_tagged(x: np.ndarray, page: "TiffPage", preprocessing: Preprocessing) -> np.ndarray:
    has_alpha = any(page.extrasamples) and x.shape[2] in (2, 4)
    colours, is_shown = x.shape[2] - has_alpha, preprocessing.follows(Rule.ALPHA)
    if has_alpha and not is_shown:
        x = _colours.without_doubtful_alpha(x, preprocessing)
    if preprocessing.follows(Rule.TAGS):
        x = _values(x, page, colours)
    elif page.bitspersample in (2, 4):
        x = _pixels.widened(x, page.bitspersample)
    if page.photometric == _RGB:
        x = _colours.in_srgb(x, page.tags.valueof(_ICC_PROFILE), preprocessing)
    if has_alpha and is_shown:
        x = _colours.without_doubtful_alpha(x, preprocessing, _PREMULTIPLIED in page.extrasamples)
    return x


def _values(x: np.ndarray, page: "TiffPage", colours: int) -> np.ndarray:
    """With black at zero, and without the mark of missing data. Bands past `colours` are alpha."""
    # The bands of RGB565 differ in depth, and tifffile has widened them.
    bits = page.bitspersample if isinstance(page.bitspersample, int) else 8
    is_missing = _missing(x, page.tags.valueof(_GDAL_NODATA))
    if page.photometric == _WHITE_IS_ZERO:
        inverted = _inverted(_pixels.filled(x, is_missing)[..., :colours], bits)
        x = np.dstack([inverted, x[..., colours:]])
    return _pixels.widened(_pixels.filled(x, is_missing), bits)


def _missing(x: np.ndarray, declared: object) -> np.ndarray:
    # Bytes have a fixed range, and their mark is 0 or 255, which are real colours too.
    if declared is None or x.dtype in (np.uint8, np.bool):
        return np.array(False)
    try:
        mark = float(str(declared).replace(",", "."))
    except ValueError:  # Broken metadata is no reason to lose the picture.
        return np.array(False)
    with np.errstate(over="ignore"):
        return np.isnan(x) if math.isnan(mark) else x == mark


def _inverted(x: np.ndarray, bits: int) -> np.ndarray:
    if x.dtype.kind == "f":
        return _scale.max_value_of(x) - x
    return 2**bits - 1 - x if x.dtype.kind == "u" else ~x


TIFF = Decoder(rb"II[*+]\0|MM\0[*+]", _read, (".tif", ".tiff"))
