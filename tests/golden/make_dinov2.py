"""Writes `dinov2.npy`: the features that Transformers gives for generated pictures.

Run `python -m tests.golden.make_dinov2`, with `transformers` and `torch` installed.
"""

from pathlib import Path

import numpy as np
from PIL import Image

MODEL = "facebook/dinov2-small"
FILE = Path(__file__).with_name("dinov2.npy")


def pictures():
    """Coloured tiles with sharp edges: two small pictures, and then two large ones."""
    generator = np.random.default_rng(0)
    tiles = (generator.integers(0, 256, (n, n, 3), "uint8") for n in (8, 16, 20, 64))
    sides = (32, 32, 320, 320)
    return [
        np.kron(x, np.ones((side // len(x),) * 2 + (1,), "uint8"))
        for x, side in zip(tiles, sides, strict=True)
    ]


def main():
    import torch
    import transformers

    # The published steps, but for the margin that they crop away: the commands keep it.
    prepare = transformers.BitImageProcessorPil.from_pretrained(MODEL, size={"shortest_edge": 224})
    inputs = prepare([Image.fromarray(x) for x in pictures()], return_tensors="pt")
    with torch.no_grad():
        np.save(FILE, transformers.AutoModel.from_pretrained(MODEL)(**inputs).pooler_output.numpy())


if __name__ == "__main__":
    main()
