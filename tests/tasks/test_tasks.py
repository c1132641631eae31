import numpy as np
import pytest

import keras_ssl as kssl
from keras_ssl import tasks
from tests import parts


def test_only_strokes_are_blended_and_digits_are_used_in_turn():
    digits = np.array([[[20, 200]], [[100, 0]]], "uint8")
    drawn = tasks.overlay_digits(np.full((3, 1, 4, 3), 40, "uint8"), digits, 0.25)
    assert drawn[:, 0, :, 2].tolist() == [[40, 40, 80, 40], [40, 55, 40, 40], [40, 40, 80, 40]]


def test_each_view_drops_its_digit_by_itself_and_trains():
    arguments = np.zeros((2000, *parts.SHAPE), "uint8"), np.full((1, 8, 8), 255, "uint8"), 1.0, 0.3
    (batch,) = next(tasks.digit_views(*arguments, batch_size=2000))
    is_dropped = batch.max(axis=(2, 3, 4)) == 0
    assert is_dropped.mean(axis=0) == pytest.approx([0.3, 0.3], abs=0.04)
    assert is_dropped.all(axis=1).mean() == pytest.approx(0.09, abs=0.02)
    views = tasks.digit_views(*arguments, batch_size=8)
    assert np.isfinite(parts.model().fit(views, steps_per_epoch=2, verbose=0).history["loss"][0])


def test_editing_the_colour_scales_its_lead_and_keeps_the_label():
    images = parts.images(50) // 4 + 90
    edited, labels, lead = tasks.colour_task(images, 3)
    _, again, stronger = tasks.colour_task(edited)
    np.testing.assert_array_equal(labels, again)
    np.testing.assert_allclose(stronger, 3 * lead, atol=1e-3)


@pytest.mark.parametrize("groups", [[(0, 1)], [(0, 1), (1, 2)]])
def test_groups_must_hold_each_class_once(groups):
    with pytest.raises(ValueError, match=r"each of the classes \[0, 1, 2\] once"):
        tasks.coarse_labels([0, 1, 2], groups)


def test_retraining_on_balanced_groups_ignores_the_frame():
    def split(agreement, seed):
        labels = np.arange(2000) % 2
        images = parts.images(2000, seed=seed) // 2 + 14 * labels[:, None, None, None].astype(
            "uint8"
        )
        framed, frames = tasks.spurious_frames(images, labels, agreement, seed)
        assert np.mean(frames == labels) == pytest.approx(agreement, abs=0.03)
        np.testing.assert_array_equal(framed[:, 1:-1, 1:-1], images[:, 1:-1, 1:-1])
        return (
            np.stack([framed[:, 0, 0, 0], framed[:, 2:5, 2:5].mean((1, 2, 3))], 1),
            labels,
            frames,
        )

    train, test = split(0.95, 0), split(0.5, 1)
    minority = test[1] != test[2]
    biased = kssl.evaluation.linear_probe(*train[:2], test[0][minority], test[1][minority])
    scores = kssl.evaluation.retrain_last_layer(train, test)
    assert biased < 0.5 < 0.75 < scores["worst_group_accuracy"] <= scores["accuracy"]
