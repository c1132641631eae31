"""The base class of regularizers."""

from collections.abc import Sequence
from typing import Any, Self

from keras_ssl._base import checks
from keras_ssl._maths import Taps, Tensor, rows


class Regularizer:
    """A weighted penalty on taps. Subclass it and write `penalty`.

    Call it as `regularizer(views)`, with one dict of taps per view. In a method, the taps hold
    the global batch in float32, however many devices there are.

    Args:
        weight: Multiplies the penalty.
        start_epoch: In a method, the penalty is 0 for this many epochs, then switches on.
        name: The name under which it is logged. The default is the class's, in lower case.

    Example:

    >>> class Energy(kssl.regularizers.Regularizer):
    ...     def penalty(self, views):
    ...         return sum(keras.ops.mean(view["projection"] ** 2) for view in views)
    >>> float(Energy(weight=0.5)([{"projection": np.full((4, 2), 2.0)}]))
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

    def __call__(self, views: Sequence[Taps]) -> Tensor:
        if not isinstance(views, Sequence) or not views or not hasattr(views[0], "items"):
            raise ValueError(
                "A regularizer expects a list with one dict of taps per view, such as "
                f"[{{'backbone': h1}}, {{'backbone': h2}}]. Received: {type(views).__name__}"
            )
        for tap in self.required_taps:
            checks.choice("tap", tap, views[0])
        return self.weight * self.penalty(views)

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
