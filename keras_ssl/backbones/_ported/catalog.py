"""Finds a published network's files, and tells from its config whether it is written here."""

import dataclasses
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from keras_ssl._base import fetching
from keras_ssl._maths import Tensor
from keras_ssl.backbones._ported import resnet
from keras_ssl.backbones._ported.dinov2 import DINOv2
from keras_ssl.backbones._ported.mobilenet import MobileNet
from keras_ssl.backbones._ported.tensors import Tensors

# From the tensors and the scaled images to the features.
Architecture = Callable[[Tensors, Tensor], Tensor]

WEIGHTS = "model.safetensors"
_OF_IMAGENET = (
    "Trained on ImageNet (Deng et al., 2009), whose terms allow only non-commercial research and "
    "education. Those terms may bind the weights."
)
_OF_TIMM: dict[str, Architecture] = {
    "mobilenetv4_conv_small": MobileNet(strided=(0, 1, 2, 3)),
    "mobilenetv3_small_100": MobileNet((0, 1, 2, 4), "hard_silu", relu_stages=2),
    "mobilenetv3_large_100": MobileNet((1, 2, 3, 5), "hard_silu", relu_stages=3),
    **dict.fromkeys(("resnet18", "resnet34", "resnet50"), resnet.ResNet()),
}
# Other owners' repositories may be zoo entries, or have the same config and other layers.
_REPOSITORY = re.compile(r"hf://((?:timm|microsoft|facebook)/[\w.-]+)(?:@([^/]+))?")
_NOT_OF_THE_NETWORK = ("classifier.", "fc.", "embeddings.mask_token")


@dataclasses.dataclass(frozen=True)
class Pinned:
    """A network with a short name. `features` is its width, and `size` that of its file."""

    description: str
    repository: str
    revision: str
    sha256: str
    size: int
    features: int
    terms: str | None = _OF_IMAGENET
    is_convolutional: bool = True
    license: str = "Apache-2.0"

    @property
    def address(self) -> str:
        return f"{fetching.HUB}{self.repository}@{self.revision}"

    def source(self) -> dict[str, str]:
        """As a model's provenance names it."""
        found = {"name": fetching.HUB + self.repository, "revision": self.revision}
        return {**found, "license": self.license, **({"terms": self.terms} if self.terms else {})}


PINNED = {
    "mobilenetv4-small": Pinned(
        "MobileNetV4-small (Qin et al., 2024), as timm trained it",
        "timm/mobilenetv4_conv_small.e2400_r224_in1k",
        "331fb803779522b685cf942e15f914fb6741c1eb",
        "7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4",
        size=15_223_016,
        features=1280,
    ),
    "mobilenetv3-small": Pinned(
        "MobileNetV3-small (Howard et al., 2019), as timm trained it",
        "timm/mobilenetv3_small_100.lamb_in1k",
        "76b303ec28c466e9df37f4745dfb7aef20ab87ae",
        "46d2c063b18125884c48937afa4c49e18128869e52e8db96df48bf0a4d7ff697",
        size=10_241_912,
        features=1024,
    ),
    "mobilenetv3-large": Pinned(
        "MobileNetV3-large (Howard et al., 2019), as timm trained it",
        "timm/mobilenetv3_large_100.ra_in1k",
        "96f46a1c52932f27492dff66c72378eb99b443a7",
        "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
        size=22_058_321,
        features=1280,
    ),
    "resnet18-timm": Pinned(
        "ResNet-18 (He et al., 2016), as timm trained it",
        "timm/resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        size=46_807_446,
        features=512,
    ),
    "resnet50-timm": Pinned(
        "ResNet-50 (He et al., 2016), as timm trained it",
        "timm/resnet50.a1_in1k",
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
        size=102_469_840,
        features=2048,
    ),
    "resnet18-microsoft": Pinned(
        "ResNet-18 (He et al., 2016), as Microsoft publishes it",
        "microsoft/resnet-18",
        "65a5785d9156231087c481e0c7dd33a5ff6f7e3e",
        "1cf00ee468998c23d084361b02cffadabacb5074105564c596b8079f77ecb126",
        size=46_812_324,
        features=512,
    ),
    "resnet50-microsoft": Pinned(
        "ResNet-50 (He et al., 2016), as Microsoft publishes it",
        "microsoft/resnet-50",
        "34c2154c194f829b11125337b98c8f5f9965ff19",
        "9c6061af1f450bb0847e529fd742aa5066017be379c71bbf5546b198e5b13a1e",
        size=102_482_854,
        features=2048,
    ),
    "dinov2-small": Pinned(
        "Meta's DINOv2-small (Oquab et al., 2023)",
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        size=88_249_960,
        features=384,
        terms=None,
        is_convolutional=False,
    ),
    "dinov2-base": Pinned(
        "Meta's DINOv2-base (Oquab et al., 2023)",
        "facebook/dinov2-base",
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
        size=346_345_912,
        features=768,
        terms=None,
        is_convolutional=False,
    ),
}


def pinned(source: object) -> Pinned | None:
    """By its short name, or by its address with no other revision."""
    for name, each in PINNED.items():
        if source in (name, each.address, fetching.HUB + each.repository):
            return each
    return None


def address_of(source: str) -> str:
    return found.address if (found := pinned(source)) else source


def architecture(source: str) -> Architecture | None:
    """It is `None` for a network that is not written here."""
    if not _REPOSITORY.fullmatch(address := address_of(source)):
        return None
    config: dict[str, Any] = json.loads(fetching.from_hub(f"{address}/config.json").read_bytes())
    if "model_type" not in config:
        return None if config.get("model_args") else _OF_TIMM.get(config.get("architecture", ""))
    kind = config["model_type"], config.get("hidden_act")
    if kind == ("dinov2", "gelu") and not config.get("use_swiglu_ffn"):
        keys = "num_hidden_layers", "num_attention_heads", "layer_norm_eps"
        return DINOv2(*(config[key] for key in keys))
    is_plain = not any(config.get(f"downsample_in_{x}") for x in ("first_stage", "bottleneck"))
    return resnet.ResNet() if kind == ("resnet", "relu") and is_plain else None


def weights_file(source: str) -> Path:
    """A pinned network's has its hash checked."""
    if (found := pinned(source)) is None:
        return fetching.from_hub(f"{source}/{WEIGHTS}", fetching.LARGEST_FILE)
    return fetching.from_hub(f"{found.address}/{WEIGHTS}", found.size, found.sha256)


def features(source: str, images: Tensor) -> Tensor:
    """Builds the network on symbolic images that are scaled already."""
    from safetensors.numpy import load_file

    build, stored = architecture(source), load_file(weights_file(source))
    assert build is not None
    names = {name: resnet.usual_name(name.removeprefix("dinov2.")) for name in stored}
    tensors = Tensors({names[name]: x.astype("float32", copy=False) for name, x in stored.items()})
    found = build(tensors, images)
    if spare := [name for name in tensors.left if not name.startswith(_NOT_OF_THE_NETWORK)]:
        raise ValueError(f"{len(spare):,} of its weights match no layer, such as `{spare[0]}`")
    return found
