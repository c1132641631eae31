"""The base class of all methods: their parts, their hooks, and the two halves of a step."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, Self, TypeAlias, TypeVar

import keras
from keras import ops

from keras_ssl._backend import backend, graphs, replicas
from keras_ssl._base import checks, notes
from keras_ssl._maths import Taps, Tensor, draws, rows
from keras_ssl.backbones.internal import pretraining
from keras_ssl.layers import Augmenter, Projector
from keras_ssl.layers.internal import with_short_side
from keras_ssl.models import _augmenters, _encoder
from keras_ssl.models._step import _terms, _views
from keras_ssl.models._step._passes import Outcome
from keras_ssl.models._step._trainer import Trainer
from keras_ssl.regularizers import Regularizer
from keras_ssl.regularizers.internal import USUAL_LDREG_WEIGHT

Layers: TypeAlias = keras.Layer | Sequence[keras.Layer]

_View = TypeVar("_View")

# Independent streams of random draws.
_VIEWS, _LAYERS, _HOOKS, _SHARED = range(4)


class Method(Trainer):
    """A way to train an encoder. Subclass it to write your own.

    A step augments the batch, calls `forward`, gathers the outputs from all devices, adds the
    regularizers to `objective`, applies the gradient and calls `after_step`. These three hooks
    are all that a subclass supplies, and they know nothing of devices or micro-batches. Extra
    parts, such as a predictor, a `Teacher` or a `Queue`, are made in `build`.

    Of a backbone's several outputs, it takes the one named `backbone`, `features`, `pooled_output`
    or `pooler_output`, or else the last.

    Args:
        backbone: Any Keras model of (batch, height, width, channels). Feature maps and tokens are
            averaged. Unless it holds a `Rescaling` or `Normalization` layer, it is given
            `pixels / 64 - 2`. Take pretrained ones from `kssl.backbones.pretrained`. A model of
            (batch, features) trains on stored features, which by default are not changed.
        projector: A head, or a list of heads to stack. `None` is the method's default.
        regularizers: A list of `kssl.regularizers.Regularizer`.
        augmenter: Any Keras layer, or a list of them to apply one after another. `None` is the
            method's default. Each `kssl.layers.Augmenter` is a whole recipe, so a list of only
            those stands for `views`.
        views: In place of `augmenter`: a layer for each view, such as `Augmenter.multi_crop` gives.
        seed: Fixes the order of array data and every draw in a step. `None` follows
            `keras.utils.set_random_seed`.
        pretrained: Whether the backbone's weights are worth keeping. If so, the default optimizer
            is gentle and the default views keep their size. `None` is true if the backbone holds
            a network of `kssl.backbones.pretrained` or `kssl.zoo.load`, and also, with a warning,
            if its weights show that it has been trained.

    Attributes:
        encoder: The `keras.Model` from images on the 0-255 scale to a dict of taps.

    Example:

    >>> class Align(kssl.models.Method):
    ...     def objective(self, outputs, labels):
    ...         z1, z2 = (view["projection"] for view in outputs)
    ...         return {"distance": keras.ops.mean((z1 - z2) ** 2)}
    >>> model = Align(backbone, regularizers=[kssl.regularizers.VarianceCovariance(1.0)])
    >>> model.compile()
    >>> sorted(model.fit(images, verbose=0).history)
    ['distance', 'loss', 'variance_covariance']
    """

    # The fewest views that the objective takes, and how many a single augmenter makes.
    num_views = 2
    _ldreg_weight = USUAL_LDREG_WEIGHT

    def __init__(
        self,
        backbone: keras.Model,
        projector: Layers | None = None,
        regularizers: Sequence[Regularizer] = (),
        augmenter: Layers | None = None,
        *,
        views: Sequence[keras.Layer] | None = None,
        seed: int | None = None,
        pretrained: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, **kwargs)
        (self.backbone,) = _listed("backbone", [backbone], keras.Layer)
        # The step synchronizes them itself.
        replicas.set_synchronized(graphs.walk(backbone), False)
        if pretrained is None and pretraining.is_declared(backbone):
            pretrained = True
        self._must_tell_of_guess = pretrained is None and pretraining.shows_training(backbone)
        pretrained = self._must_tell_of_guess if pretrained is None else pretrained
        self.pretrained = checks.flag("pretrained", pretrained)
        projector = self.default_projector() if projector is None else projector
        self.projectors = _listed("projector", projector, keras.Layer) or [Projector(())]
        self.regularizers = [
            each._fitted_to(self) for each in _listed("regularizers", regularizers, Regularizer)
        ]
        if views is not None and augmenter is not None:
            raise ValueError("Give either `augmenter` or `views`. Received both.")
        given = augmenter if views is None else _augmenters.PerView(views)
        listed = [] if given is None else _listed("augmenter", given, keras.Layer)
        self.augmenters: list[keras.Layer] = _augmenters.per_view(listed, given)
        if given is not None and len(self.augmenters) != 1:
            self._check_views(len(self.augmenters) - _views.count_local(self.augmenters))
        elif _views.count_local(self.augmenters):
            self._check_views(0)
        self._encoder: keras.Model | None = None
        for regularizer in self.regularizers:
            for tap in regularizer.required_taps:
                checks.choice(f"tap for {regularizer.name}", tap, self._tap_names())
        if (shape := _encoder.declared_shape(backbone)) is not None:
            self._assemble(shape)

    @classmethod
    def default_projector(cls) -> keras.Layer:
        """The head for `projector=None`."""
        return Projector()

    @classmethod
    def default_augmenter(cls, shape: Sequence[int]) -> Augmenter:
        """The augmenter for images of this shape. Smaller views learn more in the same time."""
        return Augmenter(size=with_short_side(shape, max(20, min(shape[:2]) * 5 // 32 * 4)))

    @classmethod
    def _starting_augmenter(cls, shape: Sequence[int], is_pretrained: bool) -> Augmenter:
        return _augmenters.starting(cls.default_augmenter(shape), shape, is_pretrained)

    def _starts_pretrained(self) -> bool:
        """For choosing a default."""
        if self._must_tell_of_guess:
            self._must_tell_of_guess = False
            notes.warn(
                "The backbone's weights show that it has been trained, so it gets the defaults "
                "that keep what it knows: AdamW at 1e-4, and views at full size. Pass "
                "`pretrained=True` to confirm this, or `pretrained=False` for the usual defaults."
            )
        return self.pretrained

    def forward(self, views: Sequence[Tensor], training: bool) -> list[Taps]:
        """Hook: one dict per view, of tensors with a row per image. By default, the taps."""
        return _views.together(lambda images: self.encoder(images, training=training), views)

    def objective(self, outputs: Sequence[Taps], labels: Tensor | None) -> dict[str, Tensor]:
        """Hook: the terms of the loss by name, from the global batch in float32.

        By default, the compiled loss between the projections of each pair of views, unless both
        are local.
        """
        if self.loss is None:
            raise ValueError(f"Compile {type(self).__name__} with a loss, or define `objective`.")
        return self._between_projections(outputs)

    def after_step(self, outputs: Sequence[Taps]) -> None:
        """Hook: updates state that no gradient moves, such as a teacher or a queue."""

    @property
    def encoder(self) -> keras.Model:
        if self._encoder is None:
            raise AttributeError(
                "The backbone names no image size, so the encoder does not exist yet. "
                "Call `fit`, or `build((None, height, width, channels))`."
            )
        return self._encoder

    def _tap_names(self) -> list[str]:
        return _encoder.tap_names(self.projectors)

    def _image_shape(self) -> tuple[int, ...] | None:
        return None if self._encoder is None else self._encoder.input_shape[1:]

    def _takes_features(self) -> bool:
        return _encoder.are_features(self._image_shape())

    def _check_features(self, batch: dict[str, Tensor]) -> None:
        shape, width = tuple(batch["image"].shape), self.encoder.input_shape[-1]
        if len(shape) not in (2, 3) or shape[-1] != width:
            raise ValueError(
                f"The backbone takes features: (rows, {width}), or (rows, views, {width}). "
                f"Received shape {shape}."
            )
        are_same = all(type(each) is keras.layers.Identity for each in self.augmenters)
        if len(shape) == 2 and self.num_views > 1 and are_same and "positive" not in batch:
            raise ValueError(
                f"{type(self).__name__} compares views, and a row of features is only one. Give "
                f"(rows, views, {width}), or an `augmenter` such as `keras.layers.Dropout`."
            )

    def _assemble(self, shape: Sequence[int]) -> None:
        encoder = _encoder.assemble_encoder(self.backbone, self.projectors, shape)
        if _encoder.are_features(shape):
            self.augmenters = _augmenters.for_features(self.augmenters)
        else:
            augmenters = list(self.augmenters) or [
                self._starting_augmenter(shape, self._starts_pretrained())
            ]
            self.augmenters = _augmenters.fitted(augmenters, encoder, not self.augmenters)
        self._encoder = encoder

    def build(self, input_shape: Sequence[int]) -> None:
        if self._encoder is None:
            self._assemble(tuple(input_shape[1:] if len(input_shape) == 2 else input_shape[-3:]))
        for augmenter in self.augmenters:
            augmenter(keras.KerasTensor(self.encoder.input_shape), training=True)

    def call(self, images: Tensor, training: bool | None = None) -> Taps:
        """The encoder's taps. Nothing is augmented."""
        if len(images.shape) <= len(self.encoder.input_shape):
            return self.encoder(images, training=training)
        taps = self.encoder(ops.reshape(images, (-1, *images.shape[2:])), training=training)
        return {name: _views.unmerge(value, images.shape[1]) for name, value in taps.items()}

    def run_progress(self) -> Tensor:
        """For hooks: the share of the call of `fit`, or of the run, that is done. From 0 to 1."""
        return self._clock.progress()

    def step_seed(self) -> Tensor:
        """For hooks: an int32 seed that is new at each step, and the same on all replicas."""
        return self._clock.step_seed(_SHARED)

    def image_seeds(self, images: Tensor) -> Tensor:
        """For `forward`: an int32 seed per image and step, however the batch is divided."""
        return _views.image_seeds(self._clock.step_seed(_HOOKS), images)

    def global_views(self, views: Sequence[_View]) -> Sequence[_View]:
        """For hooks: these views, or their outputs, without the local ones, which come last."""
        count = len(views) - _views.count_local(self.augmenters)
        # Views that came ready-made may be fewer than the augmenters.
        return views[: max(count, self.num_views)]

    def _between_projections(self, outputs: Sequence[Taps], *args: Tensor) -> _terms.Terms:
        projections = [view["projection"] for view in outputs]
        return _terms.between(self.loss, projections, len(self.global_views(outputs)), *args)

    def _across_views(
        self, outputs: Sequence[Taps], online: str, target: str, *args: Tensor
    ) -> _terms.Terms:
        targets = [view[target] for view in self.global_views(outputs)]
        return _terms.across(self.loss, [view[online] for view in outputs], targets, *args)

    def _limit_of(self, tap: str) -> str | None:
        """Why a tap cannot take all values, if the head limits it."""
        return _encoder.limit_of(tap, self.projectors)

    def _reseed(self, part: Tensor | None = None) -> None:
        if any(map(_views.is_random_state, self.variables)):
            seed = self._clock.step_seed(_LAYERS)
            _views.reseed(self, seed if part is None else draws.fold(seed, part))

    @contextlib.contextmanager
    def _running(self, synchronized: bool) -> Iterator[None]:
        layers = graphs.walk(self)
        with _encoder.any_size(layers), backend.running(layers, synchronized):
            yield

    def _all_augmenters(self) -> list[keras.Layer]:
        return list(self.augmenters) * (self.num_views if len(self.augmenters) == 1 else 1)

    def _views_of(
        self,
        image: Tensor,
        aspect: Tensor | None = None,
        positive: Tensor | None = None,
        positive_aspect: Tensor | None = None,
    ) -> list[Tensor]:
        """Takes those columns of a batch. With a positive, every second view is of that."""
        sources = [(image, aspect), *([] if positive is None else [(positive, positive_aspect)])]
        views = _views.views_of(sources, self._all_augmenters(), self._seed_of_views())
        self._check_views(len(views))
        return views

    def _seed_of_views(self) -> Tensor:
        return self._clock.step_seed(_VIEWS)

    def _embed(self, views: Sequence[Tensor], training: bool) -> dict[str, Any]:
        """All that the loss needs of some images, in float32 and with a row per image."""
        outputs = [
            {name: rows.widen(view[name]) for name in sorted(view)}
            for view in self.forward(views, training)
        ]
        if not (layer_losses := self.encoder.losses):
            return {"outputs": outputs}
        total = sum(ops.sum(rows.widen(x)) for x in layer_losses)
        return {"outputs": outputs, "layer_losses": total * ops.ones(ops.shape(views[0])[:1])}

    def _completed(self, outputs: list[Taps], training: bool) -> list[Taps]:
        """Adds what `forward` left until all micro-batches were together."""
        return outputs

    def _loss_of(
        self, embedded: dict[str, Any], batch: dict[str, Tensor], training: bool
    ) -> Outcome:
        """From the embedded rows of all replicas, and this replica's batch."""
        outputs = self._completed(embedded["outputs"], training)
        terms = dict(self.objective(outputs, self._global_labels(batch.get("label"))))
        penalties = [(each.name, self._penalty(each, outputs)) for each in self.regularizers]
        if "layer_losses" in embedded:
            penalties.append(("layer_losses", ops.mean(embedded["layer_losses"])))
        for name, value in penalties:
            taken = sum(other == name or other.startswith(f"{name}_") for other in terms)
            terms[f"{name}_{taken + 1}" if name in terms else name] = value
        return Outcome({**terms, "loss": sum(terms.values())}, outputs)

    def _global_labels(self, labels: Tensor | None) -> Tensor | None:
        if not self.needs_labels:
            return None
        labels = ops.cast(labels, "float32")
        if len(labels.shape) == 2:
            labels = labels[:, 0] if labels.shape[1] == 1 else ops.argmax(labels, axis=1)
        return ops.cast(backend.gather(ops.cast(labels, "float32")), "int32")

    def _penalty(self, regularizer: Regularizer, outputs: Sequence[Taps]) -> Tensor:
        started = self._clock.epoch() >= regularizer.start_epoch
        views = outputs if regularizer._reads_local_views else self.global_views(outputs)
        return regularizer(views) * ops.cast(started, "float32")

    def _check_views(self, count: int) -> None:
        if count < self.num_views:
            raise ValueError(
                f"{type(self).__name__} needs at least {self.num_views} views of each image. "
                f"Received {count}."
            )

    def get_config(self) -> dict[str, Any]:
        parts = {
            "backbone": self.backbone,
            "projector": list(self.projectors),
            "regularizers": list(self.regularizers),
            "augmenter": list(self.augmenters) or None,
        }
        own = {"name": self.name, "dtype": self.dtype_policy.name, "seed": self.seed}
        return {**own, "pretrained": self.pretrained, **keras.saving.serialize_keras_object(parts)}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        arguments = keras.saving.deserialize_keras_object(config, custom_objects)
        if arguments.get("augmenter"):
            arguments["augmenter"] = _augmenters.PerView(arguments["augmenter"])
        was_pretrained = arguments.pop("pretrained", None)
        if was_pretrained is None:
            # Format 1 told it by the backbone's name.
            was_pretrained = getattr(arguments.get("backbone"), "name", "") == "pretrained_backbone"
        # Not as an argument, which a subclass may not take.
        model = cls(**arguments)
        model.pretrained, model._must_tell_of_guess = was_pretrained, False
        return model


def _listed(name: str, value: Any, kind: type) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value]
    for each in values:
        if not isinstance(each, kind):
            raise ValueError(f"`{name}` takes {kind.__name__} objects. Received: {each!r}")
    return values
