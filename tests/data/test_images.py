import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps

from keras_ssl import data
from keras_ssl._base.rules import Rule
from keras_ssl.data._images._decoders import _decoder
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
    (shrunk,) = formats.decoded(tmp_path / "a.jpg", size=(64, 64))
    assert (found.shape, shrunk.size, len(shrunk.pixels)) == ((1, 64, 64, 3), (800, 600), 200)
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
    (found,) = formats.decoded(photo(tmp_path / "a", x, form), size=(16, 16))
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
    for off in ((), Rule):
        (found,) = formats.frames(files.save(tmp_path / "a", drawing), off)
        assert found[0, :, 0].tolist() == [255, 0, 204]


def premultiplied(path, x):
    x = np.dstack([x[..., :3] * (x[..., 3:] / 255), x[..., 3]]).round().astype("uint8")
    tifffile.imwrite(path, x, photometric="rgb", extrasamples=["assocalpha"])


WITH_ALPHA = {
    "png": files.save,
    "webp": lambda path, x: files.save(path, x, format="WEBP", lossless=True),
    "tiff": tifffile.imwrite,
    "premultiplied tiff": premultiplied,
    "jpeg 2000": lambda path, x: files.save(path, x, format="JPEG2000"),
    "deep png": lambda path, x: path.write_bytes(imagecodecs.png_encode(x * np.uint16(257))),
    "deep tiff": lambda path, x: tifffile.imwrite(path, x * np.uint16(257)),
    "float tiff": lambda path, x: tifffile.imwrite(path, x / np.float32(255), photometric="rgb"),
}


@pytest.mark.parametrize("is_soft", [False, True])
@pytest.mark.parametrize(("ink", "paper"), [(0, 255), (3, 255), (140, 255), (200, 0), (255, 0)])
@pytest.mark.parametrize("form", WITH_ALPHA)
def test_ink_is_shown_on_white_unless_it_is_light(tmp_path, form, ink, paper, is_soft):
    x = np.zeros((16, 16, 4), "uint8")
    x[4:12, 4:12] = ink, ink, ink, 255
    x[4:12, 4:12, 3] = np.arange(3, 256, 4).reshape(8, 8) if is_soft else 255
    x[15, 15] = 255, 0, 0, 255
    WITH_ALPHA[form](tmp_path / "a", x)
    viewed = Image.alpha_composite(Image.new("RGBA", (16, 16), (paper,) * 3), Image.fromarray(x))
    found = data.read_image(tmp_path / "a", None).astype(float)
    np.testing.assert_allclose(found, np.asarray(viewed)[..., :3], atol=1)


def test_other_kinds_of_transparency(tmp_path):
    files.save(tmp_path / "a", np.uint16([[0, 771]]), transparency=0)
    files.save(tmp_path / "b", np.uint8([[[0, 0], [3, 255]]]), format="TIFF")
    files.save(tmp_path / "c", np.uint8([[0, 3]]), format="GIF", transparency=0)
    # An alpha that hides everything was never filled in.
    files.save(tmp_path / "d", np.uint8([[[255, 0], [3, 0]]]))
    assert [data.read_image(tmp_path / x, 1).ravel().tolist() for x in "abcd"] == [[255, 3]] * 4


def test_a_fourth_band_of_data_hides_nothing(tmp_path):
    sparse = np.random.default_rng(0).integers(1, 4096, (64, 64, 4)).astype("uint16")
    edge = sparse.copy()
    sparse[4:, :, 3] = edge[4:] = 0
    for x in (sparse, edge):
        tifffile.imwrite(tmp_path / "a", x)
        np.testing.assert_array_equal(formats.frames(tmp_path / "a"), [x])
        np.testing.assert_array_equal(formats.frames(tmp_path / "a", channels=3), [x[..., :3]])


def test_the_background_of_deep_measurements_stays_within_their_range(tmp_path):
    x = np.random.default_rng(0).integers(1, 4096, (32, 32, 4)).astype("uint16")
    x[..., 3], x[:8] = 65535, 0
    tifffile.imwrite(tmp_path / "a", x)
    (found,) = formats.frames(tmp_path / "a")
    np.testing.assert_array_equal(found[8:], x[8:, :, :3])
    assert (found[:8] == x[..., :3].max()).all()


ADOBE_RGB = [[0.60974, 0.31111, 0.01947], [0.20528, 0.62567, 0.06087], [0.14919, 0.06322, 0.74457]]
SRGB = [[0.43607, 0.22249, 0.01392], [0.38515, 0.71687, 0.09708], [0.14307, 0.06061, 0.7141]]
WITH_PROFILE = {
    **{
        form: lambda path, x, icc, form=form: files.save(
            path, x, format=form, icc_profile=icc, quality=100, lossless=True
        )
        for form in ("JPEG", "PNG", "WEBP", "AVIF")
    },
    "TIFF": lambda path, x, icc: files.save(path, x, format="TIFF", icc_profile=icc),
    "deep TIFF": lambda path, x, icc: tifffile.imwrite(
        path, x * np.uint16(257), extratags=[(34675, 7, len(icc), icc, False)]
    ),
}


@pytest.mark.parametrize("form", WITH_PROFILE)
def test_a_wide_gamut_is_converted_to_srgb(tmp_path, form):
    x = np.full((8, 8, 3), (170, 90, 60), "uint8")
    linear = (x / 255) ** 2.2 @ ADOBE_RGB @ np.linalg.inv(SRGB)
    WITH_PROFILE[form](tmp_path / "a", x, formats.profile(ADOBE_RGB, 2.2))
    expected = 255 * (1.055 * linear ** (1 / 2.4) - 0.055)
    np.testing.assert_allclose(data.read_image(tmp_path / "a"), expected, atol=2)
    (kept,) = formats.frames(tmp_path / "a", [Rule.PROFILES])
    np.testing.assert_allclose(kept / (257 if form == "deep TIFF" else 1), x, atol=1)


def test_a_large_picture_is_shrunk_before_its_colours_are_converted(tmp_path):
    x, icc = np.full((160, 240, 3), (170, 90, 60), "uint8"), formats.profile(ADOBE_RGB, 2.2)
    (small,) = formats.decoded(files.save(tmp_path / "a", x, icc_profile=icc), size=(16, 16))
    assert small.size == (160, 240)
    np.testing.assert_array_equal(small.pixels, data.read_image(tmp_path / "a")[::5, ::5])


def test_srgb_and_broken_profiles_cost_nothing_and_change_nothing(tmp_path, monkeypatch):
    for icc in (ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), b"junk" * 50):
        path = files.save(tmp_path / "a", PICTURE, icc_profile=icc)
        np.testing.assert_array_equal(data.read_image(path), PICTURE)
        with monkeypatch.context() as patch:
            patch.delattr(ImageCms, "buildTransform")
            patch.delattr(ImageCms.ImageCmsTransform, "apply")
            np.testing.assert_array_equal(data.read_image(path), PICTURE)


@pytest.mark.parametrize("form", ["GIF", "PNG", "WEBP", "AVIF", "TIFF"])
def test_each_frame_is_an_image_up_to_the_limits(tmp_path, monkeypatch, form):
    first, *rest = (Image.new("L", (8, 8), tone) for tone in (0, 100, 200))
    first.save(path := tmp_path / "a", form, save_all=True, append_images=rest)
    np.testing.assert_allclose([x.mean() for x in formats.frames(path)], [0, 100, 200], atol=2)
    for name, limit in (("MOST_FRAMES", 2), ("MOST_PIXELS_IN_FRAMES", 3 * 64 - 1)):
        with monkeypatch.context() as patch:
            patch.setattr(_decoder, name, limit)
            assert len(formats.frames(path, [Rule.FRAMES])) == 1
            with pytest.raises(ValueError, match="frames or pages"):
                formats.frames(path)
