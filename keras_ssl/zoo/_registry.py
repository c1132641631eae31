"""Finds an entry by its name, its folder or its address."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from keras_ssl._base import checks, fetching, file_kinds
from keras_ssl.backbones.internal import catalog
from keras_ssl.zoo import _manifest
from keras_ssl.zoo._manifest import MANIFEST, Manifest

Source = str | os.PathLike[str]


def list_models() -> list[str]:
    """The names that `load` knows: bundled entries, published networks, and those in your own zoos.

    Your own zoos are the folders that `KERAS_SSL_ZOO` lists.

    Example:

    >>> "fashion-mnist-simclr-nonneg" in kssl.zoo.list_models()
    True
    """
    return sorted({*entry_folders(), *catalog.PINNED})


def info(name: Source) -> dict[str, Any]:
    """An entry's manifest: its licence, data, input shape, taps, scores, compute and hashes.

    Args:
        name: A zoo name, a zoo folder, `hf://OWNER/REPO`, or a manifest's URL with its hash.

    Example:

    >>> kssl.zoo.info("fashion-mnist-simclr-nonneg")["taps"]
    {'backbone': 512, 'head_1': 512, 'projection': 128}
    """
    if (known := published(name)) is None:
        return require(name).fields
    location = f"{known.address}/{catalog.WEIGHTS}"
    return {
        **known.source(),
        "name": os.fspath(name),
        "description": f"{known.description}. It is downloaded from Hugging Face.",
        "input_shape": [224, 224, 3],
        "taps": {"backbone": known.features},
        "weights": {"location": location, "size": known.size, "sha256": known.sha256},
        "results": [],
    }


def published(name: Source) -> catalog.Pinned | None:
    """The published network of this name, unless an entry has the name."""
    known = catalog.pinned(name)
    return known if known and (fetching.is_remote(name) or not find(name)) else None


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
    if fetching.is_remote(source):
        return _download(str(source))
    path = Path(source).expanduser()
    path = path.parent if path.name == MANIFEST else path
    folder = path if (path / MANIFEST).is_file() else entry_folders().get(os.fspath(source))
    return None if folder is None else _manifest.read(folder / MANIFEST, folder)


def _download(source: str) -> Manifest:
    if source.startswith(fetching.HUB) and "#" not in source:
        address = f"{source.removesuffix(f'/{MANIFEST}').rstrip('/')}/{MANIFEST}"
        return _manifest.read(fetching.from_hub(address), address)
    address, sha256 = fetching.split_hash(source)
    if not urlsplit(address).path.endswith(".json"):
        raise ValueError(f"Expected a {MANIFEST}, or to load, a .keras file. Received {source}.")
    file = fetching.cached(f"{sha256}.json")
    fetching.fetch(address, sha256, file, fetching.LARGEST_TEXT)
    with fetching.forgetting_on_failure(file):
        return _manifest.read(file, address)
