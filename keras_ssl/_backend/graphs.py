"""Copies and rewires Keras models."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from keras_ssl._base import own_classes
from keras_ssl._maths import Tensor

# Called in place of each operation, with the operation and its arguments.
Call = Callable[..., Any]


def walk(layer: keras.Layer) -> list[keras.Layer]:
    """The layer and all the layers inside it."""
    # Keras has no public way to look inside a layer that is not a model.
    return list(layer._flatten_layers())


def children(layer: keras.Layer) -> list[keras.Layer]:
    """The layers directly inside it."""
    return list(layer._flatten_layers(include_self=False, recursive=False))


def copy(model: keras.Model) -> keras.Model:
    """An equal model that shares no weights."""

    def clone(layer: keras.Layer) -> keras.Layer:
        if type(layer) is keras.layers.Lambda:
            # Its config holds code, which Keras refuses to load. It has no weights.
            return layer
        if is_graph(layer):
            return keras.models.clone_model(layer, clone_function=clone)
        return type(layer).from_config(layer.get_config())

    twin = clone(model)
    if not twin.built:
        twin.build(model.input_shape)
    for target, source in zip(twin.weights, model.weights, strict=True):
        # A copy, since JAX cannot hand one buffer to a step twice.
        target.assign(source.numpy())
        target.trainable = source.trainable
    for layer in walk(twin):
        if isinstance(layer, keras.layers.Normalization):
            # It computes from a cache of its weights.
            layer.finalize_state()
    return twin


def set_precision(model: keras.Model, policy: str) -> None:
    """Float16 is left out, since it can overflow in a network that was not trained in it."""
    for layer in walk(model) if policy == "mixed_bfloat16" else ():
        if layer.dtype_policy.name == "float32":
            layer.dtype_policy = policy


def resized(model: keras.Model, shape: Sequence[int | None]) -> keras.Model:
    """The same layers on images of another shape. The outputs must keep theirs."""
    result = _rewired(model, shape, operator.call)
    if result.output_shape != model.output_shape:
        raise ValueError(f"Its outputs would be {result.output_shape}, not {model.output_shape}.")
    return result


def of_any_size(model: keras.Model) -> keras.Model:
    """A copy without a height and a width, unless the layers work at one size only."""
    height, width, channels = model.input_shape[1:]
    try:
        # An unknown size alone would pass a layer that flattens.
        resized(model, (2 * height, 3 * width, channels))
        free = resized(model, (None, None, channels))
        # Shared layers would still report the outputs of their first graph.
        return copy(free)
    except Exception:  # Each backend has errors of its own for a wrong shape.
        return model


def with_first(
    model: keras.Model, layer: keras.Layer, in_place_of: Callable[[Any], bool] = lambda _: False
) -> keras.Model:
    """The same layers behind one more, and without any that it replaces."""
    images = keras.Input(model.input_shape[1:], name="images")
    first = layer(images)

    def call(operation: Any, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = keras.tree.map_structure(
            lambda x: first if x is images else x, (args, kwargs)
        )
        return args[0] if in_place_of(operation) else operation(*args, **kwargs)

    return keras.Model(images, replay(model, images, call), name=model.name)


def up_to(model: keras.Model, kind: type) -> keras.Model:
    """The same layers, giving what the last layer of this kind receives."""
    inputs, found = keras.Input(model.input_shape[1:]), list[Tensor]()

    def call(operation: Any, *args: Any, **kwargs: Any) -> Any:
        found.extend(args[:1] * isinstance(operation, kind))
        return operation(*args, **kwargs)

    replay(model, inputs, call)
    return keras.Model(inputs, found[-1])


def in_stock_layers(model: keras.Model, own_too: bool = False) -> keras.Model:
    """The same function, with this package's layers replaced by what they are made of.

    With `own_too`, so are the user's.
    """

    def is_opened(layer: Any) -> bool:
        return _is_ours(layer) or (own_too and own_classes.is_own(type(layer)))

    def inline(operation: Any, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = keras.tree.map_structure(_constant, (args, kwargs))
        if type(operation) is keras.layers.Normalization:
            operation = _as_rescaling(operation)
        if not is_opened(operation):
            return operation(*args, **kwargs)
        kwargs.pop("training", None)
        return operation.call(*args, **kwargs)

    # Each pass opens one level, and a last one replaces the variables that this uncovers.
    while any(map(is_opened, walk(model))):
        model, before = _rewired(model, model.input_shape[1:], inline), walk(model)
        if set(filter(is_opened, walk(model))) == set(filter(is_opened, before)):
            return model
    return _rewired(model, model.input_shape[1:], inline)


def ungrouped(model: keras.Model) -> keras.Model:
    """The same function, with a convolution for each group of a grouped one.

    On TensorFlow Keras runs those under XLA, where no converter sees them.
    """

    def split(layer: Any, *args: Any, **kwargs: Any) -> Any:
        if type(layer) is not keras.layers.Conv2D or layer.groups == 1:
            return layer(*args, **kwargs)
        config = {**layer.get_config(), "name": None, "groups": 1}
        config["filters"], parts = layer.filters // layer.groups, []
        weights = (np.split(x, layer.groups, axis=-1) for x in layer.get_weights())
        for x, *own in zip(keras.ops.split(args[0], layer.groups, -1), *weights, strict=True):
            parts.append((part := keras.layers.Conv2D.from_config(config))(x))
            part.set_weights(own)
        return keras.layers.Concatenate()(parts)

    has_groups = any(getattr(x, "groups", 1) > 1 for x in walk(model) if hasattr(x, "kernel"))
    return _rewired(model, model.input_shape[1:], split) if has_groups else model


def pooling_last(model: keras.Model) -> keras.Model:
    """The same function, with each max-pool moved behind the batch norm and ReLU that follow it.

    A converter can then fold those into the convolution, and int8 rounds once and not three times.
    """
    # For each pooled tensor: itself, which keeps its id taken, the pooling, and what was pooled.
    pooled: dict[int, tuple[Tensor, keras.Layer, Tensor]] = {}

    def swap(operation: Any, *args: Any, **kwargs: Any) -> Any:
        if type(operation) is keras.layers.MaxPooling2D:
            pooling, x = operation, args[0]
        elif args and id(args[0]) in pooled and _keeps_order(operation):
            _, pooling, x = pooled[id(args[0])]
            x = operation(x, **kwargs)
        else:
            return operation(*args, **kwargs)
        result = pooling(x)
        pooled[id(result)] = result, pooling, x
        return result

    return _rewired(model, model.input_shape[1:], swap)


def _keeps_order(layer: Any) -> bool:
    if type(layer) is keras.layers.BatchNormalization:
        return layer.axis in (-1, 3) and (not layer.scale or bool(layer.gamma.numpy().min() > 0))
    return type(layer) is keras.layers.Activation and layer.activation is keras.activations.relu


def _rewired(model: keras.Model, shape: Sequence[int | None], call: Call) -> keras.Model:
    def nested(operation: Any, *args: Any, **kwargs: Any) -> Any:
        if is_graph(operation) and len(args) == 1 and hasattr(args[0], "shape"):
            return _rewired(operation, args[0].shape[1:], call)(*args, **kwargs)
        return call(operation, *args, **kwargs)

    inputs = keras.Input(tuple(shape), name="images")
    return keras.Model(inputs, replay(model, inputs, nested), name=model.name)


def replay(model: keras.Model, inputs: Tensor, call: Call) -> Any:
    """The model's outputs for symbolic `inputs`, with `call` in place of each operation."""
    if not is_graph(model):
        return call(model, inputs)
    if isinstance(model, keras.Sequential):
        for layer in model.layers:
            inputs = call(layer, inputs)
        return inputs
    given = keras.tree.map_structure(lambda _: inputs, model.input)
    return keras.models.clone_model(
        model, input_tensors=given, clone_function=lambda layer: layer, call_function=call
    ).output


def _constant(x: Any) -> Any:
    # A saved graph cannot hold a variable, and ONNX would take a tensor for an input.
    is_fixed = isinstance(x, keras.Variable) or keras.ops.is_tensor(x)
    return keras.ops.convert_to_numpy(x) if is_fixed else x


def _as_rescaling(layer: keras.layers.Normalization) -> keras.Layer:
    """It keeps its statistics in tensors, which ONNX would take for inputs."""
    if layer.invert or tuple(layer.axis) not in ((), (-1,), (3,)):
        return layer
    mean, variance = (_constant(x).squeeze() for x in (layer.mean, layer.variance))
    scale = 1 / (variance**0.5).clip(keras.config.epsilon())
    return keras.layers.Rescaling(
        scale.tolist(), (-mean * scale).tolist(), dtype=layer.dtype_policy
    )


def is_graph(layer: Any) -> bool:
    """Subclasses, such as KerasHub's backbones, are left whole."""
    is_stock = type(layer).__module__.startswith("keras.")
    return is_stock and isinstance(layer, keras.Function | keras.Sequential)


def _is_ours(layer: Any) -> bool:
    return type(layer).__module__.startswith("keras_ssl.")
