"""Makes a zoo folder of a finished run."""

import hashlib
import json
import os
import re
import shutil
import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from keras_ssl import _run_folder, _writing
from keras_ssl.zoo import _loading, _manifest


def add(
    run: str | os.PathLike[str], name: str, zoo: str | os.PathLike[str] = "zoo", *, license: str
) -> Path:
    """Writes the folder `zoo/name`, with a run's encoder, recipe, scores and hash.

    Args:
        run: A finished run folder.
        name: Lower-case letters, digits, dots and hyphens. A name that exists is refused.
        zoo: The folder to write into. List it in `KERAS_SSL_ZOO` to load the model by name.
        license: The licence of the weights.

    Example:

    >>> _ = kssl.runs.train(out=folder, settings={"steps": 1, "batch_size": 8, "evaluate": False})
    >>> kssl.zoo.add(folder, "mine", folder / "zoo", license="MIT").name
    'mine'
    """
    run, target = Path(run).expanduser(), Path(zoo).expanduser() / name
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", name):
        raise ValueError(f"A name has lower-case letters, digits, . and -. Received {name!r}.")
    if target.exists():
        raise FileExistsError(f"{target} exists, and a name never changes. Choose another name.")
    if not (run / _run_folder.EVALUATION).is_file():
        raise FileNotFoundError(f"Expected a finished run folder. There is none at {run}.")
    encoder, file = _loading.load(run), run / _run_folder.ENCODER
    recipe = tomllib.loads((run / _run_folder.CONFIG).read_text(encoding="utf-8"))
    # Paths mean nothing on another machine.
    recipe.update({key: Path(recipe[key]).name for key in ("data", "labels") if key in recipe})
    manifest = {
        "name": name,
        "license": license,
        "dataset": recipe.get("data", "the bundled sample of Fashion-MNIST"),
        "input_shape": list(encoder.input_shape[1:]),
        "taps": {tap: x.shape[-1] for tap, x in encoder.output.items()},
        "weights": {
            "location": file.name,
            "size": file.stat().st_size,
            "sha256": hashlib.sha256(file.read_bytes()).hexdigest(),
        },
        "results": _writing.read_json(run / _run_folder.EVALUATION)["results"],
        "compute": _compute(run, recipe["batch_size"]),
        "outputs": _loading.fixed_outputs(encoder),
    }
    with _writing.atomic_folder(target) as partial:
        _writing.write_json(partial / _manifest.MANIFEST, manifest)
        _writing.write_text(partial / "recipe.toml", tomli_w.dumps(recipe))
        shutil.copyfile(file, partial / file.name)
    return target


def _compute(run: Path, batch_size: int) -> dict[str, Any]:
    log = list(map(json.loads, (run / _run_folder.METRICS).read_text().splitlines()))
    starts = [0, *(line["step"] for line in log)]
    seconds = sum(
        (line["step"] - start) * batch_size / line["images_per_second"]
        for line, start in zip(log, starts, strict=False)
    )
    machine = _writing.read_json(run / _run_folder.ENVIRONMENT)
    hardware = {key: machine[key] for key in ("cores", "devices")}
    return {"steps": starts[-1], "seconds": round(seconds), **hardware}
