"""Writes `networks.npz`: the features that timm and Transformers give for generated pictures.

Run `python tests/golden/make_networks.py`, with both installed.
"""

from pathlib import Path

import numpy as np

REPOSITORIES = {
    "mobilenetv4-small": "timm/mobilenetv4_conv_small.e2400_r224_in1k",
    "mobilenetv3-small": "timm/mobilenetv3_small_100.lamb_in1k",
    "mobilenetv3-large": "timm/mobilenetv3_large_100.ra_in1k",
    "resnet18-timm": "timm/resnet18.a1_in1k",
    "resnet50-timm": "timm/resnet50.a1_in1k",
    "resnet18-microsoft": "microsoft/resnet-18",
    "resnet50-microsoft": "microsoft/resnet-50",
    "dinov2-small": "facebook/dinov2-small",
    "dinov2-base": "facebook/dinov2-base",
}
FILE = Path(__file__).with_name("networks.npz")


def pictures():
    """Two of coloured tiles. One side is odd, and no patch divides it."""
    tiles = np.random.default_rng(0).integers(0, 256, (2, 8, 11, 3), "uint8")
    return tiles.repeat(16, axis=1).repeat(15, axis=2)


def features(repository):
    import timm
    import torch
    import transformers

    scaled = (pictures() / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    x = torch.tensor(scaled).float().permute(0, 3, 1, 2)
    if repository.startswith("timm/"):
        model = timm.create_model(f"hf-hub:{repository}", pretrained=True, num_classes=0)
        return model.eval()(x).detach().numpy()
    model = transformers.AutoModel.from_pretrained(repository)
    return model.eval()(x).pooler_output.flatten(1).detach().numpy()


if __name__ == "__main__":
    np.savez(FILE, **{name: features(repository) for name, repository in REPOSITORIES.items()})
