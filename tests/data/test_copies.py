import io
import zlib

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance

from keras_ssl.data._copies import SIGNATURE_BYTES, _search, matches, signatures


def noise(count, cells=4, side=48, seed=0, low=0, high=255):
    coarse = np.random.default_rng(seed).integers(low, high, (count, cells, cells, 3), "uint8")
    return [Image.fromarray(x).resize((side, side)) for x in coarse]


def photos(count, seed=0):
    """With detail at several scales."""
    layers = (np.array(noise(count, cells, 120, seed), float) for cells in (3, 9, 30))
    return [Image.fromarray(x[:90]) for x in (sum(layers) / 3).astype("uint8")]


def signed(images):
    return np.concatenate([signatures(np.atleast_3d(x)[None]) for x in images])


def pairs(*sets):
    return matches(*map(signed, sets)).tolist()


def saved(image, quality, mode=None, size=None):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    image = Image.open(file)
    image.draft(mode, size)
    return image


def cropped(image, *shares):
    return image.crop(np.multiply(shares, image.size * 2).tolist())


def conveyor(count, shift, faulty=4, seed=0):
    """One part on one belt, moved by whole pixels, with sensor noise. Some have a spot."""
    random, belt = np.random.default_rng(seed), noise(1, 16, 64, low=60, high=80)[0]
    for i in range(count):
        draw = ImageDraw.Draw(image := belt.copy())
        x, y = 32 + random.integers(-shift, shift + 1, 2)
        draw.rectangle((x - 18, y - 13, x + 18, y + 13), (170, 170, 180))
        draw.circle((x - 8, y), 5, (40, 40, 40))
        if i % faulty == 0:
            draw.circle(random.integers(-10, 10, 2) + np.array([x, y]), 2, (90, 50, 30))
        yield (np.asarray(image) + random.normal(0, 3, (64, 64, 3))).astype("uint8")


CHANGES = {
    "re-saved": lambda x: saved(x, 20),
    "read as grey at half size": lambda x: saved(x, 90, "L", (x.width // 2, x.height // 2)),
    "stretched": lambda x: x.resize((100, 37)),
    "brighter": lambda x: ImageEnhance.Brightness(x).enhance(1.2),
    "fainter": lambda x: ImageEnhance.Contrast(x).enhance(0.6),
    **{turn.name: lambda x, turn=turn: x.transpose(turn) for turn in Image.Transpose},
    "tilted": lambda x: x.rotate(4, Image.Resampling.BILINEAR),
    "cropped at a corner": lambda x: cropped(x, 0.1, 0, 1, 0.9),
    "all at once": lambda x: saved(
        ImageEnhance.Brightness(cropped(x, 0.05, 0.02, 0.97, 1).rotate(90, expand=True))
        .enhance(0.85)
        .resize((64, 64)),
        70,
    ),
}


@pytest.mark.parametrize("make", [noise, photos])
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_is_found_from_either_side(make, change):
    originals = make(20)
    copies = [CHANGES[change](x) for x in originals[:8]]
    assert pairs(originals + copies) == [[20 + i, i] for i in range(8)]
    assert pairs(copies, originals) == pairs(originals, copies) == [[i, i] for i in range(8)]


def test_the_augmented_copies_of_an_export_stay_together():
    images = [
        saved(ImageEnhance.Brightness(x).enhance(light).crop((k, k, 48, 48)).resize((48, 48)), 90)
        for x in noise(90)
        for k, light in enumerate((1, 0.9, 1.1))
    ]
    assert pairs(images) == [[i, i - i % 3] for i in range(270) if i % 3]


def test_an_image_may_have_twenty_copies():
    images, random = photos(60), np.random.default_rng(0)
    boxes = random.uniform(0, 0.05, (20, 4)) + np.array([0, 0, 0.95, 0.95])
    images += [saved(cropped(images[7], *box), 70) for box in boxes]
    assert pairs(images) == [[i, 7] for i in range(60, 80)]


@pytest.mark.parametrize("count", [1, 2, 3, 5, 9])
def test_a_copy_is_found_among_a_few(count):
    images = photos(count)
    assert pairs(images) == []
    assert pairs([*images, saved(images[0], 50)]) == [[count, 0]]


def test_copies_are_found_through_the_cells_of_a_large_set(monkeypatch):
    monkeypatch.setattr(_search, "_MOST_FOR_EXACT", 30)
    images = noise(700, side=24)
    copies = [x.transpose(i % 7).crop((1, 0, 24, 23)) for i, x in enumerate(images[:100])]
    assert pairs(copies, images) == [[i, i] for i in range(100)]


@pytest.mark.parametrize(
    "images",
    [
        lambda: noise(600, 3, 16),
        lambda: noise(200, side=32, low=110, high=140),
        lambda: [np.asarray(x) + np.uint8([170, 0, 0]) for x in noise(200, side=32, high=70)],
        lambda: np.random.default_rng(0).integers(0, 255, (200, 2, 2, 1), "uint8"),
        lambda: np.arange(256, dtype="uint8").repeat(300).reshape(256, 10, 10, 3),
        lambda: [x := photos(1)[0], 255 - np.asarray(x)],
    ],
    ids=["smooth", "faint", "tinted", "tiny", "flat", "negative"],
)
def test_look_alikes_are_no_copies(images):
    assert pairs(images()) == []


@pytest.mark.parametrize(
    ("count", "shift", "faulty"), [(20, 0, 4), (20, 2, 4), (40, 0, 2), (100, 2, 4), (600, 1, 4)]
)
def test_parts_on_a_conveyor_are_no_copies(count, shift, faulty):
    # By chance, two have the same spot in the same place.
    found = pairs(conveyor(count, shift, faulty))
    assert len({first for _, first in found}) == len(found) <= count / 40


def test_a_part_with_a_defect_is_no_copy_of_the_same_part_without():
    good = photos(20)
    faulty = [x.copy() for x in good]
    for i, image in enumerate(faulty):
        ImageDraw.Draw(image).circle((25 + 3 * i, 40), 3, (20, 20, 20))
    assert pairs(good + faulty) == []


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 50, 3), (9, 8, 2), (131, 40, 4), (32, 32, 13)])
def test_equal_pixels_are_copies_whatever_their_type_and_batch(shape):
    x = np.random.default_rng(0).integers(0, 255, (6, *shape), "uint8")
    x[0], x[1] = 0, 255
    stored = signatures(x)
    assert (stored.shape, stored.dtype) == ((6, SIGNATURE_BYTES), "uint8")
    np.testing.assert_array_equal(signed(x.astype("float32")), stored)
    assert matches(stored[::-1], stored).tolist() == [[i, 5 - i] for i in range(6)]


def test_equal_pixels_are_found_in_a_crowd_and_in_any_number():
    stored = signed(conveyor(50, 0))
    found = matches(stored[[*range(50), *[3] * 5000]])
    assert found.tolist() == [[i, 3] for i in range(50, 5050)]


def test_deep_images_may_fill_a_narrow_range():
    images = [100 + np.asarray(x, "float32") / 500 for x in photos(20)]
    assert pairs([*images, images[4][5:, ::-1]]) == [[20, 4]]


def test_the_order_of_the_rows_does_not_matter():
    images = noise(700, 3, 16)
    stored = signed(images + [saved(x, 15) for x in images[:100]])
    backwards = len(stored) - 1 - matches(stored[::-1])
    assert sorted(backwards[:, ::-1].tolist()) == matches(stored).tolist()


def test_there_may_be_no_images():
    none, some = signatures(np.empty((0, 16, 16, 3), "uint8")), signed(noise(3))
    assert matches(none).shape == matches(none, some).shape == matches(some, none).shape == (0, 2)


def test_the_stored_format_does_not_change():
    x = (np.arange(100 * 30 * 3) ** 2 // 977 % 256).astype("uint8").reshape(1, 100, 30, 3)
    assert (SIGNATURE_BYTES, zlib.crc32(signatures(x))) == (172, 635919076)
