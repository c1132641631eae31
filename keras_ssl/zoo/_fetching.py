"""Downloads files into the cache, where only whole ones with the right hash are kept."""

import contextlib
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from keras_ssl._base import writing

HUB = "hf://"
SHA256 = re.compile(r"[0-9a-f]{64}")
LARGEST_FILE = 2**33
# To connect, and between two pieces of a file.
_SECONDS = (10, 60)


def is_remote(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(("https://", "http://", HUB))


def cached(*parts: str) -> Path:
    return writing.cache_folder().joinpath("zoo", *parts)


def sha256_of(file: Path) -> str:
    with file.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def check_hash(found: str, expected: str, what: object) -> None:
    if found != expected:
        raise ValueError(
            f"{what} has the SHA-256 {found}, and {expected} is expected. It is damaged, cut off "
            "or another file, and was not used. Get it again, or check the address and the hash."
        )


def split_hash(address: str) -> tuple[str, str]:
    """`ADDRESS#sha256=HASH` as its two parts."""
    plain, _, given = address.partition("#sha256=")
    if not SHA256.fullmatch(given.lower()):
        raise ValueError(
            f"A file is downloaded only with its hash. Expected {plain}#sha256= and 64 hexadecimal "
            f"digits. Received {address}."
        )
    return plain, given.lower()


def fetch(address: str, sha256: str, path: Path, most: int = LARGEST_FILE) -> Path:
    """Makes `path` the file with this hash. A damaged copy in the cache is replaced."""
    if not path.is_file() or sha256_of(path) != sha256:
        path.unlink(missing_ok=True)
        with keeping(path) as partial:
            if (near := _in_hub_cache(address)) and sha256_of(near) == sha256:
                shutil.copyfile(near, partial)
            else:
                with partial.open("wb") as file:
                    file.writelines(pieces(address, most))
            check_hash(sha256_of(partial), sha256, address)
    return path


@contextlib.contextmanager
def keeping(path: Path) -> Iterator[Path]:
    """Yields a file to write, which then becomes `path`. Several processes may do so at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
        yield Path(scratch, path.name)
        Path(scratch, path.name).replace(path)


@contextlib.contextmanager
def forgetting_on_failure(file: Path) -> Iterator[None]:
    """A download with the right hash can still be no usable model."""
    try:
        yield
    except ValueError:
        if file.parent == cached() and SHA256.fullmatch(file.stem):
            file.unlink(missing_ok=True)
        raise


def pieces(address: str, most: int) -> Iterator[bytes]:
    """The content at an address, if it has at most `most` bytes."""
    import requests

    url, headers = _on_the_hub(address) if address.startswith(HUB) else (address, {})
    too_large = ValueError(f"{address} is larger than the {most:,} bytes that it may have.")
    try:
        with requests.get(url, headers=headers, stream=True, timeout=_SECONDS) as response:
            if response.status_code in (401, 403, 404, 410):
                raise FileNotFoundError(
                    f"There is no {address}, or it is private (HTTP {response.status_code})."
                )
            response.raise_for_status()
            declared = response.headers.get("content-length", "")
            # Compression can make a file a little longer.
            if declared.isdecimal() and int(declared) > most + most // 100 + 1024:
                raise too_large
            for piece in response.iter_content(2**20):
                if (most := most - len(piece)) < 0:
                    raise too_large
                yield piece
    except requests.RequestException as error:
        raise ConnectionError(
            f"Cannot download {address}: {str(error)[:300]}. Nothing was kept. Check the "
            "connection, and try again."
        ) from error


def _on_the_hub(address: str) -> tuple[str, dict[str, str]]:
    """The URL and the credentials, as Hugging Face's own client would choose them."""
    from huggingface_hub import constants, hf_hub_url, utils

    repository, revision, file = _hub_parts(address)
    if constants.HF_HUB_OFFLINE:
        raise ConnectionError(f"{address} is not in the cache, and HF_HUB_OFFLINE is set.")
    url = hf_hub_url(repository, file, revision=revision, endpoint=os.environ.get("HF_ENDPOINT"))
    return url, utils.build_hf_headers()


def _in_hub_cache(address: str) -> Path | None:
    if not address.startswith(HUB):
        return None
    from huggingface_hub import try_to_load_from_cache

    repository, revision, file = _hub_parts(address)
    found = try_to_load_from_cache(repository, file, revision=revision)
    return Path(found) if isinstance(found, str) else None


def _hub_parts(address: str) -> tuple[str, str | None, str]:
    parts = re.fullmatch(r"([\w.-]+/[\w.-]+)(?:@([^/]+))?/(.+)", address.removeprefix(HUB))
    if parts is None:
        raise ValueError(f"Expected hf://OWNER/REPO, with any @REVISION. Received {address}.")
    return parts[1], parts[2], parts[3]
