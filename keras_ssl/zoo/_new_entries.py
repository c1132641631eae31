"""Names a new entry, and writes its folder whole or not at all."""

import contextlib
import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import keras

from keras_ssl._base import locks, writing
from keras_ssl.models.internal import heads_of
from keras_ssl.zoo import _card, _fetching, _loading, _manifest
from keras_ssl.zoo._registry import Source

_USUAL_ZOO, _ZOO_IN_A_CLONE = Path("zoo"), Path("my-zoo")


def free_folder(zoo: Source | None, name: str | None, source: str) -> Path:
    """Where the entry will be. Without a name, it is called after `source`."""
    if name is None:
        name = re.sub(r"[^a-z0-9.]+", "-", source.lower()).strip("-.")
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,95}", name) or name.endswith((".keras", ".json")):
        raise ValueError(
            "A name has up to 96 lower-case letters, digits, dots and hyphens, and no file ending. "
            f"Received {name!r}. Choose another with --name."
        )
    target = (_default_zoo() if zoo is None else Path(zoo).expanduser()) / name
    _check_free(target)
    return target


def _default_zoo() -> Path:
    if not Path("keras_ssl", "zoo").is_dir():
        return _USUAL_ZOO
    logging.getLogger("keras_ssl").info(
        f"Here `{_USUAL_ZOO}` ships with the package, so the entry goes to `{_ZOO_IN_A_CLONE}`. "
        "[--out DIR]"
    )
    return _ZOO_IN_A_CLONE


def _check_free(target: Path) -> None:
    if target.exists():
        raise FileExistsError(f"{target} exists, and a name never changes. Choose another.")


@contextlib.contextmanager
def creating(target: Path) -> Iterator[Path]:
    """Yields an empty folder, which becomes `target` if all goes well."""
    with locks.exclusive(target), writing.atomic_folder(target) as partial:
        # Another job may have finished since the first look.
        _check_free(target)
        partial.mkdir()
        yield partial


def encoder_fields(encoder: keras.Model) -> dict[str, Any]:
    shape, taps = _loading.signature(encoder)
    heads = sum(head.count_params() for head in heads_of(encoder))
    parameters = {"backbone": encoder.count_params() - heads, "head": heads}
    return {"input_shape": shape, "taps": taps, "parameters": parameters}


def weights_field(file: Path, dtype: str) -> dict[str, Any]:
    size, sha256 = file.stat().st_size, _fetching.sha256_of(file)
    return {"location": file.name, "size": size, "sha256": sha256, "dtype": dtype}


def describe(folder: Path, manifest: Mapping[str, Any], recipe: Mapping[str, Any] | None) -> None:
    """Writes the manifest and the card. A converted entry has no recipe."""
    card = _card.of(manifest, recipe)
    writing.write_json(folder / _manifest.MANIFEST, manifest)
    writing.write_text(folder / _manifest.CARD, card)
