"""Makes a zoo folder of a finished run."""

import re
import shutil
from pathlib import Path
from typing import Any

import keras

from keras_ssl import backbones
from keras_ssl._base import checks, locks, run_folder, run_record, writing
from keras_ssl.data.internal import WHOLE_RANGE, Origin
from keras_ssl.models.internal import heads_of, run_heads
from keras_ssl.zoo import _archive, _card, _fetching, _loading, _manifest, _verifying
from keras_ssl.zoo._registry import Source
from keras_ssl.zoo._rendering import rendering_of

_HEAD = "head.keras"
_OF_THE_DATA = (*Origin.names(), "picture_size")


def add(
    run: Source,
    name: str | None = None,
    zoo: Source = "zoo",
    *,
    license: str = "unknown",
    dataset: str | None = None,
    description: str = "",
    float16: bool = False,
) -> Path:
    """Writes the folder `zoo/name`: a run's weights, its recipe, a manifest and a card.

    Of a run on a frozen `hf://` backbone only the head is stored, with the backbone's revision
    and hashes.

    Args:
        run: A finished run folder.
        name: Lower-case letters, digits, dots and hyphens. The default follows the run folder's.
            A name that exists is refused.
        zoo: The folder to write into. List it in `KERAS_SSL_ZOO` to load the model by name.
        license: The licence of the weights, such as `"MIT"`.
        dataset: What the data is, and whom to credit. The default is the name of its file.
        description: What the model is, for its card.
        float16: Store the kernels in float16, at under half the size. The stored weights are then
            scored again, which needs the run's data.

    Example:

    >>> _ = kssl.runs.train(out=folder, settings={"steps": 1, "batch_size": 8, "evaluate": False})
    >>> kssl.zoo.verify(kssl.zoo.add(folder, "mine", folder / "zoo", license="MIT"))
    ['hash', 'outputs']
    """
    folder = Path(run).expanduser()
    if name is None:
        name = re.sub(r"[^a-z0-9.]+", "-", folder.resolve().name.lower()).strip("-.")
    target = _free_folder(Path(zoo).expanduser(), name)
    if not (folder / run_folder.CONFIG).is_file():
        raise FileNotFoundError(f"Expected a finished run folder. There is none at {folder}.")
    record = run_record.read(folder)
    recipe, original = _portable(record.recipe), _loading.load_as_trained(folder)
    data = record.recipe.get("data", "the bundled sample of Fashion-MNIST")
    shape, taps = _loading.signature(original)
    heads = sum(head.count_params() for head in heads_of(original))
    manifest: dict[str, Any] = {
        "name": name,
        "description": description,
        "license": license,
        "dataset": dataset or (Path(data).name if Path(data).is_absolute() else data),
        "input_shape": shape,
        "taps": taps,
        "parameters": {"backbone": original.count_params() - heads, "head": heads},
    }
    if preset := _frozen_preset(recipe, shape):
        manifest["backbone"] = preset
    with locks.exclusive(target), writing.atomic_folder(target) as partial:
        # Another job may have finished since the first look.
        _free_folder(target.parent, name)
        partial.mkdir()
        file = _store(original, folder, partial, preset is not None, float16)
        manifest["weights"] = {
            "location": file.name,
            "size": file.stat().st_size,
            "sha256": _fetching.sha256_of(file),
            "dtype": "float16" if float16 else "float32",
        }
        stored = _manifest.Entry(manifest, partial)
        manifest["outputs"] = _checked_outputs(stored, original)
        manifest |= _results(record, stored if float16 else None)
        manifest["compute"] = _compute(record)
        writing.write_json(partial / _manifest.MANIFEST, manifest)
        writing.write_toml(partial / _manifest.RECIPE, recipe)
        writing.write_text(partial / _manifest.CARD, _card.of(manifest, recipe))
    return target


def _free_folder(zoo: Path, name: str) -> Path:
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,95}", name) or name.endswith((".keras", ".json")):
        raise ValueError(
            "A name has up to 96 lower-case letters, digits, dots and hyphens, and no file ending. "
            f"Received {name!r}. Choose another with --name."
        )
    if (zoo / name).exists():
        raise FileExistsError(f"{zoo / name} exists, and a name never changes. Choose another.")
    return zoo / name


def _portable(recipe: dict[str, Any]) -> dict[str, Any]:
    """For other data on another machine. An address may hold a password."""

    def placeless(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if _fetching.is_remote(value):
            return _fetching.without_secrets(value)
        prefix, path = re.findall(r"(?s)^(hub:|cv:|)(.*)", value)[0]
        is_path = Path(path).expanduser().is_absolute()
        return f"{prefix}PATH/TO/{Path(path).name}" if is_path else value

    kept = {key: value for key, value in recipe.items() if key not in _OF_THE_DATA}
    backbone = {key: placeless(value) for key, value in recipe["backbone"].items()}
    if "teacher" in kept:
        kept["teacher"] = placeless(kept["teacher"])
    return {**kept, "precision": "auto", "backbone": backbone}


def _frozen_preset(recipe: dict[str, Any], shape: list[int]) -> dict[str, Any] | None:
    """The revision and the hashes of a backbone that is still just as Hugging Face has it."""
    source = recipe["backbone"].get("source", "")
    is_unchanged = recipe["freeze_backbone"] and recipe["pixel_range"] == WHOLE_RANGE
    if (
        not is_unchanged
        or not source.startswith(_fetching.HUB)
        or _loading.is_saved_encoder(source)
    ):
        return None
    from huggingface_hub import hf_hub_download

    # This brings the files that KerasHub needs into Hugging Face's cache.
    backbones.pretrained(source, shape)
    snapshot = Path(hf_hub_download(source.removeprefix(_fetching.HUB), "config.json")).parent
    files = sorted(x for x in snapshot.iterdir() if x.suffix in (".json", ".safetensors", ".h5"))
    hashes = {file.name: _fetching.sha256_of(file) for file in files}
    resizing = {key: value for key, value in recipe["backbone"].items() if key == "interpolation"}
    said = {
        x: recipe[x] for x in ("framing", "white") if recipe.get(x) not in (None, "auto", "centre")
    }
    return {"source": f"{source}@{snapshot.name}", "files": hashes, **resizing, **said}


def _store(encoder: keras.Model, run: Path, entry: Path, only_head: bool, float16: bool) -> Path:
    file = entry / (_HEAD if only_head else run_folder.ENCODER)
    if only_head:
        features = keras.Input(encoder.output["backbone"].shape[1:], name="features")
        taps = run_heads(heads_of(encoder), features)
        keras.Model(features, taps, name="head").save(file)
    else:
        shutil.copyfile(run / run_folder.ENCODER, file)
        # The file of a run of the first release does not say how its images are read.
        if rendering_of(encoder) != rendering_of(_archive.read(file)):
            encoder.save(file)
    if checks.flag("float16", float16):
        with writing.atomic(file) as smaller:
            _archive.halve(file, smaller)
    return file


def _checked_outputs(stored: _manifest.Entry, original: keras.Model) -> dict[str, list[float]]:
    outputs = _verifying.stored_outputs(stored)
    # Rounding may tip a later tap over a threshold of its head.
    if "backbone" in _verifying.differing(outputs, _verifying.fixed_outputs(original), 0.02):
        raise ValueError(
            "The stored backbone gives other features than the run's, so nothing was written. "
            "Leave out --float16; or, if the backbone changed on Hugging Face, train again."
        )
    return outputs


def _results(record: run_record.Run, rounded: _manifest.Entry | None) -> dict[str, Any]:
    rows = list(record.rows.values())
    if not rows:
        return {"results": []}
    found, recipe = record.diagnostics, record.recipe
    counts = {"train": found["labelled_images"], "test": found["test_images"]}
    if found.get("folds", 1) > 1:
        counts["folds"] = found["folds"]
    counts |= {k: v for k, v in Origin.of(recipe).table().items() if k not in ("data", "labels")}
    if rounded is not None:
        try:
            again = _verifying.rescored(rounded, recipe.get("data"), recipe.get("labels"), counts)
        except _verifying.OtherData:
            raise ValueError(
                f"{recipe.get('data')} has changed since the run, so float16 weights cannot be "
                "scored as it was. Restore the data, or leave out --float16."
            ) from None
        renewed = {(row["model"], row["tap"], row["metric"]): row for row in again}
        rows = [renewed.get(key, row) for key, row in record.rows.items()]
    # An entry is for others to read, and the names of the classes may be private.
    rows = [{key: value for key, value in row.items() if key != "never_named"} for row in rows]
    return {"results": rows, "scored_on": counts}


def _compute(record: run_record.Run) -> dict[str, Any]:
    keys = "batch_size", "processor", "cores", "devices", "versions"
    return {
        "steps": record.log[-1]["step"],
        "seconds": round(record.seconds),
        "precision": record.recipe["precision"],
        **{key: record.environment[key] for key in keys},
        "gpus": record.environment.get("gpus", []),
    }
