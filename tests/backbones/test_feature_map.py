import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import keras_ssl as kssl
from keras_ssl._backend import graphs
from keras_ssl.backbones.internal import with_feature_map
from keras_ssl.models.internal import any_size
from tests import parts


def convnet():
    return kssl.backbones.ConvNet(parts.SHAPE, filters=6, strides=2, units=0)


def nested():
    return keras.Sequential([keras.Input(parts.SHAPE), layers.Rescaling(0.5), convnet()])


def with_two_extra_tokens():
    """Each patch token is the mean of its patch, and the two before them are zero."""
    images = keras.Input(parts.SHAPE)
    mean = keras.initializers.Constant(1 / 12)
    patches = [layers.Conv2D(1, 2, 2, kernel_initializer=mean), layers.Reshape((-1, 1))]
    tokens = keras.Sequential([*patches, layers.ZeroPadding1D((2, 0))])(images)
    return keras.Model(images, tokens[:, 0])


@pytest.mark.parametrize(
    "create", [convnet, nested, parts.vit, lambda: kssl.models.SimCLR(parts.vit()).encoder]
)
def test_the_map_comes_with_the_same_features_and_weights_at_any_size(create):
    backbone = create()
    both = with_feature_map(backbone)
    assert {id(w) for w in both.weights} <= {id(w) for w in backbone.weights}
    for shape in (parts.SHAPE, (12, 16, 3)):
        images = parts.images(2, shape).astype("float32")
        with any_size(graphs.walk(backbone)), tf.GradientTape() as tape:
            found, expected = both(images), backbone(images)
            loss = tf.reduce_sum(found["feature_map"][:, 0, 0, 0])
        expected = expected["backbone"] if isinstance(expected, dict) else expected
        np.testing.assert_allclose(found["backbone"], expected, atol=1e-6)
        assert found["feature_map"].shape == (2, shape[0] // 2, shape[1] // 2, expected.shape[1])
        assert None not in tape.gradient(loss, [w.value for w in both.trainable_weights])


def test_training_reaches_a_nested_batch_norm_in_one_pass():
    backbone, images = nested(), parts.images().astype("float32")
    twin = graphs.copy(backbone)
    found = with_feature_map(backbone)(images, training=True)
    expected = twin(images, training=True)
    np.testing.assert_allclose(np.mean(found["feature_map"], axis=(1, 2)), expected, atol=1e-5)
    for ours, theirs in zip(backbone.get_weights(), twin.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_tokens_return_to_the_places_of_their_patches():
    backbone, images = with_two_extra_tokens(), parts.images(2, (4, 6, 3)).astype("float32")
    with any_size(graphs.walk(backbone)):
        found = with_feature_map(backbone)(images)["feature_map"]
    expected = images.reshape(2, 2, 2, 3, 2, 3).mean(axis=(2, 4, 5))
    np.testing.assert_allclose(found[..., 0], expected, rtol=1e-5)
    vit = parts.vit()
    tokens = np.asarray(vit(images, keep=np.tile(np.arange(6), (2, 1))))
    found = with_feature_map(vit)(images)["feature_map"]
    np.testing.assert_allclose(found, tokens[:, 1:].reshape(2, 2, 3, 16), atol=1e-6)


def test_a_network_of_flat_pixels_has_no_map():
    flat = [keras.Input(parts.SHAPE), layers.Rescaling(0.5), layers.Flatten(), layers.Dense(4)]
    with pytest.raises(ValueError, match="has no feature map"):
        with_feature_map(keras.Sequential(flat))


@pytest.mark.extras
@pytest.mark.parametrize("family", ["DINOV2", "ViT"])
def test_a_hub_transformer_loses_its_class_and_register_tokens(family):
    import keras_hub

    sizes = {"patch_size": 4, "num_layers": 1, "hidden_dim": 8, "num_heads": 2}
    own = {"DINOV2": {"intermediate_dim": 8, "num_register_tokens": 4}, "ViT": {"mlp_dim": 8}}
    create = getattr(keras_hub.models, f"{family}Backbone")
    network = create(image_shape=(12, 12, 3), **sizes, **own[family])
    images = keras.Input((12, 12, 3))
    tokens = network(keras.tree.map_structure(lambda _: images, network.input))
    x = parts.images(2, (12, 12, 3)).astype("float32") / 255
    found = with_feature_map(keras.Model(images, tokens[:, 0]))(x)["feature_map"]
    expected = np.asarray(keras.Model(images, tokens)(x))[:, -9:]
    np.testing.assert_allclose(found, expected.reshape(2, 3, 3, 8), atol=1e-6)
