"""Writers of the image formats that take more than one call, and a reader of their frames."""

import io
import struct

import numpy as np
import pydicom

from keras_ssl.data._images import _decoding
from keras_ssl.data._images._preprocessing import Preprocessing
from tests import parts

# A photo as a phone stores it, on its side. Upright it is 48 high and 32 wide, and red above black.
#     pillow_heif.register_heif_opener()
#     stored, exif = np.zeros((32, 48, 3), "uint8"), Image.Exif()
#     stored[:, :24], exif[0x0112] = (255, 0, 0), 6
#     Image.fromarray(stored).save("turned.heic", exif=exif.tobytes(), quality=90)
HEIC = parts.ROOT / "tests/data/turned.heic"


def decoded(source, off=(), **wanted):
    """Each frame of a path, of bytes or of an open file."""
    content = source.read_bytes() if hasattr(source, "read_bytes") else source
    file = io.BytesIO(content) if isinstance(content, bytes) else content
    file.seek(0)
    with _decoding.quietly():
        return list(_decoding.frames(file, Preprocessing(rules_off=frozenset(off), **wanted)))


def frames(source, off=(), **wanted):
    return [each.pixels for each in decoded(source, off, **wanted)]


def profile(primaries, gamma):
    """An ICC profile, from the XYZ of its red, green and blue under D50."""

    def numbers(values):
        return struct.pack(">3i", *(round(x * 2**16) for x in values))

    white = numbers([0.9642, 1, 0.8249])
    tags = {b"wtpt": b"XYZ \0\0\0\0" + white}
    for letter, xyz in zip([b"r", b"g", b"b"], primaries, strict=True):
        tags[letter + b"XYZ"] = b"XYZ \0\0\0\0" + numbers(xyz)
        tags[letter + b"TRC"] = struct.pack(">4s4xIH6x", b"curv", 1, round(gamma * 256))
    start = 132 + 12 * len(tags)
    table = b"".join(struct.pack(">4sII", x, start + 20 * i, 20) for i, x in enumerate(tags))
    size = start + 20 * len(tags)
    header = struct.pack(">I4xB3x12s12x4s28x12s48x", size, 2, b"mntrRGB XYZ ", b"acsp", white)
    return header + struct.pack(">I", len(tags)) + table + b"".join(tags.values())


def dicom(path, x, colours="MONOCHROME2", bits=None, syntax=None, encode=None, **tags):
    """`encode` compresses one frame. A tag that is `None` is left out."""
    file = pydicom.Dataset()
    file.SOPClassUID, file.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, "1.2.3"
    file.PatientName = "Doe^Jane"
    file.set_pixel_data(np.ascontiguousarray(x), colours, bits or 8 * x.itemsize)
    if encode:
        file.PixelData = pydicom.encaps.encapsulate(
            [bytes(encode(each)) for each in (x if "NumberOfFrames" in file else [x])],
            has_bot=False,
        )
    if syntax:
        file.file_meta.TransferSyntaxUID = syntax
    for keyword, value in tags.items():
        if value is None:
            del file[keyword]
        else:
            setattr(file, keyword, value)
    file.save_as(path, enforce_file_format=True)
    return path
