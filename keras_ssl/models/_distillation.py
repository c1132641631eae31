"""Distillation from a frozen teacher."""

import itertools
import types
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_ssl import layers, losses
from keras_ssl._backend import backend
from keras_ssl._base import checks, notes
from keras_ssl._maths import Taps, Tensor, draws, rows
from keras_ssl.backbones.internal import with_feature_map
from keras_ssl.data.internal import Images
from keras_ssl.layers.internal import resized, with_short_side
from keras_ssl.losses.internal import token_divergence
from keras_ssl.models import _encoder, _map_loss
from keras_ssl.models._frozen_teacher import FrozenTeacher, stored_features
from keras_ssl.models._method import Layers, Method
from keras_ssl.models._step import _terms, _views
from keras_ssl.models._step._passes import Outcome
from keras_ssl.optimizers import Muon
from keras_ssl.regularizers import Regularizer


@keras.saving.register_keras_serializable("keras_ssl")
class Distillation(Method):
    """Teaches a small network the features of a frozen teacher. It needs no labels.

    The loss is minus the cosine between the student's projection and the teacher's features, from
    which their mean over the batch is taken. A linear layer, which is no part of the encoder, leads
    from the projection to the teacher's width, unless a plain `Projector` ends in that width.

    The teacher is never changed. It is in no checkpoint and no export.

    `patches` is minus the cosine at each place between the teacher's map and a linear function of
    the student's last three stages. For `tokens`, each place's cosines to all places go through a
    softmax at a temperature of 0.07, and the term is the mean KL divergence from the teacher's to
    the student's.

    Args:
        teacher: A model that could be a backbone, or an encoder such as `kssl.zoo.load` gives.
            Images are brought to its size. Or its features: an array with a row for each image
            that `fit` will be given.
        teacher_maps: An array of (images, height, width, channels), with the teacher's centred
            features of each whole image. The term `patches` then teaches them to the student's
            feature maps, for dense tasks. Local views get that term alone. The encoder keeps the
            small decoder that predicts them, and gains the tap `mean_patch`.
        live: If false, the teacher sees each whole image, and for arrays only once in a call of
            `fit`. If true, it sees every view that the student sees, which costs far more.
        token_weight: The weight of the term `tokens`, which only a live teacher gives. It asks the
            places of the student's feature map to resemble each other as the teacher's do, as in
            lightly-train. The other arguments are those of `Method`.

    Example:

    >>> teacher = kssl.backbones.ConvNet((16, 16, 3), filters=8, strides=2, units=0)
    >>> model = kssl.models.Distillation(backbone, teacher=teacher, live=True)
    >>> model.compile()
    >>> sorted(model.fit(images, verbose=0).history)
    ['loss', 'negative_cosine', 'tokens']
    """

    loss_arguments = ("p", "z")
    num_views = 1

    def __init__(
        self,
        backbone: keras.Model,
        projector: Layers | None = None,
        regularizers: Sequence[Regularizer] = (),
        augmenter: Layers | None = None,
        teacher: Any = None,
        *,
        teacher_maps: Any = None,
        live: bool = False,
        token_weight: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(backbone, projector, regularizers, augmenter, **kwargs)
        self.live = checks.flag("live", live or False)
        self.token_weight = checks.number("token_weight", token_weight)
        self._width: int | None = None
        self._map_width: int | None = None
        # Keras saves whatever an attribute holds, but does not look into a namespace.
        self._unsaved = types.SimpleNamespace(network=None, stored=None, maps=None, student=None)
        if teacher is not None:
            self.set_teacher(teacher, teacher_maps)

    @classmethod
    def default_projector(cls) -> keras.Layer:
        return layers.Projector((384,))

    @classmethod
    def default_augmenter(cls, shape: Sequence[int]) -> layers.Augmenter:
        """A stored feature is of the whole image, so a view must still show most of it."""
        return layers.Augmenter(
            size=with_short_side(shape, max(24, min(shape[:2]) // 5 * 4)),
            crop_area=(0.3, 1.0),
            jitter_probability=0.3,
            grayscale_probability=0,
        )

    @classmethod
    def default_optimizer(cls) -> keras.optimizers.Optimizer:
        return Muon(0.04)

    @classmethod
    def default_loss(cls) -> keras.losses.Loss:
        return losses.NegativeCosine()

    def set_teacher(self, teacher: Any, teacher_maps: Any = None) -> None:
        """Takes what the constructor does. A loaded model needs it to train again."""
        network = stored = None
        if isinstance(teacher, keras.Layer):
            with backend.scope(self):
                network = FrozenTeacher(teacher, self.dtype_policy)
            width = network.width
        else:
            stored = stored_features(teacher)
            width = stored.shape[1]
        if self.live and network is None:
            raise ValueError("A live teacher must be a model. Received features: set live=False.")
        if self.built and width != self._width:
            raise ValueError(
                f"This student learns {self._width} features, and the teacher gives {width}. Give "
                "the teacher that it had, or put its backbone into a new Distillation."
            )
        maps = None if teacher_maps is None else stored_features(teacher_maps, "teacher_maps", 4)
        if maps is not None:
            if self.live or (self.built and maps.shape[3] != self._map_width):
                raise ValueError(
                    "`teacher_maps` need a teacher that is not live, and a student that was made "
                    "with maps of as many channels."
                )
            self._map_width = maps.shape[3]
        self._width = width
        vars(self._unsaved).update(network=network, stored=stored, maps=maps)
        self.train_function = self.test_function = self.predict_function = None

    @property
    def variables(self) -> list[keras.Variable]:
        """With the teacher's, which JAX would otherwise compile into the step as constants."""
        network = self._unsaved.network
        return [*super().variables, *([] if network is None else network.variables)]

    def build(self, input_shape: Sequence[int]) -> None:
        if self._width is None:
            raise ValueError("Distillation needs a `teacher`: a model, or its features.")
        super().build(input_shape)
        width = self.encoder.output["projection"].shape[-1]
        is_ready = width == self._width and type(self.projectors[-1]) is layers.Projector
        self.adapter = layers.Projector(() if is_ready else (self._width,), dtype=self.dtype_policy)
        self.adapter.build((None, width))
        if self.live and self.token_weight:
            self._build_tokens()
        if self._map_width:
            if any(type(x) is not layers.Augmenter for x in self.augmenters):
                raise ValueError("`teacher_maps` are cut as views are, so give `Augmenter`s only.")
            parts = self.backbone, self.projectors, self.encoder.input_shape[1:]
            self._encoder = _encoder.assemble_encoder(*parts, self._map_width)
            self._unsaved.student = _map_loss.with_levels(self.encoder)

    def _build_tokens(self) -> None:
        try:
            student = with_feature_map(self.encoder)
            if self._unsaved.network is not None:
                self._unsaved.network.open_feature_map()
        except ValueError as error:
            notes.warn(f"The term `tokens` is left out. {error}")
            self.token_weight = 0.0
            return
        self._unsaved.student = student
        self.token_adapter = keras.layers.Dense(self._width, dtype=self.dtype_policy)
        self.token_adapter.build((None, student.output["feature_map"].shape[-1]))

    def _views_of(  # type: ignore[override]
        self, image: Tensor, teacher_maps: Tensor | None = None, **columns: Tensor
    ) -> list[Tensor]:
        """After the views comes the part of the teacher's map that each shows."""
        views, aspects = super()._views_of(image, **columns), columns.get("aspect")
        if teacher_maps is None:
            return views
        if len(image.shape) != 4 or "positive" in columns:
            raise ValueError(
                "With `teacher_maps`, the method must make each view of its own image."
            )
        seeds, source = _views.image_seeds(self._seed_of_views(), image), tuple(image.shape[1:3])
        return views + [
            each._cut_alike(teacher_maps, source, draws.fold(seeds, i), aspects, _map_loss.STRIDE)
            for i, each in enumerate(self._all_augmenters())
        ]

    def _with_maps(self, views: Sequence[Tensor], training: bool) -> list[Taps]:
        outputs, count = [], len(self._all_augmenters())
        # Without maps, as in `evaluate`, the term is 0.
        for view, targets in itertools.zip_longest(views[:count], views[count:]):
            levels = (taps := self._student(view, training)).pop("levels")
            taps["prediction"] = self.adapter(taps["projection"])
            outputs.append(
                taps | ({} if targets is None else {"patches": _map_loss.map_loss(levels, targets)})
            )
        return outputs

    def forward(self, views: Sequence[Tensor], training: bool) -> list[Taps]:
        if self._map_width:
            return self._with_maps(views, training)

        def network(images: Tensor) -> Taps:
            taps = self._student(images, training)
            grid = taps.pop("feature_map", None)
            taps["prediction"] = self.adapter(taps["projection"])
            if not self.live or self._unsaved.network is None:
                return taps
            if grid is None:
                return {**taps, "teacher": self._unsaved.network(images)["backbone"]}
            self._unsaved.network.open_feature_map()
            taught = self._unsaved.network(images)
            tokens = resized(rows.widen(self.token_adapter(grid)), taught["feature_map"].shape[1:3])
            divergence = token_divergence(tokens, taught["feature_map"])
            return {**taps, "teacher": taught["backbone"], "tokens": divergence}

        return _views.together(network, views)

    def _student(self, images: Tensor, training: bool) -> Taps:
        if self._unsaved.student is None:
            return dict(self.encoder(images, training=training))
        taps = self._unsaved.student(images, training=training)
        return {**taps, **_encoder.run_heads(self.projectors, taps["backbone"], training=training)}

    def _loss_of(
        self, embedded: dict[str, Any], batch: dict[str, Tensor], training: bool
    ) -> Outcome:
        outputs = embedded["outputs"]
        if "teacher" not in outputs[0]:
            features = backend.gather(rows.widen(self._whole_image_features(batch)))
            outputs = [{**view, "teacher": features} for view in outputs]
        return super()._loss_of({**embedded, "outputs": outputs}, batch, training)

    def _whole_image_features(self, batch: dict[str, Tensor]) -> Tensor:
        if "teacher" in batch:
            return batch["teacher"]
        if self._unsaved.network is None:
            raise ValueError(
                "The teacher's features are stored for an array of training images alone. For a "
                "data set, for validation or for `evaluate`, give a model as the teacher."
            )
        return self._unsaved.network(batch["image"])["backbone"]

    def objective(self, outputs: Sequence[Taps], labels: Tensor | None) -> dict[str, Tensor]:
        def terms(view: Taps) -> dict[str, Tensor]:
            # What all images share would otherwise be most of what there is to learn.
            target = view["teacher"] - ops.mean(view["teacher"], axis=0)
            found = _terms.loss_terms(self.loss, view["prediction"], target)
            if self.live and self._unsaved.student is not None:
                found["tokens"] = self.token_weight * ops.mean(view.get("tokens", 0.0))
            return found

        if not self._map_width:
            return _terms.mean(map(terms, outputs))
        patches = sum(ops.mean(view.get("patches", 0.0)) for view in outputs) / len(outputs)
        return {**_terms.mean(map(terms, self.global_views(outputs))), "patches": patches}

    def _columns(self, images: Images) -> dict[str, Images]:
        self._require_teacher()
        if self.live:
            return {}
        stored, maps = self._unsaved.stored, self._unsaved.maps
        for given in (x for x in (stored, maps) if x is not None and len(x) != len(images)):
            raise ValueError(
                f"The teacher has features for {len(given):,} images, and there are "
                f"{len(images):,} to train on. Give one row for each, in the same order."
            )
        features = self._unsaved.network.features(images) if stored is None else stored
        return {"teacher": features, "teacher_maps": maps}

    def _rehearsal_batch(self) -> dict[str, Tensor]:
        features = np.eye(2, self._width or 1, dtype="float32")
        return {**super()._rehearsal_batch(), "teacher": ops.convert_to_tensor(features)}

    def _prepare_for(self, batch: dict[str, Any]) -> None:
        self._require_teacher()
        super()._prepare_for(batch)

    def _require_teacher(self) -> None:
        if self._unsaved.network is None and self._unsaved.stored is None:
            raise ValueError(
                "Distillation has no teacher, and a file holds none. Call `set_teacher` first."
            )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "live": self.live, "token_weight": self.token_weight}

    def get_build_config(self) -> dict[str, Any] | None:
        widths = {"width": self._width, "map_width": self._map_width}
        return {"input_shape": self.encoder.input_shape, **widths} if self.built else None

    def build_from_config(self, config: dict[str, Any]) -> None:
        self._width, self._map_width = config["width"], config.get("map_width")
        self.build(tuple(config["input_shape"]))
