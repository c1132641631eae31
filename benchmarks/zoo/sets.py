"""The data that entries are trained and scored on, as files in one folder."""

from pathlib import Path

import numpy as np

CIFAR = "CIFAR-10 (Krizhevsky, 2009)"
IMAGENETTE = "Imagenette (Howard, 2019), ten classes of ImageNet (Deng et al., 2009)"
CREDITS = {
    "cifar10.npz": CIFAR,
    "cifar10_first.npz": f"the first 10,000 training and 2,000 test images of {CIFAR}",
    "cifar10_tenth.npz": f"the first 5,000 training images of {CIFAR}",
    "fashion_mnist.npz": "Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017; Zalando SE, MIT licence)",
    "imagenette": IMAGENETTE,
    "imagenette/val": "every second validation image of Imagenette (Howard, 2019)",
}
# DINOv2 would take hours over all of CIFAR-10. These are the rows of each array that a part keeps.
_PARTS = {
    "cifar10_first.npz": {"x_train": 10_000, "y_train": 10_000, "x_test": 2000, "y_test": 2000},
    "cifar10_tenth.npz": {"x_train": 5000, "y_train": 5000},
    "cifar10_tenth_unlabelled.npz": {"x_train": 5000},
}


def path(folder: Path, name: str) -> Path:
    """A part of CIFAR-10 is written when it is first asked for."""
    if name in _PARTS and not (folder / name).exists():
        whole = np.load(folder / "cifar10.npz")
        np.savez(folder / name, **{key: whole[key][:rows] for key, rows in _PARTS[name].items()})
    return folder / name
