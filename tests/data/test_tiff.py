import io

import numpy as np
import pytest
import tifffile
from PIL import Image

from keras_ssl import data
from keras_ssl._base.rules import Rule
from keras_ssl.data._images._decoders import _decoder
from tests import formats

SIDES = {"T": 2, "Z": 4, "C": 5, "Y": 8, "X": 12, "S": 3}
LEVELS = np.random.default_rng(0).random((8, 12))


def frames(x, channels=None, off=(), **settings):
    file = io.BytesIO()
    tifffile.imwrite(file, x, **{"photometric": "minisblack", **settings})
    return np.stack(formats.frames(file, off, channels=channels))


def decoded(x, *arguments, **settings):
    (found,) = frames(x, *arguments, **settings)
    return found


def stack(axes):
    shape = [SIDES[axis] for axis in axes]
    return np.arange(np.prod(shape), dtype="uint16").reshape(shape)


def no_data(mark):
    return {"extratags": [(42113, "s", 0, mark, False)]}


STACKS = [
    *[(axes, {"ome": True}) for axes in ("ZYX", "CYX", "CZYX", "TZCYX", "ZCYXS")],
    *[(axes, {"imagej": True}) for axes in ("TYX", "ZCYX", "TZCYX")],
    ("ZCYX", {"imagej": True, "truncate": True, "byteorder": ">"}),
    ("CZYX", {"truncate": True}),
    *[(axes, {"compression": "zlib"}) for axes in ("CTYX", "YXC", "ZYXC", "YXZ", "XYC", "ZYXS")],
    ("ZSYX", {"planarconfig": "separate"}),
]


@pytest.mark.parametrize(("axes", "settings"), STACKS, ids=str)
def test_declared_axes_give_a_frame_of_all_channels_for_each_plane(axes, settings):
    order = "".join([x for x in axes if x in "TZ"] + [x for x in "YXCS" if x in axes])
    count = np.prod([SIDES[x] for x in axes if x in "TZ"], dtype=int)
    expected = np.einsum(f"{axes}->{order}", stack(axes)).reshape(count, 8, 12, -1)
    settings = {"photometric": "rgb" if "S" in axes else "minisblack", **settings}
    for off, kept in (((), expected), ([Rule.FRAMES], expected[:1])):
        found = frames(stack(axes), off=off, metadata={"axes": axes}, **settings)
        np.testing.assert_array_equal(found, kept, strict=True)


def test_the_limit_of_an_image_counts_one_plane(monkeypatch):
    monkeypatch.setattr(_decoder, "MOST_PIXELS", 8 * 12)
    assert frames(stack("TZYX"), ome=True, metadata={"axes": "TZYX"}).shape == (8, 8, 12, 1)
    with pytest.raises(ValueError, match="more than the limit"):
        decoded(stack("CYX"), ome=True, metadata={"axes": "CYX"})


def test_plain_pages_are_bands_only_if_that_many_are_asked_for():
    x = stack("CYX")
    np.testing.assert_array_equal(frames(x, metadata=None), x[..., None])
    np.testing.assert_array_equal(decoded(x, 5, metadata=None), x.transpose(1, 2, 0))
    assert frames(x, 5, metadata={"axes": "ZYX"}).shape == (5, 8, 12, 1)
    assert frames(stack("SYXS"), 3, photometric="rgb", metadata=None).shape == (3, 8, 12, 3)


@pytest.mark.parametrize(
    ("shape", "channels", "expected"),
    [
        ((5, 8, 12), None, (1, 8, 12, 5)),
        ((5, 8, 12), 1, (5, 8, 12, 1)),
        ((3, 8, 12), 1, (1, 8, 12, 3)),
        ((20, 8, 8), None, (20, 8, 8, 1)),
        ((8, 8, 20), None, (1, 8, 8, 20)),
        ((2, 5, 8, 12), None, (10, 8, 12, 1)),
    ],
)
def test_an_array_without_named_axes_is_frames_if_it_cannot_be_bands(shape, channels, expected):
    assert frames(np.zeros(shape, "uint8"), channels).shape == expected


@pytest.mark.parametrize("metadata", [None, {}])
def test_thumbnails_masks_and_smaller_levels_are_no_frames(tmp_path, metadata):
    with tifffile.TiffWriter(tmp_path / "a") as tiff:
        tiff.write(np.full((8, 8), 1, "uint8"), subfiletype=1, metadata=metadata)
        for tone in (2, 3):
            tiff.write(np.full((200, 200), tone, "uint8"), subifds=1, metadata=metadata)
            tiff.write(np.full((100, 100), 9, "uint8"), subfiletype=1, metadata=metadata)
        tiff.write(np.ones((200, 200), bool), photometric="mask", subfiletype=4, metadata=metadata)
    assert [(len(x), x.max()) for x in formats.frames(tmp_path / "a")] == [(200, 2), (200, 3)]
    assert formats.frames(tmp_path / "a", [Rule.FRAMES])[0].shape == (8, 8, 1)


def test_a_slide_is_one_frame(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        for side, tile in ((256, (64, 64)), (40, None), (64, (64, 64))):
            x = np.zeros((side, side, 3), "uint8")
            tiff.write(x, tile=tile, description="Aperio Image Library", metadata=None)
    assert [len(x) for x in formats.frames(tmp_path / "a.svs")] == [256]


def test_pages_of_mixed_kinds_keep_their_order(tmp_path):
    kinds = [("L", 9), ("P", 7), ("L", 9), ("CMYK", 5), ("P", 7), ("RGB", 9)]
    grey = [Image.new("L", (side, side), tone) for tone, (_, side) in enumerate(kinds)]
    first, *rest = (x.convert(mode) for x, (mode, _) in zip(grey, kinds, strict=True))
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest, compression="tiff_lzw")
    assert [x.max() for x in formats.frames(tmp_path / "a.tif")] == list(range(6))


def test_a_stack_with_a_palette_gives_every_plane():
    x = np.arange(4, dtype="uint8").repeat(96).reshape(4, 8, 12)
    colours = np.tile(np.arange(256, dtype="uint16") * 257, (3, 1))
    found = frames(x, imagej=True, photometric="palette", colormap=colours)
    np.testing.assert_array_equal(found[..., 0], x)


def test_each_file_of_a_stack_in_several_files_gives_its_own_plane(tmp_path):
    planes = "".join(
        f'<TiffData FirstZ="{z}" PlaneCount="1"><UUID FileName="{z}.tif">urn:{z}</UUID></TiffData>'
        for z in range(2)
    )
    for z in range(2):
        xml = (
            f'<?xml version="1.0"?><OME UUID="urn:{z}"><Image><Pixels DimensionOrder="XYZCT" '
            f'SizeX="6" SizeY="4" SizeZ="2" SizeC="1" SizeT="1">{planes}</Pixels></Image></OME>'
        )
        x = np.full((4, 6), 10 + z, "uint8")
        tifffile.imwrite(tmp_path / f"{z}.tif", x, description=xml, metadata=None)
    assert [data.read_image(tmp_path / f"{z}.tif").max() for z in range(2)] == [10, 11]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [
        ("uint8", 0, 255),
        ("uint16", 0, 65535),
        ("int16", -32768, 32767),
        ("uint32", 0, 2**32 - 1),
        ("float32", 0, 1),
        ("float64", 0, 255),
    ],
)
def test_white_is_zero_equals_its_twin(dtype, black, white, order):
    x = (black + LEVELS * (white - black)).astype(dtype)
    found = decoded(black + white - x, photometric="miniswhite", byteorder=order)
    assert found.dtype == dtype
    np.testing.assert_allclose(found[..., 0], x, rtol=0, atol=1e-6)


@pytest.mark.parametrize("bits", [1, 2, 4, 6, 12, 14])
def test_packed_depths_fill_a_byte_or_keep_their_values(bits):
    top = 2**bits - 1
    x = (LEVELS * top).round().astype("uint8" if bits < 8 else "uint16")
    for colours, stored in (("minisblack", x), ("miniswhite", top - x)):
        # Older versions of tifffile cannot pack, so rows of bytes get the tags of packed ones.
        digits = stored[..., None] >> np.arange(bits)[::-1] & 1
        file = io.BytesIO()
        rows = np.packbits(digits.reshape(8, -1), axis=1)
        tifffile.imwrite(file, rows, photometric=colours, metadata=None)
        file.seek(0)
        with tifffile.TiffFile(file) as tiff:
            tiff.pages[0].tags["ImageWidth"].overwrite(12)
            tiff.pages[0].tags["BitsPerSample"].overwrite(bits)
        found = formats.frames(file)[0][..., 0]
        expected = x if bits > 8 else (x / top * 255).round().astype("uint8")
        np.testing.assert_array_equal(found, expected, strict=True)


def test_a_fax_is_read(tmp_path):
    Image.fromarray(LEVELS > 0.5).save(tmp_path / "a.tif", compression="group4")
    found = data.read_image(tmp_path / "a.tif", 1)
    np.testing.assert_array_equal(found[..., 0], 255 * (LEVELS > 0.5))


@pytest.mark.parametrize(
    ("dtype", "mark", "valid", "fill"),
    [
        ("float32", "-9999", [-0.25, 0.5], 0),
        ("float32", "-9999.9", [280, 300], 280),
        ("float32", "-3.4028235e+38", [-30, -5], -5),
        ("float64", "nan", [280, 300], 280),
        ("uint16", "65535", [100, 4000], 100),
        ("int16", "-32768", [-20, 900], 0),
        ("int32", "-1", [7, 8], 7),
        ("uint8", "255", [3, 9], 255),
    ],
)
def test_missing_data_takes_the_valid_value_nearest_to_zero(dtype, mark, valid, fill):
    def bands(first):
        return np.tile(np.array([first, *valid], dtype)[:, None], (2, 1, 5))

    found = decoded(bands(float(mark)), planarconfig="contig", **no_data(mark))
    np.testing.assert_array_equal(found, bands(fill), strict=True)


def test_missing_data_sets_no_white(tmp_path):
    assert not decoded(np.full((2, 2), 9999.0), **no_data("9999")).any()
    tifffile.imwrite(tmp_path / "a.tif", np.float32([[9999, 0.2, 0.6]]), **no_data("9999"))
    tifffile.imwrite(tmp_path / "b.tif", np.float32([[np.nan, 0.2, 0.6]]))
    found = [data.read_image(tmp_path / name, 1).ravel() for name in ("a.tif", "b.tif")]
    np.testing.assert_allclose(found, [[51, 51, 153], [0, 51, 153]], rtol=1e-6)


def test_without_the_rules_tags_are_ignored():
    x = stack("ZYX")
    slices = decoded(x, off=Rule, ome=True, metadata={"axes": "ZYX"})
    np.testing.assert_array_equal(slices, x.transpose(1, 2, 0))
    np.testing.assert_array_equal(decoded(x[0], off=Rule, photometric="miniswhite")[..., 0], x[0])
    assert decoded(np.float32([[-9999, 1]]), off=Rule, **no_data("-9999")).min() == -9999
