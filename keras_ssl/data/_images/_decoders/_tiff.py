"""TIFF, with the axes of microscopes and the missing data of maps."""

import math
import re
import types
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from keras_ssl.data._images import _scale
from keras_ssl.data._images._decoders import _picture, _pixels
from keras_ssl.data._images._decoders._decoder import Decoded, Decoder, Options, check_size

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage, TiffPageSeries

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_GDAL_NODATA = 42113
# Of faxes, and the first kind of JPEG.
_COMPRESSIONS_FOR_PILLOW = (2, 3, 4, 6)
# tifffile's letters for rows, columns, channels and samples, and for axes that have no name.
_IMAGE_AXES, _UNNAMED_AXES = "YXCS", "IQ"


def _read(file: BinaryIO, options: Options) -> Decoded:
    import tifffile

    obeys = options.obeys_all_tags
    # tifffile fails on a file whose name is `None`.
    name = None if isinstance(getattr(file, "name", None), str) else "unnamed.tif"
    with tifffile.TiffFile(file, name=name) as tiff:
        if obeys:
            _keep_to_this_file(tiff)
        series = tiff.series[0]
        page = series.keyframe
        check_size(page.imagelength, page.imagewidth, 3)
        if _is_for_pillow(page, obeys):
            file.seek(0)
            # Pillow would ask for a descriptor, which a member of an archive does not have.
            stream: Any = types.SimpleNamespace(read=file.read, seek=file.seek, tell=file.tell)
            return _picture.read(stream, options._replace(at_least=None))
        is_declared = obeys and _declares_axes(series.axes)
        x = _first_plane(tiff, series) if is_declared else _by_shape(series, options.channels)
        is_alpha_last = any(page.extrasamples) and x.shape[2] in (2, 4)
        kept = _pixels.without_alpha(x, options.channels) if is_alpha_last else x
        if obeys:
            x = _values(kept, page, colours=x.shape[2] - is_alpha_last)
        else:
            x = _pixels.widened(kept, page.bitspersample) if page.bitspersample in (2, 4) else kept
        x = _pixels.upright(x, page.tags.valueof(_pixels.ORIENTATION))
    return Decoded(x, x.shape[:2])


def _keep_to_this_file(tiff: Any) -> None:
    """tifffile would join a stack's other files, and each would give the same first plane."""
    tiff.is_mmstack = tiff.is_ndtiff = False
    if len(set(re.findall(r"FileName=(\"[^\"]*|'[^']*)", tiff.ome_metadata or ""))) > 1:
        tiff.is_ome = False


def _is_for_pillow(page: "TiffPage", obeys_all_tags: bool) -> bool:
    """Palettes, CMYK and the like, which it converts."""
    if page.photometric == _WHITE_IS_ZERO and not obeys_all_tags:
        return True
    is_plain = page.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB)
    return not is_plain or (obeys_all_tags and page.compression in _COMPRESSIONS_FOR_PILLOW)


def _declares_axes(axes: str) -> bool:
    return {*axes} >= {*"YX"} and bool({*axes} - {*"YXS", *_UNNAMED_AXES})


def _first_plane(tiff: "TiffFile", series: "TiffPageSeries") -> np.ndarray:
    """All channels at the first depth, time and so on. Only their pages are read."""
    shape, page = series.shape, series.keyframe
    _pixels.one_image((page.imagelength, page.imagewidth), series.dtype)
    # The leading axes count pages, and the others lie within a page.
    split = next(i for i in range(len(shape)) if math.prod(shape[i:]) == page.size)
    wanted = [n if axis in _IMAGE_AXES else 1 for n, axis in zip(shape, series.axes, strict=True)]
    check_size(*wanted[:split], page.size)
    counts = (1, *shape[:split])
    numbers = [int(np.ravel_multi_index(each, counts)) for each in np.ndindex(1, *wanted[:split])]
    x = np.stack([_page(tiff, series, number) for number in numbers])
    x = x.reshape(*wanted[:split], *shape[split:])[tuple(slice(n) for n in wanted)]
    x = np.moveaxis(x, [series.axes.index("Y"), series.axes.index("X")], [0, 1])
    return x.reshape(*x.shape[:2], -1)


def _page(tiff: "TiffFile", series: "TiffPageSeries", number: int) -> np.ndarray:
    first = series.keyframe
    if not series.is_truncated:
        page = series[number]
        if page is None:
            raise ValueError("it lacks a page that its description lists")
        return page.asarray().ravel()
    # A long stack of ImageJ describes only its first page, which the others follow.
    tiff.filehandle.seek(first.dataoffsets[0] + number * first.nbytes)
    return tiff.filehandle.read_array(tiff.byteorder + series.dtype.char, first.size)


def _by_shape(series: "TiffPageSeries", channels: int | None) -> np.ndarray:
    # Plain pages are those of a document, unless just so many channels are asked for.
    is_paged = "I" in series.axes and series.shape[0] != channels
    source = series.keyframe if is_paged else series
    check_size(*source.shape)
    x = source.asarray()
    x = np.moveaxis(x, 0, -1) if source.axes == "SYX" else x
    return _pixels.bands_last(x, is_known="S" in source.axes)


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
        return _scale.white_of(x) - x
    return 2**bits - 1 - x if x.dtype.kind == "u" else ~x


TIFF = Decoder(rb"II[*+]\0|MM\0[*+]", _read, (".tif", ".tiff"))
