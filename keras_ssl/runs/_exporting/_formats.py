"""How each format of export is written, and run again."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_ssl._base import checks, extras
from keras_ssl._maths import arrays
from keras_ssl.runs._exporting import _quantizers
from keras_ssl.zoo.internal import read_archive, runtimes

Run = Callable[[np.ndarray], np.ndarray]

USE_TENSORFLOW = "Export with KERAS_BACKEND=tensorflow, which loads a model from any backend."


def _export(model: keras.Model, path: Path, name: str, **options: Any) -> None:
    signature = [keras.InputSpec("float32", model.input_shape, name="images")]
    model.export(str(path), name, verbose=False, input_signature=signature, **options)


def _write_saved_model(model: keras.Model, path: Path) -> None:
    # JAX would compile for its default device alone, and the file is checked on the CPU.
    for_jax = {"jax2tf_kwargs": {"native_serialization_platforms": ("cpu", "cuda")}}
    _export(model, path, "tf_saved_model", **(for_jax if keras.backend.backend() == "jax" else {}))


def _write_onnx(model: keras.Model, path: Path) -> None:
    import onnx

    _export(model, path, "onnx")
    proto, nodes = onnx.load(path), []
    for node in proto.graph.node:
        if node.op_type != "Erfc":
            nodes.append(node)
            continue
        # TensorFlow's GELU uses 1 - erf(x) under this name, which ONNX lacks.
        one, erf = f"{node.name}/one", f"{node.name}/erf"
        nodes += [
            onnx.helper.make_node("Constant", [], [one], value_float=1.0),
            onnx.helper.make_node("Erf", node.input, [erf]),
            onnx.helper.make_node("Sub", [one, erf], node.output),
        ]
    proto.graph.ClearField("node")
    proto.graph.node.extend(nodes)
    onnx.save(proto, path)


def opened(path: Path) -> Run:
    """An export of any format, as a function of a batch of images."""
    if path.is_dir():
        return _open_saved_model(path)
    if path.suffix in runtimes.ENDINGS:
        return runtimes.read(path).run
    model = read_archive(path)
    return lambda images: arrays.as_array(model(images))


def _open_saved_model(path: Path) -> Run:
    import tensorflow as tf

    # Under another backend, `keras.device` does not reach TensorFlow.
    with tf.device("cpu:0"):
        loaded = tf.saved_model.load(str(path))

    def run(images: np.ndarray) -> np.ndarray:
        with tf.device("cpu:0"):
            return np.asarray(loaded.serve(images))

    return run


@dataclasses.dataclass(frozen=True)
class Format:
    name: str
    # `None` for a folder.
    ending: str | None
    write: Callable[[keras.Model, Path], None]
    # Those with which Keras writes it, given no further converter.
    backends: tuple[str, ...]
    # The modules of the extra that has the format's name.
    needs: tuple[str, ...] = ()
    quantize: type[_quantizers.Quantizer] | None = None


_write_litert = functools.partial(_export, name="litert")
KERAS = Format("keras", ".keras", keras.Model.save, ("tensorflow", "jax", "torch"))
_ONNX, _LITERT = ("tf2onnx", "onnxruntime"), ("ai_edge_litert",)
FORMATS = (
    KERAS,
    Format("savedmodel", None, _write_saved_model, ("tensorflow", "jax")),
    Format("onnx", ".onnx", _write_onnx, ("tensorflow", "torch"), _ONNX, _quantizers.Onnx),
    Format("litert", ".tflite", _write_litert, ("tensorflow",), _LITERT, _quantizers.LiteRT),
)


def choose(name: str | None, path: Path, precision: str | None) -> Format:
    """By its name or else by the ending, if it can be written here in that precision."""
    names, endings = {x.name: x for x in FORMATS}, {x.ending: x for x in FORMATS}
    if name is None and path.suffix not in endings:
        raise ValueError(f"Give a format for {path}: one of {', '.join(names)}.")
    kind = endings[path.suffix] if name is None else names[checks.choice("format", name, names)]
    if kind.ending not in (None, path.suffix):
        raise ValueError(f"A {name} file must end in {kind.ending}. Received {path}.")
    if (backend := keras.backend.backend()) not in kind.backends:
        raise ValueError(
            f"Export to {kind.name} needs the backend {' or '.join(kind.backends)}, and this is "
            f"{backend}. {USE_TENSORFLOW}"
        )
    if precision is not None and kind.quantize is None:
        raise ValueError(
            f"--quantize is for ONNX and LiteRT, and this is the format {kind.name}. Choose a file "
            "that ends in .onnx or .tflite."
        )
    if precision is not None:
        checks.choice("quantization", precision, ("float16", "int8"))
    for module in kind.needs:
        extras.require(module, kind.name)
    return kind
