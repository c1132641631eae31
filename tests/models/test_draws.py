"""Randomness inside the compiled step."""

import keras
import numpy as np
import pytest

from tests import parts
from tests.spy import Spy


def test_draws_differ_between_images_views_and_steps():
    down, across = np.mgrid[:8, :8] * 10
    image = np.stack([across + 90, across + 40 + down / 4, across + 10], axis=-1)
    copies = np.repeat(image[None], 512, axis=0).astype("uint8")
    model = Spy(copies)
    views = np.concatenate([model.views_of(copies), model.views_of(copies)])
    assert len(np.unique(views.reshape(4 * 512, -1), axis=0)) == 4 * 512
    flipped = views[:, :, :, 0].mean(axis=(2, 3)) > views[:, :, :, -1].mean(axis=(2, 3))
    grey = np.ptp(views, axis=4).max(axis=(2, 3)) < 0.01
    assert flipped.mean(axis=1) == pytest.approx([0.5] * 4, abs=0.07)
    assert grey.mean(axis=1) == pytest.approx([0.2] * 4, abs=0.06)
    assert np.abs(np.corrcoef([*flipped, *grey]) - np.eye(8)).max() < 0.15


def test_keras_random_layers_draw_by_the_step_and_not_by_their_own_state():
    images = np.full((4, *parts.SHAPE), 100, "uint8")
    models = [Spy(images, augmenter=keras.layers.Dropout(0.5, seed=seed)) for seed in (1, 2)]
    first, second = models[0].views_of(images), models[0].views_of(images)
    np.testing.assert_array_equal(models[1].views_of(images), first)
    assert (first[0] != first[1]).any()
    assert (first != second).any()


def test_prediction_and_evaluation_are_repeatable():
    model, images = parts.model(), parts.images()
    np.testing.assert_allclose(
        model.predict(images, verbose=0)["projection"],
        model.encoder(images)["projection"],
        atol=1e-6,
    )
    assert model.evaluate(images, verbose=0) == model.evaluate(images, verbose=0)
