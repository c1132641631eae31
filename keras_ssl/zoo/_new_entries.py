"""Names a new entry, and writes its folder whole or not at all."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import keras

from keras_ssl._backend import graphs, replicas
from keras_ssl._base import fetching, locks, notes, run_folder, writing
from keras_ssl.models.internal import concept_head, heads_of, run_heads
from keras_ssl.zoo import _archive, _card, _files, _manifest, _verifying
from keras_ssl.zoo._model import TrainedModel
from keras_ssl.zoo._registry import Source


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
        return Path("zoo")
    note = "Here `zoo` ships with the package, so the entry goes to `my-zoo`. [--out DIR]"
    notes.tell(note)
    return Path("my-zoo")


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


def store(
    model: TrainedModel, folder: Path, fields: Mapping[str, Any], float16: bool = False
) -> _manifest.Manifest:
    """Writes the weights, and adds to `fields` what they are. A `backbone` there is not stored."""
    file, network, heads = folder / run_folder.ENCODER, model.network, heads_of(model.network)
    if "backbone" in fields and (concepts := concept_head(network)):
        file, heads = folder / "head.keras", [concepts]
        patches = keras.Input((None, None, concepts.centre.shape[0]), name="patches")
        network = keras.Model(patches, concepts(patches), name="head")
    elif "backbone" in fields:
        file, features = folder / "head.keras", network.output["backbone"]
        features = keras.Input(features.shape[1:], name="features")
        network = keras.Model(features, run_heads(heads, features), name="head")
    replicas.set_synchronized(graphs.walk(network), False)
    model.save(file, network)
    if float16:
        with writing.atomic(file) as smaller:
            _archive.halve(file, smaller)
    shape, taps = _files.signature(model.network)
    in_heads = sum(head.count_params() for head in heads)
    found = {
        "input_shape": shape,
        "preprocessing": model.preprocessing.table(),
        "taps": taps,
        "parameters": {"backbone": model.network.count_params() - in_heads, "head": in_heads},
        "weights": {
            "location": file.name,
            "size": file.stat().st_size,
            "sha256": fetching.sha256_of(file),
            "dtype": "float16" if float16 else "float32",
        },
    }
    entry = _manifest.Manifest({**fields, **found}, folder)
    entry.fields["outputs"] = _verifying.stored_outputs(entry)
    return entry


def describe(folder: Path, manifest: Mapping[str, Any], recipe: Mapping[str, Any] | None) -> None:
    """Writes the manifest and the card. A converted entry has no recipe."""
    writing.write_text(folder / _manifest.CARD, _card.of(manifest, recipe))
    writing.write_json(folder / _manifest.MANIFEST, manifest)
