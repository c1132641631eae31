"""The classes that a recipe may name, and their arguments."""

import inspect
from collections.abc import Callable
from typing import Any

import keras
import tomli_w

from keras_ssl import backbones, layers, losses, models, optimizers, regularizers
from keras_ssl._base import checks, own_classes
from keras_ssl._recipes import own_backbone, trained_backbone
from keras_ssl.layers.internal import PRESETS
from keras_ssl.models.internal import Schedule

Table = dict[str, Any]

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
# The run fills these in, or cannot honour them.
_RESERVED = {
    *("self", "name", "seed", "input_shape", "backbone", "projector", "regularizers", "augmenter"),
    *("pretrained", "teacher"),
    *("use_ema", "ema_momentum", "ema_overwrite_frequency", "ema_warmup"),
    *("loss_scale_factor", "gradient_accumulation_steps"),
}
_CLIPPING = ("clipnorm", "clipvalue", "global_clipnorm")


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
        known += [
            "a run folder",
            "a .keras file",
            "a zoo name",
            "MobileNetV2",
            "hf://...",
            "cv:...",
        ]
    name = checks.choice(section, table["type"], known)
    return {**shorthands.get(name, {"type": name}), **rest}


def defaults(section: str, name: str) -> Table:
    """Every argument of a type with its default, which is `None` where there is none."""
    maker = kind(section, name)
    # A function that is a loss is used as it is.
    functions = [] if section == "loss" else [maker]
    if isinstance(maker, type):
        # Classes pass `**kwargs` on to their parents, but no recipe sets those of Keras's bases.
        parents = [x for x in maker.__mro__[1:-1] if not x.__module__.startswith("keras.")]
        functions = [
            vars(each)["__init__"] for each in (maker, *parents) if "__init__" in vars(each)
        ]
    found: Table = {}
    for function in functions:
        parameters = inspect.signature(function).parameters.values()
        for each in parameters:
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                found.setdefault(each.name, None if each.default is each.empty else each.default)
        if not any(each.kind is each.VAR_KEYWORD for each in parameters):
            break
    clipping = dict.fromkeys(_CLIPPING if section == "optimizer" else ())
    return {key: value for key, value in {**clipping, **found}.items() if key not in _RESERVED}


def complete(section: str, table: Table) -> Table:
    """The table with its keys checked, and every default written out."""
    known = defaults(section, table["type"])
    for key in table:
        checks.choice(f"key of the {section} {table['type']!r}:", key, ["type", *known])
    if section == "optimizer" and table["type"] in TYPES[section]:
        # Keras's own optimizers would fail only when the step is traced.
        for key, value in table.items():
            if key != "type" and value is not None:
                (checks.flag if isinstance(known[key], bool) else checks.number)(key, value)
    whole = {"type": table["type"], **known, **table}
    if "learning_rate" in whole:
        # Keras refuses a whole number.
        whole["learning_rate"] = float(whole["learning_rate"])
    for key, value in table.items():
        if not _is_storable(value):
            raise ValueError(
                f"A recipe holds only numbers, text, flags and lists, and `{key}` of the {section} "
                f"{table['type']!r} is {value!r}. Let the class make that from plain arguments."
            )
    # A default that cannot be written is left to the class.
    return _plain({key: value for key, value in whole.items() if _is_storable(value)})


def describe(section: str, thing: Any) -> Table:
    """The table that makes an object like this one."""
    name = name_of(section, type(thing))
    config, table = thing.get_config(), {}
    for key in defaults(section, name):
        if key in config:
            table[key] = config[key]
        elif own_classes.is_own(type(thing)):
            if not hasattr(thing, key):
                raise ValueError(
                    f"Cannot tell which `{key}` this {name} was made with. Keep it as an attribute "
                    "of that name, or return it from `get_config`."
                )
            table[key] = getattr(thing, key)
    if "learning_rate" in table:
        if not isinstance(table["learning_rate"], float):
            raise ValueError("A run schedules the learning rate itself. Give the peak, a number.")
        # Keras keeps it in float32, where 0.06 reads 0.05999999865889549.
        table["learning_rate"] = float(f"{table['learning_rate']:.6g}")
    return {"type": name, **table}


def create(section: str, table: Table, **supplied: Any) -> Any:
    arguments = {key: value for key, value in table.items() if key != "type"}
    maker = kind(section, table["type"])
    if section == "loss" and inspect.isfunction(maker):
        return maker
    try:
        made = maker(**arguments, **supplied)
    except (ValueError, TypeError) as error:
        raise ValueError(f"In the {section} {table['type']!r}: {error}") from error
    is_saved = section in ("projector", "backbone") and own_classes.is_own(type(made))
    if is_saved and (lost := sorted(arguments.keys() - made.get_config().keys())):
        raise ValueError(
            f"The saved encoder would lose the arguments {lost} of the {section} "
            f"{table['type']!r}. Return them from its `get_config`."
        )
    return made


def _is_storable(value: Any) -> bool:
    try:
        tomli_w.dumps(_plain({"value": value}))
    except TypeError:
        return False
    return True


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items() if each is not None}
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value
