"""What a run trains: a whole encoder on images, or a head on a frozen backbone's features."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from keras_ssl import models
from keras_ssl._backend import graphs
from keras_ssl._base import notes, stages
from keras_ssl._base.settings import Recipe
from keras_ssl._maths import arrays, draws
from keras_ssl._recipes import assembly, trained_backbone
from keras_ssl.data.internal import (
    BatchSource,
    Dataset,
    Images,
    Mapped,
    Provenance,
    Rows,
    WithPositives,
)
from keras_ssl.evaluation.internal import (
    Pass,
    has_classes,
    identity_of,
    results,
    run_encoder,
    split_for_testing,
)
from keras_ssl.models.internal import any_size, assemble_encoder, augment
from keras_ssl.runs import _teaching
from keras_ssl.runs._training import _pixels, _training_set
from keras_ssl.runs._training._deadline import Deadline
from keras_ssl.runs._training._preparing import needs_labels
from keras_ssl.zoo.internal import TrainedModel

_PIXELS = ("image", "positive")


class TrainingSetup:
    """A whole encoder. It is made outside any strategy, and its own networks are in float32.

    Making one passes no image through a network, so a wrong recipe or split is refused quickly.

    Attributes:
        dataset: All the images, of which the run learns from `training`.
        trained: Those of them that its steps see, and `holdout` the others, which watch it.
        observer: A method like the trained one, to copy weights into.
        encoder: The observer's encoder, for what `inputs` returns.
        model: The same weights, for the user's images.
        initial_weights: Those of `encoder` before training.
        split: The labelled images that score it at the end, if any do.
    """

    tap = "backbone"

    def __init__(
        self,
        recipe: Recipe,
        dataset: Dataset,
        training: Dataset,
        teacher: TrainedModel | None,
        report: stages.Report,
        deadline: Deadline | None = None,
    ) -> None:
        self.recipe, self.dataset, self.training = recipe, dataset, training
        self.teacher, self.report, self.deadline = teacher, report, deadline
        self.trained, self.holdout = (
            training.take(x) for x in (~training.is_test, training.is_test)
        )
        self._whole = assembly.create(recipe, dataset.preprocessing.shape)
        if "frozen" in recipe.backbone:
            # Whoever trains the saved encoder further expects all of it to move.
            for layer in graphs.walk(self._whole.backbone):
                layer.trainable = True
        self.observer = self._observer()
        if needs_labels(recipe):
            self.observer._check_labels(training.labels)
        how, backbone = dataset.preprocessing, self._whole.backbone
        if how.pixel_range is not None:
            (low, high), images = how.pixel_range, keras.Input(how.shape, name="images")
            spread = keras.layers.Rescaling(255 / (high - low), -low * 255 / (high - low))(images)
            backbone = keras.Model(images, backbone(spread))
        units = _teaching.AXES if recipe.teach_maps else 0
        network = assemble_encoder(backbone, self.observer.projectors, how.shape, units)
        own_range, self._inherited = trained_backbone.start_of(recipe.backbone)
        how = how.replace(pixel_range=how.pixel_range or own_range)
        name = recipe.backbone.get("source", "the encoder")
        self.model = TrainedModel(name, network, how, functools.cache(self._provenance))
        self.encoder = network if self.observer is self._whole else self.observer.encoder
        self.initial_weights = self.encoder.get_weights()
        is_scored = recipe.evaluate and has_classes(dataset)
        self.split = split_for_testing(dataset, self.model.provenance()) if is_scored else None

    def _observer(self) -> models.Method:
        return self._whole

    def _provenance(self) -> Provenance:
        is_learned = (self.training.labels >= 0) | (self.teacher is not None)
        own = Provenance.of(self.training.take(is_learned), self.training.take(~is_learned))
        found = own | self._inherited
        return found | self.teacher.provenance() if self.teacher else found

    @functools.cached_property
    def for_method(self) -> dict[str, Any]:
        """The teacher, which may take minutes."""
        if self.teacher is None:
            return {}
        if self.recipe.method["live"]:
            return {"teacher": _teaching.live(self.teacher, self.training.preprocessing)}
        notes.tell(
            "The teacher sees each image once, and its features are kept. If you stop it, the same "
            "command goes on from there."
        )
        # The labelled images too, so that the whole pass is over before the rest is planned.
        is_tested = np.isin(self.dataset.keys, self.split.dataset.keys if self.split else ())
        report = self.deadline.guarding(self.report) if self.deadline else self.report
        found, is_wanted = {}, self._is_learned | is_tested
        if self.recipe.teach_maps:
            found = _teaching.with_maps(self.teacher, self.trained, report)
            is_wanted &= is_tested | ~np.isin(self.dataset.keys, self.trained.keys)
        if is_wanted.any():
            _teaching.features(self.teacher, self.dataset.take(is_wanted), report)
        return found or {"teacher": _teaching.features(self.teacher, self.trained, None)}

    def guide(self) -> _teaching.Guide | None:
        if self.teacher is None:
            return None
        return _teaching.guide(self.teacher, self.dataset.take(self._is_learned))

    @functools.cached_property
    def _is_learned(self) -> np.ndarray:
        """Of `dataset`, whose rows still have the labels that `training` hides."""
        return np.isin(self.dataset.keys, self.training.keys)

    def source(self) -> BatchSource:
        rows, spread = self._rows(_pixels.to_crop(self.trained)), self.dataset.preprocessing.spread
        return Mapped(
            rows, lambda batch: {k: spread(x) if k in _PIXELS else x for k, x in batch.items()}
        )

    def _rows(self, own: Mapping[str, Images]) -> Rows:
        columns = {**own, **{k: x for k, x in self.for_method.items() if isinstance(x, np.ndarray)}}
        columns |= {"label": self.trained.labels} if needs_labels(self.recipe) else {}
        if self.recipe.positives_column is not None:
            groups = _training_set.positives(self.trained)
            return WithPositives(columns, self.recipe.batch_size, groups)
        return Rows(columns, self.recipe.batch_size)

    def method(self) -> models.Method:
        return assembly.compiled(self.recipe, self.dataset.preprocessing.shape, **self.for_method)

    def inputs(self, dataset: Dataset) -> Images:
        return dataset.images

    @property
    def views(self) -> np.ndarray | None:
        """Views that are made already."""
        return None


class FrozenSetup(TrainingSetup):
    """A head on a frozen backbone, whose features are computed once and kept in the cache."""

    tap = "projection"

    def _observer(self) -> models.Method:
        if not any(head.trainable_weights for head in self._whole.projectors):
            raise ValueError(
                "With a frozen backbone only the head trains. Choose one with weights."
            )
        if self.recipe.frozen_views < 2 and self._whole.num_views > 1:
            raise ValueError(
                f"{self.recipe.method['type']} compares views of an image, so `frozen_views` must "
                f"be at least 2. Received {self.recipe.frozen_views}."
            )
        self._shape = self._whole.encoder.output["backbone"].shape[1:]
        return assembly.create(self.recipe, self._shape, backbone=_identity)

    def source(self) -> BatchSource:
        return self._rows({"image": self.views})

    def method(self) -> models.Method:
        return assembly.compiled(self.recipe, self._shape, _identity, **self.for_method)

    def inputs(self, dataset: Dataset) -> np.ndarray:
        return self.model.embed(dataset, ["backbone"], self.report, keep=True)["backbone"]

    @functools.cached_property
    def views(self) -> np.ndarray:
        """(images, views, features)."""
        recipe, count, how = self.recipe, self.recipe.frozen_views, self.trained.preprocessing
        if not count:
            # The images themselves, whose features scoring needs anyway.
            return self.inputs(self.trained)[:, None]
        augmenters = (list(self._whole.augmenters) * count)[:count]
        columns, encoder = _pixels.to_crop(self.trained), self._whole.encoder
        trunk = keras.Model(encoder.input, encoder.output["backbone"])

        def compute(rows: np.ndarray) -> np.ndarray:
            seeds = draws.fold(recipe.seed, rows.astype("int32"))
            aspects = columns["aspect"][rows] if "aspect" in columns else None
            batch = how.spread(columns["image"][rows]).astype("float32")
            views = map(arrays.as_array, augment(batch, augmenters, seeds, aspects))
            return np.stack([run_encoder(trunk, view)["backbone"] for view in views], axis=1)

        made = recipe.seed, recipe.augmenter, recipe.pixel_range, columns["image"].shape[1:]
        keys = list(enumerate(self.trained.keys.tolist()))
        name = f"{self.model.name} for {count} views"
        job = Pass(identity_of(trunk, made), keys, (count, *self._shape), compute, name, keep=True)
        with any_size(graphs.walk(trunk)):
            return results(job, columns["image"].shape, stages.counting(self.report, "embedding"))


def _identity(input_shape: Sequence[int]) -> keras.Model:
    return keras.Sequential([keras.Input(tuple(input_shape)), keras.layers.Identity()])
