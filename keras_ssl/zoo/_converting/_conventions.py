"""What a network's results depend on, but its weights do not show."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_ssl._base import checks, notes
from keras_ssl._base.settings import Table
from keras_ssl.backbones.internal import INTERPOLATIONS
from keras_ssl.zoo._converting._ledger import Ledger

# The mean and the deviation of each channel, for pixels from 0 to 1.
NORMALIZATIONS = {
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "cifar10": ((0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616)),
    "cifar100": ((0.5071, 0.4865, 0.4409), (0.2673, 0.2564, 0.2762)),
    "none": ((0.0, 0.0, 0.0), (1.0, 1.0, 1.0)),
}
_PLAIN_IN_TIMM = ("resnet18", "resnet34", "resnet50")


@dataclasses.dataclass(frozen=True)
class Conventions:
    normalization: tuple[Sequence[float], Sequence[float]]
    image_size: tuple[int, int]
    interpolation: str
    stem_padding: int
    max_pool: bool
    head_activation: str
    crop_fraction: float


def usual(ledger: Ledger, is_small: bool, may_pool: bool, has_head: bool) -> tuple[Table, Table]:
    """What goes without saying, and what is only the habit of the library that wrote them."""
    # solo-learn always trains a classifier beside its network, and LDReg's code has another name.
    is_solo_learn = "classifier.weight" in ledger and "conv1.weight" not in ledger
    is_ldreg = any(name.startswith("online_cls.") for name in ledger.shapes)
    plain: Table = {"interpolation": "bilinear", "head_activation": "none"}
    habits: Table = {"normalization": "none" if is_ldreg else "imagenet"}
    if not is_small:
        plain |= {"stem_padding": 3, "max_pool": may_pool}
        habits["image_size"] = 224
    else:
        habits |= {"image_size": 32, "stem_padding": 2 if is_solo_learn else 1}
        (habits if may_pool else plain)["max_pool"] = False
        if is_solo_learn:
            classes = ledger.shapes["classifier.weight"][0]
            habits["normalization"] = "cifar100" if classes == 100 else "cifar10"
    if has_head:
        habits["head_activation"] = "none"
    return plain, habits


def recorded(files: Mapping[str, Any], is_small: bool) -> Table:
    """What timm's `config.json` and solo-learn's `args.json` say."""
    try:
        timm, solo_learn = files.get("config.json", {}), files.get("args.json", {})
        return _of_timm(timm) | _of_solo(solo_learn, is_small)
    except (AttributeError, KeyError, IndexError, TypeError) as error:
        raise ValueError(
            f"The {' or the '.join(files)} beside the checkpoint is not as timm or solo-learn "
            f"write it ({error!r}). Move the checkpoint to a folder of its own."
        ) from error


def _of_timm(config: Table) -> Table:
    if config.get("downsample_in_first_stage") or config.get("downsample_in_bottleneck"):
        raise ValueError("Its config.json puts the strides elsewhere than a plain ResNet has them.")
    if not (own := config.get("pretrained_cfg")):
        return {}
    # Some of its variants have a plain ResNet's weights, and other layers between them.
    checks.choice("architecture", config["architecture"].removeprefix("tv_"), _PLAIN_IN_TIMM)
    return {
        "normalization": [*own["mean"], *own["std"]],
        "image_size": own["input_size"][1:],
        "interpolation": own["interpolation"],
        "crop_fraction": min(own.get("crop_pct") or 1.0, 1.0),
    }


def _of_solo(arguments: Table, is_small: bool) -> Table:
    if "method_kwargs" not in arguments:
        return {}
    found = {"head_activation": arguments["method_kwargs"].get("non_neg") or "none"}
    if (data := arguments["data"]["dataset"].replace("imagenet100", "imagenet")) in NORMALIZATIONS:
        found["normalization"] = data
    if views := arguments.get("augmentations"):
        found["image_size"] = views[0]["crop_size"]
    return found | ({"stem_padding": 2, "max_pool": False} if is_small else {})


def settle(
    plain: Table, habits: Table, on_file: Table, given: Table
) -> tuple[Conventions, list[str]]:
    """Each source overrules those before it. It also returns what had to be assumed."""
    asked = {key: value for key, value in given.items() if value is not None}
    values = plain | habits | on_file | asked
    conventions = Conventions(
        _normalization(values["normalization"]),
        checks.size("image_size", values["image_size"]),
        checks.choice("interpolation", values["interpolation"], INTERPOLATIONS),
        checks.integer("stem_padding", values["stem_padding"], minimum=0, maximum=3),
        checks.flag("max_pool", values["max_pool"]),
        values["head_activation"],
        on_file.get("crop_fraction", 1.0),
    )
    if read := _as_flags({k: x for k, x in on_file.items() if k in given and k not in asked}):
        notes.tell(f"The file beside the weights says: {' '.join(read)}")
    assumed = _as_flags({k: x for k, x in habits.items() if k not in on_file | asked})
    if assumed:
        notes.warn(
            "The weights do not show these settings, so the usual ones are assumed: "
            f"{' '.join(assumed)}. If the network was trained with others, convert it again with "
            "those."
        )
    return conventions, assumed


def _normalization(value: str | Sequence[float]) -> tuple[Sequence[float], Sequence[float]]:
    if isinstance(value, str) and "," not in value:
        return NORMALIZATIONS[checks.choice("normalization", value.lower(), NORMALIZATIONS)]
    try:
        numbers = np.array(value.split(",") if isinstance(value, str) else value, float).ravel()
    except (TypeError, ValueError):
        numbers = np.array([])
    half = len(numbers) // 2
    is_valid = half and len(numbers) == 2 * half and ((numbers >= 0) & (numbers <= 1)).all()
    if not (is_valid and numbers[half:].all()):
        raise ValueError(
            f"`normalization` must be one of {', '.join(NORMALIZATIONS)}, or the channels' means "
            "and then their deviations, of pixels from 0 to 1, such as 0.5,0.5,0.5,0.2,0.2,0.2. "
            f"Received {value!r}."
        )
    return numbers[:half].tolist(), numbers[half:].tolist()


def _as_flags(values: Table) -> list[str]:
    return [_flag(key.replace("_", "-"), value) for key, value in values.items()]


def _flag(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    return f"--{name} " + ("x" if name == "image-size" else ",").join(map(str, np.ravel(value)))
