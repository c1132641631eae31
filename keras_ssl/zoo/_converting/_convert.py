"""Makes a zoo folder of a PyTorch checkpoint."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

import keras

from keras_ssl._base import fetching, notes
from keras_ssl.data.internal import Preprocessing
from keras_ssl.models.internal import assemble_encoder
from keras_ssl.zoo import _new_entries
from keras_ssl.zoo._converting import _conventions, _files, _head, _resnet
from keras_ssl.zoo._converting._ledger import Ledger
from keras_ssl.zoo._model import TrainedModel
from keras_ssl.zoo._registry import Source


def convert(
    checkpoint: Source,
    name: str | None = None,
    zoo: Source | None = None,
    *,
    normalization: str | Sequence[float] | None = None,
    image_size: int | Sequence[int] | None = None,
    interpolation: str | None = None,
    stem_padding: int | None = None,
    max_pool: bool | None = None,
    head_activation: str | None = None,
    leave_out: Sequence[str] = (),
    license: str = "unknown",
    dataset: str = "unknown",
    description: str = "",
) -> Path:
    """Writes the folder `zoo/name`, from a ResNet-18, -34 or -50 that was trained in PyTorch.

    It reads the layouts of torchvision, timm, Transformers, solo-learn and lightly. A projection
    head becomes the taps `head_1`, ... and `projection`. Classifiers, predictors and momentum
    copies are left out. Any other weight that finds no place is an error.

    Weights do not show the six settings from `normalization` to `head_activation`. Those that you
    do not give come from timm's `config.json` or solo-learn's `args.json` beside the file. Failing
    that, the usual ones are assumed, and a warning names them.

    Args:
        checkpoint: A `.safetensors`, `.pth` or `.ckpt` file, or `hf://OWNER/REPO`. No code is run
            from it. PyTorch's own formats need PyTorch, whose build for CPUs is enough.
        name: As for `add`. The default follows the file's.
        zoo: As for `add`.
        normalization: `"imagenet"`, `"cifar10"`, `"cifar100"`, `"none"` for pixels from 0 to 1, or
            each channel's mean and then each one's deviation. It becomes the model's first layer.
        image_size: A side, or (height, width), that it was trained on.
        interpolation: How the commands bring images to that size, such as `"bicubic"`.
        stem_padding: The padding of the first convolution.
        max_pool: Whether a max-pool follows the first convolution.
        head_activation: What follows the head's last layer: `"none"`, or an activation of
            `kssl.layers.NonNegProjector`.
        leave_out: Parts of the checkpoint to pass over, such as `["projector"]`.
        license: The licence of the weights.
        dataset: What it was trained on, and whom to credit.
        description: What the model is, for its card.

    Example:

    >>> entry = kssl.zoo.convert("hf://timm/resnet18.a1_in1k", zoo=folder)
    >>> kssl.zoo.load(entry, tap="backbone").output_shape
    (None, 512)
    """
    source = os.fspath(checkpoint).rstrip("/")
    path = Path(source).expanduser()
    target = _new_entries.free_folder(zoo, name, path.stem if path.is_file() else path.name)
    file = _files.locate(source)
    ledger = Ledger(_files.read(file), [leave_out] if isinstance(leave_out, str) else leave_out)
    layout = _resnet.find(ledger)
    depth, has_head = layout.depth(ledger), bool(_head.linear_layers(ledger))
    if head_activation not in (None, "none") and not has_head:
        raise ValueError(f"{source} has no projection head, so leave out --head-activation.")
    if max_pool and not layout.has_pool:
        raise ValueError(f"The layers of {source} leave no place for a pool. Leave out --max-pool.")
    given = {
        "normalization": normalization,
        "image_size": image_size,
        "interpolation": interpolation,
        "stem_padding": stem_padding,
        "max_pool": max_pool,
        "head_activation": head_activation,
    }
    conventions, assumed = _conventions.settle(
        *_conventions.usual(ledger, layout.is_small, layout.has_pool, has_head),
        _conventions.recorded(_files.settings_beside(file), layout.is_small),
        given,
    )
    backbone = _resnet.build(ledger, layout, conventions)
    encoder = keras.Model(backbone.input, {"backbone": backbone.output}, name="encoder")
    if head := _head.build(ledger, backbone.output_shape[-1], conventions.head_activation):
        encoder = assemble_encoder(backbone, [head], backbone.input_shape[1:])
    if left_out := ledger.close():
        notes.tell(f"These parts are left out: {', '.join(left_out)}.")
    how = Preprocessing(conventions.image_size, encoder.input_shape[3], conventions.interpolation)
    model = TrainedModel(target.name, encoder, how.replace(crop_fraction=conventions.crop_fraction))
    about = {"name": target.name, "description": description, "license": license}
    converted = {
        "file": source if fetching.is_remote(source) else file.name,
        "sha256": fetching.sha256_of(file),
        "depth": depth,
        **dataclasses.asdict(conventions),
        "assumed": assumed,
        "left_out": left_out,
    }
    with _new_entries.creating(target) as partial:
        fields = _new_entries.store(model, partial, {**about, "dataset": dataset}).fields
        _new_entries.describe(partial, {**fields, "converted": converted, "results": []}, None)
    return target
