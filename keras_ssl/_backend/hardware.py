"""Tells of a GPU that the machine has, and that the backend does not use."""

import os
import platform
import shutil
from pathlib import Path

import keras

from keras_ssl._backend import backend
from keras_ssl._base import notes

_DRIVER = Path("/proc/driver/nvidia/version")
_WITH_CUDA = {
    "tensorflow": 'pip install "keras-ssl[gpu]"',
    "jax": 'pip install "jax[cuda12]"',
    "torch": "a build of PyTorch with CUDA",
}


def warn_of_unused_gpu() -> None:
    has_driver = _DRIVER.exists() or shutil.which("nvidia-smi") is not None
    is_declined = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    name = keras.backend.backend()
    if has_driver and not is_declined and name in _WITH_CUDA and not backend.gpus():
        advice = f"install its libraries: {_WITH_CUDA[name]}"
        if platform.system() == "Windows" and name != "torch":
            advice = f"run it in WSL2, since {name} has no build for a GPU on Windows itself"
        notes.warn(
            f"This machine has an NVIDIA driver, but {name} sees no GPU, so training runs on the "
            f"CPU. To use the GPU, {advice}. To stay on the CPU without this warning, set "
            "CUDA_VISIBLE_DEVICES=-1."
        )
