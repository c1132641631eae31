"""Finds a checkpoint and reads its tensors, without running any code from it."""

import collections
import contextlib
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from keras_ssl._base import extras, fetching, file_kinds

Tensors = dict[str, np.ndarray]

_IN_A_FOLDER, _SAFETENSORS = "model.safetensors", "a safetensors file"
# What timm and solo-learn save beside their weights.
_SETTINGS = ("config.json", "args.json")
# Where a checkpoint of a whole training keeps the model.
_WRAPPERS = ("state_dict", "model", "model_state_dict")
# Files have been crafted that make older versions run code, even with `weights_only`.
_OLDEST_TORCH = "2.10"
# On Linux the default build brings gigabytes of CUDA, of another version than TensorFlow's.
_INSTALL_TORCH = (
    f'Its build for CPUs is enough: pip install "torch>={_OLDEST_TORCH}" '
    "--index-url https://download.pytorch.org/whl/cpu"
)


def locate(source: str) -> Path:
    if source.startswith(fetching.HUB):
        with contextlib.suppress(FileNotFoundError):
            fetching.from_hub(f"{source}/config.json")
        return fetching.from_hub(f"{source}/{_IN_A_FOLDER}", fetching.LARGEST_FILE)
    path = Path(source).expanduser()
    path = path / _IN_A_FOLDER if path.is_dir() else path
    if not path.is_file():
        raise FileNotFoundError(
            "Expected a .safetensors, .pth or .ckpt file, or hf://OWNER/REPO. There is none at "
            f"{path}."
        )
    if path.stat().st_size > fetching.LARGEST_FILE:
        raise ValueError(f"{path} is larger than 8 GiB, the most that is read.")
    return path


def settings_beside(checkpoint: Path) -> dict[str, Any]:
    """The content of each such file, by its name."""
    found = {}
    for file in filter(Path.is_file, map(checkpoint.with_name, _SETTINGS)):
        try:
            found[file.name] = json.loads(file.read_bytes())
        except ValueError as error:
            raise ValueError(f"{file} is not valid JSON: {error}. Mend it, or move it.") from error
    return found


def read(file: Path) -> Tensors:
    kind = file_kinds.describe_file(file)
    if kind not in (_SAFETENSORS, file_kinds.ZIP, "a Python pickle"):
        raise ValueError(f"Expected a safetensors or PyTorch file. {file} is {kind}.")
    problem = (
        f"Cannot read {file} as weights. It is damaged, or holds objects that only its author's "
        "code can make. Copy it again, or save just the model's `state_dict()` in PyTorch."
    )
    with extras.explaining(lambda _: problem):
        return _safetensors(file) if kind == _SAFETENSORS else _torch(file)


def _safetensors(file: Path) -> Tensors:
    from safetensors.numpy import load_file

    return {name: x.astype("float32") for name, x in load_file(file).items()}


def _torch(file: Path) -> Tensors:
    try:
        import torch
    except ImportError as error:
        raise extras.MissingExtra(
            f"This file needs PyTorch, which cannot be imported ({error}). {_INSTALL_TORCH}"
        ) from error
    if torch.__version__ < _OLDEST_TORCH:
        raise extras.MissingExtra(
            f"PyTorch {torch.__version__} can be made to run code from a checkpoint. Expected "
            f"{_OLDEST_TORCH} or newer. {_INSTALL_TORCH}"
        )
    safety = torch.serialization
    named = safety.get_unsafe_globals_in_checkpoint(file) if zipfile.is_zipfile(file) else []
    with safety.safe_globals([(_Ignored, name) for name in named]):
        content = torch.load(file, map_location="cpu", weights_only=True)
    content = next((content[x] for x in _WRAPPERS if isinstance(content.get(x), Mapping)), content)
    found = {str(k): x.detach().float().numpy() for k, x in content.items() if torch.is_tensor(x)}
    if not found:
        raise ValueError("It holds no tensors.")
    return found


class _Ignored:
    """Stands in for each class or function that a file names, such as that of its settings."""

    def __new__(cls, *_: Any, **__: Any) -> Any:
        return collections.OrderedDict()
