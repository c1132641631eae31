"""A zoo entry: its manifest, and the files that this vouches for."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field, PositiveInt

from keras_ssl._base import extras, fetching, file_kinds, writing
from keras_ssl._base.settings import DataConfig
from keras_ssl._migrations import models as older
from keras_ssl.data.internal import Provenance

MANIFEST = "manifest.json"
RECIPE = "recipe.toml"
CARD = "README.md"

_ADDRESS, _FILE_NAME = "^(?i:https?|hf)://", r"^[^./\\:\x00][^/\\:\x00]*$"
_LOCATION = f"{_ADDRESS}|{_FILE_NAME}"
_EXPECTED = {_LOCATION: "Input should be a file name, a URL or hf://OWNER/REPO/FILE"}
_Hash = Annotated[str, Field(pattern=f"^{fetching.SHA256.pattern}$")]


class _Strict(pydantic.BaseModel, strict=True):
    pass


class _Weights(_Strict):
    location: str = Field(pattern=_LOCATION)
    size: PositiveInt = Field(le=fetching.LARGEST_FILE)
    sha256: _Hash


class _Backbone(_Strict):
    source: str = Field(pattern=_ADDRESS)
    files: dict[Annotated[str, Field(pattern=_FILE_NAME)], _Hash]
    interpolation: str | None = None
    # Whether this package builds it. KerasHub's DINOv2 gives features that differ by 1%.
    is_ported: bool = False


class _Result(_Strict):
    model: Literal["trained", "initial", "teacher"]
    tap: str
    metric: str
    value: float


class _Counts(DataConfig, frozen=True):
    """With the settings by which the data was read."""

    train: PositiveInt
    test: PositiveInt
    # Without it, the scores are of one split.
    folds: PositiveInt = 1
    checksum: _Hash | None = None


class _Scores(_Strict):
    dataset: str
    results: list[_Result]
    scored_on: _Counts | None = None


class _Fields(_Scores):
    """The fields that are relied on."""

    name: str
    license: str
    input_shape: list[PositiveInt] = Field(min_length=3, max_length=3)
    taps: dict[str, PositiveInt]
    weights: _Weights
    preprocessing: dict[str, Any] | None = None
    backbone: _Backbone | None = None
    transfer: list[_Scores] = []
    outputs: dict[str, list[float]]


@dataclasses.dataclass
class Manifest:
    fields: dict[str, Any]
    # The folder that holds the manifest, or the manifest's address.
    place: Path | str

    def weights(self) -> Path:
        """The weights on this machine, with their hash checked."""
        weights = _Weights(**self.fields["weights"])
        address, cached = weights.location, fetching.cached(f"{weights.sha256}.keras")
        if fetching.is_remote(address):
            return fetching.fetch(address, weights.sha256, cached, weights.size)
        if isinstance(self.place, str):
            address = f"{self.place.partition('?')[0].rpartition('/')[0]}/{address}"
            return fetching.fetch(address, weights.sha256, cached, weights.size)
        if not (file := self.place / address).is_file():
            raise FileNotFoundError(f"{file} is missing. Get the whole zoo folder again.")
        fetching.check_hash(fetching.sha256_of(file), weights.sha256, file)
        return file

    def backbone(self) -> str:
        """For an entry that holds only a head: its backbone's source, with the hashes checked."""
        backbone = _Backbone(**self.fields["backbone"])
        if backbone.is_ported:
            for name, sha256 in backbone.files.items():
                fetching.from_hub(f"{backbone.source}/{name}", fetching.LARGEST_FILE, sha256)
            return backbone.source
        extras.require("keras_hub", "hub")
        folder = fetching.cached(hashlib.sha256(json.dumps(backbone.files).encode()).hexdigest())
        for name, sha256 in backbone.files.items():
            fetching.fetch(f"{backbone.source}/{name}", sha256, folder / name)
        return f"hub:{folder}"

    def provenance(self) -> Provenance:
        """What the entry adds to the past of a model that comes from it."""
        source = {key: self.fields[key] for key in ("name", "license")}
        source["revision"] = self.fields["weights"]["sha256"]
        return Provenance(sources=(source,), is_complete=self.fields.get("records_images", True))

    def scores_by_data(self) -> list[dict[str, Any]]:
        """Tables of `dataset`, `results` and `scored_on`: its own data's, and those of transfer."""
        tables = [self.fields, *self.fields.get("transfer", [])]
        return [each for each in tables if each["results"] and each.get("scored_on")]


def read(path: Path, place: Path | str) -> Manifest:
    with path.open("rb") as file:
        content = file.read(fetching.LARGEST_TEXT + 1)
    where = place / MANIFEST if isinstance(place, Path) else place
    if len(content) > fetching.LARGEST_TEXT:
        kind = file_kinds.describe_file(path)
        raise ValueError(f"{where} is {kind} larger than 1 MiB, so it is not a manifest.")
    manifest = writing.parse_json(content, where)
    try:
        _Fields.model_validate(manifest)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        expected = _EXPECTED.get(first.get("ctx", {}).get("pattern", ""), first["msg"])
        raise ValueError(
            f"In {where}, `{'.'.join(map(str, first['loc']))}` is wrong: {expected}. Received "
            f"{str(first['input'])[:200]!r}. Write it with `keras-ssl zoo add`."
        ) from None
    return Manifest(older.manifest(manifest, place), place)
