"""Keeps the terminal to plain messages: no start-up noise, and no tracebacks."""

import contextlib
import importlib
import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import click

_STYLE_CODES = re.compile(r"\x1b\[\d+m")


@contextlib.contextmanager
def engine() -> Iterator[ModuleType]:
    """Yields `keras_ssl.runs`, and turns a user's mistake into one message."""
    with warnings.catch_warnings():
        try:
            runs = _import_quietly("keras_ssl.runs")
        except ImportError as error:
            raise click.ClickException(f"Keras cannot load its backend: {error}") from error
        warnings.showwarning = _show_warning
        try:
            yield runs
        except (ValueError, OSError, FloatingPointError, MemoryError) as error:
            raise click.ClickException(_STYLE_CODES.sub("", str(error))) from error
        except KeyboardInterrupt as stop:
            click.echo(str(stop) or "Stopped.", err=True)
            sys.exit(128 + getattr(stop, "number", 2))


def _import_quietly(name: str) -> ModuleType:
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0":
        return importlib.import_module(name)
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    # TensorFlow writes its first lines straight to the descriptor, whatever the log level.
    original = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            module = importlib.import_module(name)
    finally:
        os.dup2(original, 2)
        os.close(original)
    for logger in ("tensorflow", "absl"):
        logging.getLogger(logger).setLevel(logging.ERROR)
    return module


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    # Other categories are libraries speaking to their developers.
    if issubclass(category, UserWarning):
        click.echo(f"Warning: {message}", err=True)
