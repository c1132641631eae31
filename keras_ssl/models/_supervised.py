"""Supervised training with a head before the classifier."""

import types
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_ssl import layers
from keras_ssl._backend import backend
from keras_ssl._base import checks
from keras_ssl._maths import Taps, Tensor
from keras_ssl.models._method import Method


@keras.saving.register_keras_serializable("keras_ssl")
class Supervised(Method):
    """Cross-entropy on a linear classifier that follows the head (Xue et al., 2024).

    It needs integer labels, with -1 for an unlabelled image. After a `NonNegProjector`, the class
    vectors pass through the head's activation too and have no bias, which is the non-negative
    cross-entropy of Wang et al. (2024). `predict` returns `logits` beside the taps. `compile`
    takes `metrics`, which get the labels and the probabilities, and `fit` takes `class_weight`.

    Args:
        num_classes: The number of classes. The other arguments are those of `Method`.

    Example:

    >>> model = kssl.models.Supervised(backbone, num_classes=4)
    >>> model.compile()
    >>> history = model.fit(images, labels, verbose=0)
    >>> model.predict(images, verbose=0)["logits"].shape
    (16, 4)
    """

    loss_arguments = ()
    needs_labels = True
    num_views = 1

    def __init__(self, *args: Any, num_classes: int, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.num_classes = checks.integer("num_classes", num_classes, minimum=2)
        # Keras saves whatever an attribute holds, but does not look into a namespace.
        self._asked = types.SimpleNamespace(
            metrics=[], class_weights=np.ones(num_classes, "float32")
        )

    def compile(self, *args: Any, metrics: Sequence[Any] | None = None, **kwargs: Any) -> None:
        def made(metric: Any) -> keras.Metric:
            if metric in ("accuracy", "acc"):
                return keras.metrics.SparseCategoricalAccuracy(name=metric)
            found = keras.metrics.get(metric)
            is_metric = isinstance(found, keras.Metric)
            return found if is_metric else keras.metrics.MeanMetricWrapper(found, found.__name__)

        super().compile(*args, **kwargs)
        with backend.scope(self):
            self._asked.metrics = [made(each) for each in metrics or ()]

    def get_compile_config(self) -> dict[str, Any]:
        metrics = keras.saving.serialize_keras_object(self._asked.metrics)
        return (config := super().get_compile_config()) and {**config, "metrics": metrics}

    @property
    def metrics(self) -> list[keras.Metric]:
        return [*super().metrics, *self._asked.metrics]

    def fit(
        self, *args: Any, class_weight: Mapping[int, float] | None = None, **kwargs: Any
    ) -> Any:
        weights = np.ones(self.num_classes, "float32")
        for label, weight in (class_weight or {}).items():
            place = checks.integer("class in `class_weight`", label, 0, self.num_classes - 1)
            weights[place] = checks.number("class_weight", weight)
        if not np.array_equal(weights, self._asked.class_weights):
            # They are constants of the traced step.
            self._asked.class_weights, self.train_function, self.test_function = weights, None, None
        return super().fit(*args, **kwargs)

    def _scores(self, outputs: Sequence[Taps], labels: Tensor) -> dict[str, Tensor]:
        if self._asked.metrics:
            labels, shares = self._global_labels(labels), ops.softmax(outputs[0]["logits"])
            # Every replica has all the rows.
            weights = backend.share(ops.cast(labels >= 0, "float32"))
            for metric in self._asked.metrics:
                metric.update_state(ops.maximum(labels, 0), shares, sample_weight=weights)
        return {metric.name: metric.result() for metric in self._asked.metrics}

    @classmethod
    def default_augmenter(cls, shape: Sequence[int]) -> layers.Augmenter:
        return layers.Augmenter(crop_area=(0.5, 1.0), jitter_probability=0, grayscale_probability=0)

    def build(self, input_shape: Sequence[int]) -> None:
        super().build(input_shape)
        shape = (self.encoder.output["projection"].shape[-1], self.num_classes)
        self.kernel = self.add_weight(
            shape=shape, initializer="glorot_uniform", autocast=False, name="kernel"
        )
        self.bias = None
        if not isinstance(self.projectors[-1], layers.NonNegProjector):
            self.bias = self.add_weight(
                shape=shape[1:], initializer="zeros", autocast=False, name="bias"
            )

    def _with_logits(self, taps: Taps) -> Taps:
        if self.bias is None:
            logits = ops.matmul(taps["projection"], self.projectors[-1].constrain(self.kernel))
        else:
            logits = ops.matmul(taps["projection"], self.kernel) + self.bias
        return {**taps, "logits": logits}

    def call(self, images: Tensor, training: bool | None = None) -> Taps:
        return self._with_logits(super().call(images, training))

    def forward(self, views: Sequence[Tensor], training: bool) -> list[Taps]:
        return [self._with_logits(taps) for taps in super().forward(views, training)]

    def objective(self, outputs: Sequence[Taps], labels: Tensor) -> dict[str, Tensor]:
        known = ops.cast(labels >= 0, "float32")
        targets = ops.one_hot(ops.maximum(labels, 0), self.num_classes) * known[:, None]
        targets = ops.multiply(targets, self._asked.class_weights)
        total = sum(-ops.sum(targets * ops.log_softmax(view["logits"])) for view in outputs)
        # A label past the last class must stop the run rather than be ignored.
        total = ops.where(ops.any(labels >= self.num_classes), np.nan, total)
        return {"cross_entropy": total / (len(outputs) * ops.maximum(ops.sum(known), 1.0))}

    def _check_labels(self, labels: np.ndarray) -> None:
        if labels.max() >= self.num_classes:
            raise ValueError(
                f"Labels must be below num_classes={self.num_classes}. Received {labels.max()}."
            )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_classes": self.num_classes}
