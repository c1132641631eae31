"""Names a model's variables by their place in it.

Keras's own names will not do: `dense_3` depends on what else the process has made.
"""

import collections
import re
from collections.abc import Callable, Iterator, Mapping

import keras
import numpy as np

from keras_ssl._backend import graphs
from keras_ssl._base import run_folder

BEST = "best/"


def named(model: keras.Model) -> dict[str, keras.Variable]:
    """All that a step changes, such as `model/backbone/conv2d_1/kernel`."""
    weights = _weight_names(model)
    found = {f"model/{weights[id(v)]}": v for v in model.weights}
    found |= {f"optimizer/{name}": v for name, v in _of_optimizer(model, weights)}
    for term, mean in model._log.means.items():
        found |= {f"log/{term}/{variable.name}": variable for variable in mean.variables}
    return found


def names_of_best(model: keras.Model) -> list[str]:
    """For an earlier copy of the encoder's weights, in their order."""
    weights = _weight_names(model)
    return [BEST + weights[id(variable)] for variable in model.encoder.weights]


def snapshot(model: keras.Model) -> dict[str, np.ndarray]:
    """On several workers all must call this, because reading the log sums over them."""
    return {name: np.array(variable.numpy()) for name, variable in named(model).items()}


def restore(model: keras.Model, arrays: Mapping[str, np.ndarray]) -> None:
    targets = named(model)
    wanted = {name: tuple(variable.shape) for name, variable in targets.items()}
    given = {name: array.shape for name, array in arrays.items() if not name.startswith(BEST)}
    if odd := [name for name in wanted | given if wanted.get(name) != given.get(name)]:
        listed = [
            f"{name}: {given.get(name, 'missing')} in the checkpoint, "
            f"{wanted.get(name, 'missing')} in the model"
            for name in odd[:5]
        ]
        raise ValueError(
            f"The checkpoint does not fit the model of its recipe in {len(odd)} variables. Resume "
            f"with the versions in the run's {run_folder.ENVIRONMENT}.\n  " + "\n  ".join(listed)
        )
    for name, variable in targets.items():
        variable.assign(arrays[name])


def _weight_names(model: keras.Model) -> dict[int, str]:
    """By the variable's `id`. A shared weight is named after the first place that has it."""
    names: dict[int, str] = {}

    def visit(layer: keras.Layer, path: str) -> None:
        unique = _numbering()
        # Of a method, the attributes are ours. Those of other layers may be Keras's.
        attributes = {id(v): k.lstrip("_") for k, v in vars(layer).items()} if not path else {}
        for child in graphs.children(layer):
            name = attributes.get(id(child)) or type(child).__name__.lower()
            visit(child, f"{path}{unique(name)}/")
        for variable in layer.weights:
            if id(variable) not in names:
                names[id(variable)] = path + unique(_plain(variable.name))

    visit(model, "")
    return names


def _of_optimizer(
    model: keras.Model, weights: Mapping[int, str]
) -> Iterator[tuple[str, keras.Variable]]:
    """Keras names a slot after the path of its weight, which two weights may share."""
    owners = collections.defaultdict(list)
    for weight in model.trainable_variables:
        owners[re.sub("[/:]", "_", weight.path)].append(weights[id(weight)])
    seen: collections.Counter[str] = collections.Counter()
    unique = _numbering()
    for variable in model.optimizer.variables:
        name = variable.name
        cuts = (found.start() for found in re.finditer("_", name))
        if cut := max((cut for cut in cuts if name[:cut] in owners), default=0):
            yield f"{owners[name[:cut]][seen[name]]}/{name[cut + 1 :]}", variable
            seen[name] += 1
        else:
            yield unique(_plain(name)), variable


def _numbering() -> Callable[[str], str]:
    seen: collections.Counter[str] = collections.Counter()

    def unique(name: str) -> str:
        seen[name] += 1
        return name if seen[name] == 1 else f"{name}_{seen[name]}"

    return unique


def _plain(name: str) -> str:
    """Without the number that Keras gives a variable that has no name."""
    return re.sub(r"^variable_\d+$", "variable", name)
