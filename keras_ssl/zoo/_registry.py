"""Finds an entry by its name, its folder or its address."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from keras_ssl._base import checks, file_kinds
from keras_ssl.zoo import _fetching, _manifest
from keras_ssl.zoo._manifest import MANIFEST, Manifest

Source = str | os.PathLike[str]


def list_models() -> list[str]:
    """The names that `load` knows: the bundled ones, and those in the folders of `KERAS_SSL_ZOO`.

    Example:

    >>> "fashion-mnist-simclr-nonneg" in kssl.zoo.list_models()
    True
    """
    return sorted(entry_folders())


def info(name: Source) -> dict[str, Any]:
    """An entry's manifest: its licence, data, input shape, taps, scores, compute and hashes.

    Args:
        name: A zoo name, a zoo folder, `hf://OWNER/REPO`, or a manifest's URL with its hash.

    Example:

    >>> kssl.zoo.info("fashion-mnist-simclr-nonneg")["taps"]
    {'backbone': 512, 'head_1': 512, 'projection': 128}
    """
    return require(name).fields


def entry_folders() -> dict[str, Path]:
    """A user's names come first, so that no later release can take one away."""
    # A wheel holds the entries inside the package, and a clone beside it.
    packaged = Path(__file__).parent / "entries"
    zoos = [packaged if packaged.is_dir() else Path(__file__).parents[2] / "zoo"]
    listed = os.environ.get("KERAS_SSL_ZOO", "").split(os.pathsep)
    zoos += [Path(each).expanduser() for each in reversed(listed) if each]
    return {path.parent.name: path.parent for zoo in zoos for path in zoo.glob(f"*/{MANIFEST}")}


def require(source: Source, expected: str = "a zoo name or a zoo folder") -> Manifest:
    if entry := find(source):
        return entry
    if (path := Path(source).expanduser()).is_file():
        kind = file_kinds.describe_file(path)
        raise FileNotFoundError(f"Expected {expected}. Received {path}, which is {kind}.")
    hint = checks.suggestion(source, list_models())
    raise FileNotFoundError(
        f"Expected {expected}. There is none at {source}.{hint} `keras-ssl zoo list` has the names."
    )


def find(source: Source) -> Manifest | None:
    if _fetching.is_remote(source):
        return _download(str(source))
    path = Path(source).expanduser()
    path = path.parent if path.name == MANIFEST else path
    folder = path if (path / MANIFEST).is_file() else entry_folders().get(os.fspath(source))
    return None if folder is None else _manifest.read(folder / MANIFEST, folder)


def _download(source: str) -> Manifest:
    if source.startswith(_fetching.HUB) and "#" not in source:
        address = f"{source.removesuffix(f'/{MANIFEST}').rstrip('/')}/{MANIFEST}"
        return _manifest.read(_fetching.from_hub(address), address)
    address, sha256 = _fetching.split_hash(source)
    if not urlsplit(address).path.endswith(".json"):
        raise ValueError(f"Expected a {MANIFEST}, or to load, a .keras file. Received {source}.")
    file = _fetching.cached(f"{sha256}.json")
    _fetching.fetch(address, sha256, file, _fetching.LARGEST_TEXT)
    with _fetching.forgetting_on_failure(file):
        return _manifest.read(file, address)
