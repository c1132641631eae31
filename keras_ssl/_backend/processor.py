"""The machine's CPU."""

import functools
import platform
from pathlib import Path


def name() -> str:
    return _fields().get("model name") or platform.machine()


def has(instructions: str) -> bool:
    """Whether it has this instruction set. Only Linux tells."""
    return instructions in _fields().get("flags", "").split()


@functools.cache
def _fields() -> dict[str, str]:
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    return {key.strip(): text.strip() for key, _, text in (x.partition(":") for x in lines)}
