"""`--import`, the only way in which a command runs a user's code."""

import importlib
import sys
import traceback
from pathlib import Path

import click

_KEY = "keras_ssl.imports"

option = click.option(
    "--import",
    "imports",
    metavar="MODULE|FILE.py",
    multiple=True,
    expose_value=False,
    callback=lambda context, _, names: context.meta.update({_KEY: names}),
    help="Run this code first, so that its classes are known by their package>Name.",
)


def run_imports() -> None:
    context = click.get_current_context(silent=True)
    for name in context.meta.get(_KEY, ()) if context else ():
        file = Path(name).expanduser().absolute()
        if name.endswith(".py") and not file.is_file():
            raise click.ClickException(f"There is no file {name} to import.")
        folder, module = (file.parent, file.stem) if name.endswith(".py") else (Path.cwd(), name)
        # As Python does for a script, so that it finds the files beside it.
        sys.path.insert(0, str(folder))
        try:
            found = getattr(importlib.import_module(module), "__file__", None)
        except Exception as error:  # It is the user's code, and may raise anything.
            own = [x for x in traceback.extract_tb(error.__traceback__) if x.filename == str(file)]
            place = f", at line {own[-1].lineno}" if own else ""
            raise click.ClickException(
                f"Cannot import {name}{place}: {type(error).__name__}: {error}"
            ) from error
        if name.endswith(".py") and found != str(file):
            raise click.ClickException(f"Python has another module {module!r}. Rename {name}.")
