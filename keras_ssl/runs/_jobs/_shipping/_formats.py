"""How each format of export is written, and run again."""

import dataclasses
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_ssl._base import extras
from keras_ssl._maths import arrays
from keras_ssl.runs._jobs._shipping import _quantizers
from keras_ssl.zoo.internal import read_archive

# As on a phone. More rarely help a small network.
_MOST_THREADS = 4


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


class Runner(NamedTuple):
    """An export, opened on the CPU."""

    run: Callable[[np.ndarray], np.ndarray]
    # (height, width, channels), with `None` for a side that is free.
    shape: tuple[int | None, ...]


def _open_keras(path: Path) -> Runner:
    model = read_archive(path)
    return Runner(lambda images: arrays.as_array(model(images)), model.input_shape[1:])


def _open_saved_model(path: Path) -> Runner:
    import tensorflow as tf

    # Under another backend, `keras.device` does not reach TensorFlow.
    with tf.device("cpu:0"):
        loaded = tf.saved_model.load(str(path))

    def run(images: np.ndarray) -> np.ndarray:
        with tf.device("cpu:0"):
            return np.asarray(loaded.serve(images))

    return Runner(run, tuple(loaded.serve.input_signature[0].shape[1:]))


def _open_onnx(path: Path) -> Runner:
    onnxruntime = extras.require("onnxruntime", "onnx")
    options = onnxruntime.SessionOptions()
    # Idle threads that spin would slow down whatever runs next.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.intra_op_num_threads = _cores()
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    given = session.get_inputs()[0]
    shape = tuple(side if isinstance(side, int) else None for side in given.shape[1:])
    return Runner(lambda images: session.run(None, {given.name: images})[0], shape)


def _open_litert(path: Path) -> Runner:
    litert = extras.require("ai_edge_litert.interpreter", "litert")
    interpreter = litert.Interpreter(model_content=path.read_bytes(), num_threads=_cores())
    runner = interpreter.get_signature_runner()
    ((name, given),) = runner.get_input_details().items()

    def run(images: np.ndarray) -> np.ndarray:
        (output,) = runner(**{name: images}).values()
        return output

    return Runner(run, tuple(int(n) if n > 0 else None for n in given["shape_signature"][1:]))


def _cores() -> int:
    return min(_MOST_THREADS, os.cpu_count() or 1)


@dataclasses.dataclass(frozen=True)
class Format:
    name: str
    # `None` for a folder.
    ending: str | None
    write: Callable[[keras.Model, Path], None]
    open: Callable[[Path], Runner]
    # Those with which Keras writes it, given no further converter.
    backends: tuple[str, ...]
    # The modules of the extra that has the format's name.
    needs: tuple[str, ...] = ()
    quantizers: Mapping[str, _quantizers.Quantizer] = dataclasses.field(default_factory=dict)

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
            _open_onnx,
            ("tensorflow", "torch"),
            ("tf2onnx", "onnxruntime"),
            {"float16": _quantizers.onnx_float16, "int8": _quantizers.onnx_int8},
        ),
        Format(
            "litert",
            ".tflite",
            _write_litert,
            _open_litert,
            ("tensorflow",),
            ("ai_edge_litert",),
            {"float16": _quantizers.litert_float16, "int8": _quantizers.litert_int8},
        ),
    )
}
