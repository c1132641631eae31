"""Archives and parquet files of images, as people have them."""

import io
import json
import tarfile
import zipfile

import numpy as np
from PIL import Image

from keras_ssl import data

KINDS = ("zip", "tar", "tar.gz", "tar.bz2", "tar.xz")


def png(tone):
    content = io.BytesIO()
    Image.new("L", (4, 4), tone).save(content, "PNG")
    return content.getvalue()


def pack(path, members, kind=None):
    """From pairs of name and content. A number is the tone of an image."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pairs = members.items() if isinstance(members, dict) else members
    pairs = [(name, png(x) if isinstance(x, int) else x) for name, x in pairs]
    kind = kind or next((x for x in KINDS if path.name.endswith(f".{x}")), "folder")
    if kind == "folder":
        for name, content in pairs:
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(content)
    elif kind == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
            for name, content in pairs:
                file.writestr(name, content)
    else:
        options = {"preset": 0} if kind == "tar.xz" else {}
        with tarfile.open(path, f"w:{kind[4:]}", **options) as file:
            for name, content in pairs:
                info = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
                info.size = len(content)
                file.addfile(info, io.BytesIO(content))
    return path


def parquet(path, tones, paths=None, names=None, **columns):
    """`names` has the class names of some columns."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    pairs = zip(tones, paths or [None] * len(tones), strict=True)
    cells = [{"bytes": None if x is None else png(x), "path": name} for x, name in pairs]
    image = pa.array(cells, pa.struct({"bytes": pa.binary(), "path": pa.string()}))
    features = {key: {"names": x, "_type": "ClassLabel"} for key, x in (names or {}).items()}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"image": image, **columns}, metadata=metadata), path, row_group_size=3)
    return path


def rows(found):
    """Of an `ImageSet`, each split's images as their name, their class and their tone."""

    def of(x, y, paths):
        numbers = [-1] * len(paths) if y is None else y
        tones = np.asarray(x)[:, 0, 0, 0].tolist() if paths else []
        labels = [[*found.class_names, None][number] for number in numbers]
        return list(zip(paths, labels, tones, strict=True))

    train = of(found.x_train, found.y_train, found.train_paths)
    return train, of(found.x_test, found.y_test, found.test_paths)


def read(source, **layout):
    return rows(data.load(source, **layout))
