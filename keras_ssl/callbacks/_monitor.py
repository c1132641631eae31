"""The callback that tells whether training helps."""

import functools
import os
from typing import Any

import keras
import numpy as np

from keras_ssl import models
from keras_ssl._base import checks, notes
from keras_ssl._maths import arrays
from keras_ssl.callbacks import _board, _judgement, _probe
from keras_ssl.data.internal import batches_of, checked_labels, is_stream, subset
from keras_ssl.evaluation.internal import nonempty_images, tap_widths


class Monitor(keras.callbacks.Callback):
    """Checks the encoder before training and every few epochs, and warns when it goes wrong.

    It logs a tap's `effective_rank` and `lid`, and with labels `knn`, the accuracy of a vote among
    each image's nearest other images. Methods with a loss between two projections also log
    the bottleneck's `lower_estimate` and `upper_estimate`. It warns when the backbone or the
    projection collapses, and when the encoder is worse than it started. Training is unaffected.

    It watches a method, or any Keras model: its attribute `encoder`, or else the model itself.

    A tap has collapsed if it is constant, or if two directions hold 99.5% of its variance on at
    least 16 images. The encoder is worse if `knn` is two standard errors below its start, or
    without labels if the effective rank has halved. A student's run logs `agreement`, which is the
    correlation between its own and its teacher's cosines, over all pairs of held-out images.

    Args:
        images: (images, height, width, channels) on the 0-255 scale, in memory or on disk. They
            choose the best weights, so they should not be your test set. For a backbone that takes
            features, an array of (rows, features). Of a `tf.data.Dataset`, it takes the first
            images, with any labels that they have.
        labels: A class number for each, with -1 for none.
        every: Epochs between checks. The last epoch is always checked.
        tap: The tap to measure.
        samples: The most images to use.
        restore_best_weights: End with the encoder's weights of `best_step`.
        log_dir: A folder for TensorBoard, which needs the extra `tensorboard`.

    Attributes:
        checks: A dict for each check, with its `step`. The first is of the start.
        best_step: The step of the latest check that was not collapsed, and was within noise of
            the highest `knn`, or without labels of the highest `effective_rank`, a proxy.

    Example:

    >>> model = kssl.models.SimCLR(backbone)
    >>> model.compile()
    >>> monitor = kssl.callbacks.Monitor(images, labels)
    >>> "knn" in model.fit(images, epochs=2, callbacks=[monitor], verbose=0).history
    True
    >>> [check["step"] for check in monitor.checks]
    [0, 1, 2]
    """

    def __init__(
        self,
        images: Any,
        labels: Any = None,
        *,
        every: int = 1,
        tap: str = "backbone",
        samples: int = 1024,
        restore_best_weights: bool = False,
        log_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__()
        self.samples = checks.integer("samples", samples, minimum=4)
        if is_stream(images):
            images, labels = _first_of(images, labels, self.samples)
        are_features = isinstance(images, np.ndarray) and images.ndim == 2 and len(images)
        self.images = images if are_features else nonempty_images(images, "images")
        self.labels = labels
        if labels is not None:
            self.labels = checked_labels(arrays.as_array(labels), len(self.images), "labels")
        self.every = checks.integer("every", every)
        self.tap = tap
        self.restore_best_weights = checks.flag("restore_best_weights", restore_best_weights)
        self._board = None if log_dir is None else _board.Board(log_dir)
        self.checks: list[_probe.Check] = []
        self.best_step: int | None = None

    def on_train_begin(self, logs: Any = None) -> None:
        self._probe = self._create_probe()
        self._judge = _judgement.Judge.of(self._probe)
        self._start()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        logs = {} if logs is None else logs
        if epoch + 1 == self.params.get("epochs") or self._is_due(epoch + 1):
            logs.update(self._check_now())
        self._log(self._step(), logs)

    def on_train_end(self, logs: Any = None) -> None:
        if self.checks[-1]["step"] != self._step():
            self._log(self._step(), self._check_now())
        if self.restore_best_weights:
            self._encoder().set_weights(self._best_weights)
        if self._board is not None:
            self._board.close()

    def _create_probe(self) -> _probe.Probe:
        model, shape = self.model, getattr(self._encoder(), "input_shape", None)
        if isinstance(shape, tuple) and len(shape) != self.images.ndim:
            raise ValueError(
                f"Monitor needs `images` of shape {shape}, as the encoder takes. Received shape "
                f"{self.images.shape}."
            )
        labelled = _probe.labelled_sample(self.images, self.labels, self.samples)
        take = functools.partial(subset, self.images)
        sample = _probe.Sample.of(take, len(self.images), labelled, self.samples)
        if isinstance(model, models.Method):
            return _probe.create(model, model.loss, sample, self.tap)
        taps = tap_widths(self._encoder(), sample.images)
        watched = [tap for tap in ("backbone", "projection") if tap in taps]
        return _probe.Probe(sample, checks.choice("tap", self.tap, taps), watched)

    def _encoder(self) -> keras.Model:
        return getattr(self.model, "encoder", self.model)

    def _start(self) -> None:
        self.checks = []
        self._log(self._step(), self._check_now())

    def _is_due(self, epochs_done: int) -> bool:
        return epochs_done % self.every == 0

    def _step(self) -> int:
        is_method = isinstance(model := self.model, models.Method)
        return int((model._clock.step if is_method else model.optimizer.iterations).numpy())

    def _check_now(self) -> dict[str, float]:
        return self._check(self._step(), self._encoder())

    def _check(self, step: int, encoder: keras.Model) -> dict[str, float]:
        self.checks.append({"step": step, **self._probe.check(encoder)})
        if self._judge.best(self.checks) == len(self.checks) - 1:
            self._note_best(step, encoder)
        for problem in self._judge.news(self.checks):
            notes.warn(problem)
        return _judgement.figures(self.checks[-1])

    def _note_best(self, step: int, encoder: keras.Model) -> None:
        self.best_step = step
        self._best_weights = encoder.get_weights() if self.restore_best_weights else []

    def _log(self, step: int, values: dict[str, float]) -> None:
        if self._board is not None:
            self._board.write(step, values)


def _first_of(stream: Any, labels: Any, most: int) -> tuple[np.ndarray, np.ndarray | None]:
    if labels is not None:
        raise ValueError("A data set brings its own labels, as (images, labels). Leave them out.")
    batches, count = [], 0
    for x, y in batches_of(stream, "images"):
        batches.append((x, y))
        if (count := count + len(x)) >= most:
            break
    if not count:
        raise ValueError("`images` holds no image.")
    images, found = zip(*batches, strict=True)
    return np.concatenate(images), None if found[0] is None else np.concatenate(found)
