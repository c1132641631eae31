"""The head that gives each patch a sparse code, and its place in an encoder."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_ssl import activations
from keras_ssl._backend import graphs
from keras_ssl._base import model_file
from keras_ssl._maths import Taps, Tensor, arrays, rows
from keras_ssl.backbones.internal import MEAN_PATCH, PATCHES, with_last_patches
from keras_ssl.layers import NonNegProjector
from keras_ssl.models._encoder import Encoder

CONCEPTS, POOLED_PATCHES = "concepts", "pooled_patches"


@keras.saving.register_keras_serializable("keras_ssl")
class ConceptHead(keras.Layer):
    """From a grid of patches to the mean of their codes, and to their own mean.

    A patch is about `centre + code @ dictionary`. The mean has no part along the columns of
    `nuisance`, of which there are `rank`. That is how the concepts in `removed` are taken away.
    """

    def __init__(
        self, units: int, active: int, removed: Sequence[int] = (), rank: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.units, self.active, self.removed, self.rank = units, active, tuple(removed), rank
        self.projector = NonNegProjector((units,), dtype="float32")

    def build(self, input_shape: Sequence[Any]) -> None:
        width, fixed = input_shape[-1], {"initializer": "zeros", "trainable": False}
        self.centre = self.add_weight((width,), name="centre", **fixed)
        self.dictionary = self.add_weight((self.units, width), name="dictionary", **fixed)
        if self.rank:
            self.nuisance = self.add_weight((width, self.rank), name="nuisance", **fixed)
        self.projector.build((None, width))

    def standardized(self, patches: Tensor) -> Tensor:
        """What the projector reads."""
        return rows.normalize(patches - self.centre) * patches.shape[-1] ** 0.5

    def code(self, patches: Tensor) -> Tensor:
        return activations.top_k(self.projector(self.standardized(patches)), self.active)

    def cleaned(self, x: Tensor) -> Tensor:
        if not self.rank:
            return x
        along = ops.matmul(x - self.centre, self.nuisance)
        return x - ops.matmul(along, ops.transpose(self.nuisance))

    def call(self, patches: Tensor) -> Taps:
        return {
            CONCEPTS: ops.mean(self.code(patches), axis=(1, 2)),
            POOLED_PATCHES: self.cleaned(ops.mean(patches, axis=(1, 2))),
        }

    def codes(self, patches: np.ndarray) -> np.ndarray:
        return arrays.as_array(self.code(ops.convert_to_tensor(patches, "float32")))

    def without(self, concepts: Sequence[int], nuisance: np.ndarray) -> "ConceptHead":
        """A copy. `nuisance` has orthonormal columns."""
        head = ConceptHead(self.units, self.active, concepts, nuisance.shape[1])
        head.build(self.centre.shape)
        head.projector.set_weights(self.projector.get_weights())
        head.centre.assign(self.centre)
        head.dictionary.assign(self.dictionary)
        head.nuisance.assign(nuisance.astype("float32"))
        return head

    def get_config(self) -> dict[str, Any]:
        own = {x: getattr(self, x) for x in ("units", "active", "removed", "rank")}
        return {**super().get_config(), **own}


def concept_head(network: keras.Model) -> ConceptHead | None:
    return next((x for x in network.layers if isinstance(x, ConceptHead)), None)


def patch_network(encoder: keras.Model) -> keras.Model:
    """Gives the `patches` that its concept head reads, or that a new one would, beside its taps."""
    if concept_head(encoder) is None:
        return with_last_patches(encoder)
    images, found = keras.Input(encoder.input_shape[1:], name="images"), {}

    def call(operation: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(operation, ConceptHead):
            found[PATCHES] = args[0]
        return operation(*args, **kwargs)

    outputs = graphs.replay(encoder, images, call)
    taps = {name: outputs[name] for name in ("backbone", MEAN_PATCH) if name in outputs}
    return keras.Model(images, taps | found, name=encoder.name)


def with_concepts(encoder: keras.Model, head: ConceptHead) -> keras.Model:
    """The same backbone under this head alone."""
    taps = dict((network := patch_network(encoder)).output)
    taps |= head(taps.pop(PATCHES))
    return model_file.attach(Encoder(network.input, taps, name="encoder"), dict)
