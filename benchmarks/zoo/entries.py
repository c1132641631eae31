"""What each entry of the zoo is trained on, and how. An entry may build on one before it."""

from typing import NamedTuple

from benchmarks.shared.pinned import BYOL, CENTRE

DINO = "hf://facebook/dinov2-small"
SMALL = "It is a small network trained on a CPU, and not the papers' ResNet-18."
PHOTOS = (
    "It has seen only CIFAR-10's ten classes, enlarged from 32 pixels, and was not tested on other "
    "photos. The backbone is Meta's (Oquab et al., 2023), and not the papers' ResNet-18."
)


RESEARCH = "ImageNet's terms allow research use only."
SEEN = (
    "Most of Imagenette's test images are training images of ImageNet, on which DINOv2 (Oquab et "
    "al., 2023) was trained."
)


class Entry(NamedTuple):
    """Its data is named as in `sets.CREDITS`."""

    data: str
    description: str
    settings: dict
    transfer: str = "imagenette/val"
    license: str = "MIT"
    use: str = ""
    # If it is not the data that it is scored on.
    trained_on: str | None = None


def equal(what: str, steps: int, **settings: object) -> Entry:
    """One of those that share a budget. Its rate and its pooling follow `accuracy/flagship.py`.

    The budget is given in steps, because two-core machines differ severalfold in speed. A dearer
    step gets fewer of them.
    """
    shared = {"steps": steps, "monitor_every": 10}
    shared |= {"backbone.max_pool": True, "optimizer.learning_rate": 0.03}
    return Entry("cifar10.npz", f"{what}. {SMALL}", shared | settings)


def frozen(what: str, **head: object) -> Entry:
    settings = {"backbone": DINO, "freeze_backbone": True}
    settings |= {**head, "image_size": 112, "frozen_views": 3, "epochs": 10}
    return Entry("cifar10_first.npz", f"{what} on frozen DINOv2-small. {PHOTOS}", settings)


def on_photos(what: str, use: str, settings: dict) -> Entry:
    seen = f" {SEEN}" * ("teacher" in settings)
    description, license = f"{what} {RESEARCH}{seen}", "Research use only, by ImageNet's terms"
    settings = {"monitor_every": 0, **CENTRE, **settings}
    return Entry("imagenette", description, settings, "cifar10_tenth.npz", license, use)


def code_of_dinov2(projector: dict) -> dict:
    """The head learns to give the backbone's own features back."""
    settings = {"backbone": DINO, "teacher": DINO, "freeze_backbone": True, "frozen_views": 0}
    return settings | {"projector": projector, "epochs": 30, "optimizer.learning_rate": 0.002}


TWO_LAYER_NON_NEGATIVE = {
    "projector": {"type": "nonneg", "units": [512, 128]},
    "loss.temperature": 0.2,
}
# The best candidate of `accuracy/flagship.py`, at a lower rate for ten times the length.
FLAGSHIP = {
    "epochs": 78,
    "monitor_every": 26,
    "regularizer": "ldreg",
    "optimizer.learning_rate": 0.02,
    "backbone.max_pool": True,
    "backbone.filters": [64, 128, 128, 256, 256],
    "backbone.strides": [2, 2, 1, 2, 1],
}

ENTRIES = {
    "cifar10-flagship": Entry(
        "cifar10.npz",
        f"SimCLR with LDReg, the zoo's longest run. {SMALL}",
        FLAGSHIP,
        use="small colour images, if no foundation model may have had a part",
    ),
    "fashion-mnist-simclr-nonneg": Entry(
        "fashion_mnist.npz",
        f"SimCLR with a non-negative head, for the notebooks. {SMALL}",
        {**TWO_LAYER_NON_NEGATIVE, "epochs": 25, "monitor_every": 5},
        use="trying things out on the bundled sample",
    ),
    "cifar10-simclr": equal("SimCLR with a plain head", 7363),
    "cifar10-simclr-nonneg": equal(
        "SimCLR with a non-negative head", 6488, **TWO_LAYER_NON_NEGATIVE
    ),
    "cifar10-simclr-topk": equal("SimCLR with a top-k head", 4259, projector="topk"),
    "cifar10-simclr-quantized": equal("SimCLR with a quantized head", 6021, projector="quantized"),
    "cifar10-simclr-bottleneck": equal(
        "SimCLR with the bottleneck", 6669, regularizer="bottleneck"
    ),
    "cifar10-simclr-ldreg": equal("SimCLR with LDReg", 6500, regularizer="ldreg"),
    "cifar10-barlow-twins": equal("Barlow Twins with a plain head", 6200, method="barlow_twins"),
    "cifar10-barlow-twins-quantized": equal(
        "Barlow Twins with a quantized head",
        6200,
        method="barlow_twins",
        projector={"type": "quantized", "levels": 3},
    ),
    "cifar10-byol": equal("BYOL", 5500, **BYOL),
    "cifar10-byol-ldreg": equal(
        "BYOL with LDReg", 5500, **BYOL, regularizer={"type": "ldreg", "weight": 0.01}
    ),
    "cifar10-supcon": equal("SupCon, trained with the labels", 6600, method="supcon"),
    "cifar10-supervised": equal("Trained on the labels, with a head", 6300, method="supervised"),
    "dinov2-small-nonneg": frozen("A non-negative head", **TWO_LAYER_NON_NEGATIVE),
    "dinov2-small-topk": frozen("A top-k head", projector="topk"),
    "imagenette-distilled": on_photos(
        "A small student of DINOv2-small. It knows the ten kinds of photo that it has seen, and is "
        "no general model.",
        "a small, fast start on photos",
        {"teacher": DINO, "backbone": "convnet", "epochs": 60},
    ),
    "imagenette-distilled-nonneg": on_photos(
        "The frozen backbone of imagenette-distilled, with a non-negative head that learned from "
        "DINOv2-small.",
        "sparse features of photos that you can look at",
        code_of_dinov2({"type": "nonneg", "units": [256], "threshold": 0.85})
        | {"backbone": "imagenette-distilled", "frozen_views": 3},
    ),
    "imagenette-dinov2-nonneg": on_photos(
        "A non-negative head on frozen DINOv2-small, at 224 pixels.",
        "non-negative features on top of DINOv2",
        code_of_dinov2({"type": "nonneg", "units": [1024], "threshold": 1.5}),
    ),
    "imagenette-dinov2-topk": on_photos(
        "A top-k head on frozen DINOv2-small, at 224 pixels. Its tap `code` has 32 non-zero "
        "entries of 1,024.",
        "a code of fixed length on top of DINOv2",
        code_of_dinov2({"type": "topk", "k": 32, "code_units": 1024, "standardize": True}),
    ),
    "imagenette-simclr": on_photos(
        "SimCLR with LDReg and local views, trained from random weights with no teacher.",
        "photos, if no foundation model may have had a part",
        {
            "steps": 1800,
            "batch_size": 128,
            "views": "2+4",
            "regularizer": "ldreg",
            "optimizer.learning_rate": 0.03,
            "backbone.max_pool": True,
            "backbone.filters": [32, 64, 128, 128, 256, 256],
            "backbone.strides": [2, 2, 2, 1, 2, 1],
        },
    ),
    "cifar10-distilled": Entry(
        "cifar10.npz",
        "cifar10-flagship, taught further by DINOv2-small (Oquab et al., 2023). The teacher saw "
        f"the first 5,000 training images, enlarged to 224 pixels. No label was used. {SMALL}",
        {
            "backbone": "cifar10-flagship",
            "teacher": DINO,
            "epochs": 60,
            "monitor_every": 0,
            "optimizer": {"type": "muon", "learning_rate": 0.02},
            "augmenter.size": 28,
        },
        use="colour images of about 32 pixels",
        trained_on="cifar10_tenth_unlabelled.npz",
    ),
}
