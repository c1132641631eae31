"""Reads an `.npz` of arrays, or an `.npy` of images."""

import contextlib
import hashlib
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from keras_ssl._base import file_kinds
from keras_ssl._base.rules import Rule
from keras_ssl._base.settings import DataConfig, Targets
from keras_ssl.data import _arrays, _copies, _lazy
from keras_ssl.data._containers import _zip
from keras_ssl.data._dataset import Dataset
from keras_ssl.data._images import _scale
from keras_ssl.data._images._preprocessing import Preprocessing
from keras_ssl.data._layout import _named_splits, _settings
from keras_ssl.data._layout._names import UNLABELLED, listed
from keras_ssl.data._listing import TEST_NAMES, TRAIN_NAMES, Assumption, Topic
from keras_ssl.data._sources import _source
from keras_ssl.data._sources._source import FACTS, Decoded, Joined, Report, Source

_MAGIC = b"\x93NUMPY"
SAMPLE = Path(__file__).parents[1] / "sample" / "fashion_mnist.npz"
_SAMPLE_CLASSES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
_IMAGES, _LABELS = "x", "y"
_OWN = {(split, role): f"{role}_{split}" for split in ("train", "test") for role in "xy"}
_ROLES = {_IMAGES: "x|images?|imgs?|data|inputs?", _LABELS: "y|labels?|targets?"}
_SPLIT = "|".join((*TRAIN_NAMES, *TEST_NAMES, *UNLABELLED))
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError, RuntimeError)
_AS_TEXT = {
    Targets.NUMBERS: lambda y: y.astype(str),
    Targets.LISTS: lambda y: (
        np.array([";".join(map(str, np.flatnonzero(x))) or ";" for x in y]) if y.ndim == 2 else y
    ),
}


def holds_arrays(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(file_kinds.ENOUGH_BYTES)
    if start.startswith(_MAGIC) or path.suffix.lower() in (".npz", ".npy"):
        return True
    # Under another ending, only its names tell it from a zip of images that are arrays.
    names = _zip.names_in(path) if start.startswith(_zip.MAGIC) and b".npy" in start else []
    keys = [name.removesuffix(".npy") for name in names if name.endswith(".npy")]
    return len(keys) == len(names) and (keys == ["arr_0"] or any(map(_parsed, keys)))


def open_arrays(path: Path, config: DataConfig) -> Dataset:
    subject = "the bundled sample" if path == SAMPLE else None
    _settings.refuse_folder_settings(config, subject or str(path))
    with _opened(path) as file:
        keys = _chosen(list(file), path, config)
        splits = [split for split, role in keys if role == _IMAGES]
        has_labels = [split for split in splits if (split, _LABELS) in keys]
        # Test images without labels are still embedded.
        usable = has_labels if set(has_labels) - {"train"} else splits
        trained, tested, about_splits = _named_splits.choose(splits, usable.__contains__, config)
        used = [*trained, *filter(None, [tested])]
        images = {split: _read(file, keys[split, _IMAGES], path) for split in used}
        labelled = [x for x in used if x in has_labels and x not in UNLABELLED]
        label_keys = {x: keys[x, _LABELS] for x in labelled if config.class_depth != 0}
        labels = {key: _read(file, key, path) for key in label_keys.values()}
        unknown = [name for name in file if name not in keys.values()]
    for split, x in images.items():
        _arrays.image_shape(x, keys[split, _IMAGES])
    if config.targets in _AS_TEXT and not subject:
        labels = {key: _AS_TEXT[config.targets](y) for key, y in labels.items()}
    classes = _SAMPLE_CLASSES if subject and labels else _number_named(labels, path, config)
    numbers = {
        split: _arrays.checked_labels(labels[key], len(images[split]), key)
        for split, key in label_keys.items()
    }
    train, name = _joined([images[split] for split in trained], path), subject or str(path)
    parts = [_InMemory(train, name), *([_InMemory(images[tested], name, train)] if tested else [])]
    y = np.concatenate([numbers.get(split, np.full(len(images[split]), -1)) for split in used])
    found = classes or [str(x) for x in np.unique(np.concatenate([[-1], *numbers.values()]))[1:]]
    source = subject or listed(labels) or "the arrays"
    about_classes = _settings.of_classes(source, found, "--labels FILE")
    assumptions = [about_splits, _settings.NO_CLASSES if config.class_depth == 0 else about_classes]
    if unknown:
        finding = f"The arrays {listed(unknown)} are not read."
        assumptions.append(Assumption(Topic.LEFT_OUT, finding, "the names x_train and y_train"))
    return Dataset.of(Joined(parts), y, classes, assumptions)


def _parsed(name: str) -> tuple[str, str] | None:
    """The split and the role that a name says. The split may be empty."""
    letters = re.sub(r"[\W_]", "", name).lower()
    for role, words in _ROLES.items():
        if found := re.fullmatch(f"(?:({_SPLIT})(?:set)?)?(?:{words})({_SPLIT})?", letters):
            split = found[1] or found[2] or ""
            return "train" if split in TRAIN_NAMES else split, role
    return None


def _chosen(names: Sequence[str], path: Path, config: DataConfig) -> dict[tuple[str, str], str]:
    """The array of each split and role. Our own names are taken whatever else there is."""
    found = {place: name for place, name in _OWN.items() if name in names}
    places: dict[tuple[str, str], list[str]] = {}
    for name in names if config.follows(Rule.NAMES) else ():
        if (place := _parsed(name)) and (place[0] or "x_train" not in names):
            places.setdefault((place[0] or "train", place[1]), []).append(name)
    for place, rivals in places.items():
        if len(rivals) > 1 and place not in found:
            what = "images" if place[1] == _IMAGES else "labels"
            raise ValueError(
                f"The {what} of {path} could be in {listed(rivals)}. Save it with the one that is "
                f"meant as `{place[1]}_{place[0]}`."
            )
        found.setdefault(place, rivals[0])
    if len(names) == 1 and not found:
        found["train", _IMAGES] = names[0]
    needed = {"train", *(split for split, _ in found if split == "test")}
    if any((split, _IMAGES) not in found for split in needed):
        raise ValueError(
            f"{path} holds the arrays {list(names[:20])}. Expected `x_train`, and "
            "optionally `y_train`, and `x_test` with `y_test`; or names such as `images` and "
            "`labels`, or `train_images` and `train_labels`. Write it with "
            "np.savez(path, x_train=images)."
        )
    return found


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, np.ndarray]]:
    with path.open("rb") as handle:
        if not handle.read(len(_MAGIC)).startswith((_MAGIC, *_zip.MAGIC)):
            kind = file_kinds.describe_file(path)
            raise ValueError(f"Cannot read {path}, which is {kind}. Expected NumPy's plain arrays.")
        handle.seek(0)
        with _explained(path):
            file = np.load(handle)
        yield {"x_train": file} if isinstance(file, np.ndarray) else file


def _read(file: Mapping[str, np.ndarray], key: str, path: Path) -> np.ndarray:
    with _explained(path):
        # NumPy gives the bytes of a member that is no array.
        if not isinstance(found := file[key], np.ndarray):
            raise ValueError(f"`{key}` is {file_kinds.describe(found[: file_kinds.ENOUGH_BYTES])}.")
        return found


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(
            f"Cannot read {path}, which must be whole and hold plain arrays: {error}"
        ) from error


def _joined(parts: list[np.ndarray], path: Path) -> np.ndarray:
    if len(forms := {f"{x.dtype} of shape {x.shape[1:]}" for x in parts}) > 1:
        raise ValueError(
            f"The splits of {path} cannot be trained on together, since their images are "
            f"{' and '.join(sorted(forms))}. Give them one type and shape."
        )
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _number_named(labels: dict[str, np.ndarray], path: Path, config: DataConfig) -> tuple[str, ...]:
    """Replaces class names by numbers that all splits share."""
    named = {
        key: np.char.decode(y, errors="replace") if y.dtype.kind == "S" else y
        for key, y in labels.items()
        if y.dtype.kind in "US"
    }
    if named and len(named) < len(labels) and config.follows(Rule.NAMES):
        try:
            labels |= {key: y.astype("float64") for key, y in named.items()}
        except ValueError:
            raise ValueError(
                f"In {path}, the classes of {listed(named)} are names and those of "
                f"{listed(labels.keys() - named.keys())} are numbers, so they cannot be matched. "
                "Give all splits names, or all numbers."
            ) from None
        return ()
    names = sorted({str(name) for y in named.values() for name in np.unique(y)})
    labels |= {key: np.searchsorted(names, y) for key, y in named.items()}
    return tuple(names)


class _InMemory(Source):
    """One split of the file `name`. The training split, `train`, says what white is."""

    def __init__(self, x: np.ndarray, name: str, train: np.ndarray | None = None) -> None:
        self.name, self.is_test = name, np.full(len(x), train is not None)
        self._key, self._train = ("x_train", x) if train is None else ("x_test", train)
        self._x = x.reshape(len(x), *_arrays.image_shape(x, self._key))

    def sample(self, places: np.ndarray, wanted: Preprocessing) -> np.ndarray:
        return np.array([(*self._x.shape[1:], _max_value_of(self._train, wanted), 0, 1, 0)], FACTS)

    def read(self, places: np.ndarray, wanted: Sequence[Preprocessing], report: Report) -> Decoded:
        x, first = np.asarray(_lazy.subset(self._x, places)), wanted[0]
        facts = np.repeat(self.sample(places, first), len(x))
        facts["hash"] = [_source.short_hash(hashlib.sha256(row.tobytes())) for row in x]
        top = first.max_value or _max_value_of(self._train, first)
        if top not in (_scale.BYTES, 255) and _max_value_of(self._x, first):
            x = _scale.to_byte_scale(x, float(top))
        x = _arrays.checked_images(x, self._key)
        signatures = _lazy.mapped(x, _copies.signatures, [_copies.SIGNATURE_BYTES], "uint8")
        keys = _source.pixel_keys(facts, first.table(), top, self._x.shape[1:], self._x.dtype.str)
        return Decoded(places, facts, signatures, keys, [self._conformed(x, p) for p in wanted], {})

    def _conformed(self, x: np.ndarray, wanted: Preprocessing) -> _lazy.Images:
        if wanted.keeps(x.shape[1:3]) and x.shape[3] == wanted.channels:
            return x
        try:
            # Wrong channels are refused now, and not at the first batch.
            wanted.conform(x[0])
        except ValueError as error:
            raise ValueError(f"Cannot use `{self._key}` of {self.name}: {error}.") from error
        images = _source.enlarged(x, wanted)
        return images if _source.is_much_smaller(x.shape[1:3], wanted) else np.asarray(images)


def _max_value_of(x: np.ndarray, wanted: Preprocessing) -> int:
    """Arrays are on the 0-255 scale, unless they are in 0-1 or fill more of 16 bits."""
    is_deep = x.dtype.kind in "iu" and x.dtype.itemsize == 2
    is_deep = is_deep and (x.dtype.isnative or wanted.follows(Rule.TAGS))
    if not x.size or not (is_deep or x.dtype.kind in "bf"):
        return _scale.BYTES
    low, high = float(x.min()), float(x.max())
    if is_deep:
        return 65535 if low < 0 or high > 255 else 255
    return 1 if low >= 0 and high <= 1 else 255
