"""Zoo folders: where they are, and what their manifests say."""

import os
from pathlib import Path
from typing import Any

from keras_ssl import _writing

MANIFEST = "manifest.json"
_FIELDS = ("name", "license", "dataset", "input_shape", "taps", "weights", "results", "outputs")


def _folders() -> dict[str, Path]:
    listed = os.environ.get("KERAS_SSL_ZOO", "").split(os.pathsep)
    zoos = [Path(each).expanduser() for each in reversed(listed) if each]
    return {path.parent.name: path.parent for zoo in zoos for path in zoo.glob(f"*/{MANIFEST}")}


def list_models() -> list[str]:
    """The names that `load` knows: the zoo folders inside those that `KERAS_SSL_ZOO` lists.

    Example:

    >>> "no-such-model" in kssl.zoo.list_models()
    False
    """
    return sorted(_folders())


def info(name: str | os.PathLike[str]) -> dict[str, Any]:
    """The manifest of a zoo name or a zoo folder.

    Example:

    >>> _ = kssl.runs.train(out=folder, settings={"steps": 1, "batch_size": 8, "evaluate": False})
    >>> entry = kssl.zoo.add(folder, "mine", folder / "zoo", license="MIT")
    >>> kssl.zoo.info(entry)["taps"]
    {'backbone': 512, 'head_1': 512, 'projection': 128}
    """
    folder = find(name)
    if folder is None:
        known = ", ".join(list_models()) or "none"
        raise FileNotFoundError(
            f"There is no zoo model or zoo folder {name}. Known names: {known}."
        )
    manifest = _writing.read_json(folder / MANIFEST)
    if missing := [field for field in _FIELDS if field not in manifest]:
        raise ValueError(
            f"{folder / MANIFEST} lacks {', '.join(missing)}. Write it with `zoo add`."
        )
    return manifest


def find(name: str | os.PathLike[str]) -> Path | None:
    folder = Path(name).expanduser()
    return folder if (folder / MANIFEST).is_file() else _folders().get(os.fspath(name))
