"""Turns images of any depth and channels into ordinary pictures."""

import base64
import io

import numpy as np
from PIL import Image


def picture(image: np.ndarray) -> Image.Image:
    """Of more than three channels the first three are shown, and of two the first."""
    pixels = np.clip(image, 0, 255).round().astype("uint8")
    return Image.fromarray(pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0])


def thumbnail(image: np.ndarray) -> str:
    """A JPEG in base 64."""
    small, content = picture(image), io.BytesIO()
    small.thumbnail((96, 96))
    small.save(content, "JPEG", quality=88)
    return base64.b64encode(content.getvalue()).decode()
