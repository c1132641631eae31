"""Methods on stored features."""

import keras
import numpy as np
import pytest

import keras_ssl as kssl
from keras_ssl.callbacks.internal import Sample, create_probe
from keras_ssl.runs._training import _variables
from tests import parts
from tests.models.matrix import slow_but

# They are no pixels, so nothing may warn of their scale.
pytestmark = pytest.mark.filterwarnings("error:.*0-255")

VIEWS = np.random.default_rng(0).normal(size=(16, 3, 6)).astype("float32")
METHODS = [name for name in parts.CLASSES if name != "mae"]


def method(name="simclr", layers=None, augmenter=None, **options):
    keras.utils.set_random_seed(0)
    backbone = keras.Sequential(layers or [keras.Input((6,)), keras.layers.Identity()])
    kind, arguments = parts.METHODS[name]
    model = getattr(kssl.models, kind)(
        backbone, parts.PROJECTORS["mlp"](), (), augmenter, **arguments
    )
    model.compile(keras.optimizers.SGD(0.1), **{"run_eagerly": True, **options})
    return model


@pytest.mark.parametrize("name", slow_but(METHODS, "byol"))
def test_they_train_as_images_of_one_pixel_do_and_fit_their_checkpoints(name):
    posing = [keras.Input((1, 1, 6)), keras.layers.Rescaling(1.0), keras.layers.Flatten()]
    pixels, features = method(name, posing, keras.layers.Identity()), method(name)
    start = parts.flat_weights(features)
    pixels.fit(VIEWS[:, :, None, None], parts.labels(), batch_size=8, verbose=0)
    features.fit(VIEWS, parts.labels(), batch_size=8, verbose=0)
    expected, found = _variables.snapshot(pixels), _variables.snapshot(features)
    assert list(found) == list(expected)
    for key, value in expected.items():
        np.testing.assert_allclose(found[key], value, atol=1e-6, err_msg=key)
    assert not np.array_equal(start, parts.flat_weights(features))


def test_a_traced_method_is_monitored_validated_and_saved(tmp_path):
    model, rows = method(run_eagerly=False, micro_batch_size=8), VIEWS[:, 0]
    monitor = kssl.callbacks.Monitor(rows, parts.labels(), tap="projection")
    logs = model.fit(VIEWS, validation_data=VIEWS, callbacks=[monitor], verbose=0).history
    assert {"knn", "val_loss"} <= set(logs)
    probe = create_probe(model, model.loss, Sample(rows, None), "projection", VIEWS)
    assert np.isfinite(probe.check(model.encoder)["lower_estimate"])
    model.save(tmp_path / "a.keras")
    taps = keras.saving.load_model(tmp_path / "a.keras").predict(VIEWS, verbose=0)
    np.testing.assert_array_equal(taps["backbone"], VIEWS)
    expected = model.encoder.predict(rows, verbose=0)["projection"]
    np.testing.assert_allclose(taps["projection"][:, 0], expected, atol=1e-5)


def test_single_rows_need_a_method_of_one_view_or_an_augmenter():
    rows = VIEWS[:, 0]
    with pytest.raises(ValueError, match="compares views"):
        method().fit(rows, verbose=0)
    method(augmenter=keras.layers.Dropout(0.2)).fit(rows, verbose=0)
    student = kssl.models.Distillation(method().backbone, teacher=VIEWS[:, 1])
    student.compile(run_eagerly=True)
    assert np.isfinite(student.fit(rows, verbose=0).history["loss"]).all()


def test_images_and_features_are_not_taken_for_each_other():
    model = method()
    for wrong in (parts.images(), VIEWS[..., :5]):
        with pytest.raises(ValueError, match=r"takes features: \(rows, 6\)"):
            model.fit(wrong, verbose=0)
    with pytest.raises(ValueError, match="finite"):
        model.fit(VIEWS * np.nan, verbose=0)
    with pytest.raises(ValueError, match="Monitor needs"):
        model.fit(VIEWS, callbacks=[kssl.callbacks.Monitor(parts.images())], verbose=0)
    with pytest.raises(ValueError, match="is for images"):
        method(augmenter=kssl.layers.Augmenter())
    with pytest.raises(ValueError, match="which images it takes"):
        kssl.models.Distillation(parts.backbone(), teacher=model.backbone)
