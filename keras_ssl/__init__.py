"""Self-supervised image pretraining for Keras 3.

Example:

```python
import keras_ssl as kssl

model = kssl.models.SimCLR(kssl.backbones.ConvNet((32, 32, 3)))
model.compile()
model.fit(images, batch_size=256, epochs=10)
features = model.encoder.predict(images)["backbone"]
```
"""

import importlib
import os
import pkgutil
import sys
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from keras_ssl._version import __version__

if TYPE_CHECKING:
    from keras_ssl import (  # noqa: F401
        activations,
        backbones,
        callbacks,
        curation,
        data,
        diagnostics,
        evaluation,
        layers,
        losses,
        models,
        optimizers,
        regularizers,
        report,
        runs,
        tasks,
        theory,
        transfer,
        zoo,
    )

_packages = {module.name for module in pkgutil.iter_modules(__path__)} - {"cli"}
__all__ = ["__version__", *sorted(x for x in _packages if not x.startswith("_"))]

# TensorFlow reads this once, on import. Left alone, it keeps its fast CPU kernels off on
# some processors.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
# Left alone, it reserves nearly all of a GPU's memory at its first use.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

# What Python was told to run: a script, or the module after `-m`.
_program = Path(*sys.orig_argv[-len(sys.argv) :][:1]).name
# `models` registers every class that `keras.saving.load_model` may need. The command line imports
# it later, so that its help is quick and it can silence the backend's start.
if _program not in ("keras-ssl", "keras-ssl.exe", "keras_ssl"):
    from keras_ssl import models  # noqa: F401


def __getattr__(name: str) -> ModuleType:
    """Imports a namespace on first use, since some need large libraries of their own."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
