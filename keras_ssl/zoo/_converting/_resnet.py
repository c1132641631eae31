"""Finds a ResNet among a checkpoint's names, and builds it with PyTorch's padding."""

import dataclasses
import itertools
import re

import keras
import numpy as np
from keras import layers

from keras_ssl._maths import Tensor
from keras_ssl.zoo._converting import _norms
from keras_ssl.zoo._converting._conventions import Conventions
from keras_ssl.zoo._converting._ledger import COPY, Ledger

# By the convolutions in a block, and the blocks in each stage.
_DEPTHS: dict[tuple[int, tuple[int, ...]], int] = {
    (2, (2, 2, 2, 2)): 18,
    (2, (3, 4, 6, 3)): 34,
    (3, (3, 4, 6, 3)): 50,
}


@dataclasses.dataclass(frozen=True)
class Layout:
    """The names of a ResNet's parts."""

    stem: str
    norm: str
    stages: list[str]
    has_relu: bool = True
    may_pool: bool = True


def find(ledger: Ledger) -> Layout:
    found = [layout for name in ledger.names for layout in _layouts_from(name, ledger)]
    trained = [each for each in found if not COPY.search(each.stem)] or found
    if not trained:
        raise ValueError(
            "Expected a ResNet-18, -34 or -50 with the names that torchvision, timm, solo-learn or "
            "lightly give it, such as `layer1.0.conv1.weight`. The checkpoint has: "
            f"{ledger.summary()}."
        )
    if len(trained) > 1:
        parts = ", ".join(each.stem.rpartition(".")[0] or "the top" for each in trained)
        raise ValueError(f"The checkpoint has several ResNets: {parts}. --leave-out all but one.")
    return trained[0]


def _layouts_from(name: str, ledger: Ledger) -> list[Layout]:
    """Those whose first convolution has this name."""
    if not (match := re.fullmatch(r"(.+\.|)(conv1|0)\.weight", name)):
        return []
    start = match[1]
    if match[2] == "conv1":
        options = [
            Layout(f"{start}conv1", f"{start}bn1", [f"{start}layer{n}" for n in range(1, 5)])
        ]
    else:
        # lightly's users put a ResNet's children in a row. Those without weights leave gaps.
        options = [
            Layout(
                f"{start}0",
                f"{start}1",
                [f"{start}{n}" for n in range(first, first + 4)],
                has_relu=first > 2,
                may_pool=first > 3,
            )
            for first in (2, 3, 4)
        ]
    is_stem = len(ledger.shape(name)) == 4
    return [x for x in options if is_stem and f"{x.stages[0]}.0.conv1.weight" in ledger][:1]


def plan(ledger: Ledger, layout: Layout) -> tuple[int, tuple[int, ...]]:
    """The convolutions in a block, and the blocks in each stage."""
    counts = tuple(
        next(n for n in itertools.count() if f"{stage}.{n}.conv1.weight" not in ledger)
        for stage in layout.stages
    )
    found = 3 if f"{layout.stages[0]}.0.conv3.weight" in ledger else 2, counts
    if found not in _DEPTHS:
        raise ValueError(
            f"Expected a ResNet-18, -34 or -50. This one has {list(counts)} blocks of {found[0]} "
            "convolutions."
        )
    return found


def depth(ledger: Ledger, layout: Layout) -> int:
    return _DEPTHS[plan(ledger, layout)]


def build(ledger: Ledger, layout: Layout, conventions: Conventions) -> keras.Model:
    """From pixels on the 0-255 scale to the pooled features."""
    convolutions, counts = plan(ledger, layout)
    images = keras.Input((*conventions.image_size, 3), name="images")
    mean, deviation = np.array(conventions.normalization)
    scale, offset = (1 / (255 * deviation)).tolist(), (-mean / deviation).tolist()
    x = layers.Rescaling(scale, offset)(images)
    size, stride = (3, 1) if has_small_stem(ledger, layout) else (7, 2)
    x = _convolve(ledger, x, layout.stem, layout.norm, 64, size, stride, conventions.stem_padding)
    x = _relu(x) if layout.has_relu else x
    if conventions.max_pool:
        # Nothing is below zero after the ReLU, so the zeros never win.
        x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for place, (stage, count) in enumerate(zip(layout.stages, counts, strict=True)):
        for block in range(count):
            width, stride = 64 * 2**place, 2 if place and not block else 1
            basic = [(width, 3, stride), (width, 3, 1)]
            bottleneck = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            x = _block(ledger, x, f"{stage}.{block}", basic if convolutions == 2 else bottleneck)
    name = f"resnet{depth(ledger, layout)}"
    return keras.Model(images, layers.GlobalAveragePooling2D()(x), name=name)


def has_small_stem(ledger: Ledger, layout: Layout) -> bool:
    return ledger.shape(f"{layout.stem}.weight")[-1] == 3


def _block(ledger: Ledger, x: Tensor, name: str, steps: list[tuple[int, int, int]]) -> Tensor:
    """Each step is a convolution's width, size and stride."""
    y, stride = x, max(step[2] for step in steps)
    for number, step in enumerate(steps, 1):
        y = _relu(y) if number > 1 else y
        y = _convolve(ledger, y, f"{name}.conv{number}", f"{name}.bn{number}", *step)
    if stride > 1 or x.shape[-1] != y.shape[-1]:
        side = f"{name}.shortcut" if f"{name}.shortcut.0.weight" in ledger else f"{name}.downsample"
        x = _convolve(ledger, x, f"{side}.0", f"{side}.1", y.shape[-1], 1, stride)
    return _relu(layers.Add()([x, y]))


def _convolve(
    ledger: Ledger,
    x: Tensor,
    name: str,
    norm: str,
    width: int,
    size: int,
    stride: int,
    padding: int | None = None,
) -> Tensor:
    kernel = ledger.take(f"{name}.weight", (width, x.shape[-1], size, size))
    padding = size // 2 if padding is None else padding
    # At stride 2 Keras's "same" pads one side more than the other, and PyTorch pads both alike.
    is_same = stride == 1 and padding == size // 2
    if padding and not is_same:
        x = layers.ZeroPadding2D(padding)(x)
    # Drawing random numbers that are about to be replaced would take most of the time.
    options = {"use_bias": False, "kernel_initializer": "zeros"}
    convolution = layers.Conv2D(width, size, stride, "same" if is_same else "valid", **options)
    normalization = layers.BatchNormalization(momentum=0.9, epsilon=_norms.EPSILON)
    x = normalization(convolution(x))
    convolution.set_weights([kernel.transpose(2, 3, 1, 0)])
    normalization.set_weights(_norms.take(ledger, norm, width))
    return x


def _relu(x: Tensor) -> Tensor:
    return layers.Activation("relu")(x)
