"""Learns concepts on DINOv2-small from Imagenette's training photos, and adds them to the zoo.

Usage: python -m benchmarks.zoo.concepts IMAGENETTE
"""

import sys
import tempfile
from pathlib import Path

import keras_ssl as kssl
from benchmarks.shared import record
from benchmarks.zoo.entries import DINO, RESEARCH
from benchmarks.zoo.sets import IMAGENETTE
from keras_ssl.zoo import _new_entries, _publishing
from keras_ssl.zoo.internal import load_model

NAME, UNITS, EVERY = "imagenette-dinov2-concepts", 256, 10


def main(imagenette: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (photos := Path(scratch, "photos")).mkdir()
        for file in sorted(Path(imagenette, "train").glob("*/*"))[::EVERY]:
            (photos / file.name).symlink_to(file.resolve())
        kssl.runs.concepts(DINO, photos, Path(scratch, "out"), units=UNITS)
        model = load_model(Path(scratch, "out"))
    recipe = {"backbone": {"source": DINO, "interpolation": "bicubic"}, "freeze_backbone": True}
    fields = {
        "name": NAME,
        "description": f"{UNITS} concepts of frozen DINOv2-small's patches, learned "
        "with seed 0. They know only what those photos show, so learn your own to find a shortcut. "
        + RESEARCH,
        "use": "concepts of everyday photos, without learning any",
        "license": "Research use only, by ImageNet's terms",
        "dataset": f"every tenth training image of {IMAGENETTE}",
        **_publishing._frozen_backbone(recipe, model),
    }
    with _new_entries.creating(record.ROOT / "zoo" / NAME) as folder:
        entry = _new_entries.store(model, folder, fields)
        _new_entries.describe(folder, entry.fields | {"results": []}, None)


if __name__ == "__main__":
    main(*sys.argv[1:])
