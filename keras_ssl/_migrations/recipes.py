"""Recipes, and the settings in a zoo entry's manifest."""

from keras_ssl._base.rules import Rule
from keras_ssl._base.settings import Table

# The rules of reading that each format did not have yet.
RULES_OFF = {2: [Rule.SIDE_FILES, Rule.DATES, Rule.FRAMES, Rule.ALPHA, Rule.PROFILES, Rule.WINDOWS]}
RULES_OFF[1] = [Rule.FORMATS, Rule.NAMES, Rule.TAGS, *RULES_OFF[2]]


def is_format_1(recipe: Table) -> bool:
    """A stored recipe spells out every key that its release knew."""
    return {"pixel_range", "frozen_views"} <= recipe.keys() and "whole_picture" not in recipe


def for_any_data(recipe: Table) -> Table:
    """Format 1 cut each image to its centre, for training too."""
    cut = {"framing": "centre", "whole_picture": False} if is_format_1(recipe) else {}
    # A student trained on all its images.
    found = {**cut, **({"holdout": 0.0} if "teacher_image_size" in recipe else {}), **recipe}
    return {**_rules_off(1), **found} if found.pop("data_rules", 2) == 1 else found


def for_its_run(recipe: Table) -> Table:
    """The run must find the same files as it did then, and the same pixels in them."""
    older = {**_rules_off(1 if is_format_1(recipe) else 2), "crop_fraction": 1.0}
    found = {**older, **for_any_data(recipe)}
    return found if "rules_off" in recipe else _on_keras_hub(found)


def _on_keras_hub(recipe: Table) -> Table:
    """KerasHub built the networks that are now written here, with other layers and features."""

    def marked(table: Table, key: str) -> Table:
        is_ported = str(table.get(key)).startswith(("hf://timm/", "hf://facebook/"))
        return {**table, key: f"hub:{table[key]}"} if is_ported else table

    own = {"backbone": marked(x, "source")} if isinstance(x := recipe.get("backbone"), dict) else {}
    return marked(recipe, "teacher") | own


def manifest(fields: Table) -> Table:
    """Scores were of the centre of each image, and copies were not looked for."""

    def migrated(scores: Table) -> Table:
        counts = dict(scores.get("scored_on") or {})
        if not counts or "rules_off" in counts:
            return scores
        rules = _rules_off(1 if counts.pop("data_rules", 2) == 1 else 2)
        return {**scores, "scored_on": {**counts, **rules, "checked_for_leakage": False}}

    transfer = {"transfer": list(map(migrated, fields["transfer"]))} if "transfer" in fields else {}
    return migrated(fields) | transfer


def learns_targets(recipe: Table) -> bool:
    method = recipe.get("method", {})
    is_supervised = method.get("type") in ("supervised", "supcon") or "num_classes" in method
    return is_supervised or "teacher" in recipe


def _rules_off(format: int) -> Table:
    return {"rules_off": list(map(str, RULES_OFF[format]))}
