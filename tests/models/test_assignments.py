"""The state of DINO, SwAV and NNCLR, and the directions of SIGReg."""

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_ssl as kssl
from keras_ssl._maths import normality
from keras_ssl.losses._assignment import sinkhorn
from tests import parts


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def stepped(method):
    """A model after a step, its weights before, and the outputs of that step."""
    model, seen = parts.model(method, optimizer=keras.optimizers.SGD(0.5), run_eagerly=True), []
    after_step, before = model.after_step, {x.name: x.numpy() for x in model.weights}
    model.after_step = lambda outputs: seen.append(outputs) or after_step(outputs)
    model.train_on_batch(parts.views(6))
    return model, before, keras.tree.map_structure(np.asarray, seen[0])


def test_dinos_centre_and_its_teachers_prototypes_are_moving_averages():
    model, before, outputs = stepped("dino")
    logits = unit(np.stack([x["target_projection"] for x in outputs])) @ before["prototypes"].T
    np.testing.assert_allclose(model.center.numpy(), 0.1 * logits.mean(axis=(0, 1)), atol=1e-6)
    moved = model.directions.numpy() - before["prototypes"]
    assert np.abs(moved).max() > 1e-3
    expected = before["prototypes"] + (1 - model.momentum) * moved
    np.testing.assert_allclose(model.targets.numpy(), expected, atol=1e-6)


def test_swav_keeps_unit_prototypes_and_uses_a_queue_for_each_view_once_it_is_full():
    model, before, outputs = stepped("swav")
    assert np.abs(model.directions.numpy() - before["prototypes"]).max() > 1e-3
    np.testing.assert_allclose(np.linalg.norm(model.directions.numpy(), axis=1), 1, atol=1e-5)
    for queue, view in zip(model.queues, outputs, strict=True):
        np.testing.assert_allclose(queue.numpy()[:6], unit(view["projection"]), atol=1e-6)
    directions = model.directions.numpy()
    scores = unit(np.stack([view["projection"] for view in outputs])) @ directions.T
    queued = np.stack([queue.numpy() for queue in model.queues]) @ directions.T
    for step, targets in ((1, scores), (2, np.concatenate([scores, queued], axis=1))):
        model._clock.step.assign(step)
        expected = float(model.loss(scores, targets))
        assert float(model.objective(outputs, None)["swav"]) == pytest.approx(expected, rel=1e-4)


def test_nnclr_queues_the_first_view():
    model, before, outputs = stepped("nnclr")
    expected = np.concatenate([unit(outputs[0]["projection"]), before["queue"][:-6]])
    np.testing.assert_allclose(model.queue.numpy(), expected, atol=1e-6)


@given(st.integers(0, 999), st.integers(1, 20), st.floats(0.1, 300))
def test_sinkhorn_gives_distributions_and_ignores_a_columns_offset(seed, count, scale):
    generator = np.random.default_rng(seed)
    scores, offsets = generator.normal(size=(count, 7)) * scale, generator.normal(size=7)
    found = np.asarray(sinkhorn(keras.ops.convert_to_tensor(scores), 0.05))
    np.testing.assert_allclose(found.sum(axis=1), 1)
    np.testing.assert_allclose(
        sinkhorn(keras.ops.convert_to_tensor(scores + offsets), 0.05), found, atol=1e-8
    )


def test_directions_are_spread_evenly_and_are_new_at_each_step():
    directions = np.asarray(normality.random_directions(0, 3, 4000))
    np.testing.assert_allclose(np.linalg.norm(directions, axis=0), 1, atol=1e-5)
    # On a sphere in three dimensions, each coordinate is uniform.
    expected = np.linspace(-1, 1, 4000)
    np.testing.assert_allclose(np.sort(directions), [expected] * 3, atol=0.06)
    model = parts.model("lejepa")
    views = [{"projection": np.random.default_rng(0).normal(size=(16, 8)).astype("float32")}] * 2
    first = float(model.objective(views, None)["sigreg"])
    assert float(model.objective(views, None)["sigreg"]) == first
    model._clock.step.assign(1)
    assert float(model.objective(views, None)["sigreg"]) != first


@pytest.mark.parametrize(
    ("head", "reason"), [("nonneg", "never negative"), ("stack", "a few values")]
)
def test_a_head_that_cannot_be_gaussian_is_pointed_out_at_once(head, reason):
    with pytest.warns(UserWarning, match=reason):
        kssl.models.LeJEPA(parts.backbone(), parts.PROJECTORS[head]())
    with pytest.warns(UserWarning, match="'head_1' to be Gaussian"):
        kssl.models.SimCLR(parts.backbone(), regularizers=kssl.regularizers.SIGReg(tap="head_1"))
