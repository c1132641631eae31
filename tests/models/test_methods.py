"""What is particular to each method."""

import keras
import numpy as np
import pytest

import keras_ssl as kssl
from keras_ssl import losses, models
from tests import parts


def eager(method, projector="mlp", regularizers=()):
    return parts.model(method, projector, regularizers, keras.optimizers.SGD(0.5), run_eagerly=True)


def both_ways(loss, target, *rest):
    return lambda a, b: (
        loss(a["prediction"], b[target], *rest) + loss(b["prediction"], a[target], *rest)
    )


@pytest.mark.parametrize("method", ["byol", "simsiam", "moco", "moco_v3"])
def test_the_two_directions_are_combined_as_published(method):
    model, views = eager(method), parts.views().astype("float32")
    outputs = model.forward([views[:, 0], views[:, 1]], True)
    cosine, nce = losses.NegativeCosine(), losses.InfoNCE()
    expected = {
        "byol": lambda: 4 + 2 * both_ways(cosine, "target_projection")(*outputs),
        "simsiam": lambda: both_ways(cosine, "projection")(*outputs) / 2,
        "moco": lambda: both_ways(nce, "target_projection", model.queue.numpy())(*outputs) / 2,
        "moco_v3": lambda: both_ways(nce, "target_projection")(*outputs),
    }[method]()
    loss = model.train_on_batch(views, return_dict=True)["loss"]
    assert loss == pytest.approx(float(expected), abs=1e-4)


def test_the_teacher_starts_equal_and_follows_on_a_cosine_schedule():
    model = eager("byol")
    kernels = lambda *_: seen.append([x.weights[0].numpy() for x in (model.teacher, model.encoder)])  # noqa: E731
    seen = []
    kernels()
    callback = keras.callbacks.LambdaCallback(on_epoch_end=kernels)
    model.fit(parts.images(), epochs=2, callbacks=[callback], verbose=0)
    np.testing.assert_array_equal(*seen[0])
    for step, momentum in ((1, model.momentum), (2, (1 + model.momentum) / 2)):
        expected = momentum * seen[step - 1][0] + (1 - momentum) * seen[step][1]
        np.testing.assert_allclose(seen[step][0], expected, atol=1e-6)
    moving_mean = next(w for w in model.teacher.weights if w.name == "moving_mean")
    assert moving_mean.numpy().any()


def test_the_teacher_equals_a_backbone_with_adapted_scaling_and_a_lambda():
    scaling = keras.layers.Normalization()
    scaling.adapt(parts.images().astype("float32"))
    doubling = keras.layers.Lambda(lambda x: 2 * x)
    model = models.BYOL(keras.Sequential([keras.Input(parts.SHAPE), scaling, doubling]))
    model.compile()
    outputs = [each(parts.images())["backbone"] for each in (model.teacher, model.encoder)]
    np.testing.assert_array_equal(*outputs)


@pytest.mark.parametrize("size", [5, 20, 4096])
def test_the_queue_advances_by_one_batch_whatever_its_length(size):
    model = models.MoCo(parts.backbone(), parts.PROJECTORS["mlp"](), queue_size=size)
    model.compile(run_eagerly=True)
    views, before = parts.views(8).astype("float32"), model.queue.numpy()
    keys = model.forward([views[:, 0], views[:, 1]], True)[1]["target_projection"].numpy()
    model.fit(views, shuffle=False, verbose=0)
    expected = np.concatenate([keys / np.linalg.norm(keys, axis=1, keepdims=True), before])
    np.testing.assert_allclose(model.queue.numpy(), expected[:size], atol=1e-4)


def test_supervised_loss_is_cross_entropy_over_the_labelled_images():
    model, labels = eager("supervised"), np.array([0, 1, -1, 3] * 4)
    views = parts.images()[:, None]
    logits = model(views, training=True)["logits"].numpy()[labels >= 0, 0]
    expected = keras.losses.SparseCategoricalCrossentropy(True)(labels[labels >= 0], logits)
    logs = model.train_on_batch(views, labels, return_dict=True)
    assert logs["cross_entropy"] == pytest.approx(float(expected), abs=1e-5)


def test_a_non_negative_head_makes_the_class_vectors_non_negative_too():
    model = eager("supervised", "nonneg")
    outputs = model(parts.images())
    expected = outputs["projection"].numpy() @ np.maximum(model.kernel.numpy(), 0)
    np.testing.assert_allclose(outputs["logits"], expected, atol=1e-6)


def test_mae_sees_only_a_quarter_of_the_patches():
    model, image = eager("mae"), parts.images(1).astype("float32")
    before = model.forward([image], True)[0]["backbone"].numpy()
    noticed = 0
    for row, column in np.ndindex(4, 4):
        changed = image.copy()
        changed[0, 2 * row, 2 * column] += 50
        noticed += (model.forward([changed], True)[0]["backbone"].numpy() != before).any()
    assert noticed == 4


@pytest.mark.slow
@pytest.mark.parametrize("width", [16, 1024])
def test_vicreg_stays_finite_by_default(width):
    model = models.VICReg(kssl.backbones.ConvNet(parts.SHAPE, filters=8, strides=4, units=width))
    model.compile()
    history = model.fit(parts.images(160), batch_size=16, epochs=10, verbose=0).history["loss"]
    assert np.isfinite(history).all()
    assert history[-1] < history[0]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda net: models.MAE(net), "only kssl.backbones.ViT"),
        (lambda net: models.MAE(parts.vit(), mask_ratio=0.99), "0 of 16 patches"),
        (lambda net: models.BYOL(net, predictor_units=()), "collapses without a predictor"),
        (lambda net: models.SimCLR(net, "nonneg"), "`projector` takes Layer objects"),
        (lambda net: models.SimCLR(net, None, [kssl.regularizers.L1(tap="code")]), "tap for l1"),
        (lambda net: models.SimCLR(net).compile(loss=losses.SupCon()), r"loss\(z1, z2\)"),
        (lambda net: models.MoCo(net).compile(loss=losses.NTXent()), "query, key, negatives"),
        (lambda net: models.MAE(parts.vit()).compile(loss=losses.NTXent()), "fixed loss"),
        (lambda net: eager("supcon").fit(parts.images()), "needs labels"),
        (lambda net: eager("supervised").fit(parts.images(), np.arange(16)), "num_classes=4"),
    ],
)
def test_what_cannot_work_fails_early_and_says_why(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(parts.backbone())
