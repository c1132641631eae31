"""Files that are damaged, too large, or no images at all."""

import io
import struct
import tarfile
import zlib

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from keras_ssl import data
from keras_ssl._base.rules import Rule
from keras_ssl.data._images import _decoding
from keras_ssl.data._images._decoders import _decoder
from tests import files, formats, parts

PICTURE = parts.images(1, (4, 6, 3))[0]
BASIC = ("PNG", "JPEG", "TIFF", "CMYK TIFF", "GIF", "BMP", "WEBP", "PPM", "NPY")
OTHERS = ("AVIF", "JPEG2000", "HEIC", "DICOM")


def content_of(form):
    file = io.BytesIO()
    if form == "HEIC":
        return formats.HEIC.read_bytes()
    if form == "DICOM":
        formats.dicom(file, PICTURE, "RGB")
    elif form == "CMYK TIFF":
        Image.fromarray(PICTURE).convert("CMYK").save(file, "TIFF", compression="tiff_lzw")
    elif form == "NPY":
        np.save(file, PICTURE)
    else:
        Image.fromarray(PICTURE).save(file, form)
    return file.getvalue()


def member(content):
    """A file in an archive, which has no descriptor."""
    header = tarfile.TarInfo("a")
    header.size = len(content)
    archive = io.BytesIO(header.tobuf() + content + bytes(2048))
    return tarfile.TarFile(fileobj=archive).extractfile("a")


def outcome(content, off=()):
    try:
        return formats.frames(member(content), off)[-1].ndim
    except ValueError as error:
        return str(error)


@pytest.mark.parametrize("form", BASIC + OTHERS)
def test_every_format_is_told_by_its_content_and_has_the_limit(tmp_path, monkeypatch, form):
    content = content_of(form)
    (tmp_path / "a.csv").write_bytes(content)
    assert _decoding.is_image(tmp_path / "a.csv")
    assert outcome(content) == 3
    plain = outcome(content, Rule)
    assert plain == 3 if form in BASIC else plain.endswith("does not read")
    monkeypatch.setattr(_decoder, "MOST_PIXELS", 4 * 6 - 1)
    assert "more than the limit" in outcome(content)


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_a_huge_image_is_refused_by_its_header(tmp_path, side):
    content = bytearray(files.save(tmp_path / "a.png", PICTURE).read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    tifffile.imwrite(tmp_path / "b.tif", shape=(side, side), dtype="uint8")
    for name in ("a.png", "b.tif"):
        with pytest.raises(ValueError, match="limit of 120,000,000 pixels"):
            data.read_image(tmp_path / name)


@pytest.mark.parametrize("form", BASIC + OTHERS)
@given(st.floats(0, 1), st.binary(max_size=4))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(form, share, junk):
    content = content_of(form)
    place = int(share**2 * len(content))
    found = outcome(content[:place] + junk + content[place + 2 :])
    assert found == 3 or (found.startswith("it ") and "\\x" not in found)


def test_damaged_metadata_of_a_heic_does_not_end_the_process():
    assert "damaged" in outcome(content_of("HEIC").replace(b"Exif", b"\xa9xif", 1))


@pytest.mark.filterwarnings("ignore:Skipped")
def test_a_skipped_file_is_named_by_its_kind(tmp_path):
    files.save(tmp_path / "good.png", PICTURE)
    files.save(tmp_path / "scan.jpg", PICTURE, format="PDF")
    (tmp_path / "cut.png").write_bytes(content_of("PNG")[:60])
    (tmp_path / "empty.png").touch()
    np.save(tmp_path / "list.npy", np.array([{}]), allow_pickle=True)
    assert data.load(tmp_path).skipped == {
        "cut.png": "it is a PNG image that is cut short, damaged, or of a variant that cannot "
        "be read",
        "empty.png": "it is empty",
        "list.npy": "it holds object of shape (1,), which is not one image",
        "scan.jpg": "it is a PDF document, and no image that can be read",
    }


@pytest.mark.parametrize("text", ["BMI,path,label\n21,a.png,x\n", "P1 0\nP2 1\n", ""])
def test_a_table_is_no_image_unless_its_ending_says_so(tmp_path, text):
    for name in ("a.txt", "a.JPG"):
        (tmp_path / name).write_text(text)
        assert _decoding.is_image(tmp_path / name) == (name == "a.JPG")
