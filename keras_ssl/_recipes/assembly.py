"""Makes the model that a resolved recipe describes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras

from keras_ssl import models
from keras_ssl._base.settings import Recipe
from keras_ssl._recipes import arguments, trained_backbone, views

Maker = Callable[..., keras.Model]


def create(
    recipe: Recipe,
    shape: Sequence[int],
    precision: str = "float32",
    backbone: Maker | None = None,
    **supplied: Any,
) -> models.Method:
    """A new, uncompiled model. The same recipe always gives the same initial weights.

    `backbone` makes one that takes the recipe's place, and is given no images to augment.
    `supplied` are arguments of the method that no recipe can hold.
    """

    def parts(section: str) -> list[Any]:
        return [arguments.create(section, table) for table in getattr(recipe, section) or ()]

    keras.utils.set_random_seed(recipe.seed)
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy(precision)
    try:
        own = functools.partial(arguments.create, "backbone", recipe.backbone)
        model = arguments.create(
            "method",
            recipe.method,
            backbone=(backbone or own)(input_shape=shape),
            projector=parts("projector"),
            regularizers=parts("regularizer"),
            augmenter=None if backbone else augmenters(recipe, shape) or None,
            seed=recipe.seed,
            **supplied,
        )
    finally:
        keras.config.set_dtype_policy(previous)
    if recipe.views and not backbone:
        # One augmenter alone would stand for as many views as the method needs.
        model._check_views(len(views.per_view(recipe)))
    trained_backbone.continue_heads(recipe.backbone, model.projectors)
    return model


def augmenters(recipe: Recipe, shape: Sequence[int]) -> list[keras.Layer]:
    """One for each view, or a single one for all."""
    # Pictures may be larger than the encoder's input, and views must not follow them.
    size = {"size": shape[:2]} if recipe.picture_size else {}
    return [arguments.create("augmenter", {**size, **x}) for x in views.per_view(recipe)]


def compiled(
    recipe: Recipe, shape: Sequence[int], backbone: Maker | None = None, **supplied: Any
) -> models.Method:
    model = create(recipe, shape, recipe.precision, backbone, **supplied)
    model.compile(
        optimizer=arguments.create("optimizer", recipe.optimizer),
        loss=arguments.create("loss", recipe.loss) if recipe.loss else None,
        jit_compile=recipe.jit_compile,
        micro_batch_size=recipe.micro_batch_size,
    )
    return model
