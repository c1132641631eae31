"""SimCLR with lightly. It runs in lightly's own environment, which need not have Keras."""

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

from benchmarks.speed.sides import work


class Views(torch.utils.data.Dataset):
    def __init__(self, images: np.ndarray) -> None:
        self.images = images
        self.transform = SimCLRTransform(
            input_size=work.VIEW_SIZE,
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
    torch.manual_seed(job.get("seed", 0))
    device = job.get("device", "cpu")
    on_card = torch.backends.cudnn.benchmark = device == "cuda"
    data = np.load(job["data"])
    backbone, width = {"convnet": convnet, "resnet18": resnet18}[job["network"]]()
    layout = torch.channels_last if job["channels_last"] else torch.contiguous_format
    model = nn.Sequential(backbone, SimCLRProjectionHead(width, *work.HEAD))
    model.to(device, memory_format=layout)
    optimizer = torch.optim.AdamW(model.parameters(), work.LEARNING_RATE)
    criterion = NTXentLoss(temperature=work.TEMPERATURE)
    loader = torch.utils.data.DataLoader(
        Views(data["x_train"]),
        job["batch_size"],
        shuffle=True,
        drop_last=True,
        num_workers=job["workers"],
        persistent_workers=job["workers"] > 0,
        pin_memory=on_card,
    )
    ticks, began, progress = [], time.time(), 0.0
    while progress < 1:
        for views in loader:
            decay = (1 + math.cos(math.pi * progress)) / 2
            optimizer.param_groups[0]["lr"] = work.LEARNING_RATE * decay
            views = [view.to(device, non_blocking=True) for view in views]
            with torch.autocast(device, torch.bfloat16, enabled=job["precision"] != "float32"):
                outputs = [model(view.contiguous(memory_format=layout)) for view in views]
            optimizer.zero_grad()
            criterion(*(output.float() for output in outputs)).backward()
            optimizer.step()
            # A card runs behind Python. It is waited for only where the clock starts and stops.
            if on_card and len(ticks) + 1 in (job["skipped"], job["steps"]):
                torch.cuda.synchronize()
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
