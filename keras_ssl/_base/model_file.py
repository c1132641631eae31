"""The description that a `.keras` file holds beside its network.

It is an asset, which plain Keras ignores. Keras also writes the assets of the models inside a
model, so a description survives when a user saves a loaded model, alone or as a part of another.
"""

import json
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from keras_ssl._base import writing

_NAME = "keras_ssl.json"
_LARGEST = 2**30


def attach(network: Any, describe: Callable[[], Mapping[str, Any]]) -> Any:
    def save_assets(folder: str) -> None:
        Path(folder, _NAME).write_text(json.dumps({"format": writing.FORMAT, **describe()}))

    network.save_assets = save_assets
    return network


def read(file: Path) -> dict[str, dict[str, Any]]:
    """Each description by its place, the outermost first. That of the whole model is under ""."""
    with zipfile.ZipFile(file) as archive:
        members = [x for x in archive.infolist() if x.filename.endswith(f"/{_NAME}")]
        if sum(member.file_size for member in members) > _LARGEST:
            raise ValueError(f"The description in {file} is larger than 1 GiB.")
        return {
            "/".join(x.filename.split("/")[1:-1]): writing.parse_json(archive.read(x), file)
            for x in sorted(members, key=lambda member: member.filename.count("/"))
        }
