"""`compile` and `fit` for methods: their defaults and their input."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_ssl._backend import backend, failures, hardware
from keras_ssl._backend.interface import sandbox
from keras_ssl._base import checks
from keras_ssl._maths.arrays import as_array
from keras_ssl.data.internal import BatchSource, Rows, check_scale, subset
from keras_ssl.models._step import _compiling, _feeding, _pacing, _terms, _update
from keras_ssl.models._step._clock import Clock
from keras_ssl.models._step._micro_batches import MicroBatches
from keras_ssl.models._step._passes import WholeBatch
from keras_ssl.models._step._planner import Planner
from keras_ssl.optimizers import Muon

_GUARDS = (keras.callbacks.TerminateOnNaN, _pacing.StopOnNonFinite)


class Trainer(keras.Model):
    """The half of `Method` that faces Keras."""

    # The names of what the objective passes to its loss.
    loss_arguments: Sequence[str] = ("z1", "z2")
    needs_labels = False

    def __init__(self, seed: int | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seed = None if seed is None else checks.integer("seed", seed, 0, 2**31 - 1)
        self._clock = Clock(self.seed)
        self._log = _terms.Log()
        self._passes = WholeBatch()
        self.micro_batch_size: int | None = None
        self._xla_is_optional = False
        self._planner = Planner()

    @classmethod
    def default_loss(cls) -> keras.losses.Loss | None:
        """The loss of a bare `compile()`. `None` if the objective needs none."""
        return None

    @classmethod
    def _starting_loss(cls, head: type) -> keras.losses.Loss | None:
        return cls.default_loss()

    @classmethod
    def default_optimizer(cls) -> keras.optimizers.Optimizer:
        """The optimizer of a bare `compile()`, at its peak learning rate."""
        return Muon()

    @classmethod
    def _starting_optimizer(cls, is_pretrained: bool) -> keras.optimizers.Optimizer:
        # Muon rescales every kernel at its first step, which would undo any pretraining.
        return keras.optimizers.AdamW(1e-4) if is_pretrained else cls.default_optimizer()

    def _starts_pretrained(self) -> bool:
        raise NotImplementedError

    def compile(
        self,
        optimizer: Any = None,
        loss: Any = None,
        *,
        micro_batch_size: int | None = None,
        **kwargs: Any,
    ) -> None:
        """Prepares for training. All arguments are optional.

        Args:
            optimizer: Any Keras optimizer. The default is `kssl.optimizers.Muon`, or AdamW at 1e-4
                for a pretrained backbone. Its learning rate warms up and then falls to 0 over
                each call of `fit`.
            loss: A loss from `kssl.losses`, or any callable with the same arguments.
            micro_batch_size: The most images that a device puts through the network at once. The
                loss and its gradient are still those of the whole batch, for the price of a second
                forward pass. Batch norm sees one micro-batch at a time.
            **kwargs: `jit_compile`, `run_eagerly` and so on, as for any Keras model.
        """
        for name in ("metrics", "weighted_metrics", "loss_weights"):
            if kwargs.get(name):
                raise ValueError(
                    f"`{name}` is not supported. Each term of the loss is logged by itself, and "
                    "`kssl.evaluation` scores the encoder."
                )
        if loss is not None:
            self._check_loss(loss)
        if micro_batch_size is not None:
            micro_batch_size = checks.integer("micro_batch_size", micro_batch_size)
        self.micro_batch_size = micro_batch_size
        self._passes = WholeBatch() if micro_batch_size is None else MicroBatches(micro_batch_size)
        self._xla_is_optional = kwargs.get("jit_compile", "auto") == "auto"
        with backend.scope(self):
            chosen = optimizer or self._starting_optimizer(self._starts_pretrained())
            super().compile(optimizer=chosen, **kwargs)
        self._planner = Planner(chosen.get_config()["learning_rate"] if optimizer is None else None)
        self.loss: Any = self._starting_loss(type(self.projectors[-1])) if loss is None else loss
        self._log = _terms.Log()
        if self._image_shape() is not None:
            self._prepare(self._image_shape())

    def _scores(self, outputs: Sequence[Any], labels: Any) -> dict[str, Any]:
        """What a step logs beside the loss, from the whole batch and this replica's labels."""
        return {}

    def _check_loss(self, loss: Any) -> None:
        if not self.loss_arguments:
            raise ValueError(f"{type(self).__name__} has a fixed loss. Leave `loss` out.")
        _terms.check_arguments(loss, type(self).__name__, self.loss_arguments)

    def _image_shape(self) -> tuple[int, ...] | None:
        raise NotImplementedError

    def _takes_features(self) -> bool:
        raise NotImplementedError

    def _check_features(self, batch: dict[str, Any]) -> None:
        raise NotImplementedError

    def _prepare(self, shape: Sequence[int] | None) -> None:
        """Creates every variable, and finds the names of the terms by a rehearsal."""
        if self._log.means or shape is None:
            return
        with backend.scope(self):
            if not self.built:
                self.build((None, *shape))
            batch = self._rehearsal_batch()
            with sandbox(self):
                terms = WholeBatch().outcome(self, batch).terms
                if backend.replicas(self) > 1:
                    self._check_replicable()
            self._log = _terms.Log(terms)
            if not self.optimizer.built:
                self.optimizer.build(self.trainable_variables)

    def _rehearsal_batch(self) -> dict[str, Any]:
        images = ops.zeros((2, *self.encoder.input_shape[1:]))
        return {"image": images, "label": ops.zeros((2,), "int32")}

    def _check_replicable(self) -> None:
        inner: Any = getattr(self.optimizer, "inner_optimizer", self.optimizer)
        for name, value in (
            ("gradient_accumulation_steps", inner.gradient_accumulation_steps),
            ("steps_per_execution", self.steps_per_execution),
        ):
            if value not in (None, 1):
                raise ValueError(
                    f"Keras cannot use `{name}` on several replicas. "
                    f"Received: {name}={value}. Leave it out."
                )
        # Keras keeps such losses on the layer, where the replicas overwrite each other's.
        penalized = sum(v.regularizer is not None for v in self.encoder.trainable_weights)
        if len(self.encoder.losses) > penalized:
            raise ValueError(
                "The encoder has an `activity_regularizer` or calls `add_loss`, whose gradient "
                "would be wrong on several replicas. Use a `kssl.regularizers.Regularizer`."
            )

    def _prepare_for(self, batch: dict[str, Any]) -> None:
        if not self.compiled:
            raise ValueError("Call `model.compile()` first. It needs no arguments.")
        images = batch["image"]
        if self.needs_labels and batch.get("label") is None:
            raise ValueError(
                f"{type(self).__name__} needs labels. Pass `fit(images, labels)`, or a data set "
                "of (images, labels). Use -1 for an image without one."
            )
        if self._takes_features():
            self._check_features(batch)
            self._prepare(self._image_shape())
            return
        self._prepare(tuple(images.shape[-3:]))
        channels = self.encoder.input_shape[-1]
        if images.shape[-1] != channels:
            raise ValueError(
                f"The backbone takes (height, width, {channels}) images. Received a batch of shape "
                f"{tuple(images.shape)}. Put the channels last, or change `input_shape`."
            )

    def _check_labels(self, labels: np.ndarray) -> None:
        """Refuses labels that the objective cannot use."""

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int | str = "auto",
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        *,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """Trains the model, as `keras.Model.fit` does.

        `x` holds images on the 0-255 scale: an array, the images of `kssl.data.load`, or a
        `tf.data.Dataset`. Labels are optional.
        Input of shape (batch, views, height, width, channels) is taken as augmented
        already, and so is an array of (rows, views, features) for a backbone that takes features.
        `batch_size` is global, and 256 by default. Arrays are cut into full batches, in
        an order that the method's seed fixes; a set smaller than a batch is one batch.

        A `tf.data.Dataset` keeps its own batches, and one of unknown length is read once to count
        them, unless you pass `steps_per_epoch`. A PyTorch `DataLoader` may give its channels first
        and in 0-1. `BackupAndRestore` does not restore the order of the data, so for an exact
        resume use `kssl.runs.train`. The penalties of Keras's own regularizers are logged as
        `layer_losses`.

        Raises:
            FloatingPointError: If a term of the loss is not finite, unless `callbacks` has a
                `keras.callbacks.TerminateOnNaN`.
        """
        if kwargs.get("sample_weight") is not None or kwargs.get("class_weight") is not None:
            raise ValueError("Weights are not supported: each loss is one of the whole batch.")
        hardware.warn_of_unused_gpu()
        if _feeding.is_array(x):
            x, y = _feeding.as_arrays(x, y, self._takes_features())
            if validation_split and validation_data is None:
                cut = int(len(x) * (1 - checks.number("validation_split", validation_split, 0, 1)))
                validation_data = (x[cut:],) if y is None else (x[cut:], y[cut:])
                x, validation_split = subset(x, slice(cut)), 0.0
                y = None if y is None else y[:cut]
            x, y = self._source_of(x, y, batch_size, shuffle), None
        with failures.naming_remedies(), contextlib.ExitStack() as stack:
            if isinstance(x, BatchSource):
                seed, step = int(self._clock.seed.numpy()), int(self._clock.step.numpy())
                self._prepare_for(x.batch(seed, step))
                backend.check_batch_size(x.batch_size)
                length = steps_per_epoch = steps_per_epoch or x.steps_per_epoch
                kwargs.setdefault("validation_batch_size", x.batch_size)
                first = max(step, initial_epoch * length)
                x = stack.enter_context(_feeding.feeding(x, seed, first))
            else:
                x, batch, known = _feeding.open_stream(x, batch_size, steps_per_epoch is None)
                self._prepare_for(_feeding.unpack(batch))
                check_scale(as_array(_feeding.unpack(batch)["image"]), "x")
                length = steps_per_epoch or known or 1
            callbacks = list(callbacks or ())
            self._planner.lay_out(self, callbacks, initial_epoch, epochs, length)
            if not any(isinstance(each, _GUARDS) for each in callbacks):
                callbacks.insert(0, _pacing.StopOnNonFinite())
            return super().fit(
                x,
                y,
                epochs=epochs,
                callbacks=_pacing.Callbacks(callbacks, self, verbose, epochs=epochs, steps=length),
                validation_split=validation_split,
                validation_data=_feeding.for_validation(
                    validation_data, batch_size, self._takes_features()
                ),
                shuffle=shuffle and isinstance(x, keras.utils.PyDataset),
                initial_epoch=initial_epoch,
                steps_per_epoch=steps_per_epoch,
                **kwargs,
            )

    def _source_of(self, x: Any, y: Any, batch_size: int | None, shuffle: bool) -> BatchSource:
        size = _feeding.DEFAULT_BATCH_SIZE if batch_size is None else batch_size
        labels = y if self.needs_labels else None
        if labels is not None:
            self._check_labels(labels)
        return Rows({"image": x, "label": labels, **self._columns(x)}, size, shuffle)

    def _columns(self, images: Any) -> dict[str, Any]:
        """What else the loss needs of each image."""
        return {}

    def evaluate(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        """The loss and its terms on augmented views, with the network in inference mode."""
        if _feeding.is_array(x):
            x, y = _feeding.as_arrays(x, y, self._takes_features())
            self._prepare_for({"image": x, "label": y})
            x = np.asarray(x)
        elif not self._log.means:
            x, first, _ = _feeding.open_stream(x, None, False)
            self._prepare_for(_feeding.unpack(first))
        return super().evaluate(x, y, *args, **kwargs)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        """The encoder's taps. Nothing is augmented."""
        if not self._takes_features():
            check_scale(x, "x")
        return super().predict(x, *args, **kwargs)

    def train_step(self, *args: Any) -> Any:
        return backend.run_train_step(self, functools.partial(_update.train, self), *args)

    def test_step(self, *args: Any) -> Any:
        return backend.run_test_step(self, functools.partial(_update.test, self), *args)

    def make_train_function(self, force: bool = False) -> None:
        if force or self.train_function is None:
            self._make("train_function", super().make_train_function, self.train_step)

    def make_test_function(self, force: bool = False) -> None:
        if force or self.test_function is None:
            self._make("test_function", super().make_test_function, self.test_step)

    def _make(self, name: str, make_stock: Callable[..., None], step: Callable[..., Any]) -> None:
        def stock() -> Callable[..., Any]:
            make_stock(force=True)
            return getattr(self, name)

        function = stock()
        if self.jit_compile and not self.run_eagerly:
            function = backend.compiled_by_shape(self, step) or function
            if self._xla_is_optional:
                function = _compiling.with_fallback(self, function, stock)
        setattr(self, name, function)

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return list(self._log.means.values())

    def _maybe_symbolic_build(self, *args: Any, **kwargs: Any) -> None:
        # Keras would average the first batch over the replicas, which fails on several workers
        # and on uneven shards. `_prepare` has built everything.
        pass

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        if not config:
            return config
        default = {} if self._planner.default_rate is None else {"optimizer": None}
        own = {
            "loss": keras.saving.serialize_keras_object(self.loss),
            "micro_batch_size": self.micro_batch_size,
            # Keras stores what "auto" came to, which need not suit the next machine.
            **({"jit_compile": "auto"} if self._xla_is_optional else {}),
        }
        return {**config, **default, **own}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))
