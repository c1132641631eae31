"""How each format of export is written, and run again."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_ssl._maths import arrays
from keras_ssl.runs._exporting import _quantizers
from keras_ssl.zoo.internal import read_archive, runtimes

Run = Callable[[np.ndarray], np.ndarray]


def _export(model: keras.Model, path: Path, name: str, **options: Any) -> None:
    signature = [keras.InputSpec("float32", model.input_shape, name="images")]
    model.export(str(path), name, verbose=False, input_signature=signature, **options)


def _write_saved_model(model: keras.Model, path: Path) -> None:
    # JAX would compile for its default device alone, and the file is checked on the CPU.
    for_jax = {"jax2tf_kwargs": {"native_serialization_platforms": ("cpu", "cuda")}}
    _export(model, path, "tf_saved_model", **(for_jax if keras.backend.backend() == "jax" else {}))


def _write_litert(model: keras.Model, path: Path) -> None:
    _export(model, path, "litert")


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
    graph = proto.graph
    graph.CopyFrom(
        onnx.helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )
    onnx.save(proto, path)


def _open_keras(path: Path) -> Run:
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


def _opening(open_runtime: Callable[[Path], runtimes.Runtime]) -> Callable[[Path], Run]:
    return lambda path: open_runtime(path).run


@dataclasses.dataclass(frozen=True)
class Format:
    name: str
    # `None` for a folder.
    ending: str | None
    write: Callable[[keras.Model, Path], None]
    open: Callable[[Path], Run]
    # Those with which Keras writes it, given no further converter.
    backends: tuple[str, ...]
    # The modules of the extra that has the format's name.
    needs: tuple[str, ...] = ()
    quantizers: Mapping[str, _quantizers.Quantizer] = dataclasses.field(default_factory=dict)
    # Adds a description to the metadata of a traced file.
    describe: Callable[[Path, Mapping[str, Any]], None] | None = None

    @property
    def holds_layers(self) -> bool:
        """The others hold a trace of the computation."""
        return self.ending == ".keras"


FORMATS = {
    kind.name: kind
    for kind in (
        Format("keras", ".keras", keras.Model.save, _open_keras, ("tensorflow", "jax", "torch")),
        Format("savedmodel", None, _write_saved_model, _open_saved_model, ("tensorflow", "jax")),
        Format(
            "onnx",
            ".onnx",
            _write_onnx,
            _opening(runtimes.open_onnx),
            ("tensorflow", "torch"),
            ("tf2onnx", "onnxruntime"),
            {"float16": _quantizers.onnx_float16, "int8": _quantizers.onnx_int8},
            runtimes.describe_onnx,
        ),
        Format(
            "litert",
            ".tflite",
            _write_litert,
            _opening(runtimes.open_litert),
            ("tensorflow",),
            ("ai_edge_litert",),
            {"float16": _quantizers.litert_float16, "int8": _quantizers.litert_int8},
            runtimes.describe_litert,
        ),
    )
}
