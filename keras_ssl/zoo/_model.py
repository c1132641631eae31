"""A trained model, wherever it came from."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np

from keras_ssl._base import model_file, stages, writing
from keras_ssl._base.settings import DataConfig
from keras_ssl.data.internal import Dataset, Images, Preprocessing, Provenance
from keras_ssl.evaluation.internal import Features, Folds, embed, tap_features, tap_widths
from keras_ssl.transfer import Task

# The output of a fitted task, beside the taps, and the model inside the network that gives it.
PREDICTION, TASK = "prediction", "task"


@dataclasses.dataclass(frozen=True, eq=False)
class TrainedModel:
    """A network, with all that is needed to use it and to score it honestly.

    Attributes:
        name: What the user called it.
        network: From images of one size to a dict of taps.
        provenance: A function, since an older model's is found again in its data.
        task: What its prediction is for, if it has one, and `tap` is what that reads.
        files: Those that it was read from, which no command may write over.
        data: Where its own data is on this machine, if that is known. It is never shared.
    """

    name: str
    network: keras.Model
    preprocessing: Preprocessing
    provenance: Callable[[], Provenance] = Provenance
    task: Task | None = None
    tap: str = "backbone"
    files: Sequence[Path] = ()
    data: DataConfig | None = None

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    @property
    def taps(self) -> list[str]:
        return [tap for tap in self.network.output if tap != PREDICTION]

    @property
    def prediction(self) -> str:
        """The task's output. In an export, that is the only one."""
        return PREDICTION if PREDICTION in self.network.output else "backbone"

    def layers(self) -> keras.Model:
        """The network, for work that needs more than its outputs."""
        if not isinstance(self.network, keras.Function):
            raise ValueError(
                f"{self.name} is an export, which can only be run. Give the model that it was "
                "exported from."
            )
        return self.network

    def embed(
        self,
        dataset: Dataset,
        taps: Sequence[str] | None = None,
        progress: stages.Report | None = None,
        keep: bool = False,
    ) -> dict[str, np.ndarray]:
        """A row at each tap, for each row of a set that was read for this model."""
        report, keys = stages.counting(progress, "embedding"), dataset.keys.tolist()
        return embed(self.network, dataset.images, taps or self.taps, keys, self.name, report, keep)

    def predict(self, dataset: Dataset, progress: stages.Report | None = None) -> Images:
        """Its task's outputs for each row."""
        assert self.task is not None
        report, tap = stages.counting(progress, "embedding"), self.prediction
        return self.task.read(self.network, dataset, [tap], self.name, report)[tap]

    def features(
        self,
        dataset: Dataset,
        folds: Folds,
        taps: Sequence[str] | None = None,
        progress: stages.Report | None = None,
        widest: int = 0,
    ) -> dict[str, Features]:
        """For probes. Models that are given one `widest` get the same sample, if they need one."""
        widths = tap_widths(self.network, dataset.images, taps or self.taps)
        return tap_features(
            lambda rows, names: self.embed(dataset.take(rows), names, progress),
            {tap: max(width, widest) for tap, width in widths.items()},
            folds,
        )

    def description(self) -> dict[str, Any]:
        task = {} if self.task is None else {"task": self.task.table(), "tap": self.tap}
        found = {"preprocessing": self.preprocessing.table(), **task}
        past = self.provenance()
        return {**found, "sources": list(past.sources), "provenance": past.table()}

    def save(self, path: Path, network: keras.Model | None = None) -> None:
        """A `.keras` file. `network` is another form of its own, such as one of its outputs."""
        with writing.atomic(path) as partial:
            model_file.attach(network or self.network, self.description).save(partial)
