"""Writes generated images in each kind of container, for `scaling`."""

import io
import itertools
import json
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

CLASSES = 10
PHOTO = (4000, 3000)
_PER_SHARD = 10_000
_PER_CLIP = 10

# A name, a class and the content.
Row = tuple[str, int, bytes]


def rows(count: int, seed: int) -> Iterator[Row]:
    """PNGs of 8 x 8, so that the work for each file shows. Every clip has the same file names."""
    noise = np.random.default_rng(seed).integers(0, 256, (1000, 8, 8, 3), "uint8")
    contents = [_encoded(Image.fromarray(x), "PNG") for x in noise]
    for index in range(count):
        clip, frame = divmod(index, _PER_CLIP)
        label = clip % CLASSES
        yield f"class{label}/clip{clip}/{frame}.png", label, contents[index % len(contents)]


def folder(path: Path, images: Iterable[Row]) -> None:
    for name, _, content in images:
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)


def one_zip(path: Path, images: Iterable[Row]) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, _, content in images:
            file.writestr(name, content)


def tar_shards(path: Path, images: Iterable[Row]) -> None:
    for file, shard in _shards(path, "tar", images):
        _tar(file, ((name, content) for name, _, content in shard))


def webdataset(path: Path, images: Iterable[Row]) -> None:
    for file, shard in _shards(path, "tar", images):
        samples = (
            ((f"{key:05}.png", content), (f"{key:05}.cls", b"%d" % label))
            for key, (_, label, content) in enumerate(shard)
        )
        _tar(file, itertools.chain.from_iterable(samples))


def parquet(path: Path, images: Iterable[Row]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    classes = {"_type": "ClassLabel", "names": [f"class{x}" for x in range(CLASSES)]}
    features = {"image": {"_type": "Image"}, "label": classes}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    for file, shard in _shards(path, "parquet", images):
        cells = [{"image": {"bytes": x, "path": name}, "label": y} for name, y, x in shard]
        pq.write_table(pa.Table.from_pylist(cells, metadata=metadata), file, row_group_size=100)


def table(path: Path, images: Iterable[Row]) -> None:
    """It names the files of `folder` by the paths of another machine."""
    lines = (f"/mnt/elsewhere/{name},{label}\n" for name, label, _ in images)
    path.write_text("path,label\n" + "".join(lines))


def photos(path: Path, count: int, seed: int) -> None:
    """JPEGs with detail at every scale and some grain, which are as large as a camera's."""
    generator, pixels = np.random.default_rng(seed), np.float32(128)
    for step, strength in ((500, 40), (100, 20), (20, 10), (4, 8), (1, 3)):
        noise = generator.standard_normal((3, PHOTO[1] // step, PHOTO[0] // step), "float32")
        planes = [Image.fromarray(x).resize(PHOTO, Image.Resampling.BILINEAR) for x in noise]
        pixels = pixels + strength * np.dstack(planes)
    content = _encoded(Image.fromarray(pixels.clip(0, 255).astype("uint8")), "JPEG", quality=92)
    folder(path, ((f"{index}.jpg", 0, content) for index in range(count)))


def _encoded(image: Image.Image, kind: str, **options: object) -> bytes:
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


def _shards(path: Path, ending: str, images: Iterable[Row]) -> Iterator[tuple[Path, list[Row]]]:
    path.mkdir()
    rest = iter(images)
    for number, shard in enumerate(iter(lambda: list(itertools.islice(rest, _PER_SHARD)), [])):
        yield path / f"train-{number:05}.{ending}", shard


def _tar(path: Path, members: Iterable[tuple[str, bytes]]) -> None:
    with tarfile.open(path, "w") as file:
        for name, content in members:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            file.addfile(info, io.BytesIO(content))
