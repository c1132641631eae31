"""Reads a TensorFlow Datasets set through the cache."""

import contextlib
import dataclasses
import difflib
import os
import warnings
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from keras_ssl.data import _cache, _lazy
from keras_ssl.data._arrays import ImageSet
from keras_ssl.data._config import DataConfig
from keras_ssl.data._images import _scale
from keras_ssl.data._images._preprocessing import Preprocessing
from keras_ssl.data._layout import _named_splits, _settings
from keras_ssl.data._layout._names import UNLABELLED
from keras_ssl.data._sources._source import Report, Source

_SECONDS_TO_CONNECT = 5
_SAMPLE = 32


class Tfds(Source):
    def __init__(self, name: str, origin: DataConfig) -> None:
        import tensorflow_datasets as tfds

        _settings.refuse_folder_settings(origin, f"tfds:{name}")
        _leave_gpus_to_the_backend()
        self._name, self._builder = name, _prepared(name)
        features, splits = self._builder.info.features, self._builder.info.splits
        if "image" not in features or "train" not in splits:
            raise ValueError(
                f"tfds:{name} has the fields {list(features.keys())} and the splits "
                f"{list(splits)}. Expected a field `image` and a split `train`."
            )
        label = features["label"] if "label" in features else None  # noqa: SIM401
        self._label = label if isinstance(label, tfds.features.ClassLabel) else None
        self._label = None if origin.class_depth == 0 else self._label
        self._known: dict[str, np.ndarray | None] = {}
        self._trained, self._tested, about_splits = _named_splits.choose(
            list(splits), lambda split: self._labels(split) is not None, origin
        )
        self._classes = () if self._label is None else tuple(self._label.names)
        about_classes = _settings.of_classes("the field `label`", self._classes, "--labels FILE")
        about_classes = _settings.NO_CLASSES if origin.class_depth == 0 else about_classes
        self.assumptions = [about_splits, about_classes]
        first = self._pixels(_rows(self._builder, "train").take(_SAMPLE))
        self._sample = np.array([[*x.shape, _scale.white_of(x)] for x in first])

    def sample(self, wanted: Preprocessing) -> np.ndarray:
        return self._sample

    def read(self, rendering: Preprocessing, report: Report) -> ImageSet:
        splits = self._builder.info.splits
        counts = {x: splits[x].num_examples for x in filter(None, [*self._trained, self._tested])}
        # All lie in one cache, since only then can the test images follow the others.
        images = self._images(counts, rendering, report)
        end = sum(counts[split] for split in self._trained)
        y_train = _named_splits.joined_labels([(self._labels(x), counts[x]) for x in self._trained])
        x_test = None if self._tested is None else images.subset(slice(end, None))
        y_test = None if self._tested is None else self._labels(self._tested)
        return ImageSet(images.subset(slice(end)), y_train, x_test, y_test, self._classes)

    def _pixels(self, rows: Any) -> Iterator[np.ndarray]:
        return (np.atleast_3d(row["image"]) for row in rows.as_numpy_iterator())

    def _images(
        self, counts: dict[str, int], wanted: Preprocessing, report: Report
    ) -> _cache.StoredImages:
        """Those of these splits, one after the other."""
        builder = self._builder
        size = builder.info.features["image"].shape[:2]
        is_small = None not in size and _lazy.is_worthwhile(size, wanted)
        own = dataclasses.replace(wanted, size=size, interpolation=None) if is_small else wanted
        dtype = "float32" if self._sample[:, 3].any() else "uint8"
        cache = _cache.Cache((builder.data_dir, own.identity), own.shape, dtype)

        def produce(places: list[int]) -> Iterator[tuple[int, _cache.CacheItem]]:
            for done, (place, x) in enumerate(self._at(places, counts), 1):
                try:
                    image = own.conform(_scale.to_byte_scale(x, own.fixed_white))
                except ValueError as error:
                    raise ValueError(
                        f"Cannot use an image of tfds:{self._name}: {error}."
                    ) from error
                yield place, (image, (*x.shape, _scale.white_of(x)))
                report(done, len(places))

        keys = []
        for split, count in counts.items():
            files = builder.info.splits[split].filepaths
            version = _cache.digest([(str(p), p.stat().length, p.stat().mtime) for p in files])
            keys += [_cache.digest(version, row) for row in range(count)]
        stored = cache.fetch(keys, produce)[0]
        return _lazy.Enlarged(stored, wanted) if is_small else stored

    def _at(self, places: list[int], counts: dict[str, int]) -> Iterator[tuple[int, np.ndarray]]:
        start = 0
        for split, count in counts.items():
            if missing := {place for place in places if start <= place < start + count}:
                rows = self._pixels(_rows(self._builder, split).skip(min(missing) - start))
                yield from (each for each in enumerate(rows, min(missing)) if each[0] in missing)
            start += count

    def _labels(self, split: str) -> np.ndarray | None:
        import tensorflow_datasets as tfds

        if self._label is not None and split not in (*UNLABELLED, *self._known):
            decoders = tfds.decode.PartialDecoding({"label": True})
            batches = _rows(self._builder, split, decoders=decoders).batch(4096)
            found = np.concatenate([row["label"] for row in batches.as_numpy_iterator()])
            self._known[split] = found.astype("int32") if (found >= 0).any() else None
        return self._known.get(split)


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
        nearest = difflib.get_close_matches(
            name, tfds.list_builders(with_community_datasets=False), n=1
        )
        hint = f" Did you mean tfds:{nearest[0]}?" if nearest else ""
        raise ValueError(f"TensorFlow Datasets has no set {name!r}.{hint}") from None
    if not builder.is_prepared():
        warnings.warn(f"Downloading tfds:{name} to {builder.data_dir}.", stacklevel=2)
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
