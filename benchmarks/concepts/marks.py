"""Marks to plant in photos, so that a classifier can learn a shortcut."""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont


def ruler(pen: ImageDraw.ImageDraw, width: int, height: int, draws: Generator, size: float) -> None:
    length, thickness = 0.55 * size * width, 0.1 * size**2 * height
    left = draws.uniform(0.02, 0.95 - 0.55 * size) * width
    top = draws.uniform(0.88, 0.98) * height - thickness
    pen.rectangle((left, top, left + length, top + thickness), fill=(240, 215, 90, 255))
    for number, x in enumerate(np.linspace(left, left + length, 21)):
        end = top + thickness * (0.35 if number % 5 else 0.7)
        pen.line((x, top, x, end), fill="black", width=max(1, width // 200))


def text(pen: ImageDraw.ImageDraw, width: int, height: int, draws: Generator, size: float) -> None:
    place = draws.uniform(0.02, 0.25) * width, draws.uniform(0.0, 0.08) * height
    font, outline = ImageFont.load_default(width / 6.5), max(1, width // 150)
    words = "\n".join(f"LAB {draws.integers(1000, 10_000)}" for _ in range(round(size)))
    pen.text(place, words, "white", font, stroke_width=outline, stroke_fill="black")


def border(pen: ImageDraw.ImageDraw, width: int, height: int, draws: Generator, _: float) -> None:
    thickness = round(draws.uniform(0.03, 0.05) * min(width, height))
    pen.rectangle((0, 0, width - 1, height - 1), outline=(20, 90, 230, 255), width=thickness)


MARKS = {x.__name__: x for x in (ruler, text, border)}


def planted(
    photo: Image.Image, mark: str, seed: int, size: float
) -> tuple[Image.Image, Image.Image]:
    """The photo with the mark, and the mark's mask."""
    layer = Image.new("RGBA", photo.size)
    MARKS[mark](ImageDraw.Draw(layer), *photo.size, np.random.default_rng(seed), size)
    return Image.alpha_composite(photo.convert("RGBA"), layer).convert("RGB"), layer.getchannel("A")
