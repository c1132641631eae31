"""A zoo entry: its manifest, and the files that this vouches for."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urljoin

import pydantic
from pydantic import Field, PositiveInt

from keras_ssl._base import file_kinds, writing
from keras_ssl._base.settings import DataConfig
from keras_ssl._migrations import recipes as older
from keras_ssl.zoo import _fetching

MANIFEST = "manifest.json"
RECIPE = "recipe.toml"
CARD = "README.md"
LARGEST = 2**20

_Hash = Annotated[str, Field(pattern=f"^{_fetching.SHA256.pattern}$")]
_Address = Annotated[str, Field(pattern="^(?i:https?|hf)://")]
_FileName = Annotated[str, Field(pattern=r"^[^./\\:\x00][^/\\:\x00]*$")]


class _Strict(pydantic.BaseModel, strict=True):
    pass


class _Weights(_Strict):
    location: _Address | _FileName
    size: PositiveInt = Field(le=_fetching.LARGEST_FILE)
    sha256: _Hash


class _Backbone(_Strict):
    source: _Address
    files: dict[_FileName, _Hash]
    interpolation: str | None = None


class _Result(_Strict):
    model: Literal["trained", "initial", "teacher"]
    tap: str
    metric: str
    value: float


class _Counts(_Strict):
    train: PositiveInt
    test: PositiveInt
    # Without it, the scores are of one split.
    folds: PositiveInt = 1
    checksum: _Hash | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _check_settings(cls, table: Any) -> Any:
        """The other keys say how the data was read."""
        if isinstance(table, dict):
            DataConfig.of(table)
        return table


class _Transfer(_Strict):
    dataset: str
    results: list[_Result]
    scored_on: _Counts


class _Fields(_Strict):
    """The fields that are relied on. Each description ends the sentence "It must be"."""

    name: str = Field(description="text")
    license: str = Field(description="text")
    dataset: str = Field(description="text")
    input_shape: list[PositiveInt] = Field(
        min_length=3, max_length=3, description="[height, width, channels]"
    )
    taps: dict[str, PositiveInt] = Field(description="the width of each tap")
    weights: _Weights = Field(
        description="a `location` (a file name, a URL or hf://), a `size` of at most 8 GiB and a "
        "`sha256`"
    )
    preprocessing: dict[str, Any] | None = Field(None, description="a table")
    backbone: _Backbone | None = Field(None, description="a `source` and hashes of `files`")
    results: list[_Result] = Field(
        description="rows of `model` (trained, initial or teacher), `tap`, `metric` and `value`"
    )
    scored_on: _Counts | None = Field(None, description="the numbers of `train` and `test` images")
    transfer: list[_Transfer] = Field(
        [], description="sets of `dataset`, `results` and `scored_on`"
    )
    outputs: dict[str, list[float]] = Field(description="numbers for each tap")


@dataclasses.dataclass
class Manifest:
    fields: dict[str, Any]
    # The folder that holds the manifest, or the manifest's address.
    place: Path | str

    def weights(self) -> Path:
        """The weights on this machine, with their hash checked."""
        location, size, sha256 = (
            self.fields["weights"][key] for key in ("location", "size", "sha256")
        )
        if not _fetching.is_remote(location):
            if isinstance(self.place, Path):
                file = self.place / location
                if not file.is_file():
                    raise FileNotFoundError(f"{file} is missing. Get the whole zoo folder again.")
                _fetching.check_hash(_fetching.sha256_of(file), sha256, file)
                return file
            if self.place.startswith(_fetching.HUB):
                location = f"{self.place.rpartition('/')[0]}/{location}"
            else:
                location = urljoin(self.place, location)
        return _fetching.fetch(location, sha256, _fetching.cached(f"{sha256}.keras"), size)

    def backbone(self) -> Path:
        """For an entry that holds only a head: a folder with its KerasHub preset."""
        source, files = (self.fields["backbone"][key] for key in ("source", "files"))
        folder = _fetching.cached(hashlib.sha256(json.dumps(files).encode()).hexdigest())
        for name, sha256 in files.items():
            _fetching.fetch(f"{source}/{name}", sha256, folder / name)
        return folder

    def scores_by_data(self) -> list[dict[str, Any]]:
        """Tables of `dataset`, `results` and `scored_on`: its own data's, and those of transfer."""
        tables = [self.fields, *self.fields.get("transfer", [])]
        return [each for each in tables if each["results"] and each.get("scored_on")]


def read(path: Path, place: Path | str) -> Manifest:
    with path.open("rb") as file:
        content = file.read(LARGEST + 1)
    where = place / MANIFEST if isinstance(place, Path) else place
    if len(content) > LARGEST:
        kind = file_kinds.describe_file(path)
        raise ValueError(f"{where} is {kind} larger than 1 MiB, so it is not a manifest.")
    manifest = writing.parse_json(content, where)
    try:
        _Fields.model_validate(manifest)
    except pydantic.ValidationError as error:
        field = str(error.errors()[0]["loc"][0])
        raise ValueError(
            f"In {where}, `{field}` must be {_Fields.model_fields[field].description}. Received "
            f"{str(manifest.get(field))[:200]}. Write it with `keras-ssl zoo add`."
        ) from None
    return Manifest(older.manifest(manifest), place)
