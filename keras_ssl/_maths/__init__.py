"""Formulas that losses, regularizers and diagnostics share, written in `keras.ops`."""

from typing import Any, TypeAlias

# A tensor of whichever backend is in use. Keras has no type for it.
Tensor: TypeAlias = Any
Taps: TypeAlias = dict[str, Tensor]
