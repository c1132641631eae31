"""Writes an entry's card from its manifest and its recipe."""

import collections
import json
import re
from collections.abc import Mapping
from typing import Any

from keras_ssl._base import own_classes
from keras_ssl._base.run_record import ALL_METRICS, METRICS, model_titles

Table = Mapping[str, Any]


def of(manifest: Table, recipe: Table | None) -> str:
    """An entry that no run made has no recipe."""
    name, (height, width, channels) = manifest["name"], manifest["input_shape"]
    is_whole = (manifest.get("preprocessing") or recipe or {}).get("framing") == "whole"
    is_identifier = re.fullmatch(r"[A-Za-z][\w.+-]*", manifest["license"])
    licence = manifest["license"].lower() if is_identifier else "other"
    facts = {
        **({"Take it for": _text(manifest["use"])} if manifest.get("use") else {}),
        "Input": f"{height} x {width} x {channels}, pixels from 0 to 255"
        + ", of the whole image stretched to that shape" * is_whole,
        **(_conversion(manifest) if recipe is None else _training(manifest, recipe)),
        "File": "{size:,} bytes, with kernels in {dtype}".format(**manifest["weights"]),
        "Licence": _text(manifest["license"]),
    }
    parts = [
        # Hugging Face reads this header.
        f"---\nlibrary_name: keras-ssl\nlicense: {json.dumps(licence)}\n---",
        f"# {name}",
        _text(manifest["description"]),
        _table(["Property", "Value"], list(map(list, facts.items()))),
        *_scores(manifest, is_frozen=bool(recipe and recipe["freeze_backbone"])),
        *_transfer(manifest),
        _head_start(manifest, recipe or {}),
        "## Use\n\n```python\nimport keras_ssl as kssl",
        f'model = kssl.zoo.load("{name}", tap="{_main_tap(manifest, recipe)}")\n```',
        f"`keras-ssl zoo verify {name} --data DATA` checks this card"
        + f", and `keras-ssl train DATA --recipe {name}` trains the model again" * bool(recipe)
        + ". If `keras-ssl zoo list` lacks the name, give this folder's path in its place.",
        "Its recipe names classes of its author's. To train it again you need their code, which "
        "this folder does not hold." * _names_own_classes(recipe or {}),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _main_tap(manifest: Table, recipe: Table | None) -> str:
    if recipe is None or not recipe["freeze_backbone"]:
        return "concepts" if "concepts" in manifest["taps"] else "backbone"
    return "code" if "code" in manifest["taps"] else "projection"


def _training(manifest: Table, recipe: Table) -> dict[str, str]:
    heads, weights = recipe["projector"], manifest["parameters"]["head"]
    has_head = any(table["type"] != "mlp" or table["units"] for table in heads)
    return {
        "Backbone": _backbone(manifest, recipe),
        "Head": f"{_types(heads)}, {weights:,} weights" if has_head else "none",
        "Method": _types([recipe["method"], *recipe.get("regularizer", ())]),
        **({"Teacher": _text(recipe["teacher"])} if "teacher" in recipe else {}),
        "Data": _text(manifest["dataset"]),
        "Compute": _compute(manifest["compute"], recipe),
    }


def _conversion(manifest: Table) -> dict[str, str]:
    source, weights = manifest.get("converted"), manifest["parameters"]
    if "backbone" in manifest:
        return {
            "Backbone": f"{_text(manifest['backbone']['source'])}, under its own licence",
            "Head": f"{weights['head']:,} weights",
            "Data": _text(manifest["dataset"]),
        }
    if source is None:
        size = f"the author's own, {sum(weights.values()):,} weights"
        return {"Encoder": size, "Data": _text(manifest["dataset"])}
    return {
        "Backbone": f"ResNet-{source['depth']}, {weights['backbone']:,} weights",
        "Head": f"{weights['head']:,} weights" if weights["head"] else "none",
        "Data": _text(manifest["dataset"]),
        "Converted from": f"{_text(source['file'])}, whose SHA-256 is {source['sha256']}",
        "Assumed": _text("; ".join(source["assumed"]) or "nothing"),
        "Left out": _text(", ".join(source["left_out"]) or "nothing"),
    }


def _names_own_classes(value: Any) -> bool:
    if isinstance(value, dict):
        return own_classes.is_name(value.get("type")) or _names_own_classes([*value.values()])
    return isinstance(value, list) and any(map(_names_own_classes, value))


def _types(tables: list[Table]) -> str:
    return " and ".join(f"`{table['type']}`" for table in tables)


def _backbone(manifest: Table, recipe: Table) -> str:
    size, table = f"{manifest['parameters']['backbone']:,} weights", recipe["backbone"]
    if table["type"] == "file":
        return f"the author's own, {size}"
    if "source" not in table:
        return f"`{table['type']}`, {size}"
    state = "frozen" if recipe["freeze_backbone"] else "trained further"
    where = ", downloaded under its own licence" if "backbone" in manifest else ""
    return f"{_text(table['source'])}, {size}, {state}{where}"


def _compute(compute: Table, recipe: Table) -> str:
    seen = ["GPU" for x in compute["devices"] if "gpu" in x.lower() or "cuda" in x.lower()]
    gpus = collections.Counter(compute.get("gpus") or seen)
    machine = f"{compute['cores']} cores ({_text(compute['processor'])})"
    machine += "".join(f" and {count} x {_text(name)}" for name, count in gpus.items())
    seconds = compute["seconds"]
    time = f"{seconds} seconds" if seconds < 120 else f"{seconds / 60:.0f} minutes"
    time += " without computing the features" if recipe["freeze_backbone"] else ""
    return (
        f"{compute['steps']:,} steps of batch {compute['batch_size']} in {time}, on {machine}, in "
        f"{compute['precision']}, with seed {recipe['seed']}"
    )


def _scores(manifest: Table, is_frozen: bool) -> list[str]:
    if not manifest["results"]:
        return [] if manifest.get("transfer") else ["It has not been scored."]
    basis = _basis(manifest["scored_on"])
    note = f"Top-1 accuracy of the stored weights on {basis}. It is one run."
    # A frozen backbone scores the same before and after training.
    backbones = [] if is_frozen else _backbones(_values(manifest))
    return ["## Scores", _taps(manifest["taps"], manifest), note, *backbones]


def _transfer(manifest: Table) -> list[str]:
    parts = ["## Transfer"] if manifest.get("transfer") else []
    for each in manifest.get("transfer", []):
        data, basis = _text(each["dataset"]), _basis(each["scored_on"])
        parts.append(f"It was not trained on {data}. These scores are of {basis}.")
        parts.append(_taps(manifest["taps"], each))
    return parts


def _head_start(manifest: Table, recipe: Table) -> str:
    """A network that was trained before this run may know the images that test it."""
    teacher, start = recipe.get("teacher"), recipe.get("backbone", {}).get("source")
    if not (teacher or start) or not (manifest["results"] or manifest.get("transfer")):
        return ""
    role = f"teacher, {_text(teacher)}," if teacher else f"backbone, {_text(start)},"
    return (
        f"The {role} was trained beforehand, and may have seen the test images. If so, these "
        "scores are higher than you would get on new images of the same kind."
    )


def _values(scores: Table) -> dict[tuple[str, str, str], float]:
    return {(x["tap"], x["metric"], x["model"]): x["value"] for x in scores["results"]}


def _taps(widths: Mapping[str, int], scores: Table) -> str:
    found = _values(scores)
    columns = {
        f"{title}{when}": (metric, model)
        for metric, title in METRICS.items()
        for model, when in (("trained", ""), ("initial", " at the start"))
        if ("backbone", metric, model) in found
    }
    rows = [
        [f"`{tap}`", str(width), *(f"{found[tap, *key]:.1%}" for key in columns.values())]
        for tap, width in widths.items()
    ]
    return _table(["Tap", "Width", *columns], rows)


def _basis(counts: Table) -> str:
    text = "{test:,} test images, with the labels of {train:,} training images"
    if counts.get("folds", 1) > 1:
        text = "{test:,} images, cross-validated in {folds} folds"
    return text.format(**counts) + " (centre crops)" * (counts.get("framing") == "centre")


def _backbones(found: Mapping[tuple[str, str, str], float]) -> list[str]:
    """Each model beside the others, if there is a teacher or a balanced score to show."""
    scored = [model for _, _, model in found]
    models = {model: title for model, title in model_titles(scored).items() if model in scored}
    metrics = [metric for metric in ALL_METRICS if ("backbone", metric, "trained") in found]
    if len(models) <= 2 and metrics == list(METRICS):
        return []
    rows = [
        [title.capitalize(), *(f"{found['backbone', metric, model]:.1%}" for metric in metrics)]
        for model, title in models.items()
    ]
    return [_table(["Backbone", *map(ALL_METRICS.__getitem__, metrics)], rows)]


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _text(text: str) -> str:
    """Shown as it was typed, and not as Markdown or HTML."""
    return re.sub(r"([\\`*_\[\]<>|&#~])", r"\\\1", " ".join(text.split()))
