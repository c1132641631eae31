"""What the machine has, and what of it the backend uses."""

import os
import platform
import shutil
import warnings
from pathlib import Path

import keras

from keras_ssl._backend import backend

_DRIVER = Path("/proc/driver/nvidia/version")
_WITH_CUDA = {
    "tensorflow": 'pip install "keras-ssl[gpu]"',
    "jax": 'pip install "jax[cuda12]"',
    "torch": "a build of PyTorch with CUDA",
}


def processor() -> tuple[str, list[str]]:
    """The CPU's name, and on Linux its instruction sets."""
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    fields = {key.strip(): text.strip() for key, _, text in (x.partition(":") for x in lines)}
    return fields.get("model name") or platform.machine(), fields.get("flags", "").split()


def warn_of_unused_gpu() -> None:
    has_driver = _DRIVER.exists() or shutil.which("nvidia-smi") is not None
    is_declined = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    name = keras.backend.backend()
    if has_driver and not is_declined and name in _WITH_CUDA and not backend.gpus():
        warnings.warn(
            f"This machine has an NVIDIA driver, but {name} sees no GPU, so training runs on the "
            f"CPU. To use the GPU, install its libraries: {_WITH_CUDA[name]}. To stay on the CPU "
            "without this warning, set CUDA_VISIBLE_DEVICES=-1.",
            stacklevel=1,
        )
