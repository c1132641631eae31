"""Finds a ResNet among a checkpoint's names, and builds it with PyTorch's padding."""

import dataclasses
import itertools
import re

import keras
import numpy as np
from keras import layers

from keras_ssl._maths import Tensor
from keras_ssl.zoo._converting._conventions import Conventions
from keras_ssl.zoo._converting._ledger import COPY, EPSILON, Ledger, summary

# By depth: the convolutions in a block, and the blocks in each stage.
_PLANS = {18: (2, [2, 2, 2, 2]), 34: (2, [3, 4, 6, 3]), 50: (3, [3, 4, 6, 3])}
# A convolution's width, size and stride.
_Step = tuple[int, int, int]


@dataclasses.dataclass(frozen=True)
class Layout:
    """The names of a ResNet's parts."""

    stem: str
    norm: str
    stages: list[str]
    is_small: bool
    has_relu: bool = True
    may_pool: bool = True


def find(ledger: Ledger) -> Layout:
    found = list(filter(None, (_layout_from(name, ledger) for name in ledger.shapes)))
    trained = [each for each in found if not COPY.search(each.stem)] or found
    if not trained:
        raise ValueError(
            "Expected a ResNet-18, -34 or -50 with the names that torchvision, timm, solo-learn or "
            f"lightly give it, such as `layer1.0.conv1.weight`. {summary(ledger.shapes)}"
        )
    if len(trained) > 1:
        parts = ", ".join(each.stem.rpartition(".")[0] or "the top" for each in trained)
        raise ValueError(f"The checkpoint has several ResNets: {parts}. --leave-out all but one.")
    return trained[0]


def _layout_from(name: str, ledger: Ledger) -> Layout | None:
    """The one whose first convolution has this name."""
    match, shape = re.fullmatch(r"(.+\.|)(conv1|0)\.weight", name), ledger.shapes[name]
    if not match or len(shape) != 4:
        return None
    start, is_small = match[1], shape[-1] == 3
    if match[2] == "conv1" and f"{start}layer1.0.conv1.weight" in ledger:
        stages = [f"{start}layer{n}" for n in range(1, 5)]
        return Layout(f"{start}conv1", f"{start}bn1", stages, is_small)
    # lightly's users put a ResNet's children in a row. Those without weights leave gaps.
    for first in (2, 3, 4):
        if match[2] == "0" and f"{start}{first}.0.conv1.weight" in ledger:
            stages = [f"{start}{n}" for n in range(first, first + 4)]
            return Layout(f"{start}0", f"{start}1", stages, is_small, first > 2, first > 3)
    return None


def depth_of(ledger: Ledger, layout: Layout) -> int:
    convolutions = 3 if f"{layout.stages[0]}.0.conv3.weight" in ledger else 2
    counts = [
        next(n for n in itertools.count() if f"{stage}.{n}.conv1.weight" not in ledger)
        for stage in layout.stages
    ]
    for depth, plan in _PLANS.items():
        if plan == (convolutions, counts):
            return depth
    raise ValueError(
        f"Expected a ResNet-18, -34 or -50. This one has {counts} blocks of {convolutions} "
        "convolutions."
    )


def build(ledger: Ledger, layout: Layout, depth: int, conventions: Conventions) -> keras.Model:
    """From pixels on the 0-255 scale to the pooled features."""
    images = keras.Input((*conventions.image_size, 3), name="images")
    mean, deviation = np.array(conventions.normalization)
    x = layers.Rescaling((1 / (255 * deviation)).tolist(), (-mean / deviation).tolist())(images)
    stem = (64, 3, 1) if layout.is_small else (64, 7, 2)
    x = _convolve(ledger, x, layout.stem, layout.norm, stem, conventions.stem_padding)
    x = layers.Activation("relu")(x) if layout.has_relu else x
    if conventions.max_pool:
        # Nothing is below zero after the ReLU, so the zeros never win.
        x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for place, (stage, count) in enumerate(zip(layout.stages, _PLANS[depth][1], strict=True)):
        for block in range(count):
            width, stride = 64 * 2**place, 2 if place and not block else 1
            basic = [(width, 3, stride), (width, 3, 1)]
            bottleneck = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            x = _block(ledger, x, f"{stage}.{block}", bottleneck if depth == 50 else basic)
    return keras.Model(images, layers.GlobalAveragePooling2D()(x), name=f"resnet{depth}")


def _block(ledger: Ledger, x: Tensor, name: str, steps: list[_Step]) -> Tensor:
    y, stride = x, max(step[2] for step in steps)
    for number, step in enumerate(steps, 1):
        y = layers.Activation("relu")(y) if number > 1 else y
        y = _convolve(ledger, y, f"{name}.conv{number}", f"{name}.bn{number}", step, step[1] // 2)
    if stride > 1 or x.shape[-1] != y.shape[-1]:
        side = f"{name}.shortcut" if f"{name}.shortcut.0.weight" in ledger else f"{name}.downsample"
        x = _convolve(ledger, x, f"{side}.0", f"{side}.1", (y.shape[-1], 1, stride))
    return layers.Activation("relu")(layers.Add()([x, y]))


def _convolve(
    ledger: Ledger, x: Tensor, name: str, norm: str, step: _Step, padding: int = 0
) -> Tensor:
    width, size, stride = step
    kernel = ledger.take(f"{name}.weight", (width, x.shape[-1], size, size))
    # At stride 2 Keras's "same" pads one side more than the other, and PyTorch pads both alike.
    is_same = stride == 1 and padding == size // 2
    if padding and not is_same:
        x = layers.ZeroPadding2D(padding)(x)
    # Drawing random numbers that are about to be replaced would take most of the time.
    options = {"use_bias": False, "kernel_initializer": "zeros"}
    convolution = layers.Conv2D(width, size, stride, "same" if is_same else "valid", **options)
    normalization = layers.BatchNormalization(momentum=0.9, epsilon=EPSILON)
    x = normalization(convolution(x))
    convolution.set_weights([kernel.transpose(2, 3, 1, 0)])
    normalization.set_weights(ledger.take_norm(norm, width))
    return x
