"""A user's Keras model as a backbone. A file holds it, so that the run can be built again."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from keras_ssl._backend import graphs
from keras_ssl._backend.fingerprint import fingerprint
from keras_ssl._base import writing
from keras_ssl.backbones.internal import pretraining
from keras_ssl.zoo.internal import read_archive

TYPE, FILES = "file", "backbone-*.keras"


def backbone(file: str, input_shape: Sequence[int], is_trained: bool = False) -> keras.Model:
    """`is_trained` only chooses the run's defaults."""
    model = read_archive(Path(file).expanduser())
    own = getattr(model, "input_shape", None)
    if own is None or None in own[1:] or own[1:] == tuple(input_shape):
        return model
    return graphs.copy(graphs.resized(model, input_shape))


def declared_shape(table: dict[str, Any]) -> Sequence[int | None]:
    """(height, width, channels), with `None` for what the model leaves open."""
    shape = getattr(read_archive(Path(table["file"]).expanduser()), "input_shape", None)
    return shape[1:] if isinstance(shape, tuple) and len(shape) == 4 else (None,) * 3


def stored(model: keras.Model, folder: Path) -> dict[str, Any]:
    """Its table. The file is named by its content, so that a sweep knows it again."""
    try:
        file = folder.absolute() / FILES.replace("*", fingerprint(model)[:12])
        with writing.atomic(file) as partial:
            model.save(partial)
            read_archive(partial)
    except (NotImplementedError, TypeError, ValueError) as error:
        raise ValueError(
            f"A run stores its backbone, and {model.name!r} cannot be saved and loaded: {error}. "
            "Give it a `get_config` and no `Lambda` layer, or train it with `fit`."
        ) from error
    is_trained = pretraining.is_declared(model) or pretraining.shows_training(model)
    return {"type": TYPE, "file": str(file), "is_trained": is_trained}
