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
from keras_ssl.data._images import _scale
from keras_ssl.data._images._rendering import Rendering
from keras_ssl.data._origin import Origin
from keras_ssl.data._sources._source import Report, Source

_SECONDS_TO_CONNECT = 5
_SAMPLE = 32


class Tfds(Source):
    def __init__(self, name: str, origin: Origin) -> None:
        import tensorflow_datasets as tfds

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
        tests = ((x, self._labels(x)) for x in ("test", "validation") if x in splits)
        # Some sets withhold their test labels.
        self._test: str | None
        self._y_test: np.ndarray | None
        self._test, self._y_test = next((x for x in tests if x[1] is not None), (None, None))
        first = self._pixels(_rows(self._builder, "train").take(_SAMPLE))
        self._sample = np.array([[*x.shape, _scale.white_of(x)] for x in first])

    def sample(self, wanted: Rendering) -> np.ndarray:
        return self._sample

    def read(self, rendering: Rendering, report: Report) -> ImageSet:
        classes = () if self._label is None else tuple(self._label.names)
        x_test = None if self._test is None else self._images(self._test, rendering, report)
        x_train = self._images("train", rendering, report)
        return ImageSet(x_train, self._labels("train"), x_test, self._y_test, classes)

    def _pixels(self, rows: Any) -> Iterator[np.ndarray]:
        return (np.atleast_3d(row["image"]) for row in rows.as_numpy_iterator())

    def _images(self, split: str, wanted: Rendering, report: Report) -> _cache.StoredImages:
        builder = self._builder
        size = builder.info.features["image"].shape[:2]
        is_small = None not in size and _lazy.is_worthwhile(size, wanted)
        own = dataclasses.replace(wanted, size=size, interpolation=None) if is_small else wanted
        dtype = "float32" if self._sample[:, 3].any() else "uint8"
        cache = _cache.Cache((builder.data_dir, split, own.identity), own.shape, dtype)

        def produce(places: list[int]) -> Iterator[tuple[int, _cache.CacheItem]]:
            missing = set(places)
            rows = self._pixels(_rows(builder, split).skip(places[0]))
            found = ((place, x) for place, x in enumerate(rows, places[0]) if place in missing)
            for done, (place, x) in enumerate(found, 1):
                try:
                    image = own.conform(_scale.to_byte_scale(x, own.fixed_white))
                except ValueError as error:
                    raise ValueError(
                        f"Cannot use an image of tfds:{self._name}: {error}."
                    ) from error
                yield place, (image, (*x.shape, _scale.white_of(x)))
                report(done, len(places))

        info = builder.info.splits[split]
        version = _cache.digest([(str(p), p.stat().length, p.stat().mtime) for p in info.filepaths])
        keys = [_cache.digest(version, row) for row in range(info.num_examples)]
        stored = cache.fetch(keys, produce)[0]
        return _lazy.Enlarged(stored, wanted) if is_small else stored

    def _labels(self, split: str) -> np.ndarray | None:
        import tensorflow_datasets as tfds

        if self._label is None:
            return None
        rows = _rows(self._builder, split, decoders=tfds.decode.PartialDecoding({"label": True}))
        found = np.concatenate([row["label"] for row in rows.batch(4096).as_numpy_iterator()])
        return found.astype("int32") if (found >= 0).any() else None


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
