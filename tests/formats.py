"""Writers of the image formats that take more than one call."""

import numpy as np
import pydicom

from tests import parts

# A photo as a phone stores it, on its side. Upright it is 48 high and 32 wide, and red above black.
#     pillow_heif.register_heif_opener()
#     stored, exif = np.zeros((32, 48, 3), "uint8"), Image.Exif()
#     stored[:, :24], exif[0x0112] = (255, 0, 0), 6
#     Image.fromarray(stored).save("turned.heic", exif=exif.tobytes(), quality=90)
HEIC = parts.ROOT / "tests/data/turned.heic"


def dicom(path, x, colours="MONOCHROME2", bits=None, syntax=None, encode=None, **tags):
    """`encode` compresses one frame. A tag that is `None` is left out."""
    file = pydicom.Dataset()
    file.SOPClassUID, file.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, "1.2.3"
    file.PatientName = "Doe^Jane"
    file.set_pixel_data(np.ascontiguousarray(x), colours, bits or 8 * x.itemsize)
    if encode:
        file.PixelData = pydicom.encaps.encapsulate([bytes(encode(x))])
    if syntax:
        file.file_meta.TransferSyntaxUID = syntax
    for keyword, value in tags.items():
        if value is None:
            del file[keyword]
        else:
            setattr(file, keyword, value)
    file.save_as(path, enforce_file_format=True)
    return path
