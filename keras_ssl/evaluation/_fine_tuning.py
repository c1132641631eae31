"""Fine-tunes an encoder into a classifier."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np

from keras_ssl import layers
from keras_ssl._backend import backend, graphs
from keras_ssl._base import checks
from keras_ssl._maths import arrays, draws
from keras_ssl.data.internal import Images, subset
from keras_ssl.evaluation import _features
from keras_ssl.evaluation._calibration import calibrated
from keras_ssl.evaluation._probes import fit_linear
from keras_ssl.evaluation._regression import Linear, standardization
from keras_ssl.layers.internal import Head

# The logit of a class that no image has, whose probability is then 0.
ABSENT = -1e4


def fine_tune(
    encoder: keras.Model,
    images: Any,
    labels: Any,
    *,
    tap: str = "backbone",
    epochs: int = 10,
    batch_size: int = 64,
    learning_rate: float | None = None,
    augmenter: layers.Augmenter | None = None,
    seed: int = 0,
    callbacks: Sequence[keras.callbacks.Callback] = (),
) -> keras.Model:
    """Trains a copy of an encoder, up to a tap, as a classifier. The encoder is left unchanged.

    The last layer starts as the linear probe, so that a random one does not scramble the features
    (Kumar et al., 2022). Batch norm keeps its statistics. The rate falls to 0 along a cosine.

    Args:
        encoder: A model from images on the 0-255 scale to features, or to a dict of taps.
        images: (images, height, width, channels), in memory or on disk.
        labels: A class number for each. Images labelled -1 are left out.
        tap: The tap that the classifier reads.
        epochs: Passes over the labelled images. 0 gives the linear probe, with probabilities that
            are calibrated by cross-validation.
        batch_size: Images in a step.
        learning_rate: The first rate of Adam. The default is 3e-4 for a backbone with batch
            norm and no depthwise layer, and 3e-5 for others, such as MobileNets and transformers.
        augmenter: Applied to half of each batch, whose size it must keep. The default crops
            mildly, and changes neither colour nor handedness.
        seed: Fixes the order and the augmentation.
        callbacks: Passed to `fit`.

    Returns:
        A model of stock layers, from images on the 0-255 scale to each class's probability.

    Example:

    >>> encoder = kssl.models.SimCLR(backbone).encoder
    >>> classifier = kssl.evaluation.fine_tune(encoder, images, labels, epochs=1)
    >>> classifier.predict(images, verbose=0).shape
    (16, 4)
    """
    images = _features.nonempty_images(images, "images")
    labels = arrays.labels(labels, len(images), "labels")
    if labels.dtype.kind not in "iu" or len(np.unique(labels[labels >= 0])) < 2:
        raise ValueError("Fine-tuning needs whole class numbers, of at least two classes.")
    images, labels = subset(images, labels >= 0), labels[labels >= 0]
    x, count = _features.embed(encoder, images, [tap])[tap], int(labels.max()) + 1
    options = tap, epochs, batch_size, learning_rate, augmenter, seed, callbacks
    network = FineTuner(encoder, images, labels, x, count, *options).fit(np.arange(len(labels)))
    probabilities = keras.layers.Softmax(dtype="float32")(network.output)
    return graphs.in_stock_layers(keras.Model(network.input, probabilities, name="classifier"))


class FineTuner:
    """A network that can start afresh on other rows, so that its step is traced only once.

    `features` are the encoder's at the tap, and there are `count` classes. The other arguments are
    those of `fine_tune`.
    """

    def __init__(
        self,
        encoder: keras.Model,
        images: Images,
        labels: np.ndarray,
        features: np.ndarray,
        count: int,
        tap: str = "backbone",
        epochs: int = 10,
        batch_size: int = 64,
        learning_rate: float | None = None,
        augmenter: layers.Augmenter | None = None,
        seed: int = 0,
        callbacks: Sequence[keras.callbacks.Callback] = (),
    ) -> None:
        self._images, self._labels, self._features = images, labels, features
        self.epochs = checks.integer("epochs", epochs, minimum=0)
        self._size = min(checks.integer("batch_size", batch_size), len(labels))
        self._steps = len(labels) // self._size
        self._seed, self._callbacks = checks.integer("seed", seed, 0, 2**31 - 1), list(callbacks)
        self._augmenter = augmenter or layers.Augmenter(
            crop_area=(0.6, 1.0), flip_probability=0, jitter_probability=0, grayscale_probability=0
        )
        if learning_rate is None:
            learning_rate = _usual_rate(_up_to(encoder, tap))
        rate = keras.optimizers.schedules.CosineDecay(
            checks.positive("learning_rate", learning_rate), max(1, epochs * self._steps)
        )
        self._mean, self._scale = standardization(features)
        model = _with_last_layer(graphs.copy(encoder), tap, images, count, self._mean, self._scale)
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        variables = []
        if epochs:
            model.compile(keras.optimizers.Adam(rate), loss)
            model.optimizer.build(model.trainable_variables)
            variables = [*model.weights, *model.optimizer.variables]
        self._model = model
        self._start = [(each, np.array(arrays.as_array(each.value))) for each in variables]

    def fit(self, rows: np.ndarray) -> keras.Model:
        """From images to logits, until the next call. Fewer rows get as many steps as all would."""
        for variable, value in self._start:
            variable.assign(value)
        x, y = self._features[rows], self._labels[rows]
        classes, linear = fit_linear(x, y)
        if not self.epochs:
            self._set_last_layer(classes, calibrated(linear, x, np.searchsorted(classes, y)))
            return self._model
        self._set_last_layer(classes, linear)
        stream = {"epochs": self.epochs, "steps_per_epoch": self._steps, "shuffle": False}
        with backend.running(graphs.walk(self._model), synchronized=False):
            self._model.fit(self._batches(rows), **stream, verbose=0, callbacks=self._callbacks)
        if not all(np.isfinite(each).all() for each in self._model.get_weights()):
            raise FloatingPointError("Fine-tuning diverged. Lower the learning rate.")
        return self._model

    @functools.cached_property
    def trunk(self) -> keras.Model:
        """From images to the features that the last layer reads."""
        return keras.Model(self._model.input, self._model.layers[-3].output, name="fine_tuned")

    def last_layer(self) -> Linear:
        kernel, bias = self._model.layers[-1].get_weights()
        return Linear(self._mean, self._scale, kernel, bias, 0.0)

    def _batches(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for epoch in range(self.epochs):
            order = np.random.default_rng([self._seed, epoch]).permutation(rows)
            for chosen in np.resize(order, (self._steps, self._size)):
                seeds = draws.fold(draws.fold(self._seed, epoch), chosen.astype("int32"))
                batch = self._images[chosen].astype("float32")
                # A short run that saw only crops would do worse on whole images than the probe.
                batch[::2] = arrays.as_array(self._augmenter(batch[::2], seeds=seeds[::2]))
                yield batch, self._labels[chosen]

    def _set_last_layer(self, classes: np.ndarray, linear: Linear) -> None:
        """The layer before it standardizes by all rows, and the probe by those that it had."""
        dense, scale = self._model.layers[-1], self._scale
        ratio = np.divide(linear.scale, scale, np.zeros_like(scale), where=scale > 0)
        kernel, bias = np.zeros(dense.kernel.shape), np.full(dense.units, ABSENT)
        kernel[:, classes] = ratio[:, None] * linear.kernel
        bias[classes] = linear.logits(self._mean)
        dense.set_weights([kernel, bias])


def _up_to(encoder: keras.Model, tap: str) -> keras.Model:
    # A Sequential that was never called has no `output`.
    has_taps = isinstance(getattr(encoder, "output", None), dict)
    return keras.Model(encoder.input, encoder.output[tap]) if has_taps else encoder


def _usual_rate(encoder: keras.Model) -> float:
    # With its batch norm fixed, the higher rate destroys a MobileNet's features.
    is_depthwise = any(isinstance(x, keras.layers.DepthwiseConv2D) for x in graphs.walk(encoder))
    heads = [layer for layer in encoder.layers if isinstance(layer, Head)]
    in_heads = sum(len(_batch_norms(head)) for head in heads)
    return 3e-4 if len(_batch_norms(encoder)) > in_heads and not is_depthwise else 3e-5


def _batch_norms(model: keras.Model) -> list[keras.Layer]:
    return [x for x in graphs.walk(model) if isinstance(x, keras.layers.BatchNormalization)]


def _with_last_layer(
    encoder: keras.Model, tap: str, images: Images, count: int, mean: np.ndarray, scale: np.ndarray
) -> keras.Model:
    for layer in _batch_norms(encoder):
        layer.trainable = False
    inputs = keras.Input(images.shape[1:], name="images")
    x = keras.layers.Flatten(dtype="float32")(_up_to(encoder, tap)(inputs))
    x = keras.layers.Rescaling(scale.tolist(), (-mean * scale).tolist(), dtype="float32")(x)
    return keras.Model(inputs, keras.layers.Dense(count, dtype="float32")(x), name="fine_tuned")
