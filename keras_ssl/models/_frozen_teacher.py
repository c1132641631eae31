"""What a student learns from: a trained network, or the features that it gave."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_ssl._backend import backend, graphs
from keras_ssl._maths import Taps, Tensor, arrays, rows
from keras_ssl.backbones.internal import with_feature_map
from keras_ssl.data.internal import Images
from keras_ssl.layers import Projector
from keras_ssl.layers.internal import resized
from keras_ssl.models import _encoder
from keras_ssl.models._teacher import Teacher

_BATCH_SIZE = 32


class FrozenTeacher(keras.Model):
    """A copy of any backbone or encoder, for images of any size, grey or colour."""

    def __init__(self, model: keras.Model, policy: keras.DTypePolicy) -> None:
        super().__init__(dtype="float32")
        model = getattr(model, "encoder", model)
        if isinstance(model, keras.Function) and isinstance(model.output, dict):
            model = keras.Model(model.input, model.output["backbone"])
        takes_features = _encoder.are_features(_encoder.declared_shape(model))
        if takes_features or getattr(model, "input_shape", None) is None:
            raise ValueError(
                "The teacher must say which images it takes. Call it on a `keras.Input`, and give "
                "`keras.Model(images, features)`."
            )
        self.shape = model.input_shape[1:]
        copy = Teacher(model).network
        graphs.set_precision(copy, policy.name)
        self.network = _encoder.assemble_encoder(copy, [Projector(())], self.shape)
        self.width = self.network.output["backbone"].shape[-1]
        self.built = True

    def open_feature_map(self) -> None:
        """From now on, it gives `feature_map` too."""
        if "feature_map" not in self.network.output:
            self.network = with_feature_map(self.network)

    def call(self, images: Tensor) -> Taps:
        """Of an image that comes as several views, it sees the first."""
        images = ops.cast(images[:, 0] if len(images.shape) == 5 else images, "float32")
        found, wanted = images.shape[-1], self.shape[2]
        if found != wanted and {found, wanted} != {1, 3}:
            raise ValueError(f"The teacher takes {wanted} channels, and the images have {found}.")
        if None not in self.shape:
            images = resized(images, self.shape[:2])
        if found != wanted:
            images = ops.repeat(ops.mean(images, axis=-1, keepdims=True), wanted, axis=-1)
        taps = self.network(images, training=False)
        return {name: ops.stop_gradient(rows.widen(x)) for name, x in taps.items()}

    def features(self, images: Images) -> np.ndarray:
        # On several replicas, `predict_on_batch` would return each row once per replica.
        run = self.predict_on_batch if backend.replicas(self) == 1 else self
        found = np.empty((len(images), self.width), "float32")
        for start in range(0, len(images), _BATCH_SIZE):
            part = slice(start, start + _BATCH_SIZE)
            found[part] = arrays.as_array(run(np.asarray(images[part], "float32"))["backbone"])
        return found


def stored_features(given: Any, name: str = "teacher", rank: int = 2) -> np.ndarray:
    is_array = isinstance(given, np.ndarray) or ops.is_tensor(given)
    features = arrays.as_array(given) if is_array else np.zeros(())
    if features.ndim != rank or features.dtype.kind not in "fiu":
        received = f"shape {features.shape}" if is_array else repr(given)
        expected = (
            "a Keras model, such as `kssl.zoo.load(name)` gives, or an array of (images, features)"
            if rank == 2
            else "an array of (images, height, width, channels)"
        )
        raise ValueError(f"`{name}` must be {expected}. Received {received}.")
    if not np.isfinite(features.sum(dtype="float64")):
        raise ValueError("The teacher's features hold NaN or infinity. Compute them again.")
    return features.astype("float32", copy=False)
