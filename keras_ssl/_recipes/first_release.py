"""Keeps the meaning of the recipes that the first release stored."""

from typing import Any

from keras_ssl._base.recipe_keys import is_of_first_release


def for_any_data(recipe: dict[str, Any]) -> dict[str, Any]:
    """That release cut each image to its centre, for training too."""
    if not is_of_first_release(recipe):
        return recipe
    return {"framing": "centre", "whole_picture": False, **recipe}


def for_its_run(recipe: dict[str, Any]) -> dict[str, Any]:
    """The run must find the same files as it did then, and the same pixels in them."""
    return {"data_rules": 1, **for_any_data(recipe)} if is_of_first_release(recipe) else recipe
