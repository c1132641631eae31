import io

import numpy as np
import pytest
import tifffile
from PIL import Image

from keras_ssl import data
from keras_ssl.data._images import _decoding
from keras_ssl.data._images._decoders import _decoder

SIDES = {"T": 2, "Z": 4, "C": 5, "Y": 8, "X": 12, "S": 3}
LEVELS = np.random.default_rng(0).random((8, 12))


def decoded(x, options=(), **settings):
    file = io.BytesIO()
    tifffile.imwrite(file, x, **{"photometric": "minisblack", **settings})
    file.seek(0)
    return _decoding.decode(file, _decoding.Options(*options)).pixels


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
def test_declared_axes_give_the_channels_of_the_first_plane(axes, settings):
    x, kept = stack(axes), "".join(axis for axis in axes if axis not in "TZ")
    plane = x[tuple(0 if axis in "TZ" else slice(None) for axis in axes)]
    order = "".join(axis for axis in "YXCS" if axis in kept)
    expected = np.einsum(f"{kept}->{order}", plane).reshape(8, 12, -1)
    colours = "rgb" if "S" in axes else "minisblack"
    found = decoded(x, metadata={"axes": axes}, photometric=colours, **settings)
    np.testing.assert_array_equal(found, expected, strict=True)


def test_only_the_first_plane_counts_against_the_limit(monkeypatch):
    monkeypatch.setattr(_decoder, "MOST_PIXELS", 8 * 12)
    assert decoded(stack("TZYX"), ome=True, metadata={"axes": "TZYX"}).shape == (8, 12, 1)
    with pytest.raises(ValueError, match="more than the limit"):
        decoded(stack("CYX"), ome=True, metadata={"axes": "CYX"})


def test_plain_pages_are_bands_only_if_that_many_are_asked_for():
    x = stack("CYX")
    np.testing.assert_array_equal(decoded(x, metadata=None), x[0, ..., None])
    np.testing.assert_array_equal(decoded(x, [5], metadata=None), x.transpose(1, 2, 0))
    assert decoded(x, [5], metadata={"axes": "ZYX"}).shape == (8, 12, 1)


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
        # Older releases of tifffile cannot pack, so rows of bytes get the tags of packed ones.
        digits = stored[..., None] >> np.arange(bits)[::-1] & 1
        file = io.BytesIO()
        rows = np.packbits(digits.reshape(8, -1), axis=1)
        tifffile.imwrite(file, rows, photometric=colours, metadata=None)
        file.seek(0)
        with tifffile.TiffFile(file) as tiff:
            tiff.pages[0].tags["ImageWidth"].overwrite(12)
            tiff.pages[0].tags["BitsPerSample"].overwrite(bits)
        file.seek(0)
        found = _decoding.decode(file, _decoding.Options()).pixels[..., 0]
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


def test_runs_of_the_first_release_keep_their_pixels():
    old, x = [None, None, False], stack("ZYX")
    slices = decoded(x, old, ome=True, metadata={"axes": "ZYX"})
    np.testing.assert_array_equal(slices, x.transpose(1, 2, 0))
    np.testing.assert_array_equal(decoded(x[0], old, photometric="miniswhite")[..., 0], x[0])
    assert decoded(np.float32([[-9999, 1]]), old, **no_data("-9999")).min() == -9999
