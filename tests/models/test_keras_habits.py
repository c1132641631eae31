"""What users of Keras expect of `compile` and `fit`."""

import keras
import numpy as np
import pytest

import keras_ssl as kssl
from tests import parts


def test_a_list_of_layers_is_applied_in_turn_and_views_have_their_own_argument(tmp_path):
    def views(model):
        model.compile()
        model.save(tmp_path / "a.keras")
        loaded = keras.saving.load_model(tmp_path / "a.keras")
        return [float(np.mean(x)) for x in loaded._views_of(np.ones((1, *parts.SHAPE), "float32"))]

    def layers():
        return [keras.layers.Rescaling(2.0), keras.layers.Rescaling(1.0, 5.0)]

    assert views(kssl.models.SimCLR(parts.backbone(), augmenter=layers())) == [7, 7]
    assert views(kssl.models.SimCLR(parts.backbone(), views=layers())) == [2, 6]
    with pytest.raises(ValueError, match="either `augmenter` or `views`"):
        kssl.models.SimCLR(parts.backbone(), augmenter=layers(), views=layers())


def test_supervised_takes_metrics_and_class_weights(tmp_path):
    images, labels = parts.images(8), np.array([0, 1, 0, 1, 0, 1, -1, -1])
    same = keras.layers.Identity()
    model = kssl.models.Supervised(parts.backbone(), augmenter=same, num_classes=2)
    model.compile(keras.optimizers.SGD(0.0), metrics=["accuracy"], run_eagerly=True)

    def loss(weights):
        return model.fit(images, labels, class_weight=weights, verbose=0).history["loss"][0]

    assert loss({0: 3, 1: 0}) + loss({0: 0, 1: 3}) == pytest.approx(3 * loss(None), rel=1e-4)
    assert loss({0: 0}) < loss(None)
    hits = model.predict(images, verbose=0)["logits"].argmax(axis=1)[:6] == labels[:6]
    model.save(tmp_path / "a.keras")
    found = keras.saving.load_model(tmp_path / "a.keras").evaluate(images, labels, return_dict=True)
    assert found["accuracy"] == pytest.approx(hits.mean())
    with pytest.raises(ValueError, match="class_weight"):
        loss({2: 1.0})
