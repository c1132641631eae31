"""Changes the files of a zoo folder, as someone might by hand."""

import hashlib
import io
import json
import zipfile

import h5py


def sha256(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


def manifest(folder, **changes):
    """Changes fields. A dict is merged into its field."""
    path = folder / "manifest.json"
    content = json.loads(path.read_text())
    for key, value in changes.items():
        content[key] = {**content.get(key, {}), **value} if isinstance(value, dict) else value
    path.write_text(json.dumps(content))


def rehash(folder):
    file = folder / "encoder.keras"
    manifest(folder, weights={"sha256": sha256(file), "size": file.stat().st_size})


def weights(folder, change):
    """Calls `change` on the open weights, and makes the manifest vouch for the result."""
    with zipfile.ZipFile(folder / "encoder.keras") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    content = io.BytesIO(members["model.weights.h5"])
    with h5py.File(content, "r+") as file:
        change(file)
    with zipfile.ZipFile(folder / "encoder.keras", "w") as archive:
        for name, data in {**members, "model.weights.h5": content.getvalue()}.items():
            archive.writestr(name, data)
    rehash(folder)
