"""Prints results."""

import itertools
import json
import os
from collections.abc import Callable, Mapping, Sequence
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
_MOST_CLASSES, _MOST_GROUPS, _MOST_PUSHES = 50, 5, 5


def say(*lines: str) -> None:
    for line in lines:
        click.echo(printable(line))


def show(found: Any, printer: Callable[[Any], None], as_json: bool) -> None:
    if as_json:
        table = found if isinstance(found, dict) else {"results": found}
        click.echo(json.dumps({"format": 1, **table}, indent=2))
    else:
        printer(found)


def print_results(results: Rows) -> None:
    """Those of one model, with their intervals and the size of the test."""
    if not results:
        return
    scores = {(row["tap"], row["metric"]): row for row in results}
    rows = []
    for (tap, metric), row in scores.items():
        if metric in _METRICS:
            balanced = row.get("balanced") or scores[tap, metric.replace("top1", "balanced")]
            rows.append([tap, _METRICS[metric], *_with_interval(row), *_with_interval(balanced)])
    if rows:
        print_table(["tap", "probe", "accuracy", "95% interval", "balanced", "95% interval"], rows)
    else:
        rows = [[run_record.score_title(x["metric"]), *_with_interval(x)] for x in results]
        print_table(["metric", "value", "95% interval"], rows)
    last = [row for row in results if "label" not in row][-1]
    say(f"Tested on {run_record.describe_test(last['test_images'], last['folds'])}.")
    for row in (row for row in results if "label" in row):
        say("Recall of {}: {} ({}).".format(row["label"], *_with_interval(row)))
    say(*run_record.never_named(row for row in results if row["tap"] == results[0]["tap"]))
    if "kept" in last:
        say(_kept(last))


def print_fitted(found: Mapping[str, Any]) -> None:
    from keras_ssl.report.internal import of_fitted

    answer = of_fitted(found)
    say(answer.headline, *answer.details)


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


def print_comparison(found: Mapping[str, Any]) -> None:
    rows, metric = [], found["metric"]
    for row in found["models"]:
        speed = row["images_per_second"]
        cost = f"{row['weights']:,}", f"{speed:,.1f}" if speed < 100 else f"{speed:,.0f}"
        rows.append([row["model"], *_with_interval(row | {"metric": metric}, "accuracy"), *cost])
    print_table(
        ["model", run_record.score_title(metric), "95% interval", "weights", "images/s"], rows
    )
    say(*found["verdict"])


def print_matches(results: Rows) -> None:
    """Plain lines, since a table would cut or fold long paths."""
    for query, rows in itertools.groupby(results, key=lambda row: row["query"]):
        say(f"{query}:")
        for row in rows:
            label = f"  ({row['label']})" if row["label"] else ""
            say(f"  {row['similarity']:6.3f}  {row['path']}{label}")


def print_concepts(rows: Rows) -> None:
    cells = ([f"{x:.0%}" if type(x) is float else str(x) for x in row.values()] for row in rows)
    print_table(list(rows[0]), list(cells))


def print_explanations(rows: Rows) -> None:
    for row in rows:
        say(f"{row['path']}: {row['label']}{', but unknown' * row['unknown']}")
        pushes = row["concepts"]
        largest = sorted(pushes, key=lambda x: -abs(pushes[x]))[:_MOST_PUSHES]
        parts = {f"concept {x}": push for x, push in pushes.items() if x in largest}
        parts["other concepts"] = sum(push for x, push in pushes.items() if x not in largest)
        parts |= {x: row[x] for x in ("unexplained", "base", "logit")}
        say(*(f"  {value:+7.2f}  {name}" for name, value in parts.items()))


def _with_interval(row: Mapping[str, Any], key: str = "value") -> list[str]:
    value, *ends = (
        run_record.score_text(row.get("metric", ""), row[x]) for x in (key, "low", "high")
    )
    return [value, " to ".join(x.rstrip("%") for x in ends)]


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
    say(answer.headline, *answer.details)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    # A long name is folded, since its end may be what tells it from the next.
    table.add_column(header[0], overflow="fold")
    for name in header[1:]:
        table.add_column(name, justify="right")
    for row in rows:
        table.add_row(*map(printable, row))
    Console(markup=False, highlight=False, emoji=False).print(table)


def print_inspection(found: Mapping[str, Any]) -> None:
    low, high = found["pixel_range"]
    rescaled = f", rescaled from {low:g} to {high:g}" if (low, high) != (0, 255) else ""
    _line("Images", f"{found['train_images']:,} to train on, {found['test_images']:,} kept apart")
    _line("Sizes", f"{_commonest(found['sizes'])}; height first")
    _line("Channels", _commonest(found["channels"]))
    _line("Read as", "x".join(map(str, found["input_shape"])) + rescaled)
    _line("Classes", len(found["classes"]) or "none to score with; see --labels")
    _line("Skipped", f"{len(found['skipped']):,} unreadable files")
    say(*(f"  {name}: {reason}" for name, reason in found["skipped"].items()))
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
        text += f". Both splits have {across_splits:,} of them, and scoring leaves those out of one"
    _line("Copies", text)
    for group in groups[:_MOST_GROUPS]:
        # Test files come last.
        shown = group if len(group) <= 3 else [*group[:2], "...", group[-1]]
        say("  " + " = ".join(shown))
    if len(groups) > _MOST_GROUPS:
        click.echo(f"  And {len(groups) - _MOST_GROUPS:,} more; --json lists all.")


def _line(name: str, text: object) -> None:
    say(f"{name + ':':10}{text}")


def _commonest(counts: Sequence[tuple[Any, int]]) -> str:
    listed = ", ".join(
        f"{'x'.join(map(str, x)) if isinstance(x, tuple) else x} ({count:,})"
        for x, count in counts[:4]
    )
    return listed + (f", and {len(counts) - 4:,} others" if len(counts) > 4 else "")
