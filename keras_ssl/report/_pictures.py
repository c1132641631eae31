"""Turns images of any depth and channels into ordinary pictures."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

_CELL, _GAP = 112, 6


def picture(image: np.ndarray) -> Image.Image:
    """Of more than three channels the first three are shown, and of two the first."""
    pixels = np.clip(image, 0, 255).round().astype("uint8")
    return Image.fromarray(pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0])


def thumbnail(image: np.ndarray, kind: str = "JPEG", quality: int = 88, **options: int) -> str:
    """The file's content, in base 64."""
    (small := picture(image)).thumbnail((96, 96))
    return encoded(small, kind, quality, **options)


def encoded(image: Image.Image, kind: str = "JPEG", quality: int = 88, **options: int) -> str:
    image.save(content := io.BytesIO(), kind, quality=quality, **options)
    return base64.b64encode(content.getvalue()).decode()


def contact_sheet(originals: np.ndarray, views: Sequence[np.ndarray]) -> Image.Image:
    """A row for each image: the original, then its views."""
    width, height = (
        round(_CELL * side / max(originals.shape[1:3])) or 1 for side in originals.shape[2:0:-1]
    )
    size = (len(views) + 1) * (width + _GAP) + 3 * _GAP, len(originals) * (height + _GAP) + _GAP
    sheet = Image.new("RGB", size, "white")
    for column, batch in enumerate([originals, *views]):
        left = column * (width + _GAP) + (3 if column else 1) * _GAP
        for row, image in enumerate(batch):
            cell = picture(image).resize((width, height), Image.Resampling.NEAREST)
            sheet.paste(cell, (left, row * (height + _GAP) + _GAP))
    return sheet
