"""Trains a plain `keras.Model` with each part, and writes how its weights changed."""

import sys

import keras
import numpy as np
from keras import ops

import keras_ssl as kssl
from tests import parts
from tests.programs.steps import scope

WIDTH = 6


def stacked(loss, *more):
    return lambda a, b, y: loss(ops.stack([a, b]), ops.stack([b, a]), *more)


def with_queue(a, b, y):
    extra = ops.convert_to_tensor(np.stack([np.eye(WIDTH, dtype="float32")] * 2))
    return kssl.losses.SwAV()(ops.stack([a, b]), ops.concatenate([ops.stack([a, b]), extra], 1))


class Gathering(keras.losses.Loss):
    def call(self, a, b):
        a, b = kssl.losses.gather(a), kssl.losses.gather(b)
        return ops.logsumexp(a @ ops.transpose(b), axis=1)


def paired(name):
    return lambda a, b, y: getattr(kssl.losses, name)()(a, b)


PAIRS = ("NTXent", "Spectral", "BarlowTwins", "VICReg", "NegativeCosine", "InfoNCE")
LOSSES = {
    **{name: paired(name) for name in PAIRS},
    "SupCon": kssl.losses.SupCon(),
    "NNCLR": lambda a, b, y: kssl.losses.NNCLR()(a, b, np.eye(WIDTH, dtype="float32")),
    "DINO": stacked(kssl.losses.DINO()),
    "SwAV": with_queue,
    "Gathering": lambda a, b, y: Gathering()(a, b),
}
REGULARIZERS = ("LDReg", "InformationBottleneck", "VarianceCovariance", "KoLeo", "SIGReg", "L1")
HEADS = {
    "mlp": lambda: kssl.layers.Projector((8, WIDTH), output_batch_norm=True),
    "nonneg": lambda: kssl.layers.NonNegProjector((8, WIDTH), threshold=0.1),
    "quantized": lambda: kssl.layers.QuantizedProjector((8, WIDTH)),
    "topk": lambda: kssl.layers.TopKProjector(4, 16, units=(WIDTH,), standardize=True),
    "reweight": kssl.layers.ReweightingProjector,
}
CASES = [*LOSSES, *REGULARIZERS, *HEADS, "activity", "add_loss", "in a layer", "moco"]
TRACED = ("activity", "add_loss", "moco", "LDReg", "NTXent")


class Penalized(keras.Layer):
    def call(self, x):
        self.add_loss(kssl.regularizers.LDReg(1.0)(x))
        return x


class Returned(keras.Layer):
    def call(self, x):
        return kssl.regularizers.LDReg(1.0)(x)


class Own(keras.Model):
    """It has no code for devices. The case's name says which part it tries."""

    def __init__(self, case):
        super().__init__()
        activity = kssl.regularizers.LDReg(1.0) if case == "activity" else None
        backbone = kssl.backbones.ConvNet(parts.SHAPE, filters=8, strides=2, units=0)
        if case in TRACED:
            # oneDNN's convolution gives a batch of no rows the wrong shape.
            backbone = keras.Sequential([keras.layers.Rescaling(1 / 255), keras.layers.Flatten()])
        dense = keras.layers.Dense(WIDTH, activity_regularizer=activity)
        self.encoder = keras.Sequential([backbone, dense, *[Penalized()] * (case == "add_loss")])
        self.head, self.pair_loss = (
            HEADS.get(case, HEADS["mlp"])(),
            LOSSES.get(case, LOSSES["NTXent"]),
        )
        self.augmenter, self.case = kssl.layers.Augmenter(seed=0), case
        self.call(parts.images(2).astype("float32"))
        random = np.random.default_rng(0)
        for weights in (x for x in self.weights if len(x.shape) > 1):
            weights.assign(random.normal(0, 0.3, weights.shape).astype("float32"))
        if case == "moco":
            self.teacher = kssl.models.Teacher(self.encoder, 0.5)
            self.queue = kssl.models.Queue(24, WIDTH)
            self.queue.assign(np.eye(24, WIDTH))
        self.built = True

    def call(self, images, training=False):
        features = self.encoder(images, training=training)
        return features, self.head(features, training=training)

    def objective(self, images, labels):
        (h1, z1), (h2, z2) = (self(self.augmenter(images), training=True) for _ in range(2))
        if self.case == "moco":
            keys = self.teacher(images, training=True)
            return kssl.losses.InfoNCE()(z1, keys, ops.convert_to_tensor(self.queue)), keys
        loss = self.pair_loss(z1, z2, labels)
        if self.case in REGULARIZERS:
            loss = 0.1 * loss + getattr(kssl.regularizers, self.case)(1.0)([h1, z1])
        if self.case == "in a layer":
            loss = 0.1 * loss + Returned()(h1)
        return loss + self.compute_loss() if self.losses else loss, h2

    def train_step(self, *given):
        return STEPS[keras.backend.backend()](self, *given)


def on_tensorflow(model, data):
    import tensorflow as tf

    with tf.GradientTape() as tape:
        loss, keys = model.objective(*data)
    gradients = tape.gradient(loss, model.trainable_variables)
    model.optimizer.apply(gradients, model.trainable_variables)
    if model.case == "moco":
        model.teacher.follow(model.encoder)
        model.queue.push(keys)
    return {"loss": loss}


def on_torch(model, data):
    model.zero_grad()
    loss, _ = model.objective(*data)
    loss.backward()
    with sys.modules["torch"].no_grad():
        gradients = [x.value.grad for x in model.trainable_variables]
        model.optimizer.apply(gradients, model.trainable_variables)
    return {"loss": loss.detach()}


def on_jax(model, state, data):
    trainable, others, slots, metrics = state

    def pure(trainable):
        pairs = zip(
            [*model.trainable_variables, *model.non_trainable_variables],
            [*trainable, *others],
            strict=True,
        )
        with keras.StatelessScope(list(pairs)) as inner:
            loss, _ = model.objective(*data)
        return loss, [inner.get_current_value(x) for x in model.non_trainable_variables]

    (loss, others), gradients = sys.modules["jax"].value_and_grad(pure, has_aux=True)(trainable)
    trainable, slots = model.optimizer.stateless_apply(slots, gradients, trainable)
    return {"loss": loss}, (trainable, others, slots, metrics)


STEPS = {"tensorflow": on_tensorflow, "torch": on_torch, "jax": on_jax}


def changes(case, augments=True):
    """The last batch is short. Where the step is traced, one of three replicas gets none of it."""
    model = Own(case)
    model.augmenter = model.augmenter if augments else keras.layers.Identity()
    model.compile(keras.optimizers.SGD(0.01), jit_compile=False)
    count = 16 if case in TRACED else 17
    before, images, labels = parts.flat_weights(model), parts.images(count), parts.labels(count)
    if keras.backend.backend() == "tensorflow":
        in_a_loop(model, images, labels)
    else:
        model.fit(images, labels, 12, shuffle=False, verbose=0)
    return parts.flat_weights(model) - before


def in_a_loop(model, images, labels):
    """Keras's own `fit` fails on several workers."""
    import tensorflow as tf

    strategy = model.distribute_strategy
    model.optimizer.build(model.trainable_variables)
    batches = tf.data.Dataset.from_tensor_slices((images, labels)).batch(12)
    # Closing an iterator waits for the tuner's next wake-up, which can be minutes away.
    options = tf.data.Options()
    options.autotune.enabled = False

    def step(data):
        return strategy.run(model.train_step, (data,))

    # Tracing a step for each replica is slow, so the others run eagerly.
    step = tf.function(step, reduce_retracing=True) if model.case in TRACED else step
    for data in strategy.experimental_distribute_dataset(batches.with_options(options)):
        step(data)


if __name__ == "__main__":
    out, replicas, *names = sys.argv[1:]
    with scope(int(replicas)):
        # Each backend draws other views.
        found = {x: changes(x.removeprefix("plain "), not x.startswith("plain ")) for x in names}
    np.savez(out, **found)
