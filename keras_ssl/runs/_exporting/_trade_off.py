"""Quantizes an export, and measures what it gains and loses against the float32 one."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_ssl._base import notes, stages, writing
from keras_ssl._base.settings import DataConfig
from keras_ssl._maths import arrays
from keras_ssl.data.internal import Dataset, Images
from keras_ssl.evaluation import internal as evaluation
from keras_ssl.evaluation import knn
from keras_ssl.runs import _inputs
from keras_ssl.runs._comparing import median_seconds
from keras_ssl.runs._exporting import _converting
from keras_ssl.runs._exporting._formats import Format, Run, opened
from keras_ssl.runs._exporting._quantizers import SPARED
from keras_ssl.transfer.internal import Classify, MaskSource, Task
from keras_ssl.zoo.internal import TrainedModel

_MOST_TO_CALIBRATE_ON = 256
_MOST_TO_TEST = 5000
_MOST_TO_COMPARE = 500
# What a file may lose: of its accuracy, of its images' classes, and of its features' cosine.
_MOST_LOSS, _MOST_CHANGED, _LEAST_SIMILARITY = 0.01, 0.03, 0.99
# From the boldest on: the precision, what it means, and of a file that still computes in float32,
# the share of its weights that stays in float16.
_FORMS = (
    ("int8", "weights and activations in int8", None),
    ("int8", "weights in int8, but for the sensitive layers", SPARED),
    ("int8", "half of its weights in int8", 0.5),
    ("float16", "weights in float16", 1.0),
)


@dataclasses.dataclass(frozen=True)
class QuantizationData:
    """The images that set the ranges of a quantized model, and the others that test it."""

    precision: str
    task: Task | None
    calibration: Images
    tested: Images
    labels: np.ndarray | None = None
    # For an encoder, the labelled images among which kNN votes.
    bank: Dataset | None = None

    def samples(self) -> Iterator[np.ndarray]:
        for row in range(len(self.calibration)):
            yield self.calibration[row : row + 1].astype("float32")


def data_for(
    model: TrainedModel, config: DataConfig | None, precision: str, progress: stages.Report | None
) -> QuantizationData:
    made = functools.partial(QuantizationData, precision, model.task)
    if config is None or (config == model.data and not _inputs.is_there(config)):
        lack = f"The images that {model.name} was trained on are not at hand"
        if precision == "int8":
            raise ValueError(f"{lack}, and int8 is calibrated and tested on them. Give --data.")
        notes.warn(f"{lack}, so it is tested on noise. Give --data for accuracy.")
        noise = _converting.test_images(model.preprocessing.shape)
        return made(noise, noise)
    config = config.with_targets(model.task.targets) if model.task else config
    dataset = _inputs.read(_inputs.opened(config, progress), model)
    tested, bank = _held_out(model, dataset)
    if tested is None:
        labels, tests = None, dataset.take(dataset.is_test)
        tested = _sample(tests if len(tests) else _sample(dataset, (len(dataset) + 3) // 5))
    else:
        labels = tested.labels
    others = dataset.take(~np.isin(dataset.keys, tested.keys))
    if not len(others):
        raise ValueError("Quantizing needs several training images. Give more with --data.")
    others = others.take(others.is_train) if others.is_train.any() else others
    inputs = (model.task or Classify()).inputs
    return made(inputs(_sample(others, _MOST_TO_CALIBRATE_ON)), inputs(tested), labels, bank)


def _held_out(model: TrainedModel, dataset: Dataset) -> tuple[Dataset | None, Dataset | None]:
    """The labelled images that may test the model, if any, and an encoder's bank."""
    task = model.task
    has_labels = (dataset.labels >= 0).any() if task else evaluation.has_classes(dataset)
    if not (has_labels and isinstance(task, Classify | None)):
        return None, None
    split = evaluation.split_for_testing(dataset, model.provenance(), bool(task), most_to_cross=0)
    if split.problem:
        return None, None
    try:
        labelled = task.with_targets(split.dataset, MaskSource())[1] if task else split.dataset
    except ValueError as error:
        notes.warn(f"{error} So accuracy is not measured.")
        return None, None
    tested = _sample(labelled.take(split.folds.tested), _MOST_TO_TEST)
    if np.isin(dataset.keys, tested.keys).all():
        # Some have to be left for calibration.
        tested = _sample(tested, 2 * len(tested) // 3)
    return tested, None if task else _sample(labelled.take(split.folds.taught), _MOST_TO_TEST)


def _sample(dataset: Dataset, most: int = _MOST_TO_COMPARE) -> Dataset:
    return dataset.take(evaluation.sample_rows(np.arange(len(dataset)), most))


def quantize(
    model: keras.Model,
    kind: Format,
    path: Path,
    data: QuantizationData,
    progress: stages.Report | None,
) -> dict[str, Any]:
    """Replaces the model's float32 export at `path` with the first form that loses nothing."""
    assert kind.quantize is not None
    (progress or stages.silent)(stages.Progress("quantizing"))
    explaining = _converting.explaining(f"{kind.name} in {data.precision}", "Leave --quantize out.")
    with writing.scratch_folder(path) as folder, explaining:
        whole = path.rename(folder / path.name)
        quantizer, losses = kind.quantize(model, whole), []
        for precision, form, spared in _FORMS if data.precision == "int8" else _FORMS[-1:]:
            if spared is None:
                quantizer.computing_in_int8(path, data.samples)
            else:
                quantizer.storing(path, spared)
            found = _measure({"float32": whole, precision: path}, data, progress)
            if (loss := loss_of(found, data.task is not None)) is None:
                break
            losses.append(f"With {form}, it {loss}.")
        else:
            raise ValueError(f"nothing was written. {losses[-1].removesuffix('.')}")
    if losses:
        notes.tell(f"{' '.join(losses)} So the file has {form}.")
    return {**found, "precision": precision, "form": form}


def _measure(
    files: Mapping[str, Path], data: QuantizationData, progress: stages.Report | None
) -> dict[str, Any]:
    report = stages.counting(progress, "comparing")
    runners, count = list(map(opened, files.values())), len(data.tested)
    total = count + len(data.bank or ())
    outputs, agreement = _run(runners, data.tested, lambda done: report(done, total), data.task)
    metric = None
    scores: list[Any] = [None, None]
    if data.bank is not None:
        banks, _ = _run(runners, data.bank.images, lambda done: report(count + done, total))
        metric, votes = "knn_top1", data.bank.labels
        scores = [knn(bank, votes, x, data.labels) for bank, x in zip(banks, outputs, strict=True)]
    elif data.labels is not None:
        metric, scores = "top1", [float(np.mean(x.argmax(1) == data.labels)) for x in outputs]
    times = [1000 * median_seconds(x, data.tested[:1].astype("float32")) for x in runners]
    # The probabilities are calibrated, so they tell what the changes of class cost with no label.
    shares = outputs[0].max(axis=1) - outputs[0][np.arange(count), outputs[1].argmax(axis=1)]
    return {
        "images": count,
        "metric": metric,
        "change": None if metric is None else scores[1] - scores[0],
        "agreement": agreement,
        "expected_change": -float(shares.mean()) if isinstance(data.task, Classify) else None,
        "files": {
            name: {"bytes": file.stat().st_size, "milliseconds": taken, "accuracy": score}
            for (name, file), taken, score in zip(files.items(), times, scores, strict=True)
        },
    }


def loss_of(found: Mapping[str, Any], has_task: bool = False) -> str | None:
    """What a quantized file loses, if that is too much."""
    agreement, expected, count = found["agreement"], found["expected_change"], found["images"]
    if (found["change"] or 0) < -_MOST_LOSS - 1e-9:
        return f"gets {round(-found['change'] * count):,} fewer of {count:,} held-out images right"
    if expected is None and not has_task:
        is_close = agreement >= _LEAST_SIMILARITY
        return None if is_close else f"has features whose cosine to float32 is only {agreement:.3f}"
    # It may have learned these images, and is then surer of them than of new ones.
    if agreement >= 1 - _MOST_CHANGED and (expected or 0) >= -_MOST_LOSS / 2:
        return None
    return f"changes the answer for {round((1 - agreement) * count):,} of {count:,} images"


def _run(
    runners: Sequence[Run], images: Images, report: Callable[[int], None], task: Task | None = None
) -> tuple[list[np.ndarray], float]:
    """Each runner's outputs, with feature maps averaged, and how far the two agree."""
    pooled, agreements, step = [], [], (task or Classify()).batch_size(images.shape[1:])
    for start in range(0, len(images), step):
        batch = images[start : start + step].astype("float32")
        pair = np.stack([runner(batch) for runner in runners])
        # Outputs that are not finite agree with nothing.
        pair = np.where(np.isfinite(pair), pair, -1)
        pooled.append(pair.mean(axis=tuple(range(2, pair.ndim - 1))))
        first, second = (arrays.unit_rows(x.reshape(len(batch), -1)) for x in pair)
        # Rows of zeros have no direction, but two of them agree.
        own = np.where((first == second).all(axis=1), 1, np.sum(first * second, axis=1))
        agreements.append(task.agreement(*pair) if task else own)
        report(start + len(batch))
    return list(np.concatenate(pooled, axis=1)), float(np.concatenate(agreements).mean())
