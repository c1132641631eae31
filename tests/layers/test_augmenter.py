"""The references follow torchvision's documentation, and Pillow where torchvision calls it."""

import colorsys

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from scipy import ndimage, stats

from keras_ssl import layers
from tests import parts

LUMA = np.array([0.299, 0.587, 0.114])
NOTHING = {
    "crop_area": (1, 1),
    "crop_ratio": (1, 1),
    "flip_probability": 0,
    "jitter_probability": 0,
    "grayscale_probability": 0,
}
NO_JITTER = {"jitter_probability": 1, "brightness": 0, "contrast": 0, "saturation": 0, "hue": 0}
PHOTO = parts.images(1, (16, 16, 3))[0]


def augment(image, copies=2000, **only):
    layer = layers.Augmenter(**{**NOTHING, **only}, seed=0)
    return keras.ops.convert_to_numpy(layer(np.repeat(np.float32(image)[None], copies, axis=0)))


def assert_uniform(values, low, high):
    assert stats.kstest(values, stats.uniform(low, high - low).cdf).pvalue > 1e-3


def torchvision_crop(height, width, generator):
    for _ in range(10):
        area = height * width * generator.uniform(0.08, 1)
        ratio = np.exp(generator.uniform(np.log(3 / 4), np.log(4 / 3)))
        h, w = np.sqrt(area / ratio), np.sqrt(area * ratio)
        if h <= height and w <= width:
            return generator.uniform(0, height - h), generator.uniform(0, width - w), h, w
    h, w = min(height, width * 4 / 3), min(width, height * 4 / 3)
    return (height - h) / 2, (width - w) / 2, h, w


@pytest.mark.parametrize(
    ("height", "width"), [pytest.param(48, 48, marks=pytest.mark.slow), (32, 96)]
)
def test_crops_are_distributed_like_random_resized_crop(height, width):
    coordinates = np.stack(np.mgrid[:height, :width], axis=-1) + 0.5
    views = augment(coordinates, 8000, size=32, crop_area=(0.08, 1), crop_ratio=(3 / 4, 4 / 3))
    # Pixels 4 and 27 are clear of the edges, and give the window by linearity.
    lengths = (views[:, 27, 27] - views[:, 4, 4]) * 32 / 23
    ours = np.concatenate([views[:, 4, 4] - lengths * 4.5 / 32, lengths], axis=1)
    generator = np.random.default_rng(0)
    theirs = np.array([torchvision_crop(height, width, generator) for _ in range(8000)])
    blurred = [x + generator.normal(0, 0.3, x.shape) for x in (ours, theirs)]
    assert stats.ks_2samp(*blurred).pvalue.min() > 1e-3


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [6, 16, 24])
def test_resizing_matches_pillow(interpolation, size):
    plane = PHOTO[..., 0].astype("float32")
    resized = Image.fromarray(plane).resize((size, size), Image.Resampling[interpolation.upper()])
    view = augment(plane[..., None], 1, size=size, interpolation=interpolation)
    np.testing.assert_allclose(view[0, ..., 0], np.clip(resized, 0, 255), atol=0.01)


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("flip_probability", PHOTO[:, ::-1]),
        ("vertical_flip_probability", PHOTO[::-1]),
        ("grayscale_probability", (PHOTO @ LUMA)[..., None]),
        ("solarize_probability", np.where(PHOTO >= 128, 255 - PHOTO, PHOTO)),
    ],
)
def test_each_coin_has_its_rate_and_its_exact_effect(option, expected):
    views = augment(PHOTO, **{option: 0.3})
    changed, kept = (np.abs(views - x).max(axis=(1, 2, 3)) < 1.01 for x in (expected, PHOTO))
    assert (changed ^ kept).all()
    assert changed.mean() == pytest.approx(0.3, abs=0.035)


@pytest.mark.parametrize("option", ["brightness", "contrast", "saturation"])
def test_jitter_blends_by_a_uniform_factor(option):
    image = PHOTO / 4 + 80
    grey = (image @ LUMA)[..., None]
    anchor = {"brightness": 0, "contrast": grey.mean(), "saturation": grey}[option]
    offsets = augment(image, **{**NO_JITTER, option: 0.4}) - anchor
    factors = np.sum(offsets * (image - anchor), axis=(1, 2, 3)) / np.sum((image - anchor) ** 2)
    np.testing.assert_allclose(offsets, factors[:, None, None, None] * (image - anchor), atol=0.01)
    assert_uniform(factors, 0.6, 1.4)


def test_hue_turns_by_a_uniform_share_of_the_circle():
    views = augment(np.full((2, 2, 3), (90, 150, 150)), **{**NO_JITTER, "hue": 0.2})
    assert_uniform([colorsys.rgb_to_hsv(*pixel)[0] - 0.5 for pixel in views[:, 0, 0]], -0.2, 0.2)


def test_one_coin_decides_all_the_jitter():
    untouched = np.abs(augment(PHOTO, jitter_probability=0.8) - PHOTO).max(axis=(1, 2, 3)) < 0.01
    assert untouched.mean() == pytest.approx(0.2, abs=0.03)


def test_blur_is_gaussian_and_keeps_the_edges_bright():
    view = augment(PHOTO, 1, blur_probability=1, blur_sigma=(1, 1))[0]
    expected = ndimage.gaussian_filter(PHOTO.astype("float64"), (1, 1, 0))
    np.testing.assert_allclose(view[4:-4, 4:-4], expected[4:-4, 4:-4], atol=0.02)
    np.testing.assert_allclose(
        augment(np.full((8, 8, 1), 255), 8, blur_probability=1), 255, atol=0.01
    )


def test_blur_is_drawn_per_image():
    dot = np.zeros((21, 21, 1))
    dot[10, 10] = 255
    profiles = augment(dot, blur_probability=0.5, blur_sigma=(0.8, 2)).sum(axis=(2, 3)) / 255
    sigma = np.sqrt(profiles @ (np.arange(21) - 10) ** 2)
    assert (sigma > 0.1).mean() == pytest.approx(0.5, abs=0.04)
    assert_uniform(sigma[sigma > 0.1], 0.8, 2)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 13])
def test_any_channel_count_compiles_with_xla_and_stays_in_range(channels):
    layer = layers.Augmenter((6, 10), blur_probability=0.5, solarize_probability=0.5, brightness=2)
    images, seeds = parts.images(32, (12, 9, channels)), np.arange(32, dtype="int32")
    views = tf.function(lambda x: layer(x, seeds=seeds), jit_compile=True)(images).numpy()
    assert views.shape == (32, 6, 10, channels)
    assert views.min() >= 0
    assert views.max() <= 255
    np.testing.assert_allclose(views, layer(images, seeds=seeds), atol=1.01)


def test_draws_move_on_in_a_pipeline_and_stop_at_inference():
    layer = layers.Augmenter()
    first, second = tf.data.Dataset.from_tensors(PHOTO[None]).repeat(2).map(layer)
    assert np.abs(first - second).max() > 10
    np.testing.assert_array_equal(layer(PHOTO[None], training=False), PHOTO[None])


@pytest.mark.parametrize("bad", [{"crop_area": (0.5, 2)}, {"hue": 0.6}, {"size": (1, 2, 3)}])
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=f"`{next(iter(bad))}` must be"):
        layers.Augmenter(**bad)
