"""The commands that take a model to where it is used."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import click

from keras_ssl.cli import _console, _display, _flags

_MOST_CLASSES = 20
_METRICS = {"top1": "accuracy", "knn_top1": "kNN accuracy"}
_FRAMINGS = {"whole": "Stretch each whole image", "centre": "Crop each image about its centre"}
_TAP = "The layer to read, or feature_map for the backbone's grid before it is pooled."


@click.command()
@_flags.model_and_data
@click.option("--out", metavar="FILE", required=True, help="An .npz or a .csv file.")
@click.option("--tap", default="backbone", show_default=True, help=_TAP)
@_flags.of_reading
@click.option("--dims", type=int, help="Keep this many features, which together explain the most.")
@_flags.overwrite
def embed(model: str, data: str | None, out: str, **flags: Any) -> None:
    """Write the features of every readable image, with its path.

    MODEL is as for evaluate. DATA is as for train. Left out, it is the run's own data, or else
    the bundled sample.
    """
    with _console.engine() as (runs, show):
        count, width = runs.embed(model, data, out, progress=show, **flags)
    _console.tell(f"Wrote {count:,} rows of {width:,} features to {out}.")


@click.command()
@click.argument("classifier")
@click.argument("data")
@click.option("--out", metavar="FILE", required=True, help="A .csv file.")
@click.option("--probabilities", is_flag=True, help="Add a column for each class.")
@click.option("--maps", metavar="DIR", help="A folder for each image's mask or heat map.")
@_flags.of_labelled_data
@_flags.overwrite
def predict(classifier: str, data: str, out: str, **flags: Any) -> None:
    """Write the class of every readable image, or the answer of another task.

    CLASSIFIER is a folder from fit, a run that had labels, or a file from finetune or export. It
    can also be any model with --labels, on which a classifier is then fitted. DATA is as for train,
    or one image.
    """
    with _console.engine(hush=True) as (runs, show):
        rows = runs.predict(classifier, data, out, progress=show, **flags)
    confidences = collections.defaultdict(list)
    for row in (row for row in rows if isinstance(row.get("label"), str)):
        confidences["(unknown)" if row["unknown"] else row["label"]].append(row["confidence"])
    if commonest := sorted(confidences.items(), key=lambda item: -len(item[1]))[:_MOST_CLASSES]:
        _display.print_table(
            ["label", "images", "mean confidence"],
            [[label, f"{len(x):,}", f"{sum(x) / len(x):.0%}"] for label, x in commonest],
        )
    if isinstance(rows[0].get("anomalous"), int):
        click.echo(f"{sum(row['anomalous'] for row in rows):,} of {len(rows):,} are anomalous.")
    maps = f", and their maps to {flags['maps']}" if flags["maps"] else ""
    _console.tell(f"Wrote {len(rows):,} rows to {out}{maps}.")


@click.command()
@click.argument("model")
@click.option("--out", metavar="PATH", required=True, help="The file, or a SavedModel's folder.")
@click.option("--format", metavar="NAME", help="savedmodel; or by ending keras, onnx, litert.")
@click.option("--tap", help=f"{_TAP}  [default: backbone; for a classifier the best]")
@click.option("--classifier", is_flag=True, help="Export a run's classifier, or fit one on labels.")
@click.option("--quantize", metavar="NAME", help="float16 or int8, for ONNX and LiteRT.")
@click.option("--data", metavar="PATH", help="For --classifier and --quantize.  [default: its own]")
@_flags.of_labelled_data
@click.option("--any-size", is_flag=True, help="Leave the height and the width of the input free.")
@_flags.overwrite
def export(model: str, out: str, **flags: Any) -> None:
    """Write a model that runs without this package, and check it.

    MODEL is as for evaluate. With --quantize, the size, the speed and the accuracy are printed
    beside those of float32.
    """
    with _console.engine(hush=True) as (runs, show):
        found = runs.export(model, out, progress=show, **flags)
    takes, gives = (_shape(found[key]) for key in ("input_shape", "output_shape"))
    click.echo(f"Input: float32 ({takes}), pixels from 0 to 255. Output: ({gives}).")
    framing = _FRAMINGS[found["framing"]]
    click.echo(f"{framing} to the input's shape, with {found['interpolation']} resizing.")
    if isinstance(white := found.get("white"), float):
        click.echo(f"In files of floats, {white:g} is to become 255.")
    if "classes" in found:
        click.echo(f"The output is {found['gives']}.")
    agrees = "It agrees"
    if "quantization" in found:
        _print_quantization(found["quantization"], "classes" in found)
        agrees = "In float32 it agrees"
    for source in found["sources"]:
        licence = f", under the licence {source['license']}" if "license" in source else ""
        _display.say(
            f"It derives from {source['name']}{licence}. {source.get('terms', '')}".strip()
        )
    names = ", and its classes' names in the .classes.json beside it" * ("classes" in found)
    _console.tell(f"Wrote {out}{names}. {agrees} with its source to {found['difference']:.1g}.")


def _shape(shape: Sequence[int | None]) -> str:
    names = ("batch", "height", "width", "channels")
    return ", ".join(str(side or name) for side, name in zip(shape, names, strict=False))


def _print_quantization(found: Mapping[str, Any], is_classifier: bool) -> None:
    metrics = [_METRICS[found["metric"]]] if found["metric"] else []
    rows = [
        [name, f"{file['bytes'] / 1e6:.2f} MB", f"{file['milliseconds']:.2f} ms"]
        + [f"{file['accuracy']:.1%}" for _ in metrics]
        for name, file in found["files"].items()
    ]
    _display.print_table(["precision", "size", "one image, on this CPU", *metrics], rows)
    findings = [f"{metric} changes by {100 * found['change']:+.2f} points" for metric in metrics]
    if is_classifier:
        findings.append(f"{found['agreement']:.1%} keep their answer")
    else:
        findings.append(f"the features' mean cosine to float32 is {found['agreement']:.4f}")
    images = f"{found['images']:,} {'held-out ' * len(metrics)}images"
    click.echo(f"On {images}, {', and '.join(findings)}.")


COMMANDS = (embed, predict, export)
