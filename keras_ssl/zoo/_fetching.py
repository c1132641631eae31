"""Downloads files into the cache, where only whole ones with the right hash are kept."""

import contextlib
import hashlib
import io
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from keras_ssl._base import writing

HUB = "hf://"
SHA256 = re.compile(r"[0-9a-f]{64}")
LARGEST_FILE = 2**33
# To connect, and between two pieces of a file.
_SECONDS = (10, 60)


def is_remote(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(("https://", "http://", HUB))


def without_secrets(address: str) -> str:
    return re.sub(r"(?<=//)[^/@]*@|\?[^#]*", "", address)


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
    import pooch

    def download(_: str, partial: str, __: object) -> None:
        # Pooch makes this file private, which would lock others out of a shared cache.
        Path(partial).unlink()
        if address.startswith(HUB):
            shutil.copyfile(from_hub(address, most, sha256), partial)
        else:
            with _explaining(address), _LimitedFile(partial, address, most) as file:
                hooks = {"response": file.check_declared}
                get = pooch.HTTPDownloader(chunk_size=2**20, timeout=_SECONDS, hooks=hooks)
                get(address, file, None)
        # Pooch checks too, but its message lacks the address.
        check_hash(sha256_of(Path(partial)), sha256, address)

    # The first argument is only printed.
    pooch.retrieve(without_secrets(address), sha256, path.name, path.parent, downloader=download)
    return path


def from_hub(address: str, most: int, sha256: str | None = None) -> Path:
    """A file in Hugging Face's cache. Without a hash, the newest that can be reached."""
    import huggingface_hub as hub
    from huggingface_hub import constants

    file = _hub_parts(address)
    kept = hub.try_to_load_from_cache(**file)
    if sha256 and isinstance(kept, str) and sha256_of(Path(kept)) == sha256:
        return Path(kept)
    file["endpoint"] = os.environ.get("HF_ENDPOINT")
    try:
        if constants.HF_HUB_OFFLINE:
            raise ConnectionError(f"{address} is not in the cache, and HF_HUB_OFFLINE is set.")
        with _explaining(address):
            # Offline this fails at once, where a download retries for 20 seconds.
            size = hub.get_hf_file_metadata(hub.hf_hub_url(**file)).size
            _check_size(address, size or 0, most)
            return Path(hub.hf_hub_download(**file, force_download=bool(sha256)))
    except ConnectionError:
        if sha256 or not isinstance(kept, str):
            raise
        return Path(kept)


@contextlib.contextmanager
def forgetting_on_failure(file: Path) -> Iterator[None]:
    """A download with the right hash can still be no usable model."""
    try:
        yield
    except ValueError:
        if file.parent == cached() and SHA256.fullmatch(file.stem):
            file.unlink(missing_ok=True)
        raise


class _LimitedFile(io.BufferedWriter):
    """Pooch has no limit of its own."""

    def __init__(self, path: str, address: str, most: int) -> None:
        super().__init__(io.FileIO(path, "w"))
        self._address, self._most = address, most

    def write(self, piece: Any) -> int:
        _check_size(self._address, self.tell() + len(piece), self._most)
        return super().write(piece)

    def check_declared(self, response: Any, **_: Any) -> None:
        # A compressed file declares another length than its own.
        if response.status_code == 200 and "content-encoding" not in response.headers:
            _check_size(self._address, int(response.headers.get("content-length", 0)), self._most)


def _check_size(address: str, size: int, most: int) -> None:
    if size > most:
        raise ValueError(f"{address} is larger than the {most:,} bytes that it may have.")


@contextlib.contextmanager
def _explaining(address: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The Hub's client changes its HTTP library between versions.
        # An error with a number is the disk's.
        if isinstance(error, ValueError) or getattr(error, "errno", None):
            raise
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404, 410):
            raise FileNotFoundError(
                f"There is no {address}, or it is private (HTTP {status})."
            ) from error
        raise ConnectionError(
            f"Cannot download {address}: {str(error)[:300]}. Nothing was kept. Check the "
            "connection, and try again."
        ) from error


def _hub_parts(address: str) -> dict[str, Any]:
    parts = re.fullmatch(r"([\w.-]+/[\w.-]+)(?:@([^/]+))?/(.+)", address.removeprefix(HUB))
    if parts is None:
        raise ValueError(f"Expected hf://OWNER/REPO, with any @REVISION. Received {address}.")
    return {"repo_id": parts[1], "revision": parts[2] and unquote(parts[2]), "filename": parts[3]}
