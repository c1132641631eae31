"""A batch in parts gives the whole batch's update."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops

import keras_ssl as kssl
from tests import parts
from tests.models.matrix import slow_but


def update(model, x=None, **options):
    before, x = parts.flat_weights(model), parts.images(14) if x is None else x
    labels = parts.labels(len(x)) if isinstance(x, np.ndarray) else None
    history = model.fit(x, labels, verbose=0, **options).history
    return np.concatenate([parts.flat_weights(model) - before, *history.values()])


def assert_agree(a, b):
    np.testing.assert_allclose(a, b, rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize("method", slow_but(parts.METHODS, "moco", "supcon", "mae"))
def test_every_method_and_regularizer_takes_the_whole_batchs_step(method):
    whole, in_parts = (
        update(
            parts.norm_free(
                method, parts.regularizers(method), run_eagerly=True, micro_batch_size=m
            )
        )
        for m in (None, 5)
    )
    assert_agree(in_parts, whole)


@pytest.mark.slow
def test_so_does_a_traced_step_on_batches_of_changing_size():
    rows = tf.data.Dataset.from_tensor_slices(parts.views(17))
    data = rows.take(11).batch(11).concatenate(rows.batch(16))
    whole = update(parts.norm_free("moco", parts.regularizers(), run_eagerly=True), data)
    model = parts.norm_free("moco", parts.regularizers(), micro_batch_size=8)
    assert_agree(update(model, data), whole)


@pytest.mark.parametrize("eager", [True, False])
def test_a_micro_batch_may_be_one_image(eager):
    models = (
        parts.norm_free(run_eagerly=eager, micro_batch_size=1),
        parts.norm_free(run_eagerly=True),
    )
    assert_agree(*(update(model, parts.views(3)) for model in models))


def test_the_network_never_sees_more_than_a_micro_batch():
    seen = set()

    class Counting(kssl.models.SimCLR):
        def forward(self, views, training):
            seen.add(len(views[0]))
            return super().forward(views, training)

    model = Counting(parts.backbone())
    model.compile(run_eagerly=True, micro_batch_size=6)
    seen.clear()
    model.fit(parts.images(16), validation_data=parts.images(16), verbose=0)
    assert seen == {6, 4}


def test_batch_norm_sees_one_micro_batch_and_its_statistics_move_once():
    model = parts.model(optimizer=keras.optimizers.SGD(1.0), run_eagerly=True, micro_batch_size=6)
    views, reference = parts.views(16).astype("float32"), parts.model()
    start, moved, outputs = reference.encoder.get_weights(), [], []
    with tf.GradientTape() as tape:
        for part in np.split(views, [6, 12]):
            reference.encoder.set_weights(start)
            outputs.append(reference.forward([part[:, 0], part[:, 1]], True))
            moved.append(reference.encoder.get_weights())
        z1, z2 = (ops.concatenate([x[view]["projection"] for x in outputs]) for view in (0, 1))
        loss = reference.loss(z1, z2)
    gradients = iter(tape.gradient(loss, reference.encoder.trainable_weights))
    model.train_on_batch(views)
    for weights, old, *each in zip(model.encoder.weights, start, *moved, strict=True):
        mean = np.average(each, axis=0, weights=[6, 6, 4])
        assert_agree(weights.numpy(), old - next(gradients) if weights.trainable else mean)


def test_dropout_repeats_in_the_second_pass_and_differs_between_parts():
    masks = []

    class Noting(keras.layers.Dropout):
        def call(self, inputs, training=None):
            outputs = super().call(inputs, training)
            masks.append(outputs == 0)
            return outputs

    backbone = keras.Sequential([parts.backbone(batch_norm=False), Noting(0.5)])
    model = kssl.models.SimCLR(backbone)
    model.compile(run_eagerly=True, micro_batch_size=4)
    model.build((None, *parts.SHAPE))
    model.fit(parts.images(8), verbose=0)
    last, first, last_again, first_again = (np.array(mask) for mask in masks[-4:])
    np.testing.assert_array_equal([first, last], [first_again, last_again])
    assert (first != last).any()


def test_other_augmenters_and_layer_losses_agree_too():
    def model(size):
        keras.utils.set_random_seed(0)
        head = keras.layers.Dense(4, kernel_regularizer="l2")
        backbone, noise = parts.backbone(batch_norm=False), keras.layers.GaussianDropout(0.1)
        made = kssl.models.SimCLR(backbone, head, augmenter=noise)
        made.compile(keras.optimizers.SGD(0.1), run_eagerly=True, micro_batch_size=size)
        return made

    assert_agree(update(model(4)), update(model(None)))


def test_the_loss_scale_is_undone():
    model = parts.norm_free(run_eagerly=True)
    scaled = parts.norm_free()
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.05))
    scaled.compile(optimizer, run_eagerly=True, micro_batch_size=4)
    assert_agree(update(scaled), update(model))


def test_the_size_is_checked_and_saved(tmp_path):
    with pytest.raises(ValueError, match="micro_batch_size"):
        parts.model(micro_batch_size=0)
    parts.model(micro_batch_size=4).save(tmp_path / "a.keras")
    assert keras.saving.load_model(tmp_path / "a.keras").micro_batch_size == 4


@pytest.mark.slow
def test_running_out_of_memory_names_the_remedy(tmp_path, monkeypatch):
    def greedy(self, outputs):
        raise tf.errors.ResourceExhaustedError(
            None, None, "Graph execution error:\nOOM when allocating"
        )

    monkeypatch.setattr(kssl.models.SimCLR, "after_step", greedy)
    with pytest.raises(tf.errors.ResourceExhaustedError) as raised:
        parts.model(run_eagerly=True).fit(parts.images(), verbose=0)
    assert "micro_batch_size" in str(raised.value)
    with pytest.raises(OSError, match=r"out of memory \(.*OOM.*--micro-batch"):
        kssl.runs.train(parts.npz(tmp_path), tmp_path / "run", settings=parts.settings())
    monkeypatch.undo()
    kssl.runs.resume(tmp_path / "run", settings={"micro_batch_size": 4})
    assert "micro_batch_size = 4" in (tmp_path / "run/config.toml").read_text()
    with pytest.raises(ValueError, match="micro_batch_size: 4 -> 2"):
        kssl.runs.resume(tmp_path / "run", settings={"micro_batch_size": 2})
