"""Reads a TensorFlow Datasets set through the cache."""

import contextlib
import difflib
import functools
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from keras_ssl._base import notes
from keras_ssl._base.settings import DataConfig
from keras_ssl.data._cache import digest
from keras_ssl.data._dataset import Dataset
from keras_ssl.data._images._decoding import Decoded
from keras_ssl.data._layout import _named_splits, _settings
from keras_ssl.data._layout._names import UNLABELLED
from keras_ssl.data._sources._cached import CachedSource, Job
from keras_ssl.data._sources._source import short_hash

_SECONDS_TO_CONNECT = 5


class Tfds(CachedSource):
    is_stream = True

    def __init__(self, name: str, config: DataConfig) -> None:
        import tensorflow_datasets as tfds

        _settings.refuse_folder_settings(config, f"tfds:{name}")
        _leave_gpus_to_the_backend()
        self.name, self._builder = f"tfds:{name}", _prepared(name)
        features, splits = self._builder.info.features, self._builder.info.splits
        if "image" not in features or "train" not in splits:
            raise ValueError(
                f"tfds:{name} has the fields {list(features.keys())} and the splits "
                f"{list(splits)}. Expected a field `image` and a split `train`."
            )
        label = features["label"] if "label" in features else None  # noqa: SIM401
        has_classes = isinstance(label, tfds.features.ClassLabel) and config.class_depth != 0
        self._label = label if has_classes else None
        labels = functools.cache(self._labels)
        trained, tested, about_splits = _named_splits.choose(
            list(splits), lambda split: labels(split) is not None, config
        )
        counts = self._counts = {x: splits[x].num_examples for x in (*trained, tested) if x}
        self.is_test = np.repeat([split == tested for split in counts], list(counts.values()))
        files = (file for split in counts for file in splits[split].filepaths)
        self._version = digest([(str(x), x.stat().length, x.stat().mtime) for x in files])

        classes = () if self._label is None else tuple(self._label.names)
        about_classes = _settings.of_classes("the field `label`", classes, "--labels FILE")
        about_classes = _settings.NO_CLASSES if config.class_depth == 0 else about_classes
        y = [np.full(n, -1) if (own := labels(x)) is None else own for x, n in counts.items()]
        self.dataset = Dataset.of(self, np.concatenate(y), classes, [about_splits, about_classes])

    def _stamp(self, place: int) -> object:
        return self._version, place

    def _jobs(self, places: Sequence[int]) -> Iterator[tuple[int, Job]]:
        start = 0
        for split, count in self._counts.items():
            if wanted := {place for place in places if start <= place < start + count}:
                rows = _rows(self._builder, split).take(max(wanted) + 1 - start)
                rows = rows.skip(min(wanted) - start).as_numpy_iterator()
                for place, row in enumerate(rows, min(wanted)):
                    if place in wanted:
                        yield place, functools.partial(_hand_over, np.atleast_3d(row["image"]))
            start += count

    def _labels(self, split: str) -> np.ndarray | None:
        import tensorflow_datasets as tfds

        if self._label is None or split in UNLABELLED:
            return None
        decoders = tfds.decode.PartialDecoding({"label": True})
        batches = _rows(self._builder, split, decoders=decoders).batch(4096)
        found = np.concatenate([row["label"] for row in batches.as_numpy_iterator()])
        return found if (found >= 0).any() else None


def _hand_over(x: np.ndarray, _: object, receive: Callable[[Decoded], None]) -> int:
    receive(Decoded(x, (x.shape[0], x.shape[1])))
    return short_hash(hashlib.sha256(x.tobytes()))


def _leave_gpus_to_the_backend() -> None:
    """TensorFlow would take nearly all of their memory, only to read files."""
    import tensorflow as tf

    if keras.backend.backend() != "tensorflow":
        # If the user's own code has started TensorFlow, its devices are as the user wants them.
        with contextlib.suppress(RuntimeError):
            tf.config.set_visible_devices([], "GPU")


def _rows(builder: Any, split: str, **options: Any) -> Any:
    import tensorflow_datasets as tfds

    # TFDS would keep a small set in memory.
    config = tfds.ReadConfig(try_autocache=False)
    return builder.as_dataset(split=split, shuffle_files=False, read_config=config, **options)


def _prepared(name: str) -> Any:
    import tensorflow_datasets as tfds

    try:
        builder = tfds.builder(name, data_dir=os.environ.get("TFDS_DATA_DIR"))
    except tfds.core.DatasetNotFoundError:
        names = tfds.list_builders(with_community_datasets=False)
        nearest = difflib.get_close_matches(name, names, n=1)
        hint = f" Did you mean tfds:{nearest[0]}?" if nearest else ""
        raise ValueError(f"TensorFlow Datasets has no set {name!r}.{hint}") from None
    if not builder.is_prepared():
        notes.warn(f"Downloading tfds:{name} to {builder.data_dir}.")
        _check_reachable(name, list(builder.url_infos or ()))
        try:
            builder.download_and_prepare()
        except Exception as error:  # TFDS raises assertions and bare exceptions too.
            raise OSError(f"Cannot prepare tfds:{name}: {error}") from error
    return builder


def _check_reachable(name: str, urls: list[str]) -> None:
    """Offline, TFDS would retry in silence for minutes."""
    import requests

    for url in [url for url in urls if url.startswith("http")][:1]:
        try:
            requests.head(url, timeout=_SECONDS_TO_CONNECT)
        except requests.ReadTimeout:
            return
        except requests.RequestException as error:
            raise OSError(
                f"tfds:{name} has to be downloaded, but {url} cannot be reached. Go online, or set "
                "TFDS_DATA_DIR to a folder in which it is prepared."
            ) from error
