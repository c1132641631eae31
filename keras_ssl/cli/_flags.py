"""The options that several commands share, and how their values are read."""

import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import click

from keras_ssl._base.settings import DataConfig, Recipe, each_source


def together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _size(_: click.Context, __: click.Parameter, text: str | None) -> int | list[int] | None:
    if text is None:
        return None
    if not re.fullmatch(r"\s*-?\d+\s*([xX×]\s*\d+\s*)?", text):
        raise click.BadParameter(
            f"Expected a side such as 64, or a height and a width such as 48x144. "
            f"Received {text!r}."
        )
    sides = list(map(int, re.split("[xX×]", text)))
    return sides if len(sides) == 2 else sides[0]


def _option(key: str) -> Callable[[Any], Any]:
    """The flag of a setting, as that declares it."""
    setting, default = Recipe.settings()[key], Recipe.model_fields[key].default
    text = setting.meaning + f"  [default: {default}]" * (type(default) is int)
    flag, options = setting.flag or f"--{key.replace('_', '-')}", _TYPES.get(setting.metavar, {})
    return click.option(flag, key, metavar=setting.metavar or None, help=text, **options)


def _options(keys: Iterable[str]) -> Callable[[Any], Any]:
    return together(*(_option(x) for x in keys if Recipe.settings()[x].metavar is not None))


_TYPES: dict[str | None, dict[str, Any]] = {
    "": {"is_flag": True},
    "N": {"type": int},
    "X": {"type": float},
    "N|HxW": {"callback": _size},
    "LOW HIGH": {"nargs": 2, "type": float},
    "PATH...": {"multiple": True, "callback": lambda _, __, paths: each_source(str, paths)},
    "FOLDER...": {"multiple": True, "callback": lambda _, __, names: list(names) or None},
}
labels, image_size = _option("labels"), _option("image_size")
of_reading = _options(x for x in DataConfig.settings() if x not in ("labels", "positives_column"))
of_labelled_data = together(labels, of_reading)
model_and_data = together(click.argument("model"), click.argument("data", required=False))
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of a table.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace what --out holds.")
tap = click.option("--tap", default="backbone", show_default=True, help="The layer to read.")

_AUGMENTERS = "photo (default), grey, medical, aerial, or colour for when colour is the signal."
_SET = "Change any key of the recipe, such as loss.temperature=0.1."
_METHODS = """simclr (default), barlow_twins, vicreg, byol, simsiam, moco, dino, swav, nnclr,
lejepa, supcon, supervised, mae or distillation."""
_BACKBONES = """convnet (default), resnet18, resnet34, resnet50 or vit. Or a trained one: a run, a
.keras file, a zoo name, a keras.applications name, hf://OWNER/MODEL, hub:PRESET or cv:PRESET."""
_PROJECTORS = "mlp (default), nonneg, topk, quantized, reweight or none. Repeat it to stack heads."
_REGULARIZERS = "ldreg, bottleneck, variance_covariance, koleo, sigreg or l1. Repeat for several."
of_recipe = together(
    click.argument("data", required=False),
    _options(Recipe.settings()),
    click.option("--augment", "augmenter", metavar="NAME", help=_AUGMENTERS),
    click.option("--recipe", metavar="NAME|FILE", help="A paper's, a zoo entry's or a TOML file."),
    click.option("--set", "assignments", metavar="KEY=VALUE", multiple=True, help=_SET),
    click.option("--method", metavar="NAME", help=_METHODS),
    click.option("--backbone", metavar="NAME", help=_BACKBONES),
    click.option("--projector", metavar="NAME", multiple=True, help=_PROJECTORS),
    click.option("--regularizer", metavar="NAME", multiple=True, help=_REGULARIZERS),
)
_BALANCED = "Take all classes to be equally likely, however many labels each has.  [default: on]"
_RECALL = "Find this share of one class, such as faulty=0.95."
_TASKS = ["classify", "multilabel", "regress", "segment", "anomaly"]
_MASKS = "For segment and anomaly: a folder of masks or of LabelMe's files, or COCO's JSON."
_ALARMS = "For anomaly: the share of normal images that may be flagged.  [default: 0.05]"
_TILES = "For segment and anomaly: an image that needs more tiles is shrunk.  [default: 36]"
task_name = click.option("--task", type=click.Choice(_TASKS), help="The job.  [default: classify]")
of_masks = together(
    click.option("--masks", metavar="PATH", help=_MASKS),
    click.option("--ignore", metavar="VALUE", help="The value or colour of unlabelled pixels."),
)
of_classes = together(
    click.option("--balanced/--no-balanced", default=None, help=_BALANCED),
    click.option("--recall", metavar="CLASS=SHARE", help=_RECALL),
)
of_task = together(
    task_name,
    of_masks,
    of_classes,
    click.option("--false-alarms", type=float, metavar="SHARE", help=_ALARMS),
    click.option("--normal", metavar="CLASS", multiple=True, help="For anomaly: a normal class."),
    click.option("--max-tiles", type=int, metavar="N", help=_TILES),
)


def task(flags: dict[str, Any]) -> Any:
    """Takes the task's own flags out, and returns it, or `None` if none of them is given."""
    from keras_ssl.transfer.internal import TASKS

    keys = "task", "balanced", "recall", "false_alarms", "normal", "max_tiles"
    if not (given := {k: x for k in keys if (x := flags.pop(k, None)) not in (None, ())}):
        return None
    if recall := given.get("recall"):
        label, _, share = recall.rpartition("=")
        if not re.fullmatch(r"0?\.\d+", share):
            raise ValueError(
                f"--recall expects CLASS=SHARE, such as faulty=0.95. Received {recall!r}."
            )
        given["recall"] = label, float(share)
    kind = TASKS[given.pop("task", "classify")]
    if odd := sorted(given.keys() - kind.__dataclass_fields__.keys()):
        raise ValueError(f"--{odd[0].replace('_', '-')} is not for --task {kind.name}.")
    return kind(**given)


def settings(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The changes to the recipe that the flags of `of_recipe` ask for."""
    given = {k: v for k, v in flags.items() if v is not None and v is not False and v != ()}
    assignments = given.pop("assignments", ())
    return given | dict(map(parse_assignment, assignments))


def parse_assignment(text: str) -> tuple[str, Any]:
    key, value = _split(text, "--set expects KEY=VALUE, such as epochs=5")
    return key, _value(value)


def parse_axis(text: str) -> tuple[str, list[Any]]:
    key, values = _split(text, "--grid expects KEY=VALUE,VALUE, such as projector=mlp,nonneg")
    parts, depth = [""], 0
    # Commas inside brackets or quotes belong to one value.
    for token in re.findall(r""""[^"]*"|'[^']*'|.""", values, flags=re.DOTALL):
        depth += (token in "[{") - (token in "]}")
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return key, [_value(part.strip()) for part in parts if part.strip()]


def _split(text: str, usage: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise click.UsageError(f"{usage}. Received {text!r}.")
    return key, value


def _value(text: str) -> Any:
    """Read as TOML, or else as plain text."""
    text = text.lower() if text in ("True", "False") else text
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        # TOML wants a digit on both sides of the point.
        return float(text) if re.fullmatch(r"-?(\.\d+|\d+\.)", text) else text
