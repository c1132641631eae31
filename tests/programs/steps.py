"""Trains the named cases in one setting, and writes how the weights changed.

It runs in a process of its own, since devices and backends are fixed at start-up and one failed
collective breaks all later ones.
"""

import contextlib
import functools
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

import keras
import numpy as np

import keras_ssl as kssl
from keras_ssl._backend import backend
from keras_ssl.data.internal import Rows
from tests import files, parts
from tests.spy import Spy


def sgd(**options):
    return keras.optimizers.SGD(0.05, **options)


def changes(model, x=None, **options):
    """Starts from weights that depend on neither the backend nor the process."""
    generator = np.random.default_rng(0)
    for weights in model.weights:
        if len(weights.shape) > 1 or "token" in weights.name:
            weights.assign(generator.normal(0, 0.3, weights.shape).astype("float32"))
    before = model.get_weights()
    x = parts.views() if x is None else x
    history = model.fit(
        x,
        None if isinstance(x, Rows) else parts.labels(len(x)),
        **{"epochs": 2, **options},
        verbose=0,
    ).history
    moved = [np.ravel(new - old) for new, old in zip(model.get_weights(), before, strict=True)]
    return np.concatenate([*moved, history["loss"]])


def replica_count():
    if keras.backend.backend() != "tensorflow":
        return None
    import tensorflow as tf

    return tf.distribute.get_strategy().num_replicas_in_sync


def method(name):
    # Tracing a step for each replica is slow, so the others run eagerly.
    eager = name not in ("moco", "mae") or replica_count() != 2
    eager = eager and keras.backend.backend() != "jax"
    model = parts.model(name, "mlp", parts.regularizers(name), sgd(), run_eagerly=eager)
    # A second step shows the effect of the teacher and the queue.
    return changes(model, epochs=2 if hasattr(model, "teacher") or name in ("swav", "nnclr") else 1)


def plain(**options):
    return changes(parts.model(optimizer=sgd(), **options))


def without(name):
    with mock.patch.object(backend, name, lambda x: x):
        return plain(run_eagerly=True)


def keras_loss():
    model = parts.model()
    model.compile(sgd(), keras.losses.MeanSquaredError())
    return changes(model)


def overflow():
    """Only the last replica's gradient overflows. All must skip the step."""
    import tensorflow as tf

    @tf.custom_gradient
    def spoil(x):
        replica = tf.distribute.get_replica_context()
        last = tf.equal(backend.replica(), (replica.num_replicas_in_sync if replica else 1) - 1)
        return tf.identity(x), lambda dy: dy * tf.where(last, np.inf, 1.0)

    model = parts.model(optimizer=keras.optimizers.LossScaleOptimizer(sgd()))
    forward = model.forward
    model.forward = lambda *args: [{k: spoil(v) for k, v in x.items()} for x in forward(*args)]
    return changes(model)


def dropout():
    images = np.full((4, *parts.SHAPE), 100, "uint8")
    return Spy(images, augmenter=keras.layers.Dropout(0.5)).views_of(images).reshape(8, -1)


def refusal(make):
    try:
        make()
    except ValueError as error:
        return str(error)
    return ""


def refused():
    def with_dense(**options):
        kssl.models.SimCLR(parts.backbone(), keras.layers.Dense(4, **options)).compile()

    attempts = (
        lambda: parts.model(optimizer=sgd(gradient_accumulation_steps=2)),
        lambda: with_dense(activity_regularizer="l2"),
        lambda: with_dense(kernel_regularizer="l2"),
    )
    return np.array([refusal(attempt) for attempt in attempts])


def streamed():
    """From files, under the monitor."""
    with tempfile.TemporaryDirectory() as folder:
        images = kssl.data.load(files.by_class(Path(folder))).x_train
    monitor = kssl.callbacks.Monitor(images)
    moved = changes(parts.model(optimizer=sgd()), images, batch_size=8, callbacks=[monitor])
    return np.append(moved, [check["effective_rank"] for check in monitor.checks])


def saved():
    """An encoder that TensorFlow wrote."""
    encoder = keras.saving.load_model(parts.ROOT / "tests/compatibility/format_1/encoder.keras")
    return encoder.predict(parts.images(4, (28, 28, 1)), verbose=0)["head_1"]


def in_parts(name, size, count=14, **options):
    """With one replica the reference is the whole batch, so it also checks the micro-batches."""
    options |= {"run_eagerly": True} if replica_count() == 1 else {"micro_batch_size": size}
    model = parts.norm_free(name, [kssl.regularizers.LDReg(0.1, k=4)], **options)
    return changes(model, parts.images(count))


def normalized_in_parts():
    """Micro-batches of 4 are the same rows on one replica and on two."""
    size = 4 // backend.devices_per_replica()
    return changes(parts.model(optimizer=sgd(), micro_batch_size=size))


def distilled(live):
    """In micro-batches, from a teacher of another size."""
    teacher, generator = parts.backbone((12, 12, 3)), np.random.default_rng(1)
    teacher.weights[0].assign(generator.normal(0, 0.3, teacher.weights[0].shape))
    network = parts.backbone(batch_norm=False)
    model = kssl.models.Distillation(network, teacher=teacher, live=live, seed=0)
    eager = replica_count() == 1
    model.compile(sgd(), run_eagerly=eager, micro_batch_size=None if eager else 5)
    return changes(model, parts.images(14))


def multi_crop():
    """In micro-batches, from pictures that were stretched."""
    views = kssl.layers.Augmenter(8).multi_crop(2, 2, size=4)
    head, eager = kssl.layers.Projector((16, 8), batch_norm=False), replica_count() == 1
    model = kssl.models.DINO(
        parts.backbone(batch_norm=False), head, (), views, prototypes=12, seed=0
    )
    model.compile(sgd(), run_eagerly=eager, micro_batch_size=None if eager else 5)
    columns = {
        "image": parts.images(14, (12, 12, 3)),
        "aspect": np.linspace(0.5, 3, 14, dtype="float32"),
    }
    return changes(model, Rows(columns, 14))


def second_strategy():
    import tensorflow as tf

    for width in (8, 4):
        with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
            head = kssl.layers.Projector((width,))
            model = kssl.models.SimCLR(parts.backbone(batch_norm=False), head)
            model.compile(sgd())
        if message := refusal(lambda: model.fit(parts.views(), verbose=0)):  # noqa: B023
            return message
    return ""


CASES = {
    "parts": lambda: in_parts("byol", 3),
    "masked_parts": lambda: in_parts("mae", 3, run_eagerly=keras.backend.backend() != "jax"),
    "empty_share": lambda: in_parts("supcon", 1, count=3, run_eagerly=True),
    "normalized_parts": normalized_in_parts,
    "stored_teacher": lambda: distilled(False),
    "live_teacher": lambda: distilled(True),
    "multi_crop": multi_crop,
    "plain": plain,
    "no_gather": lambda: without("gather"),
    "no_scaling": lambda: without("share"),
    "clipped": lambda: changes(parts.model(optimizer=sgd(global_clipnorm=0.1))),
    "augmented": lambda: changes(parts.model(optimizer=sgd()), parts.images()),
    "uneven": lambda: changes(parts.model("moco", optimizer=sgd()), parts.images(7)),
    "default": lambda: changes(parts.model(projector="nonneg"), epochs=3),
    "keras_loss": keras_loss,
    "overflow": overflow,
    "dropout": dropout,
    "refused": refused,
    "saved": saved,
    "streamed": streamed,
}


@functools.cache
def run(name):
    return CASES[name]() if name in CASES else method(name)


def on_one_device(names):
    """In the calling process, which keeps the results for other tests."""
    return {name: run(name) for name in names}


def scope(replicas):
    if keras.backend.backend() != "tensorflow":
        assert "tensorflow" not in sys.modules
        return (
            keras.distribution.DataParallel().scope() if replicas > 1 else contextlib.nullcontext()
        )
    import tensorflow as tf

    if "TF_CONFIG" in os.environ:
        return tf.distribute.MultiWorkerMirroredStrategy().scope()
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(
        cpu, [tf.config.LogicalDeviceConfiguration()] * replicas
    )
    devices = [f"CPU:{index}" for index in range(replicas)]
    return (
        tf.distribute.MirroredStrategy(devices).scope()
        if replicas > 1
        else contextlib.nullcontext()
    )


if __name__ == "__main__":
    out, replicas, *names = sys.argv[1:]
    with scope(int(replicas)):
        found = {x: run(x) for x in names if x != "second"}
    # Last, because nothing can follow a failed collective.
    np.savez(out, **found, **({"second": second_strategy()} if "second" in names else {}))
