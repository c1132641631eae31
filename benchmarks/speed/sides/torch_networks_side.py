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


def passing(name: str, dtype: torch.dtype) -> None:
    model = transformers.AutoModel.from_pretrained(name).eval().to(dtype)
    images = work.images(work.PASS_IMAGES, work.PASS_SIDE)

    @torch.inference_mode()
    def run() -> None:
        for batch in np.split(images, len(images) // 8):
            model(scaled(batch).to(dtype))

    work.serve(run, len(images))


def training(name: str, dtype: torch.dtype) -> None:
    model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=work.WIDTH)
    model = model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    images = work.images(work.STEPS * work.BATCH_SIZE, work.TRAINING_SIDE)
    targets = torch.randn(work.BATCH_SIZE, work.WIDTH)

    def run() -> None:
        for batch in np.split(images, work.STEPS):
            with torch.autocast("cpu", enabled=dtype is torch.bfloat16):
                outputs = model(scaled(batch))
            optimizer.zero_grad()
            (-torch.cosine_similarity(outputs.float(), targets).mean()).backward()
            optimizer.step()

    work.serve(run, len(images))


if __name__ == "__main__":
    if job := json.loads(sys.argv[1]):
        measure = passing if job["name"] == work.TEACHER else training
        measure(job["name"], getattr(torch, job["precision"]))
    else:
        versions = {each.__name__: str(each.__version__) for each in (torch, timm, transformers)}
        print(json.dumps({**features(), "versions": versions}))
