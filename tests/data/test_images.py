import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from keras_ssl import data
from tests import files, parts

PICTURE = parts.images(1, (4, 6, 3))[0]


def turned(orientation):
    """What a camera stores for `PICTURE` under this tag."""
    inverse = {6: 8, 8: 6}.get(orientation, orientation)
    image = Image.fromarray(PICTURE)
    image.getexif()[0x0112] = inverse
    return np.asarray(ImageOps.exif_transpose(image))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("form", ["PNG", "TIFF", "WEBP"])
def test_every_orientation_comes_upright(tmp_path, orientation, form):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = files.save(tmp_path / "a", turned(orientation), format=form, exif=exif, lossless=True)
    np.testing.assert_array_equal(data.read_image(path), PICTURE)
    np.testing.assert_array_equal(data.load(tmp_path).x_train[0], PICTURE)


def test_a_phone_photo_is_shrunk_upright_and_its_own_size_is_kept(tmp_path):
    exif, stored = Image.Exif(), np.zeros((600, 800, 3), "uint8")
    exif[0x0112], stored[:, :400] = 6, (255, 0, 0)
    files.save(tmp_path / "a.jpg", stored, format="JPEG", exif=exif)
    found = data.load(tmp_path).x_train
    assert (found.shape, found.source_shapes.tolist()) == ((1, 64, 64, 3), [[800, 600, 3]])
    assert found[0][:30, :, 0].min() > 240 > 15 > found[0][34:, :, 0].max()
    np.testing.assert_array_equal(found[0], data.read_image(tmp_path / "a.jpg", size=64))


WRITERS = {
    "grey png": lambda path, x: files.save(path, x),
    "colour png": lambda path, x: path.write_bytes(imagecodecs.png_encode(np.dstack([x] * 3))),
    "tiff": lambda path, x: tifffile.imwrite(path, x, compression="lzw"),
    "big-endian tiff": lambda path, x: tifffile.imwrite(path, x, byteorder=">"),
    "float tiff": lambda path, x: tifffile.imwrite(path, x / np.float32(65535)),
}


@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize("form", WRITERS)
def test_deep_ramps_stay_ramps(tmp_path, form, bits):
    ramp = np.linspace(0, 2**bits - 1, 64 * 64).round().astype("uint16").reshape(64, 64)
    WRITERS[form](tmp_path / "a", ramp)
    for found in (data.read_image(tmp_path / "a"), data.load(tmp_path).x_train[0]):
        np.testing.assert_allclose(found[..., 0], ramp / 257, atol=1e-3)


BANDS = {
    "interleaved": lambda path, x: tifffile.imwrite(
        path, x, photometric="minisblack", planarconfig="contig"
    ),
    "planar": lambda path, x: tifffile.imwrite(
        path, x.transpose(2, 0, 1), photometric="minisblack", planarconfig="separate"
    ),
    "as tifffile guesses": tifffile.imwrite,
    "bands first": lambda path, x: np.save(path.open("wb"), x.transpose(2, 0, 1)),
}


@pytest.mark.parametrize("channels", [2, 4, 13])
@pytest.mark.parametrize("form", BANDS)
def test_many_channels_are_kept(tmp_path, form, channels):
    image = parts.images(1, (20, 24, channels))[0]
    BANDS[form](tmp_path / "a", image)
    np.testing.assert_array_equal(data.load(tmp_path).x_train[0], image)
    np.testing.assert_array_equal(data.read_image(tmp_path / "a", channels), image)


def test_alpha_is_dropped_unless_it_is_asked_for(tmp_path):
    image = np.dstack([PICTURE, np.full((4, 6), 255, "uint8")])
    for form in ("PNG", "TIFF"):
        path = files.save(tmp_path / form, image, format=form)
        np.testing.assert_array_equal(data.read_image(path, None), PICTURE)
        np.testing.assert_array_equal(data.read_image(path, 4), image)
    with pytest.raises(ValueError, match="it has 3 channels, and 13 are expected"):
        data.read_image(path, 13)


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


@given(
    st.sampled_from(["PNG", "JPEG", "TIFF", "GIF", "BMP", "WEBP"]),
    st.integers(0, 90),
    st.binary(max_size=4),
)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path_factory, form, place, junk):
    path = files.save(tmp_path_factory.mktemp("damage") / "a", PICTURE, format=form)
    content = path.read_bytes()
    path.write_bytes(content[:place] + junk + content[place + 2 :])
    try:
        outcome = data.read_image(path, size=4).shape
    except ValueError as error:
        outcome = str(error).split(":")[0]
    assert outcome in ((4, 4, 3), f"Cannot read {path} as an image")


def test_a_drawing_on_a_transparent_ground_is_visible(tmp_path):
    drawing = np.zeros((1, 3, 4), "uint8")
    drawing[0, :, 3] = 0, 255, 51
    assert data.read_image(files.save(tmp_path / "a", drawing), 1).ravel().tolist() == [255, 0, 204]
