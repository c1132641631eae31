"""What the caller of a job says of its images, joined to what the model has on record."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_ssl._base import checks, file_kinds, notes, stages
from keras_ssl._base.settings import DataConfig, PathLike, absolute_source, each_source, sources
from keras_ssl.data.internal import (
    SIDE_TABLES,
    Dataset,
    Images,
    Preprocessing,
    Topic,
    is_image,
    of_pixels,
    open_dataset,
    other_task,
    tell,
)
from keras_ssl.evaluation.internal import sample_rows
from keras_ssl.transfer.internal import TASKS, Classify, MaskSource, Task
from keras_ssl.zoo.internal import TrainedModel

Results = list[dict[str, Any]]

_OF_LABELS = ("label_column", "path_column", "labels_encoding")
_OF_LAYOUT = ("test_split", "class_depth", "leave_out")
_NARROWEST_RANGE = 64


def given(reading: Mapping[str, Any], **named: Any) -> DataConfig:
    """A job's arguments. Only those that are not `None` count as said."""
    for key in reading:
        checks.choice("argument", key, DataConfig.settings())
    said = DataConfig.of({**reading, **named})
    return said.replace(**{x: absolute_source(y) for x, y in said if x in ("data", "labels") and y})


def with_own(said: DataConfig, own: DataConfig | None) -> DataConfig:
    """A model's own labels, columns and layout go only with its own data."""
    if own is None or not _is_unchanged(said.data, own.data):
        return said
    if not _is_unchanged(said.labels, own.labels):
        own = without(own, *(_OF_LABELS if own.labels else _OF_LABELS[:1]))
    return own.replace(**said.changes())


def shared(said: DataConfig, models: Sequence[TrainedModel]) -> DataConfig:
    """As the first run on this data read it, but never with labels that were not asked for."""
    for own in (x.data for x in models if x.data and _is_unchanged(said.data, x.data.data)):
        if own.labels and not said.labels:
            own = DataConfig.of({key: getattr(own, key) for key in ("data", *_OF_LAYOUT)})
        return with_own(said, own)
    return said


def for_own_data(said: DataConfig) -> DataConfig:
    """Without the data, and without what was said of it."""
    return without(said, "data", *_OF_LAYOUT, *(() if said.labels else _OF_LABELS))


def without(config: DataConfig, *keys: str) -> DataConfig:
    return DataConfig.of({key: x for key, x in config.changes().items() if key not in keys})


def _is_unchanged(said: Any, own: Any) -> bool:
    return said is None or each_source(os.path.realpath, said) == each_source(os.path.realpath, own)


def is_there(config: DataConfig) -> bool:
    """Whether the files that a model has on record are still in their place."""
    paths = (Path(x) for x in (config.data, *sources(config.labels)) if x and Path(x).is_absolute())
    return all(path.exists() or set(path.name) & set("*?[{") for path in paths)


def opened(config: DataConfig, progress: stages.Report | None) -> Dataset:
    dataset = open_dataset(config, stages.counting(progress, "reading"))
    tell(dataset.assumptions)
    return dataset


def task(given: str | Task | None) -> Task:
    if isinstance(given, Task):
        return given
    return TASKS[checks.choice("task", given or "classify", TASKS)]()


def masks(path: PathLike | None, ignore: str | int | None, task: Task | None) -> MaskSource:
    if (path is not None or ignore is not None) and not (task and task.is_dense):
        raise ValueError("--masks and --ignore are for the tasks segment and anomaly. Give --task.")
    return MaskSource(None if path is None else Path(path).expanduser(), ignore)


def labelled(
    config: DataConfig,
    progress: stages.Report | None,
    task: Task | None = None,
    source: MaskSource = MaskSource(),  # noqa: B008
    is_stated: bool = True,
) -> Dataset:
    """The rows that a task needs, or else the probes. They are not yet read."""
    task = task or Classify()
    dataset = opened(config.with_targets(task.targets), progress)
    if not is_stated and any(each.topic == Topic.COLUMNS for each in dataset.assumptions):
        numbers, counts = np.unique(dataset.labels[dataset.labels >= 0], return_counts=True)
        if found := other_task([*map(dataset.class_name, numbers)], counts.tolist()):
            raise ValueError(
                "The labels of {} are {}. Give --task {}, or --task classify to make a class of "
                "each different one.".format(config.labels or config.data, *found)
            )
    dataset = task.wanted(dataset, source)
    if not len(dataset):
        raise ValueError(
            f"{config.labels or config.data} has too few labels. Expected a folder per class, "
            "--labels or `y_train`. Classes need to be two or more, with several images of each."
        )
    return dataset


def for_training(dataset: Dataset) -> Dataset:
    """Without the test split, unless that is all there is."""
    return dataset.take(~dataset.is_test | dataset.is_test.all())


def queries(given: PathLike | Sequence[PathLike]) -> list[tuple[PathLike, Dataset]]:
    """Image files and folders of them, each opened by itself."""
    if not (names := [given] if isinstance(given, str | os.PathLike) else list(given)):
        raise ValueError("The list of images is empty. Give at least one image file.")
    return [(name, _query(name)) for name in names]


def _query(name: PathLike) -> Dataset:
    path = Path(name).expanduser().absolute()
    if path.is_dir():
        return open_dataset(DataConfig(data=str(path), test_split="none", class_depth=0))
    if not path.is_file():
        raise FileNotFoundError(f"There is no file or folder {name}. Expected an image.")
    if not is_image(path):
        kind = file_kinds.describe_file(path)
        raise ValueError(f"{name} is {kind}. Expected an image, or a folder of them.")
    return open_dataset(DataConfig(data=str(path)))


def read_query(name: PathLike, dataset: Dataset, how: Preprocessing) -> Dataset:
    try:
        return dataset.read(how)
    except ValueError as error:
        raise ValueError(f"Cannot read {name}. {error}") from error


def paths_of(name: PathLike, dataset: Dataset) -> list[str]:
    """Of a query's images, as the caller would name them."""
    if (path := Path(name).expanduser()).is_dir():
        return [os.fspath(Path(name, x)) for x in dataset.ids]
    # Of a file, only the number of a frame is left.
    return [os.fspath(name) + x.removeprefix(path.name) for x in dataset.ids]


def images(config: DataConfig, model: TrainedModel, progress: stages.Report | None) -> Dataset:
    """All of the data, read for this model. Labels play no part."""
    plain = without(config, "labels", "label_column", "group_column", "positives_column")
    if Path(config.data or "").is_file() and not Path(config.data or "").suffix.startswith(".np"):
        plain = plain.replace(class_depth=0)
    elif config.labels:
        plain = without(plain, *_OF_LABELS)
    if config.labels:
        # They may be meant for the labels.
        plain = without(plain, "test_split")
    if model.task and Path(config.data or "").suffix.startswith(".np"):
        plain = plain.with_targets(model.task.targets)
    dataset = open_dataset(plain, stages.counting(progress, "reading"))
    tell(each for each in dataset.assumptions if each.topic == Topic.LEFT_OUT)
    return read(dataset, model)


def read(dataset: Dataset, model: TrainedModel, task: Task | None = None) -> Dataset:
    dataset = dataset.read(model.preprocessing)
    is_tiled = (task := task or model.task) is not None and task.is_dense
    tell(x for x in of_pixels(dataset) if not (is_tiled and x.topic == Topic.FRAMING))
    check_range(model.preprocessing.pixel_range, dataset.images)
    return dataset


def usual_range(images: Images) -> list[float] | None:
    """A 12-bit sensor fills a sixteenth of a 16-bit file, which is too dark to learn from."""
    if images.dtype == np.uint8 or not len(images):
        return None
    low, high = np.percentile(images[sample_rows(np.arange(len(images)), 256)], [0.1, 99.9])
    is_flat = high - low <= 1e-4 * max(abs(low), abs(high))
    if is_flat or not (high - low < 127 or low < -1 or high > 256):
        return None
    digits = max(3, 2 - math.floor(math.log10(high - low)))
    return [round(float(low), digits), round(float(high), digits)]


def check_range(ends: Sequence[float] | None, images: Images) -> None:
    """Warns if a model with this range would see these images as nearly flat, or all white."""
    if ends and images.dtype == np.uint8 and ends[1] - ends[0] < _NARROWEST_RANGE:
        notes.warn(
            "The pixel range is {:.3g} to {:.3g}, as for deep images, and these have 8 bits. Most "
            "of their pixels lie outside it.".format(*ends)
        )
    elif not ends and (found := usual_range(images)) and found[1] - found[0] < _NARROWEST_RANGE:
        notes.warn(
            "These images fill only {0:g} to {1:g} of the 0-255 scale, so the model sees little in "
            "them. Spread them out with --pixel-range {0:g} {1:g}.".format(*found)
        )


def spare(outputs: Iterable[Path], *inputs: TrainedModel | DataConfig | PathLike | None) -> None:
    """Refuses to write over an input, under any of its names, or over a folder that holds one."""
    files = [file.resolve() for each in inputs for file in _files_of(each) if os.path.exists(file)]  # noqa: PTH110
    for output in filter(Path.exists, (x.parent.resolve() / x.name for x in outputs)):
        for file in files:
            is_its_table = output.name.lower() in SIDE_TABLES and file in output.parents
            if is_its_table or any(map(output.samefile, (file, *file.parents))):
                raise FileExistsError(
                    f"Writing {output} would destroy {output if is_its_table else file}, which "
                    "this command takes as input. Choose another --out."
                )


def _files_of(source: TrainedModel | DataConfig | PathLike | None) -> list[Path]:
    if isinstance(source, TrainedModel):
        return [*source.files, *_files_of(source.data)]
    names = [source.data, *sources(source.labels)] if isinstance(source, DataConfig) else [source]
    return [Path(name).expanduser() for name in names if name]
