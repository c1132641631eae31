"""The base class of regularizers."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import keras

from keras_ssl._backend import backend, replicas
from keras_ssl._base import checks
from keras_ssl._maths import Taps, Tensor, rows
from keras_ssl.regularizers import _scaling


class Regularizer:
    """A weighted penalty on taps. Subclass it and write `penalty`.

    Call it on a tensor, on a dict of taps, or on a list of either with one for each view. It also
    works as a layer's `activity_regularizer`, and with `add_loss`. However many devices there are,
    `penalty` gets one dict of taps per view, of the whole batch. In a `train_step` the result is
    this replica's share, as that of Keras's losses is.

    Args:
        weight: Multiplies the penalty.
        start_epoch: In a method, the penalty is 0 for this many epochs, then switches on.
        name: The name under which it is logged. The default is the class's, in lower case.

    Example:

    >>> class Energy(kssl.regularizers.Regularizer):
    ...     def penalty(self, views):
    ...         return sum(keras.ops.mean(view["projection"] ** 2) for view in views)
    >>> float(Energy(weight=0.5)(np.full((4, 2), 2.0)))
    2.0
    """

    _reads_local_views = True

    def __init__(self, weight: float, *, start_epoch: float = 0, name: str | None = None) -> None:
        self.weight = checks.number("weight", weight)
        self.start_epoch = checks.number("start_epoch", start_epoch)
        self.name = name or type(self).__name__.lower()

    def penalty(self, views: Sequence[Taps]) -> Tensor:
        """The unweighted penalty, a scalar."""
        raise NotImplementedError(f"{type(self).__name__} must define `penalty(views)`.")

    @backend.as_written
    def __call__(self, views: Tensor | Taps | Sequence[Tensor | Taps]) -> Tensor:
        named = self._named(list(views) if isinstance(views, list | tuple) else [views])
        values = keras.tree.flatten(named)
        if not values or not all(len(getattr(x, "shape", ())) for x in values):
            raise ValueError(
                "A regularizer expects a tensor with a row for each image, a dict of such taps, or "
                f"a list of either with one for each view. Received: {type(views).__name__}"
            )
        for tap in self.required_taps:
            checks.choice("tap", tap, named[0])
        if replicas.count() > 1:
            named = keras.tree.map_structure(lambda x: replicas.gather(rows.widen(x)), named)
        return _scaling.scaled(self.weight * self.penalty(named), self, values[0])

    def _named(self, views: list[Any]) -> list[Taps]:
        """A plain tensor stands for the tap that it reads."""
        names = self.required_taps or ("backbone", "projection")
        return [dict(x) if isinstance(x, Mapping) else dict.fromkeys(names, x) for x in views]

    def _fitted_to(self, method: Any) -> "Regularizer":
        """The same, with any defaults that depend on the method filled in."""
        return self

    @property
    def required_taps(self) -> Sequence[str]:
        """The taps that it reads, which a method checks when it is constructed."""
        return ()

    def get_config(self) -> dict[str, Any]:
        return {"weight": self.weight, "start_epoch": self.start_epoch, "name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


class TapRegularizer(Regularizer):
    """A regularizer of a single tap."""

    def __init__(self, weight: float, tap: str, **kwargs: Any) -> None:
        super().__init__(weight, **kwargs)
        self.tap = tap

    @property
    def required_taps(self) -> Sequence[str]:
        return (self.tap,)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "tap": self.tap}


def read(views: Sequence[Taps], tap: str) -> list[Tensor]:
    """One matrix per view, in at least float32."""
    return [rows.flatten(rows.widen(view[tap])) for view in views]
