"""Adds scores on other data to an entry."""

import tomllib
from pathlib import Path
from typing import Any

from keras_ssl._base import locks, stages
from keras_ssl._base.settings import DataConfig
from keras_ssl.zoo import _loading, _manifest, _new_entries
from keras_ssl.zoo._registry import Source
from keras_ssl.zoo._scoring import is_same_data, scored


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
    config = DataConfig.of({"data": data, "labels": labels})
    with locks.exclusive(path):
        entry = _manifest.read(path / _manifest.MANIFEST, path)
        manifest, own = entry.fields, entry.fields.get("scored_on") or {}
        new = scored(_loading.from_manifest(entry), config, progress)
        if own.get("checksum") == (found := new["scored_on"])["checksum"]:
            raise ValueError(
                f"{data} is the entry's own data, whose scores its card has already. Give data "
                "that it was not trained on."
            )
        others = [
            x for x in manifest.get("transfer", []) if not is_same_data(x["scored_on"], found)
        ]
        new = {"dataset": dataset or Path(data).absolute().name, **new}
        file = path / _manifest.RECIPE
        recipe = tomllib.loads(file.read_text(encoding="utf-8-sig")) if file.is_file() else None
        _new_entries.describe(path, {**manifest, "transfer": [*others, new]}, recipe)
    return new["results"]
