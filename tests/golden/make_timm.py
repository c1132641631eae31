"""Writes `timm.npz`: the features that timm's ResNets give for generated pictures.

Run `python -m tests.golden.make_timm`, with `timm` installed.
"""

from pathlib import Path

import numpy as np

MODELS = ("resnet18.a1_in1k", "resnet50.a1_in1k")
FILE = Path(__file__).with_name("timm.npz")


def pictures():
    """Two of coloured tiles, at the networks' own size."""
    tiles = np.random.default_rng(0).integers(0, 256, (2, 14, 14, 3), "uint8")
    return tiles.repeat(16, axis=1).repeat(16, axis=2)


def features(name):
    import timm
    import torch

    model = timm.create_model(name, pretrained=True, num_classes=0).eval()
    mean, deviation = (torch.tensor(model.pretrained_cfg[x]) for x in ("mean", "std"))
    with torch.no_grad():
        return model(((torch.tensor(pictures()) / 255 - mean) / deviation).permute(0, 3, 1, 2))


if __name__ == "__main__":
    np.savez(FILE, **{name: features(name).numpy() for name in MODELS})
