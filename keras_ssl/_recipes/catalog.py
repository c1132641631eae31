"""The classes that a recipe may name."""

import inspect
from collections.abc import Callable
from typing import Any

import keras

from keras_ssl import backbones, layers, losses, models, optimizers, regularizers
from keras_ssl._base import checks, own_classes
from keras_ssl._base.settings import Table
from keras_ssl._recipes import own_backbone, trained_backbone
from keras_ssl.layers.internal import PRESETS
from keras_ssl.models.internal import Schedule

TYPES: dict[str, dict[str, Callable[..., Any]]] = {
    "method": {
        "simclr": models.SimCLR,
        "barlow_twins": models.BarlowTwins,
        "vicreg": models.VICReg,
        "byol": models.BYOL,
        "simsiam": models.SimSiam,
        "moco": models.MoCo,
        "dino": models.DINO,
        "swav": models.SwAV,
        "nnclr": models.NNCLR,
        "lejepa": models.LeJEPA,
        "supcon": models.SupCon,
        "supervised": models.Supervised,
        "mae": models.MAE,
        "distillation": models.Distillation,
    },
    "backbone": {
        "convnet": backbones.ConvNet,
        "resnet": backbones.ResNet,
        "vit": backbones.ViT,
        trained_backbone.TYPE: trained_backbone.backbone,
        own_backbone.TYPE: own_backbone.backbone,
    },
    "projector": {
        "mlp": layers.Projector,
        "nonneg": layers.NonNegProjector,
        "topk": layers.TopKProjector,
        "quantized": layers.QuantizedProjector,
        "reweight": layers.ReweightingProjector,
    },
    "regularizer": {
        "ldreg": regularizers.LDReg,
        "bottleneck": regularizers.InformationBottleneck,
        "variance_covariance": regularizers.VarianceCovariance,
        "koleo": regularizers.KoLeo,
        "sigreg": regularizers.SIGReg,
        "l1": regularizers.L1,
    },
    "augmenter": {"augmenter": layers.Augmenter},
    "loss": {
        "nt_xent": losses.NTXent,
        "spectral": losses.Spectral,
        "barlow_twins": losses.BarlowTwins,
        "vicreg": losses.VICReg,
        "negative_cosine": losses.NegativeCosine,
        "info_nce": losses.InfoNCE,
        "dino": losses.DINO,
        "swav": losses.SwAV,
        "nnclr": losses.NNCLR,
        "supcon": losses.SupCon,
    },
    "optimizer": {
        "muon": optimizers.Muon,
        "lars": optimizers.LARS,
        "adam": keras.optimizers.Adam,
        "adamw": keras.optimizers.AdamW,
        "sgd": keras.optimizers.SGD,
    },
    "schedule": {"warmup_decay": Schedule},
}
# What a user's own class derives from. A loss or a backbone may also be a function.
_BASES: dict[str, type] = {
    "method": models.Method,
    "backbone": keras.Model,
    "projector": keras.Layer,
    "regularizer": regularizers.Regularizer,
    "augmenter": layers.Augmenter,
    "loss": keras.losses.Loss,
    "optimizer": keras.optimizers.Optimizer,
    "schedule": Schedule,
}
# Tables that may be repeated.
LISTS = ("projector", "regularizer", "augmenter")


def _preset(name: str) -> Table:
    """With every key that any preset changes, so that one preset wholly replaces another."""
    # Not from a layer: making one on import would fix TensorFlow's devices before the user can.
    usual = inspect.signature(layers.Augmenter.__init__).parameters
    changed = {key: usual[key].default for each in PRESETS.values() for key in each}
    return {"type": "augmenter", **changed, **PRESETS[name]}


# Names that stand for a type with some arguments.
SHORTHANDS: dict[str, dict[str, Table]] = {
    "backbone": {f"resnet{depth}": {"type": "resnet", "depth": depth} for depth in (18, 34, 50)},
    "projector": {"none": {"type": "mlp", "units": []}},
    "augmenter": {name: _preset(name) for name in PRESETS},
}


def kind(section: str, name: str) -> Any:
    """The class or the function of a type."""
    if not own_classes.is_name(name):
        return TYPES[section][name]
    if (found := own_classes.find(name, base := _BASES[section])) is None:
        raise ValueError(f"For the {section}, {own_classes.missing(name)}")
    is_function = inspect.isfunction(found) and section in ("loss", "backbone")
    if not is_function and not (inspect.isclass(found) and issubclass(found, base)):
        raise ValueError(f"A {section} must be a subclass of {base.__name__}, and {name} is not.")
    return found


def name_of(section: str, thing: Any) -> str:
    """The type of a class or a function."""
    # By name, since under PyTorch Keras swaps each optimizer's class for its own.
    names = {each.__name__: name for name, each in TYPES[section].items()}
    is_built_in = thing.__name__ in names and not own_classes.is_own(thing)
    return names[thing.__name__] if is_built_in else own_classes.name_of(thing)


def expand(section: str, table: Table) -> Table:
    """Checks the table's type, and spells out a shorthand."""
    shorthands = SHORTHANDS.get(section, {})
    rest = {key: value for key, value in table.items() if key != "type"}
    known = [*TYPES[section], *shorthands]
    if own_classes.is_name(table["type"]):
        kind(section, table["type"])
        return dict(table)
    if isinstance(table["type"], str) and table["type"] not in known:
        found = own_classes.find(table["type"], _BASES[section])
        if found and own_classes.is_own(found):
            return {**table, "type": own_classes.name_of(found)}
    if section == "backbone" and table["type"] not in known:
        if trained_backbone.is_source(table["type"]):
            return {"type": trained_backbone.TYPE, "source": table["type"], **rest}
        known += "a run folder", "a .keras file", "a zoo name", "MobileNetV2", "hf://...", "cv:..."
    name = checks.choice(section, table["type"], known)
    return {**shorthands.get(name, {"type": name}), **rest}
