"""Loads an encoder from wherever it is."""

import hashlib
import os
from pathlib import Path

import keras
import numpy as np

from keras_ssl import _checks, _run_folder, layers, models
from keras_ssl.backbones import _pretrained
from keras_ssl.evaluation import _features
from keras_ssl.models import _encoder
from keras_ssl.zoo import _manifest

Source = str | os.PathLike[str]


def load(name_or_path: Source, tap: str | None = None) -> keras.Model:
    """A trained encoder, from images on the 0-255 scale to its taps.

    Args:
        name_or_path: A zoo name, a zoo folder, a run folder, or a `.keras` file of an encoder, a
            method or a backbone. A zoo folder's hash is checked.
        tap: Return only this tap: `"backbone"` is before the projection head, and `"projection"`
            after it. The result can be the backbone of a method. `None` gives a dict of all.

    Example:

    >>> kssl.models.SimCLR(backbone).encoder.save(folder / "encoder.keras")
    >>> kssl.zoo.load(folder / "encoder.keras", tap="projection").output_shape
    (None, 128)
    """
    encoder = _open(name_or_path)
    _pretrained.protect(encoder)
    if tap is not None:
        output = encoder.output[_checks.choice("tap", tap, encoder.output)]
        encoder = _pretrained.marked(encoder.input, output)
    return _encoder.checking_scale(encoder)


def is_source(name: object) -> bool:
    if not isinstance(name, str):
        return False
    is_run = (Path(name).expanduser() / _run_folder.CONFIG).is_file()
    return is_run or name.endswith(".keras") or _manifest.find(name) is not None


def fixed_outputs(encoder: keras.Model) -> dict[str, list[float]]:
    """The mean and the root mean square of each tap, for an image that a formula gives."""
    shape = encoder.input_shape[1:]
    image = (np.arange(np.prod(shape)) * 37 % 256).reshape(1, *shape)
    taps = _features.run(encoder, image)
    return {tap: [float(x.mean()), float(np.sqrt(np.square(x).mean()))] for tap, x in taps.items()}


def _open(source: Source) -> keras.Model:
    path = Path(source).expanduser()
    if path.is_file():
        return _from_file(path)
    if (path / _run_folder.ENCODER).is_file() and not (path / _manifest.MANIFEST).exists():
        return _from_file(path / _run_folder.ENCODER)
    if (path / _run_folder.CONFIG).is_file():
        raise FileNotFoundError(
            f"The run {path} has not finished. Finish it with: keras-ssl train --resume {path}"
        )
    folder = _manifest.find(source)
    if folder is None:
        raise FileNotFoundError(
            f"Expected a run folder, a .keras file or a zoo name. There is none at {path}. "
            f"Zoo names: {', '.join(_manifest.list_models()) or 'none'}."
        )
    return _from_zoo(folder)


def _from_zoo(folder: Path) -> keras.Model:
    manifest = _manifest.info(folder)
    file = folder / Path(manifest["weights"]["location"]).name
    with file.open("rb") as handle:
        found = hashlib.file_digest(handle, "sha256").hexdigest()
    if found != manifest["weights"]["sha256"]:
        raise ValueError(
            f"{file} has the SHA-256 {found}, and its manifest expects "
            f"{manifest['weights']['sha256']}. Fetch the folder again."
        )
    return _from_file(file)


def _from_file(file: Path) -> keras.Model:
    if file.suffix != ".keras":
        raise ValueError(f"Expected a run folder, a .keras file or a zoo name. Received {file}.")
    try:
        model = keras.saving.load_model(file, compile=False)
    except Exception as error:  # Damage shows up as almost any error, by where it falls.
        raise ValueError(f"Cannot load {file} as a Keras model: {str(error)[:300]}") from error
    model = model.encoder if isinstance(model, models.Method) else model
    shape = getattr(model, "input_shape", ())
    if not isinstance(shape, tuple) or len(shape) != 4 or shape[3] is None:
        raise ValueError(f"{file} is not a model of images, (batch, height, width, channels).")
    if isinstance(model, keras.Function) and isinstance(model.output, dict):
        return model
    # A bare backbone is scaled and pooled as it is in training.
    shape = (*(side or _pretrained.SIDE for side in shape[1:3]), shape[3])
    whole = _encoder.assemble(model, [layers.Projector(())], shape)
    return keras.Model(whole.input, {"backbone": whole.output["backbone"]}, name="encoder")
