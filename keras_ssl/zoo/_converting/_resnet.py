"""Finds a ResNet among a checkpoint's names, and builds it with PyTorch's padding."""

import dataclasses
import re

import keras
import numpy as np

from keras_ssl.backbones.internal import resnet
from keras_ssl.zoo._converting._conventions import Conventions
from keras_ssl.zoo._converting._ledger import COPY, Ledger, summary


def find(ledger: Ledger) -> resnet.ResNet:
    found = list(filter(None, (_layout_from(name, ledger) for name in ledger.shapes)))
    trained = [each for each in found if not COPY.search(each.stem)] or found
    if not trained:
        raise ValueError(
            "Expected a ResNet-18, -34 or -50 with the names that torchvision, timm, "
            "Transformers, solo-learn or lightly give it, such as `layer1.0.conv1.weight`. "
            f"{summary(ledger.shapes)}"
        )
    if len(trained) > 1:
        parts = ", ".join(each.stem.rpartition(".")[0] or "the top" for each in trained)
        raise ValueError(f"The checkpoint has several ResNets: {parts}. --leave-out all but one.")
    return trained[0]


def _layout_from(name: str, ledger: Ledger) -> resnet.ResNet | None:
    """The one whose first convolution has this name."""
    match, shape = re.fullmatch(r"(.+\.|)(conv1|0)\.weight", name), ledger.shapes[name]
    if not match or len(shape) != 4:
        return None
    start, is_small = match[1], shape[-1] == 3
    if match[2] == "conv1" and f"{start}layer1.0.conv1.weight" in ledger:
        stages = [f"{start}layer{n}" for n in range(1, 5)]
        return resnet.ResNet(f"{start}conv1", f"{start}bn1", stages, is_small)
    # lightly's users put a ResNet's children in a row. Those without weights leave gaps.
    for first in (2, 3, 4):
        if match[2] == "0" and f"{start}{first}.0.conv1.weight" in ledger:
            stages = [f"{start}{n}" for n in range(first, first + 4)]
            return resnet.ResNet(f"{start}0", f"{start}1", stages, is_small, first > 2, first > 3)
    return None


def build(ledger: Ledger, layout: resnet.ResNet, conventions: Conventions) -> keras.Model:
    """From pixels on the 0-255 scale to the pooled features."""
    channels = ledger.shapes[f"{layout.stem}.weight"][1]
    mean, deviation = np.array(conventions.normalization)
    if len(mean) != channels:
        if np.ptp(mean) or np.ptp(deviation):
            raise ValueError(
                f"The first convolution has an input width of {channels}, and the normalization "
                f"is for {len(mean)} channels. "
                "Give --normalization none, or a mean for each channel and then a "
                "deviation for each."
            )
        mean, deviation = mean[:1], deviation[:1]
    images = keras.Input((*conventions.image_size, channels), name="images")
    scaling = keras.layers.Rescaling((1 / (255 * deviation)).tolist(), (-mean / deviation).tolist())
    network = dataclasses.replace(
        layout, has_pool=conventions.max_pool, stem_padding=conventions.stem_padding
    )
    features = network(ledger, scaling(images))
    return keras.Model(images, features, name=f"resnet{layout.depth(ledger)}")
