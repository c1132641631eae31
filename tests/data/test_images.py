import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from keras_ssl import data
from keras_ssl.data._images import _decoding
from tests import files, formats, parts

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


@pytest.mark.parametrize("form", ["HEIC", "AVIF", "JPEG", "progressive", "MPO"])
def test_a_phone_photo_is_turned_once(tmp_path, form):
    exif, stored = Image.Exif(), np.zeros((32, 48, 3), "uint8")
    exif[0x0112], stored[:, :24] = 6, (255, 0, 0)
    path = formats.HEIC if form == "HEIC" else photo(tmp_path / "a", stored, form, exif=exif)
    known = dict(Image.registered_extensions())
    found = data.read_image(path)
    assert found.shape == (48, 32, 3)
    assert found[:20, :, 0].min() > 235 > 20 > found[28:].max()
    assert Image.registered_extensions() == known


def photo(path, x, form, **settings):
    special = {
        "progressive": {"format": "JPEG", "progressive": True},
        "MPO": {"save_all": True, "append_images": [Image.new("RGB", (8, 8))]},
    }
    return files.save(path, x, **{"format": form, **special.get(form, {}), **settings})


@pytest.mark.parametrize("form", ["JPEG", "progressive", "MPO", "JPEG2000"])
def test_a_large_photo_is_decoded_at_a_reduced_size(tmp_path, form):
    x = np.zeros((160, 240, 3), "uint8")
    x[:, :120] = 200
    with photo(tmp_path / "a", x, form).open("rb") as file:
        found = _decoding.decode(file, _decoding.Options(at_least=(16, 16)))
    assert found.size == (160, 240)
    assert found.pixels.shape == (40, 60, 3)
    assert np.median(np.abs(found.pixels.astype(int) - x[::4, ::4])) == 0


def test_jpeg_2000_of_an_odd_size_or_without_smaller_sizes_is_read(tmp_path):
    x = np.full((129, 161), 90, "uint8")
    for settings in ({}, {"num_resolutions": 1}):
        path = files.save(tmp_path / "a", x, format="JPEG2000", **settings)
        np.testing.assert_array_equal(data.read_image(path, 1, 8), np.full((8, 8, 1), 90))


def test_jpeg_2000_in_cmyk_or_with_a_sign_gives_the_same_colours_at_any_size(tmp_path):
    files.save(tmp_path / "a", Image.new("CMYK", (32, 32), (55, 225, 0, 0)), format="JPEG2000")
    (tmp_path / "b").write_bytes(imagecodecs.jpeg2k_encode(np.full((32, 32), -5, "int8")))
    for size in (None, 4):
        found = [data.read_image(tmp_path / name, size=size)[0, 0].tolist() for name in "ab"]
        assert found == [[200, 30, 255], [123] * 3]


WRITERS = {
    "grey png": lambda path, x: files.save(path, x),
    "colour png": lambda path, x: path.write_bytes(imagecodecs.png_encode(np.dstack([x] * 3))),
    "tiff": lambda path, x: tifffile.imwrite(path, x, compression="lzw"),
    "big-endian tiff": lambda path, x: tifffile.imwrite(path, x, byteorder=">"),
    "big-endian npy": lambda path, x: np.save(path.open("wb"), np.asfortranarray(x, ">u2")),
    "pgm": lambda path, x: path.write_bytes(b"P5 64 64 65535 " + x.astype(">u2").tobytes()),
    "jp2": lambda path, x: path.write_bytes(imagecodecs.jpeg2k_encode(np.dstack([x] * 3))),
    "j2k": lambda path, x: path.write_bytes(
        imagecodecs.jpeg2k_encode(x, codecformat="j2k", bitspersample=int(x.max()).bit_length())
    ),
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
    "jpeg 2000": lambda path, x: path.write_bytes(imagecodecs.jpeg2k_encode(x, planar=False)),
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
    for form in ("PNG", "TIFF", "JPEG2000"):
        path = files.save(tmp_path / form, image, format=form)
        np.testing.assert_array_equal(data.read_image(path, None), PICTURE)
        np.testing.assert_array_equal(data.read_image(path, 4), image)
    with pytest.raises(ValueError, match="it has 3 channels, and 13 are expected"):
        data.read_image(path, 13)


def test_a_drawing_on_a_transparent_ground_is_visible(tmp_path):
    drawing = np.zeros((1, 3, 4), "uint8")
    drawing[0, :, 3] = 0, 255, 51
    assert data.read_image(files.save(tmp_path / "a", drawing), 1).ravel().tolist() == [255, 0, 204]
