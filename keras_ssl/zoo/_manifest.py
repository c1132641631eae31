"""A zoo entry: its manifest, and the files that this vouches for."""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from numbers import Real
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from keras_ssl._base import writing
from keras_ssl.zoo import _fetching

MANIFEST = "manifest.json"
RECIPE = "recipe.toml"
CARD = "README.md"
LARGEST = 2**20


@dataclasses.dataclass
class Entry:
    manifest: dict[str, Any]
    # The folder that holds the manifest, or the manifest's address.
    origin: Path | str

    def weights(self) -> Path:
        """The weights on this machine, with their hash checked."""
        location, size, sha256 = (
            self.manifest["weights"][key] for key in ("location", "size", "sha256")
        )
        if not _fetching.is_remote(location):
            if isinstance(self.origin, Path):
                file = self.origin / location
                if not file.is_file():
                    raise FileNotFoundError(f"{file} is missing. Get the whole zoo folder again.")
                _fetching.check_hash(_fetching.sha256_of(file), sha256, file)
                return file
            if self.origin.startswith(_fetching.HUB):
                location = f"{self.origin.rpartition('/')[0]}/{location}"
            else:
                location = urljoin(self.origin, location)
        return _fetching.fetch(location, sha256, _fetching.cached(f"{sha256}.keras"), size)

    def backbone(self) -> Path:
        """For an entry that holds only a head: a folder with its KerasHub preset."""
        source, files = (self.manifest["backbone"][key] for key in ("source", "files"))
        folder = _fetching.cached(hashlib.sha256(json.dumps(files).encode()).hexdigest())
        for name, sha256 in files.items():
            _fetching.fetch(f"{source}/{name}", sha256, folder / name)
        return folder

    def scores(self) -> list[dict[str, Any]]:
        return [row for row in self.manifest["results"] if row["model"] == "trained"]


def read(path: Path, origin: Path | str) -> Entry:
    with path.open("rb") as file:
        return parse(file.read(LARGEST + 1), origin)


def parse(content: bytes, origin: Path | str) -> Entry:
    where = origin / MANIFEST if isinstance(origin, Path) else origin
    if len(content) > LARGEST:
        raise ValueError(f"{where} is larger than 1 MiB, so it is not a manifest.")
    manifest = writing.parse_json(content, where)
    for field, (expected, is_sound) in _FIELDS.items():
        try:
            sound = is_sound(manifest.get(field))
        except (TypeError, KeyError, AttributeError):
            sound = False
        if not sound:
            raise ValueError(
                f"In {where}, `{field}` must be {expected}. Received "
                f"{str(manifest.get(field))[:200]}. Write it with `keras-ssl zoo add`."
            )
    return Entry(manifest, origin)


def _is_text(x: Any) -> bool:
    return isinstance(x, str)


def _is_count(x: Any) -> bool:
    return type(x) is int and x > 0


def _is_file_name(x: str) -> bool:
    return not x.startswith(".") and not set(x) & set("/\\:\0") and bool(x)


def _is_hash(x: str) -> bool:
    return bool(_fetching.SHA256.fullmatch(x))


def _are_weights(x: Any) -> bool:
    is_placed = _fetching.is_remote(x["location"]) or _is_file_name(x["location"])
    is_sized = _is_count(x["size"]) and x["size"] <= _fetching.LARGEST_FILE
    return is_placed and is_sized and _is_hash(x["sha256"])


def _is_backbone(x: Any) -> bool:
    files = x["files"].items()
    return _fetching.is_remote(x["source"]) and all(
        _is_file_name(name) and _is_hash(sha256) for name, sha256 in files
    )


def _is_result(row: Any) -> bool:
    is_named = _is_text(row["tap"]) and _is_text(row["metric"])
    return row["model"] in ("trained", "initial") and is_named and isinstance(row["value"], Real)


_FIELDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "name": ("text", _is_text),
    "license": ("text", _is_text),
    "dataset": ("text", _is_text),
    "input_shape": ("[height, width, channels]", lambda x: len(x) == 3 and all(map(_is_count, x))),
    "taps": ("the width of each tap", lambda x: all(map(_is_count, x.values()))),
    "weights": (
        "a `location` (a file name, a URL or hf://), a `size` of at most 8 GiB and a `sha256`",
        _are_weights,
    ),
    "backbone": ("a `source` and hashes of `files`", lambda x: x is None or _is_backbone(x)),
    "results": (
        "rows of `model` (trained or initial), `tap`, `metric` and `value`",
        lambda x: isinstance(x, list) and all(map(_is_result, x)),
    ),
    "scored_on": (
        "the numbers of `train` and `test` images",
        lambda x: x is None or (_is_count(x["train"]) and _is_count(x["test"])),
    ),
    "outputs": (
        "numbers for each tap",
        lambda x: all(isinstance(each, Real) for row in x.values() for each in row),
    ),
}
