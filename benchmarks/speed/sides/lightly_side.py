"""SimCLR with lightly. `versus_lightly.py` runs this in lightly's own environment.

It takes a JSON job, and prints one line of JSON.
"""

import json
import math
import sys
import time

import lightly
import numpy as np
import torch
import torchvision
from lightly.loss import NTXentLoss
from lightly.models.modules import SimCLRProjectionHead
from lightly.transforms import SimCLRTransform
from PIL import Image
from torch import nn


class Views(torch.utils.data.Dataset):
    def __init__(self, images: np.ndarray) -> None:
        self.images = images
        self.transform = SimCLRTransform(
            input_size=32,
            min_scale=0.2,
            cj_strength=0.5,
            gaussian_blur=0.0,
            normalize={"mean": [128 / 255] * 3, "std": [64 / 255] * 3},
        )

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> list[torch.Tensor]:
        return self.transform(Image.fromarray(self.images[index]))


def convnet() -> tuple[nn.Module, int]:
    layers = []
    for inputs, outputs, stride in ((3, 32, 1), (32, 64, 2), (64, 128, 2), (128, 256, 2)):
        convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten()), 256


def resnet18() -> tuple[nn.Module, int]:
    network = torchvision.models.resnet18()
    network.conv1 = nn.Conv2d(3, 64, 3, 1, 1, bias=False)
    network.maxpool = network.fc = nn.Identity()
    return network, 512


def main(job: dict) -> None:
    torch.manual_seed(0)
    data = np.load(job["data"])
    backbone, width = {"convnet": convnet, "resnet18": resnet18}[job["network"]]()
    layout = torch.channels_last if job["channels_last"] else torch.contiguous_format
    model = nn.Sequential(backbone, SimCLRProjectionHead(width, 512, 128)).to(memory_format=layout)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    criterion = NTXentLoss(temperature=0.2)
    loader = torch.utils.data.DataLoader(
        Views(data["x_train"]),
        job["batch_size"],
        shuffle=True,
        drop_last=True,
        num_workers=job["workers"],
        persistent_workers=job["workers"] > 0,
    )
    ticks, began, progress = [], time.time(), 0.0
    while progress < 1:
        for views in loader:
            optimizer.param_groups[0]["lr"] = 3e-3 * (1 + math.cos(math.pi * progress)) / 2
            with torch.autocast("cpu", torch.bfloat16, enabled=job["precision"] != "float32"):
                outputs = [model(view.contiguous(memory_format=layout)) for view in views]
            optimizer.zero_grad()
            criterion(*(output.float() for output in outputs)).backward()
            optimizer.step()
            ticks.append(time.time())
            # A race lasts a time, and a throughput job a number of steps.
            progress = (
                len(ticks) / job["steps"]
                if "steps" in job
                else (ticks[-1] - began) / job["seconds"]
            )
            if progress >= 1:
                break
    if "features" in job:
        backbone.eval()
        with torch.no_grad():
            batches = {
                x: torch.from_numpy(data[x]).permute(0, 3, 1, 2).split(500)
                for x in ("x_train", "x_test")
            }
            features = {
                x: torch.cat([backbone(b / 64 - 2) for b in each]) for x, each in batches.items()
            }
        np.savez(job["features"], **features)
    versions = {"lightly": lightly.__version__, "torch": torch.__version__}
    print(json.dumps({"ticks": ticks, "versions": versions}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
