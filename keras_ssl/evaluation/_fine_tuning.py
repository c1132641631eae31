"""Fine-tunes an encoder into a classifier."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from keras_ssl import layers
from keras_ssl._backend import graphs
from keras_ssl._base import checks
from keras_ssl._maths import arrays, draws
from keras_ssl.data.internal import Images, subset
from keras_ssl.evaluation import _features
from keras_ssl.evaluation._cached_taps import cached_taps
from keras_ssl.evaluation._calibration import calibrated
from keras_ssl.evaluation._probes import fit_linear
from keras_ssl.evaluation._regression import Linear
from keras_ssl.layers.internal import Head

_MOST_ROWS_TO_PROBE = 20_000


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
            norm, and 3e-5 for others, such as transformers.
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
    rows = np.flatnonzero(labels >= 0)
    size = min(checks.integer("batch_size", batch_size), len(rows))
    steps, seed = len(rows) // size, checks.integer("seed", seed, 0, 2**31 - 1)
    if learning_rate is None:
        in_heads = [
            norm for head in encoder.layers if isinstance(head, Head) for norm in _batch_norms(head)
        ]
        learning_rate = 3e-4 if len(_batch_norms(encoder)) > len(in_heads) else 3e-5
    rate = keras.optimizers.schedules.CosineDecay(
        checks.positive("learning_rate", learning_rate),
        max(1, checks.integer("epochs", epochs, minimum=0) * steps),
    )
    augmenter = augmenter or layers.Augmenter(
        crop_area=(0.6, 1.0), flip_probability=0, jitter_probability=0, grayscale_probability=0
    )
    if not epochs:
        return probe_classifier(encoder, images, labels, tap)
    classifier = _probed(encoder, tap, images, labels)

    def batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for epoch in range(epochs):
            order = np.random.default_rng([seed, epoch]).permutation(rows)
            for chosen in np.split(order[: steps * size], steps):
                seeds = draws.fold(draws.fold(seed, epoch), chosen.astype("int32"))
                batch = images[chosen].astype("float32")
                # A short run that saw only crops would do worse on whole images than the probe.
                batch[::2] = arrays.as_array(augmenter(batch[::2], seeds=seeds[::2]))
                yield batch, labels[chosen]

    classifier.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
    stream = {"epochs": epochs, "steps_per_epoch": steps, "shuffle": False}
    classifier.fit(batches(), **stream, verbose=0, callbacks=list(callbacks))
    if not all(np.isfinite(each).all() for each in classifier.get_weights()):
        raise FloatingPointError("Fine-tuning diverged. Lower the learning rate.")
    return graphs.in_stock_layers(classifier)


def _batch_norms(model: keras.Model) -> list[keras.Layer]:
    return [x for x in graphs.walk(model) if isinstance(x, keras.layers.BatchNormalization)]


def probe_classifier(
    encoder: keras.Model,
    images: Images,
    labels: np.ndarray,
    tap: str,
    name: str = "the model",
    report: Callable[[int, int], None] | None = None,
) -> keras.Model:
    """The linear probe as a model of stock layers, with calibrated probabilities."""
    probe = _probed(encoder, tap, images, labels, calibrated, name=name, report=report)
    return graphs.in_stock_layers(probe)


def _probed(
    encoder: keras.Model,
    tap: str,
    images: Images,
    labels: np.ndarray,
    adjust: Callable[[Linear, np.ndarray, np.ndarray], Linear] = lambda linear, *_: linear,
    **telling: Any,
) -> keras.Model:
    """A copy of the encoder, under the probe."""
    rows = _features.sample_rows(np.flatnonzero(labels >= 0), _MOST_ROWS_TO_PROBE)
    chosen = images if len(rows) == len(images) else subset(images, rows)
    found = cached_taps(encoder, chosen, [tap], **telling)[tap]
    classes, linear = fit_linear(found, labels[rows])
    linear = adjust(linear, found, np.searchsorted(classes, labels[rows]))
    encoder = graphs.copy(encoder)
    for layer in _batch_norms(encoder):
        layer.trainable = False
    if isinstance(encoder.output, dict):
        encoder = keras.Model(encoder.input, encoder.output[tap])
    inputs = keras.Input(images.shape[1:], name="images")
    x = keras.layers.Flatten(dtype="float32")(encoder(inputs))
    x = keras.layers.Rescaling(
        linear.scale.tolist(), (-linear.mean * linear.scale).tolist(), dtype="float32"
    )(x)
    dense = keras.layers.Dense(int(labels.max()) + 1, "softmax", dtype="float32")
    outputs = dense(x)
    # Numbers that no image has get a probability of about 0.
    kernel, bias = np.zeros(dense.kernel.shape), np.full(dense.units, -1e3)
    kernel[:, classes], bias[classes] = linear.kernel, linear.bias
    dense.set_weights([kernel, bias])
    return keras.Model(inputs, outputs, name="classifier")
