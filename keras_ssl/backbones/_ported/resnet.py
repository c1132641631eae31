"""ResNet-18, -34 and -50 (He et al., 2016), under the names that PyTorch's libraries give them."""

import dataclasses
import itertools
import re
from collections.abc import Sequence

from keras import layers

from keras_ssl._maths import Tensor
from keras_ssl.backbones._ported.tensors import Tensors, convolve, normalize
from keras_ssl.backbones._pyramid import level

# By depth: the convolutions in a block, and the blocks in each stage.
_PLANS = {18: (2, [2, 2, 2, 2]), 34: (2, [3, 4, 6, 3]), 50: (3, [3, 4, 6, 3])}
# A convolution's width, size and stride.
_Step = tuple[int, int, int]
_OF_TRANSFORMERS = re.compile(
    r"(?:resnet\.)?(?:embedder\.embedder|encoder\.stages\.(\d)\.layers\.(\d+)\."
    r"(?:layer\.(\d)|(shortcut)))\.(convolution|normalization)\.(\w+)"
)


@dataclasses.dataclass(frozen=True)
class ResNet:
    """The names of its parts, which by default are torchvision's and timm's, and its stem."""

    stem: str = "conv1"
    norm: str = "bn1"
    stages: Sequence[str] = ("layer1", "layer2", "layer3", "layer4")
    # Whether the first kernel is 3x3 with no stride, as is usual for CIFAR.
    is_small: bool = False
    has_relu: bool = True
    has_pool: bool = True
    stem_padding: int | None = None

    def depth(self, tensors: Tensors) -> int:
        convolutions = 3 if f"{self.stages[0]}.0.conv3.weight" in tensors else 2
        counts = [
            next(n for n in itertools.count() if f"{stage}.{n}.conv1.weight" not in tensors)
            for stage in self.stages
        ]
        for depth, plan in _PLANS.items():
            if plan == (convolutions, counts):
                return depth
        raise ValueError(
            f"Expected a ResNet-18, -34 or -50. This one has {counts} blocks of {convolutions} "
            "convolutions."
        )

    def __call__(self, tensors: Tensors, x: Tensor) -> Tensor:
        depth, stem = self.depth(tensors), (64, 3, 1) if self.is_small else (64, 7, 2)
        x, stride = _unit(tensors, x, self.stem, self.norm, stem, self.stem_padding), stem[2]
        x = layers.Activation("relu")(x) if self.has_relu else x
        if self.has_pool:
            # Nothing is below zero after the ReLU, so the zeros never win.
            x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(level(x, stride)))
            stride *= 2
        for place, (stage, count) in enumerate(zip(self.stages, _PLANS[depth][1], strict=True)):
            for block in range(count):
                width, step = 64 * 2**place, 2 if place and not block else 1
                basic = [(width, 3, step), (width, 3, 1)]
                bottleneck = [(width, 1, 1), (width, 3, step), (4 * width, 1, 1)]
                x = _block(tensors, x, f"{stage}.{block}", bottleneck if depth == 50 else basic)
            x = level(x, stride * 2**place)
        return layers.GlobalAveragePooling2D()(x)


def usual_name(name: str) -> str:
    """torchvision's name for a tensor of Transformers' ResNet. Any other name is kept."""
    if not (found := _OF_TRANSFORMERS.fullmatch(name)):
        return name
    stage, block, layer, shortcut, kind, tensor = found.groups()
    is_norm = kind == "normalization"
    start = "" if stage is None else f"layer{int(stage) + 1}.{block}."
    if shortcut:
        return f"{start}downsample.{int(is_norm)}.{tensor}"
    return f"{start}{'bn' if is_norm else 'conv'}{int(layer or 0) + 1}.{tensor}"


def _block(tensors: Tensors, x: Tensor, name: str, steps: list[_Step]) -> Tensor:
    y, stride = x, max(step[2] for step in steps)
    for number, step in enumerate(steps, 1):
        y = layers.Activation("relu")(y) if number > 1 else y
        y = _unit(tensors, y, f"{name}.conv{number}", f"{name}.bn{number}", step)
    if stride > 1 or x.shape[-1] != y.shape[-1]:
        side = "shortcut" if f"{name}.shortcut.0.weight" in tensors else "downsample"
        x = _unit(tensors, x, f"{name}.{side}.0", f"{name}.{side}.1", (y.shape[-1], 1, stride))
    return layers.Activation("relu")(layers.Add()([x, y]))


def _unit(
    tensors: Tensors, x: Tensor, name: str, norm: str, step: _Step, padding: int | None = None
) -> Tensor:
    width, size, stride = step
    kernel = tensors.take(f"{name}.weight", (width, x.shape[-1], size, size))
    return normalize(tensors, convolve(x, kernel, stride, padding), norm)
