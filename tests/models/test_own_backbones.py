"""A user's backbone and input work as they are, or get a warning."""

import keras
import numpy as np
import pytest
from keras import layers

import keras_ssl as kssl
from tests import parts


def network(before=lambda x: x, outputs=lambda early, late: late):
    images = keras.Input(parts.SHAPE)
    early = layers.Conv2D(4, 3)(before(images))
    return keras.Model(images, outputs(early, layers.Conv2D(6, 3)(early)))


def loss_on(data, **options):
    return parts.model(run_eagerly=True).fit(data, verbose=0, **options).history["loss"][0]


@pytest.mark.parametrize("padding", [0, 1])
def test_a_network_whose_maps_would_vanish_gets_views_at_full_size(padding):
    shrinking = keras.Sequential(
        [
            keras.Input((32, 32, 3)),
            layers.MaxPool2D(16),
            layers.Conv2D(4, 2),
            layers.ZeroPadding2D(padding),
        ]
    )
    assert kssl.models.SimCLR(shrinking).augmenters[0].size is None


def test_a_depthwise_kernel_that_outgrows_its_map_gets_views_at_full_size():
    stages = layers.MaxPool2D(10), layers.DepthwiseConv2D(3, 2), layers.Conv2D(4, 1)
    assert (
        kssl.models.SimCLR(keras.Sequential([keras.Input((32, 32, 3)), *stages])).augmenters[0].size
        is None
    )


@pytest.mark.parametrize(
    "before",
    [
        lambda x: x / 255,
        keras.applications.resnet50.preprocess_input,
        layers.Lambda(lambda x: x / 2),
    ],
)
def test_scaling_twice_is_pointed_out_with_a_remedy_that_works(before, recwarn):
    kssl.models.SimCLR(network(lambda x: before(layers.Rescaling(1.0)(x))))
    kssl.models.SimCLR(network(outputs=lambda early, late: late * 2))
    assert not [each for each in recwarn if "scale" in str(each.message)]
    with pytest.warns(UserWarning, match="seems to scale them again"):
        kssl.models.SimCLR(network(before))


def test_of_several_outputs_the_named_or_the_last_is_taken():
    def width(outputs):
        return kssl.models.SimCLR(network(outputs=outputs)).encoder.output["backbone"].shape[-1]

    assert width(lambda early, late: {"features": early, "logits": late}) == 4
    for outputs in (lambda *both: list(both), lambda early, late: {"p2": early, "p5": late}):
        with pytest.warns(UserWarning, match="the last one"):
            assert width(outputs) == 6


def test_a_backbone_without_a_config_trains_as_its_functional_twin_under_a_teacher():
    class Own(keras.Model):
        def __init__(self, make):
            super().__init__()
            self.inner = make()

        def call(self, images):
            return self.inner(images)

    found = []
    for wrap in (Own, lambda make: make()):
        keras.utils.set_random_seed(0)
        head = parts.PROJECTORS["mlp"]()
        model = kssl.models.BYOL(wrap(lambda: parts.backbone(batch_norm=False)), head, seed=0)
        model.compile(keras.optimizers.SGD(0.1), run_eagerly=True)
        model.fit(parts.views(), epochs=1, verbose=0)
        for variable in model.weights:
            if len(variable.shape) > 1:
                variable.assign(np.random.default_rng(0).normal(0, 0.3, variable.shape))
            elif variable.trainable or variable.name in ("gamma", "beta", "bias"):
                variable.assign(np.full(variable.shape, 0.5))
        found.append(model.fit(parts.views(), epochs=3, verbose=0).history["loss"])
    np.testing.assert_allclose(*found, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:Each batch holds several")
def test_zipped_data_sets_are_views():
    import tensorflow as tf

    views = parts.views()
    first, second = (tf.data.Dataset.from_tensor_slices(views[:, i]) for i in (0, 1))
    labels, expected = tf.data.Dataset.from_tensor_slices(parts.labels()), loss_on(views)
    assert loss_on(tf.data.Dataset.zip(first, second).batch(16)) == pytest.approx(
        expected, rel=1e-5
    )
    nested = tf.data.Dataset.zip((first, second), labels)
    assert loss_on(nested, batch_size=16) == pytest.approx(expected, rel=1e-5)


@pytest.mark.backends
def test_a_pytorch_loader_may_give_images_as_torchvision_does():
    import torch

    images, labels = parts.images(), torch.as_tensor(parts.labels())
    tensors = torch.as_tensor(images).permute(0, 3, 1, 2) / 255
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(tensors, labels), 16)
    assert loss_on(loader) == pytest.approx(loss_on(images, shuffle=False), rel=1e-4)
    assert next(iter(loader))[0].shape == (16, 3, 8, 8)
