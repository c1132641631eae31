"""The options that several commands share, and how their values are read."""

import re
import tomllib
from collections.abc import Callable, Mapping
from typing import Any

import click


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


def _image_size(default: str) -> Callable[[Any], Any]:
    text = f"The side, or the height and width, that images are brought to.  [default: {default}]"
    return click.option("--image-size", metavar="N|HxW", callback=_size, help=text)


labels = click.option(
    "--labels",
    metavar="PATH",
    help="A table or a class folder that labels some images, for scoring.",
)
# Each overrides something that is inferred, which `inspect` prints.
of_reading = together(
    click.option("--label-column", metavar="NAME", help="The table's column of labels."),
    click.option("--path-column", metavar="NAME", help="The table's column of files."),
    click.option(
        "--group-column",
        metavar="NAME",
        help="A column of the table, such as a patient. Scores keep each group on one side.",
    ),
    click.option("--labels-encoding", metavar="NAME", help="The table's, such as cp1251."),
    click.option("--test-split", metavar="NAME", help="The split to score on, or none."),
    click.option(
        "--class-depth",
        type=int,
        help="The level of folders that names the classes: 1 is the top, and 0 is none.",
    ),
    click.option(
        "--leave-out",
        metavar="FOLDER",
        multiple=True,
        callback=lambda _, __, names: list(names) or None,
        help="A name of folders to leave out, or none. Repeat it for several.",
    ),
    click.option(
        "--framing",
        metavar="centre|whole",
        help="Score and embed the centre of each image, or all of it, stretched to the size.",
    ),
    click.option("--white", type=float, help="The value that is white, in files of floats."),
    click.option(
        "--pixel-range",
        nargs=2,
        type=float,
        metavar="LOW HIGH",
        help="The part of the 0-255 scale that deep images fill. The model spreads it out.",
    ),
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of a table.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace what --out holds.")
tap = click.option("--tap", default="backbone", show_default=True, help="The layer to read.")
image_size = _image_size("the model's own")

of_data = together(
    click.argument("data", required=False),
    labels,
    of_reading,
    _image_size("by the images"),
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
of_training = together(
    click.option(
        "--method",
        metavar="NAME",
        help="simclr (default), barlow_twins, vicreg, byol, simsiam, moco, dino, swav, nnclr, "
        "lejepa, supcon, supervised, mae or distillation.",
    ),
    click.option(
        "--views", metavar="N+M", help="Global and small local views of each image, such as 2+6."
    ),
    click.option(
        "--positives-column",
        metavar="NAME",
        help="A column of the table, such as a patient. Views come from two images of one group.",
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
        help="ldreg, bottleneck, variance_covariance, koleo, sigreg or l1. Repeat it for several.",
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
