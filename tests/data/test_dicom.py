import functools
import logging

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid

from keras_ssl import data
from keras_ssl._base.rules import Rule
from keras_ssl.data._images._decoders import _decoder
from tests import parts
from tests.formats import dicom, frames

DEEP = np.random.default_rng(0).integers(0, 4096, (8, 12)).astype("uint16")
COLOUR = parts.images(1, (8, 12, 3))[0]


def values(path):
    """What was measured, in the first frame."""
    return frames(path, [Rule.WINDOWS])[0][..., 0]


def shown(path):
    return data.read_image(path, None)[..., 0]


def item(**tags):
    found = pydicom.Dataset()
    found.update(tags)
    return found


def lookup(table, first=0, bits=16):
    found = item(LUTDescriptor=[len(table), first, bits])
    found.add_new("LUTData", "OW", np.array(table, "<u2").tobytes())
    return [found]


def bare(path, is_implicit):
    """Without the preamble and the group that names the transfer syntax."""
    tags = pydicom.Dataset(pydicom.dcmread(dicom(path, DEEP)))
    tags.save_as(path, implicit_vr=is_implicit, little_endian=True)
    assert b"DICM" not in path.read_bytes()


def compressed(syntax, encode, **settings):
    encode = functools.partial(encode, **settings)
    return lambda path: dicom(path, DEEP, bits=12, syntax=syntax, encode=encode)


RESCALE = {"RescaleSlope": 0.5, "RescaleIntercept": -100}
TWINS = {
    "16 bits": lambda path: dicom(path, DEEP),
    "12 bits": lambda path: dicom(path, DEEP, bits=12),
    "unused bits": lambda path: dicom(path, DEEP | 0x8000, BitsStored=12, HighBit=11),
    "signed": lambda path: dicom(path, DEEP.astype("int16") - 2000, RescaleIntercept=2000),
    "rescaled": lambda path: dicom(path, DEEP * 2 + 200, **RESCALE),
    "enhanced": lambda path: dicom(
        path,
        DEEP * 2 + 200,
        SharedFunctionalGroupsSequence=[item(PixelValueTransformationSequence=[item(**RESCALE)])],
    ),
    "lookup": lambda path: dicom(
        path, 4095 - DEEP, ModalityLUTSequence=lookup(range(4095, -1, -1))
    ),
    "inverted": lambda path: dicom(path, 4095 - DEEP, "MONOCHROME1", 12),
    "inverted and signed": lambda path: dicom(
        path, 2047 - DEEP.astype("int16"), "MONOCHROME1", 12, RescaleIntercept=2048
    ),
    "windowed": lambda path: dicom(path, DEEP, WindowCenter=40, WindowWidth=80),
    "frames": lambda path: dicom(path, np.stack([DEEP, DEEP // 2, DEEP // 3])),
    "bare and implicit": lambda path: bare(path, True),
    "bare and explicit": lambda path: bare(path, False),
    "deflated": lambda path: dicom(path, DEEP, syntax=uid.DeflatedExplicitVRLittleEndian),
    "lossless JPEG": compressed(
        uid.JPEGLosslessSV1, imagecodecs.jpeg8_encode, lossless=True, bitspersample=12
    ),
    "JPEG-LS": compressed(uid.JPEGLSLossless, imagecodecs.jpegls_encode),
    "JPEG 2000": compressed(uid.JPEG2000Lossless, imagecodecs.jpeg2k_encode, codecformat="j2k"),
}


@pytest.mark.parametrize("form", TWINS)
def test_equal_measurements_give_equal_pixels(tmp_path, form):
    TWINS[form](tmp_path / "a")
    np.testing.assert_array_equal(values(tmp_path / "a"), DEEP)
    low = DEEP.min() // 3 if form == "frames" else DEEP.min()
    low, high = (0, 79) if form == "windowed" else (low, DEEP.max())
    expected = np.interp(DEEP, [low, high], [0, 255])
    np.testing.assert_allclose(data.load(tmp_path).x_train[0][..., 0], expected, atol=1e-3)


CT = np.int16([[-1000, -160, 40, 239, 1000]])
WINDOW = {"WindowCenter": [40, 700], "WindowWidth": [400, 3000]}


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_a_window_is_applied_as_pydicom_applies_it(tmp_path, function):
    path = dicom(tmp_path / "a", DEEP, WindowCenter=2000, WindowWidth=900, VOILUTFunction=function)
    expected = pydicom.pixels.apply_voi_lut(DEEP, pydicom.dcmread(path)) / 257
    np.testing.assert_allclose(shown(path), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (WINDOW, [0, 0, 128, 255, 255]),
        ({**WINDOW, "colours": "MONOCHROME1"}, [255, 255, 127, 0, 0]),
        ({**WINDOW, "PixelPaddingValue": 2024}, [0, 0, 128, 255, 0]),
        (
            {"SharedFunctionalGroupsSequence": [item(FrameVOILUTSequence=[item(**WINDOW)])]},
            [0, 0, 128, 255, 255],
        ),
        ({**WINDOW, "VOILUTSequence": lookup(range(256), 30, 8)}, [0, 0, 10, 209, 255]),
        ({}, [0, 107, 133, 158, 255]),
        ({"WindowCenter": 0, "WindowWidth": 0}, [0, 107, 133, 158, 255]),
        ({"WindowCenter": "", "WindowWidth": ""}, [0, 107, 133, 158, 255]),
        ({"PixelPaddingValue": 24}, [0, 0, 44, 88, 255]),
    ],
)
def test_a_ct_fills_the_scale_by_its_window_or_else_its_range(tmp_path, tags, expected):
    path = dicom(tmp_path / "a", CT + 1024, RescaleSlope=1, RescaleIntercept=-1024, **tags)
    assert shown(path).round().tolist() == [expected]


@pytest.mark.parametrize(
    "packing", [{}, {"syntax": uid.JPEGLSLossless, "encode": imagecodecs.jpegls_encode}]
)
def test_frames_share_one_range_and_each_has_its_own_rescale(tmp_path, packing):
    x = np.uint16([10, 20, 30]).repeat(96).reshape(3, 8, 12)
    groups = [item(PixelValueTransformationSequence=[item(RescaleSlope=i)]) for i in (1, 1, 2)]
    path = dicom(tmp_path / "a", x, PerFrameFunctionalGroupsSequence=groups, **packing)
    assert [each.mean() for each in frames(path)] == [0, 51, 255]
    assert len(frames(path, [Rule.FRAMES])) == 1
    with pytest.raises(ValueError, match="limit of 10,000 frames"):
        frames(dicom(tmp_path / "a", x, NumberOfFrames=10_001, **packing))


def test_every_frame_of_a_colour_film_is_rgb(tmp_path):
    film = np.stack([COLOUR, COLOUR[::-1], 255 - COLOUR])
    encode = functools.partial(imagecodecs.jpeg8_encode, level=100, subsampling="444")
    jpeg = {"PhotometricInterpretation": "YBR_FULL", "syntax": uid.JPEGBaseline8Bit}
    found = frames(dicom(tmp_path / "a", film, "RGB", encode=encode, **jpeg))
    np.testing.assert_allclose(np.int16(found), film, atol=4)


def test_hounsfield_units_stay_negative_and_padding_sets_no_range(tmp_path):
    stored = np.array([[-2000, -1990, 24, 1064, 2024]], "int16")
    padding = {"PixelPaddingValue": -2000, "PixelPaddingRangeLimit": -1900}
    path = dicom(tmp_path / "a", stored, RescaleSlope=1, RescaleIntercept=-1024, **padding)
    assert values(path).tolist() == [[0, 0, -1000, 40, 1000]]


def test_eight_bits_stay_bytes(tmp_path):
    grey, ramp = COLOUR[..., 0], np.arange(256, dtype="uint8")
    palette = {}
    for colour, table in {"Red": ramp, "Green": ramp[::-1], "Blue": ramp // 2}.items():
        palette[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 8]
        palette[f"{colour}PaletteColorLookupTableData"] = table.tobytes()
    ybr = pydicom.pixels.convert_color_space(COLOUR, "RGB", "YBR_FULL")
    encode = functools.partial(imagecodecs.jpeg8_encode, level=100, subsampling="444")
    jpeg = {"PhotometricInterpretation": "YBR_FULL", "syntax": uid.JPEGBaseline8Bit}
    for path, expected, error in [
        (dicom(tmp_path / "a", 255 - grey, "MONOCHROME1"), grey[..., None], 0),
        (dicom(tmp_path / "b", COLOUR, "RGB"), COLOUR, 0),
        (dicom(tmp_path / "c", ybr, "YBR_FULL"), COLOUR, 1),
        (dicom(tmp_path / "d", COLOUR, "RGB", encode=encode, **jpeg), COLOUR, 4),
        (
            dicom(tmp_path / "e", grey, "PALETTE COLOR", **palette),
            np.dstack([grey, 255 - grey, grey // 2]),
            0,
        ),
    ]:
        found = data.read_image(path, None)
        assert found.dtype == np.uint8
        np.testing.assert_allclose(found.astype(int), expected, atol=error)


@pytest.mark.filterwarnings("ignore:Skipped")
def test_what_cannot_be_read_gets_a_plain_reason_that_quotes_no_tag(tmp_path, caplog):
    whole = dicom(tmp_path / "good", DEEP).read_bytes()
    (tmp_path / "cut").write_bytes(whole[:-20])
    dicom(tmp_path / "report", DEEP, PixelData=None)
    dicom(tmp_path / "DICOMDIR", DEEP, PixelData=None, DirectoryRecordSequence=[item()])
    dicom(tmp_path / "video", DEEP, syntax=uid.MPEG2MPML, encode=bytes)
    dicom(tmp_path / "huge", DEEP, Rows=60_000, Columns=60_000)
    dicom(tmp_path / "odd", DEEP, PhotometricInterpretation="DOE")
    dicom(
        tmp_path / "lying",
        DEEP,
        syntax=uid.JPEGLSLossless,
        encode=imagecodecs.jpegls_encode,
        Rows=2,
    )
    damaged = "it is a DICOM file that is cut short, damaged, or of a variant that cannot be read"
    with caplog.at_level(logging.WARNING):
        skipped = data.load(tmp_path).skipped
    assert skipped == {
        **dict.fromkeys(["cut", "lying", "odd"], damaged),
        "DICOMDIR": "it is a DICOMDIR, which lists images and holds none",
        "huge": "it has more than the limit of 120,000,000 pixels",
        "report": "it is a DICOM file without pixels, such as a report or a file cut short",
        "video": "it is a DICOM file whose transfer syntax (MPEG2 Main Profile / Main Level) "
        "cannot be read",
    }
    assert not caplog.records


def test_the_limit_counts_one_frame_but_all_of_a_deflated_file(tmp_path, monkeypatch):
    monkeypatch.setattr(_decoder, "MOST_PIXELS", DEEP.size)
    film = np.stack([DEEP] * 9)
    np.testing.assert_array_equal(values(dicom(tmp_path / "a", film)), DEEP)
    with pytest.raises(ValueError, match="more than the limit"):
        values(dicom(tmp_path / "a", film, syntax=uid.DeflatedExplicitVRLittleEndian))
