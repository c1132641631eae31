"""The predictor and the teacher that several methods are made of."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import keras

from keras_ssl._base import checks
from keras_ssl._maths import Taps, Tensor, rows
from keras_ssl.layers import Augmenter, Projector
from keras_ssl.layers.internal import with_short_side
from keras_ssl.losses import NegativeCosine
from keras_ssl.models._method import Method
from keras_ssl.models._step import _views
from keras_ssl.models._teacher import Teacher
from keras_ssl.optimizers import Muon


class PredictorMethod(Method):
    """Adds `prediction` to each view: the projection after a second head of the same width."""

    def __init__(self, *args: Any, predictor_units: Sequence[int], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.predictor_units = checks.widths("predictor_units", predictor_units)

    def build(self, input_shape: Sequence[int]) -> None:
        super().build(input_shape)
        width = self.encoder.output["projection"].shape[-1]
        units = (*self.predictor_units, width) if self.predictor_units else ()
        self.predictor = Projector(units, dtype=self.dtype_policy)
        self.predictor.build((None, width))

    def forward(self, views: Sequence[Tensor], training: bool) -> list[Taps]:
        def network(images: Tensor) -> Taps:
            taps = self.encoder(images, training=training)
            return taps if can_wait else {**taps, **self._predict(taps["projection"], training)}

        # The predictor is small, so its batch norm need not make do with a micro-batch. A
        # subclass's own `forward` may want the prediction at once.
        can_wait = _views.is_micro_batch() and type(self).forward.__module__ == __name__
        return _views.together(network, views)

    def _completed(self, outputs: list[Taps], training: bool) -> list[Taps]:
        if "prediction" in outputs[0]:
            return outputs
        predict = functools.partial(self._predict, training=training)
        found = _views.together(predict, [view["projection"] for view in outputs])
        return [
            {**view, "prediction": rows.widen(each["prediction"])}
            for view, each in zip(outputs, found, strict=True)
        ]

    def _predict(self, projection: Tensor, training: bool) -> Taps:
        return {"prediction": self.predictor(projection, training=training)}

    def _require_predictor(self) -> None:
        if not self.predictor_units:
            raise ValueError(
                f"{type(self).__name__} collapses without a predictor. Give `predictor_units` "
                "at least one width."
            )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "predictor_units": tuple(self.predictor_units)}


class WithoutNegatives(PredictorMethod):
    """Nothing in its loss spreads the features, so its defaults differ from the other methods'."""

    loss_arguments = ("p", "z")
    # At ten times this, a few images' features grow huge in a long run of BYOL.
    _ldreg_weight = 0.001

    @classmethod
    def default_projector(cls) -> keras.Layer:
        return Projector((256,))

    @classmethod
    def default_augmenter(cls, shape: Sequence[int]) -> Augmenter:
        side = max(24, min(shape[:2]) * 3 // 16 * 4)
        return Augmenter(size=with_short_side(shape, side), crop_area=(0.4, 1.0))

    @classmethod
    def default_loss(cls) -> keras.losses.Loss:
        return NegativeCosine()

    @classmethod
    def default_optimizer(cls) -> keras.optimizers.Optimizer:
        return Muon(adam_ratio=0.003, ns_steps=7)


class TeacherMethod(PredictorMethod):
    """Adds `target_<tap>` to each global view, from a moving average of the encoder."""

    def __init__(self, *args: Any, momentum: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.momentum = checks.number("momentum", momentum, maximum=1)

    def build(self, input_shape: Sequence[int]) -> None:
        super().build(input_shape)
        # At a momentum of 1 it would stop using the statistics of the batch.
        self.teacher: keras.Model = Teacher(self.encoder, min(self.momentum, math.nextafter(1, 0)))

    @property
    def layers(self) -> list[keras.Layer]:
        # A `.keras` file holds the teacher's weights at the place of its network in this list.
        return [each.network if isinstance(each, Teacher) else each for each in super().layers]

    def forward(self, views: Sequence[Tensor], training: bool) -> list[Taps]:
        teacher = functools.partial(self.teacher, training=training)
        targets = _views.together(teacher, self.global_views(views))
        outputs = super().forward(views, training)
        for place, target in enumerate(targets):
            outputs[place] = {**outputs[place], **{f"target_{k}": x for k, x in target.items()}}
        return outputs

    def after_step(self, outputs: Sequence[Taps]) -> None:
        self.teacher.follow(self.encoder, self.run_progress())

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "momentum": self.momentum}
