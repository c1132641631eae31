"""ResNets in PyTorch, as the libraries whose checkpoints are converted lay them out."""

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, given, width, stride, is_deep, side):
        super().__init__()
        basic = [(given, width, 3, stride), (width, width, 3, 1)]
        deep = [(given, width, 1, 1), (width, width, 3, stride), (width, 4 * width, 1, 1)]
        steps = deep if is_deep else basic
        self.count, self.side, self.width = len(steps), side, steps[-1][1]
        for n, (a, b, size, step) in enumerate(steps, 1):
            self.add_module(f"conv{n}", nn.Conv2d(a, b, size, step, size // 2, bias=False))
            self.add_module(f"bn{n}", nn.BatchNorm2d(b))
        change = nn.Conv2d(given, self.width, 1, stride, bias=False), nn.BatchNorm2d(self.width)
        self.add_module(side, nn.Sequential(*change * (stride > 1 or given != self.width)))

    def forward(self, x):
        y = x
        for n in range(1, self.count + 1):
            y = getattr(self, f"bn{n}")(getattr(self, f"conv{n}")(y.relu() if n > 1 else y))
        return (y + getattr(self, self.side)(x)).relu()


def resnet(depth=18, small_padding=None, side="downsample"):
    """With the names of torchvision. `small_padding` gives it the stem for CIFAR."""
    is_small, model, given = small_padding is not None, nn.Sequential(), 64
    stem = (3, 1, small_padding) if is_small else (7, 2, 3)
    model.conv1, model.bn1 = nn.Conv2d(3, 64, *stem, bias=False), nn.BatchNorm2d(64)
    model.relu, model.maxpool = nn.ReLU(), nn.Identity() if is_small else nn.MaxPool2d(3, 2, 1)
    for stage, count in enumerate((2, 2, 2, 2) if depth == 18 else (3, 4, 6, 3)):
        blocks = nn.Sequential()
        for n in range(count):
            blocks.append(Block(given, 64 << stage, 1 + (stage > 0 and not n), depth == 50, side))
            given = blocks[-1].width
        model.add_module(f"layer{stage + 1}", blocks)
    model.avgpool = nn.AdaptiveAvgPool2d(1)
    return model


def trained(**parts):
    """A model of these parts, in which no batch norm does nothing."""
    model = nn.ModuleDict(parts).eval()
    with torch.no_grad():
        for each in model.modules():
            if isinstance(each, nn.BatchNorm1d | nn.BatchNorm2d):
                each.running_mean.normal_(0, 0.1)
                each.running_var.uniform_(0.3, 0.8)
                if each.affine:
                    each.weight.uniform_(0.7, 1.3)
                    each.bias.normal_(0, 0.1)
    return model.requires_grad_(False)


def features(backbone, images, mean, deviation):
    x = (torch.tensor(images) / 255 - torch.tensor(mean)) / torch.tensor(deviation)
    return backbone(x.permute(0, 3, 1, 2)).flatten(1)
