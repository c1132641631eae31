"""Prints what `inspect` found."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from keras_ssl.cli._console import printable
from keras_ssl.cli._display import print_table

_MOST_CLASSES = 50
_MOST_GROUPS = 5


def print_inspection(found: Mapping[str, Any]) -> None:
    low, high = found["pixel_range"]
    rescaled = f", rescaled from {low:g} to {high:g}" if (low, high) != (0, 255) else ""
    _line("Images", f"{found['train_images']:,} to train on, {found['test_images']:,} kept apart")
    _line("Sizes", f"{_commonest(found['sizes'])}; height first")
    _line("Channels", _commonest(found["channels"]))
    _line("Read as", "x".join(map(str, found["input_shape"])) + rescaled)
    _line("Classes", len(found["classes"]) or "none to score with; see --labels")
    _line("Skipped", f"{len(found['skipped']):,} unreadable files")
    for name, reason in found["skipped"].items():
        click.echo(printable(f"  {name}: {reason}"))
    _print_duplicates(**found["duplicates"])
    click.echo("\nWhat was inferred, and [what overrides it]:")
    for each in found["inferences"]:
        _line(each["topic"], f"{each['finding']} [{each['setting']}]")
    if classes := list(found["classes"].items()):
        rows = [[name, *(f"{n:,}" for n in counts)] for name, counts in classes[:_MOST_CLASSES]]
        click.echo()
        print_table(["class", "to fit probes", "to score them"], rows)
    if len(classes) > _MOST_CLASSES:
        click.echo(f"And {len(classes) - _MOST_CLASSES:,} more; --json lists all.")


def _print_duplicates(groups: Sequence[Sequence[str]], across_splits: int) -> None:
    text = f"{sum(map(len, groups)):,} byte-identical files"
    text += f", of {len(groups):,} image{'s' * (len(groups) > 1)}" if groups else ""
    if across_splits:
        text += f". Both splits have {across_splits:,} of them, which flatters the scores"
    _line("Copies", text)
    for group in groups[:_MOST_GROUPS]:
        # Test files come last.
        shown = group if len(group) <= 3 else [*group[:2], "...", group[-1]]
        click.echo(printable("  " + " = ".join(shown)))
    if len(groups) > _MOST_GROUPS:
        click.echo(f"  And {len(groups) - _MOST_GROUPS:,} more; --json lists all.")


def _line(name: str, text: object) -> None:
    click.echo(printable(f"{name + ':':10}{text}"))


def _commonest(counts: Sequence[tuple[Any, int]]) -> str:
    listed = ", ".join(
        f"{'x'.join(map(str, x)) if isinstance(x, tuple) else x} ({count:,})"
        for x, count in counts[:4]
    )
    return listed + (f", and {len(counts) - 4:,} others" if len(counts) > 4 else "")
