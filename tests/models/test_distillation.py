import h5py
import keras
import numpy as np
import pytest

import keras_ssl as kssl
from keras_ssl._maths.arrays import as_array
from keras_ssl.layers.internal import resized
from tests import parts


def teacher(shape=(12, 12, 3), width=20):
    keras.utils.set_random_seed(1)
    return kssl.backbones.ConvNet(shape, filters=width, strides=2, units=0)


def student(taught, *arguments, shape=parts.SHAPE, compiled=(), **options):
    keras.utils.set_random_seed(0)
    network = parts.backbone(shape, batch_norm=False)
    model = kssl.models.Distillation(network, *arguments, teacher=taught, **options)
    keras.utils.set_random_seed(0)
    model.compile(keras.optimizers.SGD(0.1), **{"run_eagerly": True, **dict(compiled)})
    return model


def trained(model, x=None, **options):
    model.fit(parts.images() if x is None else x, verbose=0, **options)
    return parts.flat_weights(model)


def test_the_loss_is_the_cosine_to_centred_features_of_the_same_image():
    x, features = parts.images(), np.random.default_rng(0).normal(5, 1, (16, 6))
    model = student(features, kssl.layers.Projector((6,)), (), keras.layers.Identity())
    z, t = as_array(model.encoder(x)["projection"]), features - features.mean(axis=0)
    cosines = (z * t).sum(axis=1) / np.linalg.norm(z, axis=1) / np.linalg.norm(t, axis=1)
    assert model.fit(x, verbose=0).history["loss"][0] == pytest.approx(-cosines.mean(), abs=1e-5)


def test_a_model_its_features_and_a_data_set_train_alike():
    network, x = teacher(parts.SHAPE), parts.images()
    expected = trained(student(as_array(network(x))), shuffle=False)
    np.testing.assert_allclose(trained(student(network), shuffle=False), expected, atol=1e-5)
    streamed = trained(student(network), iter([(x,)]), steps_per_epoch=1)
    np.testing.assert_allclose(streamed, expected, atol=1e-5)


def test_a_live_teacher_sees_the_students_view():
    def first_loss(x, augmenter, live):
        model = student(teacher(), None, (), augmenter, live=live, token_weight=0)
        return model.fit(x, shuffle=False, verbose=0).history["loss"][0]

    negative, x = keras.layers.Rescaling(-1, 255), parts.images()
    expected = first_loss(255 - x, keras.layers.Identity(), False)
    assert first_loss(x, negative, True) == pytest.approx(expected, abs=1e-5)
    assert first_loss(x, negative, False) != pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize(("place", "projector"), list(enumerate(parts.PROJECTORS)))
def test_a_step_with_each_head_and_every_regularizer(place, projector):
    model = student(teacher(), parts.PROJECTORS[projector](), parts.regularizers(), live=place % 2)
    before = [w.numpy() for w in model.trainable_weights]
    logs = model.fit(parts.images(), verbose=0).history
    assert ("tokens" in logs) == place % 2
    assert logs.keys() > {"negative_cosine", "ldreg", "bottleneck", "variance_covariance", "l1"}
    for weights, old in zip(model.trainable_weights, before, strict=True):
        assert weights.name != "kernel" or np.abs(weights.numpy() - old).max() > 0, weights.path


def test_transformers_teach_and_learn_and_grey_meets_colour():
    for taught, network in (
        (parts.vit(), parts.backbone((8, 8, 1))),
        (teacher((6, 6, 1)), parts.vit()),
    ):
        model = kssl.models.Distillation(network, teacher=taught, live=True)
        model.compile(run_eagerly=True)
        x = parts.images(4, network.input_shape[1:])
        assert model.fit(x, verbose=0).history["tokens"][0] > 0


def test_a_teacher_without_a_map_is_said_to_give_no_token_term():
    flat = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(5)])
    with pytest.warns(UserWarning, match="`tokens` is left out"):
        model = student(flat, live=True)
    assert sorted(model.fit(parts.images(), verbose=0).history) == ["loss", "negative_cosine"]


@pytest.mark.parametrize("live", [False, True])
def test_micro_batches_give_the_whole_batchs_update(live):
    whole, split = (
        trained(student(teacher(), live=live, compiled={"micro_batch_size": x})) for x in (None, 6)
    )
    np.testing.assert_allclose(split, whole, atol=1e-5)


def test_the_teacher_is_unchanged_and_in_no_file(tmp_path):
    network = teacher(width=21)
    before, model = parts.flat_weights(network), student(network, live=True)
    trained(model)
    np.testing.assert_array_equal(parts.flat_weights(network), before)
    model.save_weights(tmp_path / "m.weights.h5")
    shapes = []
    with h5py.File(tmp_path / "m.weights.h5") as file:
        file.visititems(lambda _, item: shapes.append(getattr(item, "shape", None)))
    assert tuple(model.backbone.weights[0].shape) in shapes
    assert tuple(network.weights[0].shape) not in shapes

    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    with pytest.raises(ValueError, match="set_teacher"):
        trained(loaded)
    with pytest.raises(ValueError, match="learns 21 features, and the teacher gives 20"):
        loaded.set_teacher(teacher())
    loaded.set_teacher(network)
    np.testing.assert_allclose(trained(loaded), trained(model), atol=1e-6)


@pytest.mark.parametrize(
    ("taught", "options", "message"),
    [
        (None, {}, "needs a `teacher`"),
        ("hf://facebook/dinov2-small", {}, "kssl.zoo.load"),
        (np.ones(16), {}, r"shape \(16,\)"),
        (np.full((16, 2), np.nan), {}, "NaN"),
        (np.ones((15, 2)), {}, "for 15 images, and there are 16"),
        (np.ones((16, 2)), {"live": True}, "must be a model"),
    ],
)
def test_a_wrong_teacher_is_refused(taught, options, message):
    with pytest.raises(ValueError, match=message):
        trained(student(taught, **options))


def test_enlarging_is_bilinear_with_half_pixel_centres():
    x = parts.images(2, (5, 7, 3)).astype("float32")
    expected = keras.ops.image.resize(x, (16, 9))
    np.testing.assert_allclose(as_array(resized(x, (16, 9))), as_array(expected), atol=1e-3)


def test_a_map_is_cut_as_its_view_is():
    augmenter = kssl.layers.Augmenter(16, jitter_probability=0, grayscale_probability=0)
    down, across = np.meshgrid(np.arange(32) + 0.5, np.arange(48) + 0.5, indexing="ij")
    images = np.tile(np.dstack([down, across, down]), (20, 1, 1, 1))
    maps, seeds = (
        images.reshape(20, 16, 2, 16, 3, 3).mean(axis=(2, 4)),
        np.arange(20, dtype="int32"),
    )
    views = as_array(augmenter(images, seeds=seeds)).reshape(20, 8, 2, 8, 2, 3).mean(axis=(2, 4))
    found = as_array(augmenter._cut_alike(maps, (32, 48), seeds, None, 2))
    np.testing.assert_allclose(found[:, 1:-1, 1:-1], views[:, 1:-1, 1:-1], atol=0.3)


def test_maps_are_learned_also_in_micro_batches_and_after_loading(tmp_path):
    maps = parts.images(16, (2, 2, 3)) - 128.0
    x, features = (maps + 128).repeat(8, axis=1).repeat(8, axis=2), maps.mean(axis=(1, 2))
    plain = {"jitter_probability": 0, "grayscale_probability": 0}
    views = [kssl.layers.Augmenter(x, local=x < 16, **plain) for x in (16, 8)]

    def made(**compiled):
        options = {"shape": (16, 16, 3), "compiled": compiled, "teacher_maps": maps, "seed": 0}
        return student(features, None, (), views, **options)

    whole, in_parts = made(), made(micro_batch_size=8)
    np.testing.assert_allclose(trained(in_parts, x), trained(whole, x), atol=1e-4)
    whole.save(tmp_path / "a.keras")
    (loaded := keras.saving.load_model(tmp_path / "a.keras")).set_teacher(features, maps)
    loaded.compile(keras.optimizers.Adam(0.05), run_eagerly=True)
    history = loaded.fit(x, epochs=12, verbose=0).history["patches"]
    assert history[-1] < history[0] - 0.1
    means = kssl.evaluation.features(loaded.encoder, x)["mean_patch"]
    assert np.corrcoef(means.ravel(), features.ravel())[0, 1] > 0.5
