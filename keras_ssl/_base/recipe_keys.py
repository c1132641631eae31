"""Compares resolved recipes."""

from collections.abc import Mapping, Sequence
from typing import Any


def flatten(recipe: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Every value under the key that `--set` would give it."""
    flat: dict[str, Any] = {}
    for key, value in recipe.items():
        is_repeated = isinstance(value, list) and any(isinstance(each, dict) for each in value)
        if is_repeated or isinstance(value, dict):
            flat |= flatten(dict(enumerate(value)) if is_repeated else value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def differing(flats: Sequence[Mapping[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for flat in flats for key in flat)
    return [key for key in keys if any(flat.get(key) != flats[0].get(key) for flat in flats)]
