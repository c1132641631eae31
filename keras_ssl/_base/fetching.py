"""Downloads files into the cache, where only whole ones with the right hash are kept."""

import contextlib
import hashlib
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

from keras_ssl._base import cache_folder, notes

HUB = "hf://"
SHA256 = re.compile(r"[0-9a-f]{64}")
_COMMIT = re.compile(r"[0-9a-f]{40}")
# Of weights, and of a file that describes them.
LARGEST_FILE, LARGEST_TEXT = 2**33, 2**20
# To connect, and between two pieces of a file.
_SECONDS = (10, 60)
# In seconds, for a server that limits the rate: in all, and if it names no time.
_LONGEST_WAIT, _USUAL_WAIT = 60, 20

_Answer = TypeVar("_Answer")


def is_remote(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(("https://", "http://", HUB))


def without_secrets(address: str) -> str:
    return re.sub(r"(?<=//)[^/@]*@|\?[^#]*", "", address)


def cached(*parts: str) -> Path:
    return cache_folder.root().joinpath(cache_folder.DOWNLOADS, *parts)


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
            _ask(address, lambda: _get(address, Path(partial), most))
        # Pooch checks too, but its message lacks the address.
        check_hash(sha256_of(Path(partial)), sha256, address)

    # The first argument is only printed.
    pooch.retrieve(without_secrets(address), sha256, path.name, path.parent, downloader=download)
    return path


def from_hub(address: str, most: int = LARGEST_TEXT, sha256: str | None = None) -> Path:
    """A file in Hugging Face's cache. Without a hash, the newest that can be reached."""
    import huggingface_hub as hub

    file = _hub_parts(address)
    kept = hub.try_to_load_from_cache(**file)
    # The files of a commit never change.
    is_fixed = _COMMIT.fullmatch(file["revision"] or "")
    if isinstance(kept, str) and (sha256_of(Path(kept)) == sha256 if sha256 else is_fixed):
        return Path(kept)
    file["endpoint"] = os.environ.get("HF_ENDPOINT")

    def download() -> str:
        # Offline this fails at once, where a download retries for 20 seconds.
        _check_size(address, hub.get_hf_file_metadata(hub.hf_hub_url(**file)).size or 0, most)
        return hub.hf_hub_download(**file, force_download=bool(sha256))

    if isinstance(kept, str) and not sha256:
        with contextlib.suppress(ConnectionError, FileNotFoundError):
            kept = _ask(address, download, patience=0)
        return Path(kept)
    path = Path(_ask(address, download))
    if sha256:
        check_hash(sha256_of(path), sha256, address)
    return path


@contextlib.contextmanager
def forgetting_on_failure(file: Path) -> Iterator[None]:
    """A download with the right hash can still be no usable model."""
    try:
        yield
    except ValueError:
        if file.parent == cached() and SHA256.fullmatch(file.stem):
            file.unlink(missing_ok=True)
        raise


def _get(address: str, path: Path, most: int) -> None:
    """Pooch's own downloader has no limit of size."""
    import requests

    with requests.get(address, stream=True, timeout=_SECONDS) as answer, path.open("wb") as file:
        answer.raise_for_status()
        # A compressed file declares another length than its own.
        if "content-encoding" not in answer.headers:
            _check_size(address, int(answer.headers.get("content-length", 0)), most)
        for piece in answer.iter_content(2**20):
            _check_size(address, file.tell() + len(piece), most)
            file.write(piece)


def _check_size(address: str, size: int, most: int) -> None:
    if size > most:
        raise ValueError(f"{address} is larger than the {most:,} bytes that it may have.")


def _ask(address: str, request: Callable[[], _Answer], patience: int = _LONGEST_WAIT) -> _Answer:
    """Waits as long as a rate limit asks, up to `patience` seconds, and explains any failure."""
    try:
        return request()
    except Exception as error:  # The Hub's client changes its HTTP library between versions.
        # An error with a number is the disk's.
        if isinstance(error, ValueError) or getattr(error, "errno", None):
            raise
        response: Any = getattr(error, "response", None)
        if (status := getattr(response, "status_code", None)) in (401, 403, 404, 410):
            raise FileNotFoundError(
                f"There is no {address}, or it is private (HTTP {status})."
            ) from error
        if status != 429:
            raise ConnectionError(
                f"Cannot download {address}: {str(error)[:300]}. Nothing was kept. Check the "
                "connection, and try again."
            ) from error
        asked = response.headers.get("retry-after", "")
        seconds = max(1, int(asked)) if asked.isdecimal() else _USUAL_WAIT
        limit = f"{without_secrets(address)} is behind a rate limit (HTTP 429)."
        if seconds > patience:
            token = ", or set HF_TOKEN for a higher limit" * address.startswith(HUB)
            raise ConnectionError(f"{limit} Try again in {seconds} seconds{token}.") from error
    notes.logger.warning(f"{limit} Waiting {seconds} seconds.")
    time.sleep(seconds)
    return _ask(address, request, patience - seconds)


def _hub_parts(address: str) -> dict[str, Any]:
    parts = re.fullmatch(r"([\w.-]+/[\w.-]+)(?:@([^/]+))?/(.+)", address.removeprefix(HUB))
    if parts is None:
        raise ValueError(f"Expected hf://OWNER/REPO, with any @REVISION. Received {address}.")
    return {"repo_id": parts[1], "revision": parts[2] and unquote(parts[2]), "filename": parts[3]}
