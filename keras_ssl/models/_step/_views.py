"""Makes a batch's views, with draws that depend only on the seed, the step and the image."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator, Sequence

import keras
from keras import ops

from keras_ssl._backend import backend
from keras_ssl._maths import Taps, Tensor, draws
from keras_ssl.layers import Augmenter

# Images, and their aspects if they were stretched.
_Source = tuple[Tensor, Tensor | None]

# Of the images at hand: the place of the first in the global batch, and if they are a micro-batch.
_place = contextvars.ContextVar[tuple[int | Tensor, bool]]("place", default=(0, False))


@contextlib.contextmanager
def starting_at(row: int | Tensor, is_micro_batch: bool = False) -> Iterator[None]:
    token = _place.set((row, is_micro_batch))
    try:
        yield
    finally:
        _place.reset(token)


def is_micro_batch() -> bool:
    return _place.get()[1]


def image_seeds(seed: Tensor, images: Tensor) -> Tensor:
    """One seed per image, by its place in the global batch, however that is divided."""
    return draws.fold(seed, _place.get()[0] + ops.arange(ops.shape(images)[0], dtype="int32"))


def is_random_state(variable: keras.Variable) -> bool:
    return variable.name == "seed_generator_state"


def reseed(layer: keras.Layer, seed: Tensor) -> None:
    """Restarts Keras's own random layers, which would draw alike on all replicas."""
    for index, state in enumerate(filter(is_random_state, layer.variables)):
        start = ops.bitwise_and(draws.fold(draws.fold(seed, backend.replica()), index), 2**30 - 1)
        state.assign(ops.cast(ops.stack([start, ops.zeros_like(start)]), state.dtype))


def columns_of(batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """Those that views are made of."""
    names = "image", "aspect", "positive", "positive_aspect", "teacher_maps"
    return {x: batch[x] for x in names if x in batch}


def make_views(
    images: Tensor, augmenters: Sequence[keras.Layer], seed: Tensor, aspects: Tensor | None = None
) -> list[Tensor]:
    return views_of([(images, aspects)], augmenters, seed)


def views_of(
    sources: Sequence[_Source], augmenters: Sequence[keras.Layer], seed: Tensor
) -> list[Tensor]:
    """The augmenters take the sources in turn."""
    sources = [(ops.cast(images, "float32"), aspects) for images, aspects in sources]
    first = sources[0][0]
    # Features or images, with an axis of views that are made already.
    if len(first.shape) in (3, 5):
        return [first[:, view] for view in range(first.shape[1])]
    return _augmented(sources, augmenters, image_seeds(seed, first))


def augment(
    images: Tensor, augmenters: Sequence[keras.Layer], seeds: Tensor, aspects: Tensor | None = None
) -> list[Tensor]:
    return _augmented([(images, aspects)], augmenters, seeds)


def _augmented(
    sources: Sequence[_Source], augmenters: Sequence[keras.Layer], seeds: Tensor
) -> list[Tensor]:
    def make(view: int, augmenter: keras.Layer) -> Tensor:
        images, aspects = sources[view % len(sources)]
        if not isinstance(augmenter, Augmenter):
            return ops.cast(augmenter(images, training=True), "float32")
        # A subclass of the augmenter may not take them.
        stretched = {} if aspects is None else {"aspects": aspects}
        return augmenter(images, training=True, seeds=draws.fold(seeds, view), **stretched)

    return [make(view, augmenter) for view, augmenter in enumerate(augmenters)]


def count_local(augmenters: Sequence[keras.Layer]) -> int:
    kinds = [isinstance(each, Augmenter) and each.local for each in augmenters]
    if kinds != sorted(kinds):
        raise ValueError("Local views must come after all global ones. Reorder the augmenters.")
    return sum(kinds)


def together(network: Callable[[Tensor], Taps], views: Sequence[Tensor]) -> list[Taps]:
    """Runs views of the same size as one batch, and returns the outputs of each."""
    groups: dict[tuple[int, ...], list[int]] = {}
    for index, view in enumerate(views):
        groups.setdefault(tuple(view.shape[1:]), []).append(index)
    outputs: dict[int, Taps] = {}
    for members in groups.values():
        # Side by side rather than end to end, so that a device's images stay on it.
        stacked = ops.stack([views[index] for index in members], axis=1)
        taps = network(ops.reshape(stacked, (-1, *stacked.shape[2:])))
        split = functools.partial(unmerge, views=len(members))
        for place, index in enumerate(members):
            outputs[index] = {name: split(value)[:, place] for name, value in taps.items()}
    return [outputs[index] for index in range(len(views))]


def unmerge(x: Tensor, views: int) -> Tensor:
    return ops.reshape(x, (-1, views, *x.shape[1:]))
