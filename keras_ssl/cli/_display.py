"""Prints results."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Table

from keras_ssl.cli._console import printable

_METRICS = {"knn_top1": "kNN", "linear_top1": "linear", "fine_tune_top1": "fine-tuned"}
_MOST_CLASSES = 50


def print_results(results: Sequence[Mapping[str, Any]], as_json: bool = False) -> None:
    """Taps by metric, in percent, with the scores at the start if there are any."""
    if as_json:
        click.echo(json.dumps({"format": 1, "results": results}, indent=2))
    if as_json or not results:
        return
    scores = {(row["tap"], row["metric"], row["model"]): row["value"] for row in results}
    taps = list(dict.fromkeys(row["tap"] for row in results))
    models = {"trained": "", "initial": " at the start"}
    columns = [(m, model) for m in _METRICS for model in models if (taps[0], m, model) in scores]
    rows = [[tap, *(f"{scores[tap, *column]:.1%}" for column in columns)] for tap in taps]
    print_table(["tap", *(_METRICS[metric] + models[model] for metric, model in columns)], rows)


def print_answer(folders: Sequence[str | os.PathLike[str]]) -> None:
    from keras_ssl.report.internal import answer_about

    answer = answer_about(folders)
    for text in (answer.headline, *answer.details):
        click.echo(printable(text))


def print_inspection(found: Mapping[str, Any]) -> None:
    def commonest(counts: Sequence[tuple[Any, int]]) -> str:
        names = ["x".join(map(str, x)) if isinstance(x, tuple) else x for x, _ in counts[:4]]
        listed = ", ".join(
            f"{name} ({count:,})" for name, (_, count) in zip(names, counts, strict=False)
        )
        return listed + (f", and {len(counts) - 4:,} others" if len(counts) > 4 else "")

    low, high = found["pixel_range"]
    lines = {
        "Images": f"{found['train_images']:,} to train on, {found['test_images']:,} kept apart",
        "Sizes": f"{commonest(found['sizes'])}; height first",
        "Channels": commonest(found["channels"]),
        "Read as": "x".join(map(str, found["input_shape"]))
        + (f", rescaled from {low:g} to {high:g}" if (low, high) != (0, 255) else ""),
        "Classes": len(found["classes"]) or "none to score with; see --labels",
        "Skipped": f"{len(found['skipped']):,} unreadable files",
    }
    for name, text in lines.items():
        click.echo(f"{name + ':':10}{text}")
    for name, reason in found["skipped"].items():
        click.echo(printable(f"  {name}: {reason}"))
    if classes := list(found["classes"].items()):
        rows = [[name, *(f"{n:,}" for n in counts)] for name, counts in classes[:_MOST_CLASSES]]
        click.echo()
        print_table(["class", "to fit probes", "to score them"], rows)
    if len(classes) > _MOST_CLASSES:
        click.echo(f"And {len(classes) - _MOST_CLASSES:,} more; --json lists all.")


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(header[0], box=box.SIMPLE_HEAD, show_edge=False)
    for name in header[1:]:
        table.add_column(name, justify="right")
    for row in rows:
        table.add_row(*map(printable, row))
    Console(markup=False, highlight=False, emoji=False).print(table)
