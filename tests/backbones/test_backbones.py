import functools

import keras
import numpy as np
import pytest

from keras_ssl import backbones
from tests import parts

POOLING = functools.partial(backbones.ConvNet, max_pool=True)


# torchvision's counts, less the classifier. The small stem has 3x3 kernels in place of 7x7.
@pytest.mark.parametrize(
    ("depth", "side", "weights", "last_map"),
    [
        (18, 32, 11_168_832, (4, 4, 512)),
        (34, 224, 21_284_672, (7, 7, 512)),
        (50, 224, 23_508_032, (7, 7, 2048)),
    ],
)
def test_resnets_have_the_published_size(depth, side, weights, last_map):
    model = backbones.ResNet(depth, (side, side, 3))
    assert sum(np.prod(w.shape) for w in model.trainable_weights) == weights
    assert model.layers[-2].output.shape[1:] == last_map


@pytest.mark.parametrize("kind", [backbones.ConvNet, POOLING, backbones.ViT])
@pytest.mark.parametrize("shape", [(1, 1, 1), (28, 28, 1), (9, 30, 13), (200, 150, 3)])
def test_any_image_shape_gives_one_vector(kind, shape):
    features = kind(shape, units=32)(parts.images(2, shape))
    assert features.shape == (2, 32)
    assert np.isfinite(features).all()


def test_a_pooled_stride_keeps_the_largest_response_of_its_window():
    sizes = {"filters": (4, 6), "strides": (1, 3), "units": 0}
    pooled = POOLING((6, 6, 1), **sizes)
    dense = backbones.ConvNet((6, 6, 1), **{**sizes, "strides": (1, 1)})
    dense.set_weights(pooled.get_weights())
    images = parts.images(2, (6, 6, 1))
    # A new batch norm keeps the order of values, as ReLU does.
    responses = keras.Model(dense.input, dense.layers[-2].output)(images)
    expected = np.reshape(responses, (2, 2, 3, 2, 3, 6)).max(axis=(2, 4)).mean(axis=(1, 2))
    np.testing.assert_allclose(pooled(images), expected, atol=1e-5)


def test_vit_knows_where_a_patch_is():
    image = parts.images(1)
    swapped = np.roll(image, 2, axis=1)
    assert np.abs(np.diff(parts.vit()(np.concatenate([image, swapped])), axis=0)).max() > 1e-3


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: backbones.ResNet(20), "18, 34 or 50"),
        (lambda: backbones.ConvNet((32, 32)), "height, width, channels"),
        (lambda: backbones.ConvNet(filters=(8,), strides=(1, 2)), "one entry per layer"),
        (lambda: backbones.ConvNet(max_pool="yes"), "max_pool"),
        (lambda: backbones.ViT(units=30), "multiple of 4"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
