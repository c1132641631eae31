"""Makes a zoo folder of a finished run."""

import re
import warnings
from pathlib import Path
from typing import Any

import keras

from keras_ssl._base import checks, run_folder, run_record, stages, writing
from keras_ssl._base.settings import OF_PREPROCESSING, DataConfig
from keras_ssl._migrations import recipes as older
from keras_ssl.data.internal import open_dataset
from keras_ssl.models.internal import heads_of, run_heads
from keras_ssl.zoo import (
    _archive,
    _fetching,
    _loading,
    _manifest,
    _networks,
    _new_entries,
    _outputs,
    _scoring,
)
from keras_ssl.zoo._model import TrainedModel
from keras_ssl.zoo._registry import Source

_HEAD = "head.keras"
_OF_THE_DATA = {*DataConfig.settings(), "picture_size"} - {*OF_PREPROCESSING}


def add(
    run: Source,
    name: str | None = None,
    zoo: Source | None = None,
    *,
    license: str = "unknown",
    dataset: str | None = None,
    description: str = "",
    float16: bool = False,
    use: str = "",
    data: Source | None = None,
    progress: stages.Report | None = None,
) -> Path:
    """Writes the folder `zoo/name`: a run's weights, its recipe, a manifest and a card.

    Of a run on a frozen `hf://` backbone only the head is stored, with the backbone's revision
    and hashes.

    Args:
        run: A finished run folder.
        name: Lower-case letters, digits, dots and hyphens. The default follows the run folder's.
            A name that exists is refused.
        zoo: The folder to write into. List it in `KERAS_SSL_ZOO` to load the model by name. The
            default is `zoo`, or in a clone of this package, `my-zoo`.
        license: The licence of the weights, such as `"MIT"`.
        dataset: What the data is, and whom to credit. The default is the name of its file.
        description: What the model is, for its card.
        float16: Store the kernels in float16, at under half the size. The stored weights are then
            scored again, which needs the run's data.
        use: What to take it for, such as `"photos of leaves"`. `zoo list` shows such entries first.
        data: Labelled data to score it on, in place of the run's scores. It is for a run that had
            no labels, or only a part of this data.
        progress: Called with a `kssl.runs.Progress` as files are read and features are computed.

    Example:

    >>> _ = kssl.runs.train(out=folder, settings={"steps": 1, "batch_size": 8, "evaluate": False})
    >>> kssl.zoo.verify(kssl.zoo.add(folder, "mine", folder / "zoo", license="MIT"))
    ['hash', 'outputs']
    """
    folder = Path(run).expanduser()
    target = _new_entries.free_folder(zoo, name, folder.resolve().name)
    if not (folder / run_folder.CONFIG).is_file():
        raise FileNotFoundError(f"Expected a finished run folder. There is none at {folder}.")
    record = run_record.read(folder)
    model = _loading.load_model(folder)
    recipe, original = _portable(older.for_any_data(record.recipe)), model.network
    own = record.recipe.get("data", "the bundled sample of Fashion-MNIST")
    manifest: dict[str, Any] = {
        "name": target.name,
        "description": description,
        **({"use": use} if use else {}),
        "license": license,
        "dataset": dataset or (Path(own).name if Path(own).is_absolute() else own),
        **_new_entries.encoder_fields(original),
    }
    if preset := _frozen_preset(recipe, model):
        manifest["backbone"] = preset
    with _new_entries.creating(target) as partial:
        file = _store(model, partial, preset is not None, float16)
        manifest["weights"] = _new_entries.weights_field(file, "float16" if float16 else "float32")
        stored = _manifest.Manifest(manifest, partial)
        manifest["outputs"] = _checked_outputs(stored, original)
        rounded = _loading.from_manifest(stored) if float16 else None
        if data is None:
            manifest |= _results(record, model, rounded, progress)
        else:
            manifest |= _scoring.scored(rounded or model, DataConfig.of({"data": data}), progress)
        manifest["compute"] = _compute(record)
        writing.write_toml(partial / _manifest.RECIPE, recipe)
        _new_entries.describe(partial, manifest, recipe)
    return target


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


def _frozen_preset(recipe: dict[str, Any], model: TrainedModel) -> dict[str, Any] | None:
    """The revision and the hashes of a backbone that is still just as Hugging Face has it."""
    source, table = recipe["backbone"].get("source", ""), recipe["backbone"]
    is_unchanged = recipe["freeze_backbone"] and model.preprocessing.pixel_range is None
    if not (is_unchanged and source.startswith(_fetching.HUB)) or _loading.is_saved_encoder(source):
        return None
    revision = table.get("revision") or _networks.revision_of(source)
    # This brings the files that KerasHub needs into Hugging Face's cache.
    _networks.backbone(source, None, model.preprocessing.shape, revision)
    snapshot = _fetching.from_hub(f"{source}@{revision}/config.json", _manifest.LARGEST).parent
    files = sorted(x for x in snapshot.iterdir() if x.suffix in (".json", ".safetensors", ".h5"))
    hashes = {file.name: _fetching.sha256_of(file) for file in files}
    resizing = {key: value for key, value in table.items() if key == "interpolation"}
    return {"source": f"{source}@{revision}", "files": hashes, **resizing}


def _store(model: TrainedModel, entry: Path, only_head: bool, float16: bool) -> Path:
    file, network = entry / (_HEAD if only_head else run_folder.ENCODER), model.network
    if only_head:
        features = keras.Input(network.output["backbone"].shape[1:], name="features")
        network = keras.Model(features, run_heads(heads_of(network), features), name="head")
    model.save(file, network)
    if checks.flag("float16", float16):
        with writing.atomic(file) as smaller:
            _archive.halve(file, smaller)
    return file


def _checked_outputs(stored: _manifest.Manifest, original: keras.Model) -> dict[str, list[float]]:
    outputs = _outputs.stored_outputs(stored)
    # Rounding may tip a later tap over a threshold of its head.
    if "backbone" in _outputs.differing(outputs, _outputs.fixed_outputs(original), 0.02):
        raise ValueError(
            "The stored backbone gives other features than the run's, so nothing was written. "
            "Leave out --float16; or, if the backbone changed on Hugging Face, train again."
        )
    return outputs


def _results(
    record: run_record.Run,
    model: TrainedModel,
    rounded: TrainedModel | None,
    progress: stages.Report | None,
) -> dict[str, Any]:
    """The run's scores. Those of weights that were `rounded` are computed again."""
    if not record.rows:
        return {"results": []}
    found, rows = record.diagnostics, dict(record.rows)
    assert model.data is not None
    counts = {"train": found["labelled_images"], "test": found["test_images"]}
    counts |= {"folds": found["folds"]} if found.get("folds", 1) > 1 else {}
    try:
        dataset = open_dataset(model.data, stages.counting(progress, "reading"))
        split = _scoring.split_for(model, dataset)
        if _scoring.counts(split.folds) != counts:
            raise ValueError(
                f"{model.data.data} has changed since the run. Restore it, or name the data to "
                "score on with --data."
            )
    except (ValueError, OSError) as error:
        if rounded is not None:
            raise
        warnings.warn(f"The entry gets no checksum of its data. {error}", stacklevel=3)
        scored_on = counts | _scoring.settings_of(model.data)
        return {"results": _scoring.without_class_names([*rows.values()]), "scored_on": scored_on}
    if rounded is not None:
        again = _scoring.results(rounded, split, progress)
        rows |= {(row["model"], row["tap"], row["metric"]): row for row in again}
    scored_on = _scoring.description(dataset, model.data, split.folds)
    return {"results": _scoring.without_class_names([*rows.values()]), "scored_on": scored_on}


def _compute(record: run_record.Run) -> dict[str, Any]:
    keys = "batch_size", "processor", "cores", "devices", "versions"
    return {
        "steps": record.log[-1]["step"],
        "seconds": round(record.seconds),
        "precision": record.recipe["precision"],
        **{key: record.environment[key] for key in keys},
        "gpus": record.environment.get("gpus", []),
    }
