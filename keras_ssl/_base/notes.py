"""Tells the user things while work goes on."""

import logging
import sys
import traceback
import warnings

logger = logging.getLogger("keras_ssl")
tell = logger.info


def warn(text: str) -> None:
    """Python shows it with the line of the user's own code that led to it."""
    frames, libraries = traceback.walk_stack(sys._getframe()), ("keras_ssl", "keras", "contextlib")
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    level = next((n for n, x in enumerate(modules) if x.partition(".")[0] not in libraries), 0)
    warnings.warn(text, stacklevel=level + 1)
