"""What the pages that run a script have in common: photos, and the command to run next."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup
from PIL import Image

from keras_ssl._base import writing
from keras_ssl._base.settings import OF_PREPROCESSING, DataConfig, PathLike, sources
from keras_ssl.report import _pictures, _templates

# With all else that it holds, a page then has under 50 MB.
MOST_PHOTO_BYTES = 44_000_000


class About(NamedTuple):
    title: str
    model: str
    images: int
    unreadable: int


class Photo(NamedTuple):
    """`size` is the file's height and width, and `content` a smaller WebP in base 64."""

    path: str
    size: Sequence[int]
    content: str


def webp(image: np.ndarray, size: Sequence[int], most_bytes: int) -> str:
    """A stretched image in the shape of `size`, as large as fits."""
    picture = _pictures.picture(image)
    scale = min(max(picture.size) / max(size), 1)
    while True:
        height, width = (max(1, round(side * scale)) for side in size)
        small = picture.resize((width, height), Image.Resampling.BICUBIC)
        content = _pictures.encoded(small, "WEBP", 65, method=1)
        if len(content) <= most_bytes or height * width == 1:
            return content
        scale *= 0.95 * (most_bytes / len(content)) ** 0.5


def render(
    template: str,
    scripts: Sequence[str],
    photos: Sequence[Photo],
    data: Mapping[str, Any],
    **own: Any,
) -> str:
    """`scripts` are in the order in which they need each other."""
    environment = _templates.environment()
    parts = (environment.get_template(f"browsing/{x}.js").render() for x in ("parts", *scripts))
    script = "\n".join(parts)
    return environment.get_template(f"browsing/{template}.html").render(
        **own,
        photos=Markup("\n".join(x.content for x in photos)),
        data={"paths": [x.path for x in photos], "sizes": [x.size for x in photos], **data},
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def as_bytes(x: np.ndarray) -> str:
    return base64.b64encode(x.tobytes()).decode()


def next_fit(folder: Path, model: PathLike, config: DataConfig) -> list[Any]:
    """The words of a `fit` on this data, for a page in `folder`. Paths are ways from there."""

    def place(name: PathLike) -> Any:
        path = Path(name).expanduser()
        way = (path == folder or path.exists()) and writing.way_to(path, folder.resolve())
        return {"way": way} if way else str(_templates.shareable(name))

    words = ["keras-ssl", "fit", place(model), *map(place, sources(config.data))]
    for key, value in config.changes().items():
        setting = DataConfig.settings()[key]
        if setting.metavar is None or key == "positives_column":
            continue
        flag, values = f"--{key.replace('_', '-')}", value if type(value) is list else [value]
        if key in OF_PREPROCESSING:
            words += [
                flag,
                *(["x".join(map(str, values))] if key == "image_size" else map(str, values)),
            ]
        else:
            words += [x for y in values for x in (flag, place(y) if key == "labels" else str(y))]
    return words
