"""The public names, for the API reference and the tests of its examples."""

import inspect

import keras

import keras_ssl as kssl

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
    if not isinstance(kind, type):
        return {}
    known = _OF_KERAS.union(*(dir(each) for each in kind.__mro__[1:] if each in PUBLIC.values()))
    names = {x for each in kind.__mro__ if "keras_ssl" in each.__module__ for x in vars(each)}
    return {x: getattr(kind, x) for x in sorted(names - known) if x[0] != "_" and hasattr(kind, x)}
