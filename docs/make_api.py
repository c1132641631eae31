"""Writes the API reference from the docstrings, and that of the commands from their declarations.

Usage: python -m docs.make_api
"""

import inspect
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path

import click

import keras_ssl as kssl
from docs.public_names import PUBLIC, members, signature
from keras_ssl._base.settings import Recipe
from keras_ssl.cli import main

API = """# API reference

This page is generated from the docstrings. These are all the public names, after
`import keras_ssl as kssl`, and `help` also gives an example of each. A class passes `*args` and
`**kwargs` on to its parent."""
COMMANDS = """# Commands

This page is generated from `keras-ssl COMMAND --help`. Each command is also a function of
[`kssl.runs`](api.md#runs) or [`kssl.zoo`](api.md#zoo). Progress goes to standard error, and results
to standard output. `TF_CPP_MIN_LOG_LEVEL=0` brings TensorFlow's own messages back."""


def described(thing: object) -> str:
    """A docstring as Markdown, without its example."""
    text = re.sub(r"(?s)\n\nExample:.*?(?=\n\n[A-Z]\w+:\n|$)", "", inspect.getdoc(thing))
    text = re.sub(r"(?m)^    ([*\w]+): ", r"- `\1`: ", text)
    text = re.sub(r"(?m)^(Args|Attributes|Returns|Raises):\n(?:    )?", r"\1:\n\n", text)
    return re.sub(r"(?m)^ {4,}", "  ", text)


def entries(name: str, thing: object) -> Iterator[str]:
    yield f"### `{name}`\n\n`{name}{signature(thing)}`\n\n{described(thing)}"
    for key, member in members(thing).items():
        if callable(member) and inspect.getdoc(member):
            yield f"`{name}.{key}{signature(member)}`\n\n{described(member)}"


def api() -> Iterator[str]:
    yield API
    for space, names in itertools.groupby(PUBLIC, key=lambda name: name.split(".")[0]):
        yield f"## `{space}`\n\n{described(getattr(kssl, space))}"
        for name in names:
            yield from entries(name, PUBLIC[name])


def helps(command: click.Command, name: str) -> Iterator[str]:
    """The flags that are keys of a recipe are only named, since a table describes them."""
    if isinstance(command, click.Group):
        for key, each in command.commands.items():
            yield from helps(each, f"{name} {key}")
        return
    context = click.Context(command, info_name=name)
    options = [x for x in command.params if isinstance(x, click.Option)]
    shared = [
        x
        for x in options
        if x.name in Recipe.settings() and x.help.startswith(Recipe.settings()[x.name].meaning)
    ]
    usage = " ".join([name, *command.collect_usage_pieces(context)])
    yield f"## `{name}`\n\n`{usage}`\n\n{inspect.cleandoc(command.help)}"
    if own := [x.get_help_record(context) for x in options if x not in shared]:
        yield "\n".join(f"- `{flag}`: {' '.join(text.split())}" for flag, text in own)
    if shared:
        flags = ", ".join(f"`{x.opts[0]}`" for x in shared)
        yield f"It also takes these [keys](#the-keys-of-a-recipe): {flags}."


def settings() -> Iterator[str]:
    yield "## The keys of a recipe\n\nOne without a default is inferred, or is not used."
    lines = ["| Key | Flag | Default | Meaning |", "|---|---|---|---|"]
    for key, setting in Recipe.settings().items():
        default, flag = (
            Recipe.model_fields[key].default,
            setting.flag or "--" + key.replace("_", "-"),
        )
        cells = (
            key,
            flag * (setting.metavar is not None),
            json.dumps(default) * (default is not None),
        )
        lines.append(f"| {' | '.join(x and f'`{x}`' for x in cells)} | {setting.meaning[:-1]} |")
    yield "\n".join(lines)


if __name__ == "__main__":
    pages = {"api": api(), "commands": [COMMANDS, *helps(main, "keras-ssl"), *settings()]}
    for name, parts in pages.items():
        file = Path(__file__).with_name("reference") / f"{name}.md"
        file.write_text("\n\n".join(parts) + "\n", encoding="utf-8")
