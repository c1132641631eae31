"""Folders of images, as people have them."""

import io

import numpy as np
from PIL import Image

from tests import parts

CLASSES = ("ant", "bée [2]", "猫")
BAD = ("cut.jpg", "dangling.png", "empty.jpg", "text.jpg")


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(path, **{"format": "PNG", **options})
    return path


def tinted(count, seed=0):
    """Noise whose strongest channel is its class."""
    labels = np.arange(count) % 3
    noise = parts.images(count, seed=seed) // 2
    return (noise + 100 * np.eye(3, dtype="uint8")[labels, None, None]), labels


def flat(folder, count=30):
    """Returns each file's name and class."""
    rows = []
    for index, (image, label) in enumerate(zip(*tinted(count), strict=True)):
        rows.append((f"trip {index % 2}/{index:02}.png", CLASSES[label]))
        save(folder / rows[-1][0], image)
    return rows


def by_class(folder, count=30, seed=0):
    for index, (image, label) in enumerate(zip(*tinted(count, seed), strict=True)):
        save(folder / CLASSES[label] / f"{index:02}.png", image)
    return folder


def messy(folder):
    """Returns the grey level of each readable file, which is one flat tone."""
    forms = {
        "png.jpg": ("RGB", {}),
        "UPPER.JPG": ("RGB", {"format": "JPEG"}),
        "cmyk.jpeg": ("CMYK", {"format": "JPEG"}),
        "alpha.webp": ("RGBA", {"format": "WEBP", "lossless": True}),
        "alpha.png": ("LA", {}),
        "palette.bmp": ("P", {"format": "BMP"}),
        "still.gif": ("L", {"format": "GIF"}),
        "scan.tif": ("RGB", {"format": "TIFF", "compression": "tiff_lzw"}),
        "print.tif": ("CMYK", {"format": "TIFF"}),
        "Фото (1) [x]/猫 #1.png": ("L", {}),
        "=1+1.png": ("L", {}),
        "2024": ("L", {}),
        'a;b,"c".png': ("L", {}),
        **{f"deep/er/{i}.png": ("RGB", {}) for i in range(8)},
    }
    tones = {}
    for index, (name, (mode, options)) in enumerate(forms.items()):
        tones[name] = 20 + 10 * index
        size = (1, 1) if name == "2024" else (9 + index, 30 - index)
        save(folder / name, Image.new("L", size, tones[name]).convert(mode), **options)
    whole = io.BytesIO()
    Image.fromarray(parts.images(1, (64, 64, 3))[0]).save(whole, "JPEG")
    (folder / "cut.jpg").write_bytes(whole.getvalue()[:1000])
    (folder / "empty.jpg").touch()
    (folder / "text.jpg").write_text("not an image")
    (folder / "dangling.png").symlink_to(folder / "nowhere")
    for name in ("._x.jpg", ".DS_Store", "Thumbs.db"):
        (folder / name).write_text("system")
    return tones


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def scenes(count, side=48, seed=0):
    """Smooth pictures, which stay themselves when they are cropped or resized."""
    coarse = parts.images(count, (10, 10, 3), seed)
    return np.array([Image.fromarray(x).resize((side, side)) for x in coarse])
