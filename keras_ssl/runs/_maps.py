"""Where `predict --maps` writes each image's map."""

import re
from pathlib import Path, PurePath

from PIL import Image, PngImagePlugin

from keras_ssl._base import writing
from keras_ssl.data.internal import Dataset

_MARK = "keras-ssl"


def paths(folder: Path, dataset: Dataset, overwrite: bool) -> list[Path]:
    """Each is checked now, so that nothing is written if one of them cannot be."""
    names = dataset.ids if dataset.source.has_files else map(str, range(len(dataset)))
    root, found = Path(dataset.source.name), dict[str, tuple[str, Path]]()
    inputs = {(root / name).resolve() for name in dataset.ids}
    for name in names:
        file, frame = re.findall(r"(?s)^(.*?)(#\d+)?$", name)[0]
        # A table may name files outside its folder, and their maps still belong inside this one.
        parts = [x for x in PurePath(file).parts if x not in ("..", PurePath(file).anchor)]
        path = folder.joinpath(*parts[:-1], f"{PurePath(file).stem}{frame}.png")
        if (rival := found.setdefault(str(path).casefold(), (name, path))[0]) != name:
            raise ValueError(f"{rival} and {name} would both get the map {path}. Rename one.")
        if path.resolve() in inputs:
            raise FileExistsError(f"{path} is one of the images. Choose another folder for --maps.")
        writing.check_free(path, overwrite)
        # The masks that someone drew have the very same names.
        writing.check_ours(path, _MARK.encode())
    return [path for _, path in found.values()]


def write(path: Path, picture: Image.Image) -> None:
    (text := PngImagePlugin.PngInfo()).add_text("Software", _MARK)
    with writing.atomic(path) as partial:
        picture.save(partial, "PNG", pnginfo=text)
