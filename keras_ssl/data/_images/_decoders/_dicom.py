"""DICOM. A file's tags may name a patient, so no message quotes one."""

import zlib
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from keras_ssl.data._images._decoders import _dicom_codecs, _pixels
from keras_ssl.data._images._decoders._decoder import Decoded, Decoder, Options, check_size

if TYPE_CHECKING:
    from pydicom import Dataset, FileDataset

# Of every deep file, so that equal measurements give equal pixels however they are stored.
_WHITE = 65535
_PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_COLOURS = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR", "RGB", "YBR_FULL", "YBR_FULL_422")
_DEFLATED = b"1.2.840.10008.1.2.1.99"


def _read(file: BinaryIO, options: Options) -> Decoded:
    import pydicom

    _check_inflated_size(file)
    # The wrapper spares the file from having a name.
    stream = pydicom.filebase.DicomIO(file)
    tags = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
    x = _first_frame(tags)
    if tags.PhotometricInterpretation == "PALETTE COLOR":
        x = pydicom.pixels.apply_color_lut(x, tags)[..., :3]
    elif x.ndim == 2:
        x = _grey(x, tags)
    else:
        x = _pixels.widened(x, tags.BitsStored)
    x = np.atleast_3d(x)
    if x.dtype == np.uint8:
        return Decoded(x, x.shape[:2])
    return Decoded(x.astype("float32"), x.shape[:2], _WHITE)


def _check_inflated_size(file: BinaryIO) -> None:
    """pydicom inflates all of a deflated file before it reads the header."""
    start = file.read(1024)
    if start[128:132] == b"DICM" and _DEFLATED in start:
        file.seek(144 + int.from_bytes(start[140:144], "little"))
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while not inflater.eof and (part := file.read(2**14)):
            size += len(inflater.decompress(part))
            check_size(size)
    file.seek(0)


def _first_frame(tags: "FileDataset") -> np.ndarray:
    """As it is stored, but with YBR as RGB. The other frames are not read."""
    from pydicom import datadict, filereader, pixels

    stream: Any = tags.buffer
    is_implicit, is_little = map(bool, tags.original_encoding)
    rest = filereader.data_element_generator(stream, is_implicit, is_little, defer_size=0)
    element: Any = next(rest, None)
    keyword = element and datadict.keyword_for_tag(element.tag)
    if keyword not in _PIXEL_KEYWORDS:
        if "DirectoryRecordSequence" in tags:
            raise ValueError("it is a DICOMDIR, which lists images and holds none")
        raise ValueError("it is a DICOM file without pixels, such as a report or a file cut short")
    check_size(tags.Rows, tags.Columns, max(tags.SamplesPerPixel, 3))
    syntax = tags.file_meta.get("TransferSyntaxUID") or _plain_syntax(is_implicit, is_little)
    decoder = _dicom_codecs.decoder_for(syntax)
    stream.seek(element.value_tell)
    settings = pixels.as_pixel_options(tags, pixel_keyword=keyword, pixel_vr=element.VR or "OW")
    x, found = decoder.as_array(stream, index=0, **settings)
    if found["photometric_interpretation"] not in _COLOURS:
        raise ValueError("it is a DICOM image whose colours are not grey, RGB, YBR or a palette")
    return x.astype(x.dtype.newbyteorder("="), copy=False)


def _plain_syntax(is_implicit: bool, is_little: bool) -> str:
    """Of a file that does not name its own."""
    from pydicom import uid

    explicit = uid.ExplicitVRLittleEndian if is_little else uid.ExplicitVRBigEndian
    return uid.ImplicitVRLittleEndian if is_implicit else explicit


def _grey(stored: np.ndarray, tags: "Dataset") -> np.ndarray:
    """What was measured, such as Hounsfield units, with black lowest. No window is applied."""
    if stored.dtype.kind == "f":
        return stored
    bits, is_signed = tags.BitsStored, stored.dtype.kind == "i"
    ends = np.array([0, 2**bits - 1]) - is_signed * 2 ** (bits - 1)
    x, measured_ends = _measured(stored, tags), _measured(ends, tags)
    if tags.PhotometricInterpretation == "MONOCHROME1":
        x = measured_ends.sum() - x
    if bits <= 8 and not is_signed and (measured_ends == ends).all():
        return _pixels.widened(x.astype("uint8"), bits)
    return _pixels.filled(x, _padding(stored, tags))


def _measured(stored: np.ndarray, tags: "Dataset") -> np.ndarray:
    from pydicom import pixels

    if tags.get("ModalityLUTSequence"):
        return pixels.apply_modality_lut(stored.astype("int64"), tags).astype("float64")
    # The enhanced kinds of CT and MR keep their rescale with their frames.
    for keyword in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if (groups := tags.get(keyword)) and groups[0].get("PixelValueTransformationSequence"):
            tags = groups[0].PixelValueTransformationSequence[0]
            break
    return stored * float(tags.get("RescaleSlope") or 1) + float(tags.get("RescaleIntercept") or 0)


def _padding(stored: np.ndarray, tags: "Dataset") -> np.ndarray:
    """Where nothing was measured, such as outside the circle of a CT."""
    given = [tags.get("PixelPaddingValue"), tags.get("PixelPaddingRangeLimit")]
    # Some writers store a negative mark as unsigned.
    marks = np.array([each for each in given if isinstance(each, int)]).astype(stored.dtype)
    return (marks.min() <= stored) & (stored <= marks.max()) if marks.size else np.array(False)


# Without its preamble, a file begins with a tag of group 2 or 8, and a type or a short length.
DICOM = Decoder(
    rb".{128}DICM|[\x02\x08]\0[\0-\x20]\0([A-Z]{2}|.\0\0\0)|\0\x08\0[\0-\x20][A-Z]{2}",
    _read,
    (".dcm", ".dicom"),
)
