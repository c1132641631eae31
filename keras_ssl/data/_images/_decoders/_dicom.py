"""DICOM. A file's tags may name a patient, so no message quotes one."""

import contextlib
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, BinaryIO, cast

import numpy as np

from keras_ssl._base.rules import Rule
from keras_ssl.data._images._decoders import _decoder, _jpeg2000, _pixels
from keras_ssl.data._images._decoders._decoder import Decoded, Decoder, UnreadableError, check_size
from keras_ssl.data._images._preprocessing import Preprocessing

if TYPE_CHECKING:
    from pydicom import Dataset, FileDataset

_PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_COLOURS = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR", "RGB", "YBR_FULL", "YBR_FULL_422")
_LAYOUT = {"number_of_frames", "extended_offsets"}
_DEFLATED = b"1.2.840.10008.1.2.1.99"


def _read(file: BinaryIO, preprocessing: Preprocessing) -> Iterator[Decoded]:
    import pydicom

    _check_inflated_size(file)
    # The wrapper spares the file from having a name.
    tags = pydicom.dcmread(pydicom.filebase.DicomIO(file), stop_before_pixels=True, force=True)
    element = _pixel_element(tags)
    count = max(int(tags.get("NumberOfFrames") or 1), 1)
    if preprocessing.follows(Rule.FRAMES):
        _decoder.check_frames(count, count * tags.Rows * tags.Columns)
    else:
        count = 1
    is_windowed, ends = preprocessing.follows(Rule.WINDOWS), None
    for number, stored in enumerate(_stored_frames(tags, element, count)):
        max_value = 65535
        if tags.PhotometricInterpretation == "PALETTE COLOR":
            x = pydicom.pixels.apply_color_lut(stored, tags)[..., :3]
        elif stored.ndim == 3:
            x = _pixels.widened(stored, tags.BitsStored)
            max_value = 2**tags.BitsStored - 1 if is_windowed else max_value
        elif not is_windowed:
            x = _unwindowed(stored, tags, number)
        else:
            measured, max_value = _measured(stored, tags, number), 255
            if (shown := _windowed(measured, tags, number)) is None:
                ends = ends or _range(tags, element, count, stored)
                shown = (measured - ends[0]) / (ends[1] - ends[0] or 1)
            x = 1 - shown if tags.PhotometricInterpretation == "MONOCHROME1" else shown
            x = np.where(_is_padding(stored, tags) | ~np.isfinite(x), 0, 255 * x.clip(0, 1))
            x = x.round().astype("uint8") if stored.itemsize == 1 else x
        x = np.atleast_3d(x)
        if x.dtype == np.uint8:
            yield Decoded(x, x.shape[:2])
        else:
            yield Decoded(x.astype("float32"), x.shape[:2], max_value)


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


def _pixel_element(tags: "FileDataset") -> Any:
    """Where the pixels are. None of them is read."""
    from pydicom import datadict, filereader

    is_implicit, is_little = map(bool, tags.original_encoding)
    stream: Any = tags.buffer
    rest = filereader.data_element_generator(stream, is_implicit, is_little, defer_size=0)
    element = next(rest, None)
    if element and datadict.keyword_for_tag(element.tag) in _PIXEL_KEYWORDS:
        check_size(tags.Rows, tags.Columns, max(tags.SamplesPerPixel, 3))
        return element
    if "DirectoryRecordSequence" in tags:
        raise UnreadableError("it is a DICOMDIR, which lists images and holds none")
    raise UnreadableError("it is a DICOM file without pixels, such as a report or a file cut short")


def _stored_frames(tags: "FileDataset", element: Any, count: int) -> Iterator[np.ndarray]:
    """With YBR as RGB. Each keeps its own place in the file, so that two may run at once."""
    from pydicom import datadict, encaps, pixels

    decoder, stream = _decoder_for(tags), cast(BinaryIO, tags.buffer)
    keyword, place = datadict.keyword_for_tag(element.tag), element.value_tell
    settings = pixels.as_pixel_options(tags, pixel_keyword=keyword, pixel_vr=element.VR or "OW")
    # pydicom would search for a compressed frame from the start, so they are handed to it in turn.
    layout = {key: settings[key] for key in settings.keys() & _LAYOUT}
    compressed = encaps.generate_frames(stream, **layout)
    alone = {key: settings[key] for key in settings.keys() - _LAYOUT} | {"number_of_frames": 1}
    for number in range(count):
        stream.seek(place)
        if decoder.is_encapsulated and count > 1:
            x, found = decoder.as_array(encaps.encapsulate([next(compressed)]), index=0, **alone)
            place = stream.tell()
        else:
            x, found = decoder.as_array(stream, index=number, **settings)
        if found["photometric_interpretation"] not in _COLOURS:
            raise UnreadableError(
                "it is a DICOM image whose colours are not grey, RGB, YBR or a palette"
            )
        yield x.astype(x.dtype.newbyteorder("="), copy=False)


def _decoder_for(tags: "FileDataset") -> Any:
    from pydicom import pixels, uid
    from pydicom.pixels.decoders import base

    is_implicit, is_little = tags.original_encoding
    explicit = uid.ExplicitVRLittleEndian if is_little else uid.ExplicitVRBigEndian
    plain = uid.ImplicitVRLittleEndian if is_implicit else explicit
    syntax = uid.UID(tags.file_meta.get("TransferSyntaxUID") or plain)
    if (
        syntax
        in uid.JPEGTransferSyntaxes + uid.JPEGLSTransferSyntaxes + uid.JPEG2000TransferSyntaxes
    ):
        # One of our own, so that those of the user's program stay as they are.
        decoder = base.Decoder(syntax)
        decoder.add_plugin("imagecodecs", (__name__, decompress.__name__))
        return decoder
    try:
        return pixels.get_decoder(syntax)
    except NotImplementedError:
        name = syntax.name if syntax.is_valid else "unknown"
        raise UnreadableError(
            f"it is a DICOM file whose transfer syntax ({name}) cannot be read"
        ) from None


def is_available(syntax: str) -> bool:
    """With `decompress`, it makes this module a plugin of pydicom."""
    return True


def decompress(frame: bytes, runner: Any) -> bytes:
    import imagecodecs
    from pydicom import uid

    # A frame that is larger than its file said does not fit, and so is never decoded.
    room: Any = bytearray(runner.rows * runner.columns * runner.samples_per_pixel * 2)
    if runner.transfer_syntax in uid.JPEGTransferSyntaxes:
        # The same space on both sides converts nothing, since pydicom does that by the file's tags.
        space = "RGB" if runner.samples_per_pixel == 3 else None
        x = imagecodecs.jpeg8_decode(frame, colorspace=space, outcolorspace=space, out=room)
    elif runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        x = imagecodecs.jpegls_decode(frame, out=room)
    else:
        _jpeg2000.checked_header(frame)
        # The codec undoes these two itself.
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
        x = imagecodecs.jpeg2k_decode(frame, planar=False)
    runner.set_option("planar_configuration", 0)
    return x.astype(runner.pixel_dtype).tobytes()


def _of_frame(tags: "Dataset", number: int, keyword: str) -> "Dataset":
    """The enhanced kinds of CT and MR keep their rescale and their window with their frames."""
    own = (tags.get("PerFrameFunctionalGroupsSequence") or [])[number : number + 1]
    groups = (*own, *(tags.get("SharedFunctionalGroupsSequence") or []))
    return next((group.get(keyword)[0] for group in groups if group.get(keyword)), tags)


def _measured(stored: np.ndarray, tags: "Dataset", number: int) -> np.ndarray:
    """Such as Hounsfield units."""
    from pydicom import pixels

    if tags.get("ModalityLUTSequence"):
        return pixels.apply_modality_lut(stored.astype("int64"), tags).astype("float64")
    tags = _of_frame(tags, number, "PixelValueTransformationSequence")
    return stored * float(tags.get("RescaleSlope") or 1) + float(tags.get("RescaleIntercept") or 0)


def _windowed(x: np.ndarray, tags: "Dataset", number: int) -> np.ndarray | None:
    """By the first VOI LUT or window, onto 0-1 (PS3.3, C.11.2). `None` if there is no sound one."""
    # pydicom's own map onto a range that depends on other tags, and wrap around in a LUT of bytes.
    view = _of_frame(tags, number, "FrameVOILUTSequence")
    with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
        lookup = view.VOILUTSequence[0]
        (_, first, bits), table = lookup.LUTDescriptor, lookup.LUTData
        if isinstance(table, bytes):
            is_packed = len(table) == lookup.LUTDescriptor[0]
            order = "<" if tags.original_encoding[1] else ">"
            table = np.frombuffer(table, "u1" if is_packed else f"{order}u2")
        return np.interp(x, first + np.arange(len(table)), table) / (2**bits - 1)
    with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
        centre, width = (float(np.ravel(each)[0]) for each in (view.WindowCenter, view.WindowWidth))
        function = view.get("VOILUTFunction")
        if width > 0 and function == "SIGMOID":
            return (1 + np.tanh(2 * (x - centre) / width)) / 2
        if width > 0:
            span = width - 1 if function != "LINEAR_EXACT" and width > 1 else width
            return (x - centre + width / 2) / span
    return None


def _range(tags: "FileDataset", element: Any, count: int, first: np.ndarray) -> tuple[float, float]:
    """Of all frames together, so that they stay comparable. Plain bytes have a fixed one."""
    if first.dtype == np.uint8:
        ends = _measured(np.array([0, 2**tags.BitsStored - 1]), tags, 0)
        return ends.min(), ends.max()
    low, high = np.inf, -np.inf
    frames = _stored_frames(tags, element, count) if count > 1 else [first]
    for number, stored in enumerate(frames):
        x = _measured(stored, tags, number)[~_is_padding(stored, tags) & np.isfinite(stored)]
        low, high = x.min(initial=low), x.max(initial=high)
    return (low, high) if low <= high else (0, 0)


def _unwindowed(stored: np.ndarray, tags: "Dataset", number: int) -> np.ndarray:
    """What was measured, with black lowest."""
    if stored.dtype.kind == "f":
        return stored
    bits, is_signed = tags.BitsStored, stored.dtype.kind == "i"
    ends = np.array([0, 2**bits - 1]) - is_signed * 2 ** (bits - 1)
    x, measured_ends = _measured(stored, tags, number), _measured(ends, tags, number)
    if tags.PhotometricInterpretation == "MONOCHROME1":
        x = measured_ends.sum() - x
    if bits <= 8 and not is_signed and (measured_ends == ends).all():
        return _pixels.widened(x.astype("uint8"), bits)
    return _pixels.filled(x, _is_padding(stored, tags))


def _is_padding(stored: np.ndarray, tags: "Dataset") -> np.ndarray:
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
