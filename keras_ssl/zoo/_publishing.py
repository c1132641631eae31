"""Makes a zoo folder of a finished run, and adds scores on other data to one."""

import re
import tomllib
from pathlib import Path
from typing import Any

from keras_ssl._base import checks, fetching, locks, notes, run_folder, run_record, stages, writing
from keras_ssl._base.settings import OF_PREPROCESSING, DataConfig, Table
from keras_ssl._migrations import recipes as older
from keras_ssl.backbones.internal import catalog, is_ported
from keras_ssl.data.internal import open_dataset
from keras_ssl.zoo import _files, _loading, _manifest, _networks, _new_entries, _scoring
from keras_ssl.zoo._model import TrainedModel
from keras_ssl.zoo._registry import Source, require
from keras_ssl.zoo._verifying import differing, fixed_outputs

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

    Of a run on a frozen backbone from Hugging Face only the head is stored, with the backbone's
    revision and hashes.

    Args:
        run: A finished run folder, or the `.keras` file of an encoder, which gives an entry with
            no recipe.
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
    is_file = folder.suffix == ".keras" and folder.is_file()
    target = _new_entries.free_folder(zoo, name, folder.stem if is_file else folder.resolve().name)
    fields = {"name": target.name, "description": description, **({"use": use} if use else {})}
    fields["license"] = license
    if is_file:
        fields["dataset"] = dataset or (Path(data).absolute().name if data else "unknown")
        return _add_encoder(folder, target, fields, checks.flag("float16", float16), data, progress)
    if not (folder / run_folder.CONFIG).is_file():
        raise FileNotFoundError(
            f"Expected a finished run folder, or a .keras file. There is none at {folder}."
        )
    record, model = run_record.read(folder), _loading.load_model(folder)
    recipe = _portable(older.for_any_data(record.recipe))
    own = record.recipe.get("data", "the bundled sample of Fashion-MNIST")
    fields |= {
        "dataset": dataset or (Path(own).name if Path(own).is_absolute() else own),
        **_frozen_backbone(older.for_its_run(record.recipe), model),
    }
    with _new_entries.creating(target) as partial:
        entry = _new_entries.store(model, partial, fields, checks.flag("float16", float16))
        # Rounding may tip a later tap over a threshold of its head.
        if "backbone" in differing(entry.fields["outputs"], fixed_outputs(model.network), 0.02):
            raise ValueError(
                "The stored backbone gives other features than the run's, so nothing was written. "
                "Leave out --float16; or, if the backbone changed on Hugging Face, train again."
            )
        stored = _files.of_entry(entry).replace(data=model.data) if float16 else model
        if data is None:
            scores = _scores_of_run(record, stored, float16, progress)
        else:
            scores = _scoring.scored(stored, DataConfig.of({"data": data}), progress)
        writing.write_toml(partial / _manifest.RECIPE, recipe)
        manifest = {**entry.fields, **scores, "compute": _compute(record)}
        _new_entries.describe(partial, manifest, recipe)
    return target


def _add_encoder(
    file: Path,
    target: Path,
    fields: Table,
    float16: bool,
    data: Source | None,
    progress: stages.Report | None,
) -> Path:
    if (model := _loading.load_model(file)).task is not None:
        raise ValueError(f"{file} is a classifier, and an entry is an encoder. Give its encoder.")
    with _new_entries.creating(target) as partial:
        entry = _new_entries.store(model, partial, fields, float16)
        scores: Table = {"results": []}
        if data is not None:
            scores = _scoring.scored(
                _files.of_entry(entry), DataConfig.of({"data": data}), progress
            )
        _new_entries.describe(partial, entry.fields | scores, None)
    return target


def score(
    folder: Source,
    data: Source,
    *,
    labels: Source | None = None,
    dataset: str | None = None,
    progress: stages.Report | None = None,
) -> list[dict[str, Any]]:
    """Scores an entry on data that it was not trained on, and adds the scores to its card.

    The weights stay as they are. Earlier scores on the same data are replaced.

    Args:
        folder: The path of a zoo folder.
        data: Any source that `kssl.data.load` takes.
        labels: A table or a class folder, in place of the data's own labels.
        dataset: What the data is, and whom to credit. The default is the name of its file.
        progress: Called with a `kssl.runs.Progress` as files are read and features are computed.

    Returns:
        The scores, as `kssl.runs.evaluate` gives them.

    Example:

    >>> _ = kssl.runs.train(out=folder, settings={"steps": 1, "batch_size": 8, "evaluate": False})
    >>> np.savez(folder / "other.npz", x_train=images, y_train=labels)
    >>> kssl.zoo.score(kssl.zoo.add(folder, "mine", folder), folder / "other.npz")[0]["metric"]
    'knn_top1'
    """
    path = Path(folder).expanduser()
    if not (path / _manifest.MANIFEST).is_file():
        raise FileNotFoundError(
            "Expected the path of a zoo folder, whose card will change. There is none at "
            f"{folder}. `keras-ssl evaluate` scores any model, and changes nothing."
        )
    with locks.exclusive(path):
        entry = require(path)
        config = DataConfig.of({"data": data, "labels": labels})
        new = _scoring.scored(_files.of_entry(entry), config, progress)

        def is_same(scores: Table) -> bool:
            return (scores.get("scored_on") or {}).get("checksum") == new["scored_on"]["checksum"]

        if is_same(entry.fields):
            raise ValueError(
                f"{data} is the entry's own data, whose scores its card has already. Give data "
                "that it was not trained on."
            )
        transfer = [each for each in entry.fields.get("transfer", []) if not is_same(each)]
        transfer.append({"dataset": dataset or Path(data).absolute().name, **new})
        file = path / _manifest.RECIPE
        recipe = tomllib.loads(file.read_text(encoding="utf-8-sig")) if file.is_file() else None
        _new_entries.describe(path, entry.fields | {"transfer": transfer}, recipe)
    return new["results"]


def _portable(recipe: Table) -> Table:
    """For other data on another machine. An address may hold a password."""

    def placeless(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if fetching.is_remote(value):
            return fetching.without_secrets(value)
        prefix, path = re.findall(r"(?s)^(hub:|cv:|)(.*)", value)[0]
        is_path = Path(path).expanduser().is_absolute()
        return f"{prefix}PATH/TO/{Path(path).name}" if is_path else value

    kept = {key: placeless(value) for key, value in recipe.items() if key not in _OF_THE_DATA}
    backbone = {key: placeless(value) for key, value in recipe["backbone"].items()}
    return {**kept, "precision": "auto", "backbone": backbone}


def _frozen_backbone(recipe: Table, model: TrainedModel) -> Table:
    """The revision and the hashes of a backbone that is still just as Hugging Face has it."""
    source, table = recipe["backbone"].get("source", ""), recipe["backbone"]
    is_unchanged = recipe["freeze_backbone"] and model.preprocessing.pixel_range is None
    address = catalog.address_of(source.removeprefix("hub:")).partition("@")[0]
    if not (is_unchanged and address.startswith(fetching.HUB)) or _loading.is_saved_encoder(source):
        return {}
    revision = table.get("revision") or _networks.revision_of(address)
    # This brings the files that it needs into Hugging Face's cache.
    _networks.backbone(source, None, model.preprocessing.shape, table.get("revision"))
    snapshot = fetching.from_hub(f"{address}@{revision}/config.json").parent
    files = sorted(x for x in snapshot.iterdir() if x.suffix in (".json", ".safetensors", ".h5"))
    found = {key: value for key, value in table.items() if key == "interpolation"}
    found |= {"files": {file.name: fetching.sha256_of(file) for file in files}}
    return {
        "backbone": {"source": f"{address}@{revision}", **found, "is_ported": is_ported(source)}
    }


def _scores_of_run(
    record: run_record.Run, model: TrainedModel, is_rounded: bool, progress: stages.Report | None
) -> Table:
    """With the checksum of its data. Weights that were rounded are scored again."""
    if not record.rows:
        return {"results": []}
    assert model.data is not None
    found, rows = record.diagnostics, dict(record.rows)
    counts = {"train": found["labelled_images"], "test": found["test_images"]}
    counts |= {"folds": found["folds"]} if found.get("folds", 1) > 1 else {}
    scored_on = counts | _scoring.settings(model.data)
    try:
        dataset = open_dataset(model.data, stages.counting(progress, "reading"))
        split = _scoring.honest_split(dataset, model)
        if _scoring.counts(split.folds) != counts:
            raise ValueError(
                f"{model.data.data} has changed since the run. Restore it, or name the data to "
                "score on with --data."
            )
        scored_on["checksum"] = _scoring.checksum(dataset, model.data)
    except (ValueError, OSError) as error:
        if is_rounded:
            raise
        notes.warn(f"The entry gets no checksum of its data. {error}")
    for row in _scoring.results(model, split, progress) if is_rounded else ():
        rows[row["model"], row["tap"], row["metric"]] = row
    return {"results": [*map(_scoring.without_class_names, rows.values())], "scored_on": scored_on}


def _compute(record: run_record.Run) -> Table:
    keys = "batch_size", "processor", "cores", "devices", "versions"
    return {
        "steps": record.log[-1]["step"],
        "seconds": round(record.seconds),
        "precision": record.recipe["precision"],
        **{key: record.environment[key] for key in keys},
        "gpus": record.environment.get("gpus", []),
    }
