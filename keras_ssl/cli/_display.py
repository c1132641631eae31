"""Prints results."""

import itertools
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Table

from keras_ssl._base import run_record
from keras_ssl.cli._console import printable

Rows = Sequence[Mapping[str, Any]]

_METRICS = {"knn_top1": "kNN", "linear_top1": "linear", "fine_tune_top1": "classifier"}
# Balanced scores that are this close to the plain ones say nothing new.
_WORTH_SHOWING = 0.02


def print_results(results: Rows, as_json: bool = False) -> None:
    """Those of one model, with their intervals and the size of the test."""
    if as_json:
        click.echo(json.dumps({"format": 1, "results": results}, indent=2))
        return
    if not results:
        return
    scores = {(row["tap"], row["metric"]): row for row in results}
    rows = []
    for (tap, metric), row in scores.items():
        if metric in _METRICS:
            balanced = row.get("balanced") or scores[tap, metric.replace("top1", "balanced")]
            rows.append([tap, _METRICS[metric], *_with_interval(row), *_with_interval(balanced)])
    print_table(["tap", "probe", "accuracy", "95% interval", "balanced", "95% interval"], rows)
    last = [row for row in results if "label" not in row][-1]
    lines = [f"Tested on {run_record.describe_test(last['test_images'], last['folds'])}."]
    lines += [
        "Recall of {}: {} ({}).".format(x["label"], *_with_interval(x))
        for x in results
        if "label" in x
    ]
    lines += run_record.never_named(row for row in results if row["tap"] == results[0]["tap"])
    for line in lines + ([_kept(last)] if "kept" in last else []):
        click.echo(printable(line))


def print_fitted(found: Mapping[str, Any], as_json: bool) -> None:
    from keras_ssl.report.internal import of_fitted

    answer = of_fitted(found)
    lines = (
        [json.dumps({"format": 1, **found}, indent=2)]
        if as_json
        else [answer.headline, *answer.details]
    )
    for line in lines:
        click.echo(printable(line))


def print_run(results: Rows) -> None:
    """Taps by metric, with the scores at the start. More tables follow where they say more."""
    if not results:
        return
    scores = {(row["tap"], row["metric"], row["model"]): row["value"] for row in results}
    titles = {metric: run_record.in_a_sentence(metric) for metric in run_record.ALL_METRICS}
    taps = dict.fromkeys(row["tap"] for row in results)

    def print_taps(corner: str, *metrics: str) -> None:
        models = {"trained": "", "initial": " at the start"}
        names = dict(zip(metrics, ("kNN", "linear"), strict=True))
        columns = {names[x] + when: (x, model) for x in metrics for model, when in models.items()}
        rows = [[x, *(f"{scores[x, *key]:.1%}" for key in columns.values())] for x in taps]
        print_table([corner, *columns], rows)

    print_taps("tap", *run_record.METRICS)
    if any(
        abs(value - scores[tap, metric.replace("top1", "balanced"), model]) > _WORTH_SHOWING
        for (tap, metric, model), value in scores.items()
    ):
        click.echo()
        print_taps("balanced", "knn_balanced", "linear_balanced")
    if len(models := run_record.model_titles(row["model"] for row in results)) > 2:
        rows = [
            [name, *(f"{scores['backbone', metric, model]:.1%}" for metric in titles)]
            for model, name in models.items()
        ]
        click.echo()
        print_table(["backbone of", *titles.values()], rows)


def print_comparison(found: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps({"format": 1, **found}, indent=2))
        return
    rows = [
        [
            row["model"],
            *_with_interval(row, "accuracy"),
            f"{row['weights']:,}",
            f"{row['images_per_second']:,.{int(row['images_per_second'] < 100)}f}",
        ]
        for row in found["models"]
    ]
    print_table(["model", "accuracy", "95% interval", "weights", "images/s"], rows)
    for line in found["verdict"]:
        click.echo(printable(line))


def print_matches(results: Rows) -> None:
    """Plain lines, since a table would cut or fold long paths."""
    for query, rows in itertools.groupby(results, key=lambda row: row["query"]):
        click.echo(printable(f"{query}:"))
        for row in rows:
            label = f"  ({row['label']})" if row["label"] else ""
            click.echo(printable(f"  {row['similarity']:6.3f}  {row['path']}{label}"))


def _with_interval(row: Mapping[str, Any], key: str = "value") -> list[str]:
    return [f"{row[key]:.1%}", f"{100 * row['low']:.1f} to {100 * row['high']:.1f}"]


def _kept(row: Mapping[str, Any]) -> str:
    is_tuned, trial = row["kept"] == "fine_tuned", row.get("held_out")
    text = f"The classifier is the {'fine-tuned network' if is_tuned else 'linear probe'}."
    if trial is None:
        return text
    return (
        f"{text} On {trial['images']:,} held-out training images, the fine-tuned network "
        f"scored {trial['fine_tuned']:.1%} and the probe {trial['linear_probe']:.1%}."
    )


def print_answer(folders: Sequence[str | os.PathLike[str]]) -> None:
    from keras_ssl.report.internal import answer_about

    answer = answer_about(folders)
    for text in (answer.headline, *answer.details):
        click.echo(printable(text))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    # A long name is folded, since its end may be what tells it from the next.
    table.add_column(header[0], overflow="fold")
    for name in header[1:]:
        table.add_column(name, justify="right")
    for row in rows:
        table.add_row(*map(printable, row))
    Console(markup=False, highlight=False, emoji=False).print(table)
