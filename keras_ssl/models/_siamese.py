"""The predictor and the teacher that BYOL, SimSiam and MoCo are made of."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_ssl._backend import graphs
from keras_ssl._base import checks
from keras_ssl._maths import Taps, Tensor
from keras_ssl.layers import Projector
from keras_ssl.models._method import Method
from keras_ssl.models._step import _views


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
            return {**taps, "prediction": self.predictor(taps["projection"], training=training)}

        return _views.together(network, views)

    def _require_predictor(self) -> None:
        if not self.predictor_units:
            raise ValueError(
                f"{type(self).__name__} collapses without a predictor. Give `predictor_units` "
                "at least one width."
            )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "predictor_units": tuple(self.predictor_units)}


class TeacherMethod(PredictorMethod):
    """Adds `target_<tap>` to each view, from a moving average of the encoder."""

    def __init__(self, *args: Any, momentum: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.momentum = checks.number("momentum", momentum, maximum=1)

    def build(self, input_shape: Sequence[int]) -> None:
        super().build(input_shape)
        try:
            self.teacher = graphs.copy(self.encoder)
        except (NotImplementedError, TypeError, ValueError) as error:
            raise ValueError(
                f"{type(self).__name__} copies the encoder for its teacher, so each of its custom "
                f"layers needs a working `get_config`. Copying failed with: {error}"
            ) from error
        # Freezing the layers instead would put their batch norm in inference mode.
        for variable in self.teacher.weights:
            variable.trainable = False

    def forward(self, views: Sequence[Tensor], training: bool) -> list[Taps]:
        targets = _views.together(functools.partial(self.teacher, training=training), views)
        return [
            {**taps, **{f"target_{name}": ops.stop_gradient(x) for name, x in target.items()}}
            for taps, target in zip(super().forward(views, training), targets, strict=True)
        ]

    def after_step(self, outputs: Sequence[Taps]) -> None:
        rate = (1 - self.momentum) * (1 + ops.cos(math.pi * self._clock.progress())) / 2
        # Batch norm statistics are not averaged: the teacher keeps its own.
        for target, online in zip(self.teacher.weights, self.encoder.weights, strict=True):
            if online.trainable:
                target.assign(target + rate * (online - target))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "momentum": self.momentum}
