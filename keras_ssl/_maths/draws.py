"""Random numbers as a pure function of integer seeds.

`keras.random` takes no tensor as a seed, and draws differently on each backend. A hash of (seed,
step, view, image) is the same on every backend and device count, and has no state to save.
"""

from keras import ops

from keras_ssl._maths import Tensor


def _scramble(x: Tensor) -> Tensor:
    # The finalizer of MurmurHash3. Signed integers wrap around; the masks make shifts unsigned.
    def xor_shift(x: Tensor, bits: int) -> Tensor:
        return ops.bitwise_xor(x, ops.bitwise_and(ops.right_shift(x, bits), 2 ** (32 - bits) - 1))

    x = xor_shift(x, 16) * (0x85EBCA6B - 2**32)
    x = xor_shift(x, 13) * (0xC2B2AE35 - 2**32)
    return xor_shift(x, 16)


def fold(seed: Tensor, value: Tensor) -> Tensor:
    """A new int32 seed for each pair of seed and value. The two broadcast."""
    seed, value = ops.cast(seed, "int32"), ops.cast(value, "int32")
    return _scramble(_scramble(seed + 1) + value * (0x9E3779B9 - 2**32))


def uniform(seeds: Tensor, count: int) -> Tensor:
    """A row of `count` numbers in [0, 1) for each seed."""
    bits = fold(seeds[:, None], ops.arange(count)[None, :])
    return ops.cast(ops.bitwise_and(bits, 2**24 - 1), "float32") / 2**24
