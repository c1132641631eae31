"""Lists what programs may rely on. `python -m tests.compatibility.surface` pins it anew."""

import dataclasses
import inspect
from pathlib import Path

import click
import keras

import keras_ssl as kssl
from keras_ssl._recipes import catalog, top_level
from keras_ssl.cli import main

PINS = Path(__file__).with_name("public_api.txt")
PUBLIC = {
    f"{space}.{name}": getattr(getattr(kssl, space), name)
    for space in kssl.__all__[1:]
    for name in getattr(kssl, space).__all__
}
# Keras documents these, and calls them itself.
_OF_KERAS = {
    name
    for kind in (keras.Model, keras.optimizers.Optimizer, keras.callbacks.Callback)
    for name in dir(kind)
} - {"compile", "fit"}


def signature(thing):
    """Without annotations, whose spelling may change."""
    function = thing.__init__ if isinstance(thing, type) else thing
    given = inspect.signature(function).parameters.values()
    plain = [x.replace(annotation=x.empty) for x in given if x.name != "self"]
    return str(inspect.Signature(plain))


def members(kind):
    """The methods and attributes that a class adds to Keras's, and to its public parents'."""
    if not isinstance(kind, type) or dataclasses.is_dataclass(kind):
        return {}
    known = _OF_KERAS.union(*(dir(each) for each in kind.__mro__[1:] if each in PUBLIC.values()))
    names = {x for each in kind.__mro__ if "keras_ssl" in each.__module__ for x in vars(each)}
    return {x: getattr(kind, x) for x in sorted(names - known) if not x.startswith("_")}


def commands(group, prefix):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix} {name}")
        else:
            for each in command.params:
                yield f"{prefix} {name} {each.opts[0]}{' (required)' * each.required}"


def lines():
    for name, thing in PUBLIC.items():
        yield f"{name}{signature(thing)}"
        for key, member in members(thing).items():
            yield f"{name}.{key}{signature(member) if callable(member) else ''}"
    yield from commands(main, "keras-ssl")
    yield from (f"recipe {key}" for key in top_level.Options.names())
    for section, types in catalog.TYPES.items():
        for name in (*types, *catalog.SHORTHANDS.get(section, ())):
            yield f"recipe {section} {name}"


if __name__ == "__main__":
    PINS.write_text("".join(f"{line}\n" for line in lines()))
