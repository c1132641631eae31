"""How each format of export is written, and run again."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_ssl._maths import arrays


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


def _run_keras(path: Path, images: np.ndarray) -> Any:
    return arrays.as_array(keras.saving.load_model(path)(images))


def _run_saved_model(path: Path, images: np.ndarray) -> Any:
    import tensorflow as tf

    # Under another backend, `keras.device` does not reach TensorFlow.
    with tf.device("cpu:0"):
        loaded = tf.saved_model.load(str(path))
        return loaded.serve(images)


def _run_onnx(path: Path, images: np.ndarray) -> Any:
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(None, {session.get_inputs()[0].name: images})[0]


def _run_litert(path: Path, images: np.ndarray) -> Any:
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(model_content=path.read_bytes()).get_signature_runner()
    (output,) = runner(**dict.fromkeys(runner.get_input_details(), images)).values()
    return output


@dataclasses.dataclass(frozen=True)
class Format:
    name: str
    # `None` for a folder.
    ending: str | None
    write: Callable[[keras.Model, Path], None]
    run: Callable[[Path, np.ndarray], Any]
    # Those with which Keras writes it, given no further converter.
    backends: tuple[str, ...]
    # The modules of the extra that has the format's name.
    needs: tuple[str, ...] = ()


FORMATS = {
    kind.name: kind
    for kind in (
        Format("keras", ".keras", keras.Model.save, _run_keras, ("tensorflow", "jax", "torch")),
        Format("savedmodel", None, _write_saved_model, _run_saved_model, ("tensorflow", "jax")),
        Format(
            "onnx",
            ".onnx",
            _write_onnx,
            _run_onnx,
            ("tensorflow", "torch"),
            ("tf2onnx", "onnxruntime"),
        ),
        Format(
            "litert", ".tflite", _write_litert, _run_litert, ("tensorflow",), ("ai_edge_litert",)
        ),
    )
}
