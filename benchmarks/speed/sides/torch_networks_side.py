"""PyTorch's side of `speed/networks.py`. It needs timm and Transformers."""

import json
import sys

import numpy as np
import timm
import torch
import transformers

from benchmarks.speed.sides import network_work as work

MEAN, DEVIATION = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def scaled(images: np.ndarray) -> torch.Tensor:
    """With the channels last in memory, which is the quicker layout."""
    return ((torch.from_numpy(images) / 255 - MEAN) / DEVIATION).permute(0, 3, 1, 2)


def features() -> dict:
    found = {}
    for name in work.REPOSITORIES:
        if is_timm := name.startswith("timm/"):
            model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
        else:
            model = transformers.AutoModel.from_pretrained(name).eval()
        outputs = (model(scaled(image)) for image in work.stripes())
        found[name] = [(x if is_timm else x.pooler_output).ravel().tolist() for x in outputs]
    return found


def passing(dtype: torch.dtype, batch_size: int, compiles: bool) -> float:
    model = transformers.AutoModel.from_pretrained(work.TEACHER).eval().to(dtype)
    model = torch.compile(model) if compiles else model
    images = work.images(work.PASS_IMAGES, work.PASS_SIDE)

    @torch.inference_mode()
    def run() -> None:
        for batch in np.split(images, len(images) // batch_size):
            model(scaled(batch).to(dtype))

    return work.rate(run, len(images))


def training(name: str, dtype: torch.dtype, compiles: bool) -> float:
    model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=work.WIDTH)
    model = model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    model = torch.compile(model) if compiles else model
    images = work.images(work.STEPS * work.BATCH_SIZE, work.TRAINING_SIDE)
    targets = torch.randn(work.BATCH_SIZE, work.WIDTH)

    def run() -> None:
        for batch in np.split(images, work.STEPS):
            with torch.autocast("cpu", enabled=dtype is torch.bfloat16):
                outputs = model(scaled(batch))
            optimizer.zero_grad()
            (-torch.cosine_similarity(outputs.float(), targets).mean()).backward()
            optimizer.step()

    return work.rate(run, len(images))


def speeds(compiles: bool) -> dict:
    dtypes = {"float32": torch.float32, "bfloat16": torch.bfloat16}
    sizes = (8,) if compiles else (4, 16)
    found = {
        work.TEACHER: {k: max(passing(x, n, compiles) for n in sizes) for k, x in dtypes.items()}
    }
    for name in work.STUDENTS:
        found[name] = {key: training(name, dtype, compiles) for key, dtype in dtypes.items()}
    return found


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    found = features() if job["job"] == "features" else speeds(job["compiles"])
    versions = {each.__name__: str(each.__version__) for each in (torch, timm, transformers)}
    print(json.dumps({**found, "versions": versions}))
