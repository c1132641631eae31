"""The named terms of the loss: how a method gets them, and how they are logged."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import keras
from keras import ops

from keras_ssl._maths import Tensor, rows
from keras_ssl.losses.internal import BatchLoss

Terms = dict[str, Tensor]


def loss_terms(loss: Callable[..., Tensor], *args: Tensor) -> Terms:
    """The terms of any loss: one of ours, a Keras loss or a plain function."""
    if isinstance(loss, BatchLoss):
        return loss.terms(*args)
    if isinstance(loss, keras.losses.Loss):
        # Calling the object would divide by the number of replicas, which the step does too.
        reduce = ops.sum if loss.reduction == "sum" else ops.mean
        return {loss.name: reduce(loss.call(*args))}
    return {"objective": ops.mean(loss(*args))}


def check_arguments(loss: Any, method: str, arguments: Sequence[str]) -> None:
    function = loss.terms if isinstance(loss, BatchLoss) else getattr(loss, "call", loss)
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        raise ValueError(
            f"{method} calls its loss as loss({', '.join(arguments)}), which "
            f"{getattr(loss, 'name', loss)!r} does not accept. Leave `loss` out for the default."
        ) from None


def mean(terms: Iterable[Terms]) -> Terms:
    terms = list(terms)
    return {name: sum(each[name] for each in terms) / len(terms) for name in terms[0]}


def between(
    loss: Callable[..., Tensor], views: Sequence[Tensor], leading: int, *args: Tensor
) -> Terms:
    """The mean of a symmetric loss over the pairs that have one of the `leading` first views."""
    pairs = itertools.combinations(enumerate(views), 2)
    return mean(loss_terms(loss, a, b, *args) for (i, a), (_, b) in pairs if i < leading)


def across(
    loss: Callable[..., Tensor], views: Sequence[Tensor], targets: Sequence[Tensor], *args: Tensor
) -> Terms:
    """The mean loss between each view and the target of each other view that has one."""
    pairs = itertools.product(enumerate(views), enumerate(targets))
    return mean(loss_terms(loss, a, b, *args) for (i, a), (j, b) in pairs if i != j)


class Log:
    """A running mean per term. It is no layer, so that saved weights do not depend on the loss."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.means = {name: keras.metrics.Mean(name=name, dtype="float32") for name in names}

    def update(self, terms: Terms, images: Tensor) -> Terms:
        # The means are read only now and then. They stop at the first loss that is not finite,
        # and so still show which term broke the others.
        is_sound = ops.isfinite(self.means["loss"].total)
        weight = ops.where(is_sound, images, 0.0)
        for name, value in terms.items():
            self.means[name].update_state(ops.where(is_sound, rows.widen(value), 0.0), weight)
        return {name: mean.result() for name, mean in self.means.items()}


def require_finite(logs: Mapping[str, Any], where: str) -> None:
    broken = [name for name, value in logs.items() if not math.isfinite(float(value))]
    if broken:
        names = ", ".join(f"`{name}`" for name in broken if name != "loss") or "`loss`"
        raise FloatingPointError(
            f"The loss is not finite {where}, in {names}. "
            "Lower the learning rate or that term's weight, or lengthen the warm-up."
        )
