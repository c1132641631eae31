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

import os
import sys
from pathlib import Path

from keras_ssl._version import __version__

# TensorFlow reads this once, on import. Left alone, it keeps its fast CPU kernels off on
# some processors.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def _started_as_command() -> bool:
    if sys.argv[:1] == ["-m"]:
        return sys.orig_argv[-len(sys.argv)].removeprefix("-m") == __name__
    return bool(sys.argv) and Path(sys.argv[0]).name in ("keras-ssl", "keras-ssl.exe")


# Importing everything registers the classes that `keras.saving.load_model` looks up. The command
# line skips it, so that `--help` does not wait for TensorFlow.
if not _started_as_command():
    from keras_ssl import (
        activations,
        backbones,
        callbacks,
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
        zoo,
    )

__all__ = [
    "__version__",
    "activations",
    "backbones",
    "callbacks",
    "data",
    "diagnostics",
    "evaluation",
    "layers",
    "losses",
    "models",
    "optimizers",
    "regularizers",
    "report",
    "runs",
    "tasks",
    "theory",
    "zoo",
]
