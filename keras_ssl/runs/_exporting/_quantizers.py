"""Writes an export again with shorter numbers. Its input and its output stay float32.

In int8, each output channel's weights have a scale of their own. A convolutional network gets fixed
ranges for its activations from sample images. A transformer's have outliers that no fixed range
fits, so it finds them as it runs.
"""

import math
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_ssl._backend import graphs

# Training images, each as a batch of one.
Samples = Callable[[], Iterator[np.ndarray]]
# Its arguments are a model, its float32 export, the file to write, and for int8 the samples.
Quantizer = Callable[[keras.Model, Path, Path, Samples | None], None]


def for_onnx(model: keras.Model, whole: Path, path: Path, samples: Samples | None) -> None:
    import onnx

    if samples is None:
        onnx.save(_onnx_float16(onnx.load(whole)), path)
    else:
        _onnx_int8(onnx.load(whole), path, samples() if _is_convolutional(model) else None)


def for_litert(model: keras.Model, whole: Path, path: Path, samples: Samples | None) -> None:
    import tensorflow as tf

    with tempfile.TemporaryDirectory() as folder:
        signature = [keras.InputSpec("float32", model.input_shape, name="images")]
        model.export(folder, "tf_saved_model", verbose=False, input_signature=signature)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, ["serving_default"])
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if samples is None:
            converter.target_spec.supported_types = [tf.float16]
        if samples is None or not _is_convolutional(model):
            path.write_bytes(converter.convert())
        else:
            converter.representative_dataset = lambda: ([image] for image in samples())
            path.write_bytes(_litert_int8(converter, whole))


def _is_convolutional(model: keras.Model) -> bool:
    """Whether convolutions hold most of the weights that are applied before the pooling."""
    counts = {True: 0, False: 0}
    for layer in graphs.walk(model):
        kernel = getattr(layer, "kernel", None)
        built_for = (layer.get_build_config() or {}).get("input_shape") or ()
        if kernel is not None and len(built_for) != 2:
            counts[len(kernel.shape) == 4] += math.prod(kernel.shape)
    return counts[True] > counts[False]


def _onnx_float16(proto: Any) -> Any:
    """Only the stored kernels are halved, since few processors compute in float16."""
    import onnx

    for tensor in proto.graph.initializer:
        values, name = onnx.numpy_helper.to_array(tensor), tensor.name
        is_kernel = values.dtype == np.float32 and sum(side > 1 for side in values.shape) > 1
        if is_kernel and np.abs(values).max() < np.finfo("float16").max:
            tensor.CopyFrom(onnx.numpy_helper.from_array(values.astype("float16"), f"{name}/half"))
            cast = onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            proto.graph.node.insert(0, cast)
    return proto


def _onnx_int8(proto: Any, path: Path, images: Iterator[np.ndarray] | None) -> None:
    """Without images, the ranges of the activations are found as it runs."""
    from onnxruntime import quantization

    # With signed weights, sums of products overflow on x86 processors without VNNI.
    unsigned = quantization.QuantType.QUInt8
    options = {"per_channel": True, "weight_type": unsigned}
    if images is None:
        quantization.quantize_dynamic(proto, path, op_types_to_quantize=["MatMul"], **options)
        return

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(({"images": image} for image in images or ()), None)

    options["nodes_to_exclude"] = _after_the_last_pooling(proto.graph.node)
    quantization.quantize_static(proto, path, Reader(), activation_type=unsigned, **options)


def _after_the_last_pooling(nodes: Any) -> list[str]:
    """These stay in float32. They cost little, and steps of 1/256 are coarse for a probability."""
    last = max(place for place, node in enumerate(nodes) if node.op_type == "Conv")
    names, tensors = [], set[str]()
    for node in nodes[last:]:
        pools = node.op_type.startswith(("Global", "Reduce", "Flatten", "MatMul", "Gemm"))
        if pools or tensors.intersection(node.input):
            names.append(node.name)
            tensors.update(node.output)
    return names


def _litert_int8(converter: Any, whole: Path) -> bytes:
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    # As in ONNX, what comes after the pooling stays in float32.
    tensors = Interpreter(str(whole)).get_tensor_details()
    options = tf.lite.experimental.QuantizationDebugOptions(
        denylisted_ops=["FULLY_CONNECTED", "SOFTMAX"],
        denylisted_nodes=[each["name"] for each in tensors if len(each["shape"]) == 2],
    )
    # Only the debugger can leave some operations out.
    debugger = tf.lite.experimental.QuantizationDebugger(
        converter=converter, debug_dataset=converter.representative_dataset, debug_options=options
    )
    return debugger.get_nondebug_quantized_model()
