"""Keeps the terminal to plain messages: no start-up noise, and no tracebacks."""

import contextlib
import gc
import importlib
import logging
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import click

from keras_ssl._base import notes
from keras_ssl._base.extras import MissingExtra

_STYLE_CODES = re.compile(r"\x1b\[\d+m")
_MISTAKES = (ValueError, OSError, FloatingPointError, MemoryError, MissingExtra)


@contextlib.contextmanager
def engine(
    name: str = "runs", hush: bool = False
) -> Iterator[tuple[ModuleType, Callable[[Any], None]]]:
    """Yields a namespace and a receiver of progress, and turns a mistake into one message.

    `hush` is for work whose libraries write logs that no setting turns off.
    """
    from keras_ssl.cli import _importing, _progress

    with warnings.catch_warnings():
        try:
            module = _import_quietly(f"keras_ssl.{name}")
        except ImportError as error:
            raise click.ClickException(f"Keras cannot load its backend: {error}") from error
        warnings.showwarning = _show_warning
        _importing.run_imports()
        try:
            quiet = _hushed_but_for_us() if hush else contextlib.nullcontext()
            with quiet, _showing_notes(), _progress.display() as show:
                yield module, show
        except _MISTAKES as error:
            raise click.ClickException(printable(_STYLE_CODES.sub("", str(error)))) from error
        except KeyboardInterrupt as stop:
            tell(str(stop) or "Stopped.")
            sys.exit(128 + getattr(stop, "number", 2))


def tell(text: str) -> None:
    click.echo(printable(text), err=True)


def printable(text: str) -> str:
    """File names may hold control codes, and bytes that are no text."""
    return re.sub("[\0-\x09\x0b-\x1f\x7f\ud800-\udfff]", "\ufffd", text)


def _import_quietly(name: str) -> ModuleType:
    if _is_verbose():
        return importlib.import_module(name)
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    with _hushed(), _uncollected():
        module = importlib.import_module(name)
    for logger in ("tensorflow", "absl"):
        logging.getLogger(logger).setLevel(logging.ERROR)
    return module


@contextlib.contextmanager
def _uncollected() -> Iterator[None]:
    """A backend's modules live to the end, so no garbage collection need ever visit them."""
    if "keras" in sys.modules:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _is_verbose() -> bool:
    return os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0"


@contextlib.contextmanager
def _hushed() -> Iterator[None]:
    # TensorFlow writes some lines straight to the descriptor, whatever the log level.
    original = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(original if _is_verbose() else nowhere.fileno(), 2)
            yield
    finally:
        os.dup2(original, 2)
        os.close(original)


@contextlib.contextmanager
def _hushed_but_for_us() -> Iterator[None]:
    """Our own notes and progress get another way to the terminal."""
    with contextlib.ExitStack() as stack:
        if (own := sys.__stderr__) is not None and own is sys.stderr:
            way = os.fdopen(os.dup(2), "w", 1, own.encoding, own.errors)
            stack.enter_context(contextlib.redirect_stderr(stack.enter_context(way)))
        # With no handler, the converters' logs would take that way too.
        logging.root.addHandler(handler := logging.StreamHandler(own))
        stack.callback(logging.root.removeHandler, handler)
        stack.enter_context(_hushed())
        yield


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


@contextlib.contextmanager
def _showing_notes() -> Iterator[None]:
    logger, handler = notes.logger, _Notes()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    # Other categories are libraries speaking to their developers.
    if issubclass(category, UserWarning):
        # Not through click, which would write past the progress bar's stream.
        print(f"Warning: {printable(str(message))}", file=sys.stderr)
