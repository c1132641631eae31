"""The options that several commands share, and how their values are read."""

import re
import tomllib
from collections.abc import Callable, Mapping
from typing import Any

import click


def _together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


labels = click.option(
    "--labels", metavar="PATH", help="A CSV or a class folder that labels some images, for scoring."
)
group_column = click.option(
    "--group-column",
    metavar="NAME",
    help="A column of the CSV, such as a patient. Scores keep each group on one side.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of a table.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace what --out holds.")
tap = click.option("--tap", default="backbone", show_default=True, help="The layer to read.")
image_size = click.option(
    "--image-size",
    type=int,
    help="The side that images are brought to.  [default: the model's own]",
)

of_data = _together(
    click.argument("data", required=False),
    labels,
    group_column,
    click.option("--image-size", type=int, help="The side that images are brought to."),
    click.option("--channels", type=int, help="1 for grey, 3 for colour, or the number of bands."),
    click.option(
        "--augment",
        "augmenter",
        metavar="NAME",
        help="photo (default), grey, medical, aerial, or colour for when colour is the signal.",
    ),
    click.option("--recipe", metavar="NAME|FILE", help="A paper's, a zoo entry's or a TOML file."),
    click.option(
        "--set",
        "assignments",
        metavar="KEY=VALUE",
        multiple=True,
        help="Change any key of the recipe, such as loss.temperature=0.1.",
    ),
)
of_training = _together(
    click.option(
        "--method",
        metavar="NAME",
        help="simclr (default), barlow_twins, vicreg, byol, simsiam, moco, supcon, supervised, "
        "mae or distillation.",
    ),
    click.option(
        "--teacher",
        metavar="MODEL",
        help="Distil this model into the backbone, such as hf://facebook/dinov2-small.",
    ),
    click.option(
        "--backbone",
        metavar="NAME",
        help="convnet (default), resnet18, resnet34, resnet50 or vit. Or a trained one: a run, a "
        ".keras file, a zoo name, a keras.applications name, hf://OWNER/MODEL, hub:PRESET or "
        "cv:PRESET.",
    ),
    click.option(
        "--freeze-backbone", is_flag=True, help="Train only the head, on features computed once."
    ),
    click.option(
        "--projector",
        metavar="NAME",
        multiple=True,
        help="mlp (default), nonneg, topk, quantized, reweight or none. Repeat it to stack heads.",
    ),
    click.option(
        "--regularizer",
        metavar="NAME",
        multiple=True,
        help="ldreg, bottleneck, variance_covariance or l1. Repeat it for several.",
    ),
    click.option(
        "--epochs", type=int, help="The length of the run.  [default: 20; more with a teacher]"
    ),
    click.option("--max-time", metavar="TIME", help="Fit training into this time, such as 5m."),
    click.option(
        "--batch-size",
        type=int,
        help="Images a step, over all devices.  [default: 256; 128 with a teacher]",
    ),
    click.option(
        "--micro-batch",
        "micro_batch_size",
        type=int,
        help="Images that a device runs at once. It saves memory; the loss is the whole batch's.",
    ),
    click.option("--seed", type=int, help="Fixes weights, order and augmentation.  [default: 0]"),
    click.option("--tensorboard", is_flag=True, help="Also log to the run's tensorboard folder."),
)


def settings(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The changes to the recipe that the flags of `of_data` and `of_training` ask for."""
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
    if text in ("True", "False"):
        text = text.lower()
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        # TOML wants a digit on both sides of the point.
        return float(text) if re.fullmatch(r"-?(\.\d+|\d+\.)", text) else text
