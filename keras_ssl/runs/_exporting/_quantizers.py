"""Writes an export again with shorter numbers. Its input and its output stay float32.

In int8, each output channel's weights have a scale of their own. A convolutional network gets fixed
ranges for its activations from sample images. A transformer's have outliers that no fixed range
fits, so it finds them as it runs. A file may also only store its kernels short, and compute in
float32.
"""

import collections
import math
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import keras
import numpy as np

from keras_ssl._backend import graphs

# Training images, each as a batch of one.
Samples = Callable[[], Iterator[np.ndarray]]
# Of the weights, the share that usually stays in float16.
SPARED = 0.15
# An ordinary kernel errs by about 1% in int8.
_TOLERANCE = 0.03


class Quantizer(Protocol):
    """It is made of a model and its float32 export."""

    def __init__(self, model: keras.Model, whole: Path) -> None: ...

    def computing_in_int8(self, path: Path, samples: Samples) -> None: ...

    def storing(self, path: Path, spared: float) -> None:
        """It computes in float32, and holds its kernels as `shortened` gives them."""


class Kernel(NamedTuple):
    """With the axes of its output and of its input channels."""

    values: np.ndarray
    outputs: int
    inputs: int


def shortened(
    kernels: Mapping[Any, Kernel], spared: float
) -> Iterator[tuple[Any, np.ndarray, np.ndarray | None]]:
    """Each key, with its kernel in int8 and the scales, or else in float16 and no scales.

    The smallest kernels are the most sensitive: those of the first layers, and depthwise ones. They
    stay in float16, up to the share `spared` of all weights.
    """
    budget = spared * sum(x.values.size for x in kernels.values())
    for key, kernel in sorted(kernels.items(), key=lambda item: item[1].values.size):
        budget -= kernel.values.size
        if budget < 0 and (found := _in_int8(kernel)):
            yield key, *found
        elif np.abs(kernel.values).max() < np.finfo("float16").max:
            yield key, kernel.values.astype("float16"), None


def _in_int8(kernel: Kernel) -> tuple[np.ndarray, np.ndarray] | None:
    x = kernel.values
    others = [tuple(set(range(x.ndim)) - {axis}) for axis in (kernel.outputs, kernel.inputs)]
    scale = np.maximum(np.abs(x).max(others[0], keepdims=True), 1e-30) / np.float32(127)
    whole = np.round(x / scale)
    # Small weights may be those of a channel with large values, so each channel counts the same.
    errors, sizes = (np.square(each).sum(others[1]) for each in (whole * scale - x, x))
    is_close = np.mean(errors / np.maximum(sizes, 1e-30)) < _TOLERANCE**2
    return (whole.astype("int8"), scale) if is_close else None


class Onnx:
    def __init__(self, model: keras.Model, whole: Path) -> None:
        self._model, self._whole = model, whole

    def computing_in_int8(self, path: Path, samples: Samples) -> None:
        import onnx

        images = samples() if _is_convolutional(self._model) else None
        _onnx_int8(onnx.load(self._whole), path, images)
        onnx.save(_onnx_stored(onnx.load(path), SPARED), path)

    def storing(self, path: Path, spared: float) -> None:
        import onnx

        onnx.save(_onnx_stored(onnx.load(self._whole), spared), path)


class LiteRT:
    def __init__(self, model: keras.Model, whole: Path) -> None:
        self._model, self._whole = model, whole

    def computing_in_int8(self, path: Path, samples: Samples) -> None:
        import tensorflow as tf

        with tempfile.TemporaryDirectory() as folder:
            signature = [keras.InputSpec("float32", self._model.input_shape, name="images")]
            self._model.export(folder, "tf_saved_model", verbose=False, input_signature=signature)
            converter = tf.lite.TFLiteConverter.from_saved_model(folder, ["serving_default"])
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            if _is_convolutional(self._model):
                converter.representative_dataset = lambda: ([image] for image in samples())
                content = _litert_int8(converter, self._whole)
            else:
                content = converter.convert()
        path.write_bytes(_litert_stored(content, SPARED))

    def storing(self, path: Path, spared: float) -> None:
        path.write_bytes(_litert_stored(self._whole.read_bytes(), spared))


def _is_convolutional(model: keras.Model) -> bool:
    """Whether convolutions hold most of the weights that are applied before the pooling."""
    counts = {True: 0, False: 0}
    for layer in graphs.walk(model):
        kernel = getattr(layer, "kernel", None)
        built_for = (layer.get_build_config() or {}).get("input_shape") or ()
        if kernel is not None and len(built_for) != 2:
            counts[len(kernel.shape) == 4] += math.prod(kernel.shape)
    return counts[True] > counts[False]


def _onnx_stored(proto: Any, spared: float) -> Any:
    """A runtime turns these back into float32 once, as it loads the file."""
    from onnx import TensorProto, helper, numpy_helper

    graph, axes = proto.graph, {"Conv": (0, 1), "MatMul": (1, 0)}
    stored = {x.name: x for x in graph.initializer if x.data_type == TensorProto.FLOAT}
    kernels = {
        node.input[1]: Kernel(numpy_helper.to_array(stored[node.input[1]]), *axes[node.op_type])
        for node in graph.node
        if node.op_type in axes and node.input[1] in stored and stored[node.input[1]].dims[1:]
    }
    # Such as position codes, whose channels are not known.
    others = {
        name: Kernel(numpy_helper.to_array(x), 0, 1)
        for name, x in stored.items()
        if name not in kernels and sum(side > 1 for side in x.dims) > 1
    }
    for name, values, scale in [*shortened(kernels, spared), *shortened(others, 1.0)]:
        short, wide = f"{name}/short", name if scale is None else f"{name}/wide"
        stored[name].CopyFrom(numpy_helper.from_array(values, short))
        if scale is not None:
            graph.initializer.append(numpy_helper.from_array(scale, f"{name}/scale"))
            graph.node.insert(0, helper.make_node("Mul", [wide, f"{name}/scale"], [name]))
        graph.node.insert(0, helper.make_node("Cast", [short], [wide], to=TensorProto.FLOAT))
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


def _litert_stored(content: bytes, spared: float) -> bytes:
    """The converter can store kernels in int8 only if it also computes in int8."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    model, kinds = schema.ModelT.InitFromPackedBuf(content, 0), schema.BuiltinOperator
    axes = {kinds.CONV_2D: (0, 3), kinds.DEPTHWISE_CONV_2D: (3, 0), kinds.FULLY_CONNECTED: (0, 1)}
    model.operatorCodes.append(schema.OperatorCodeT(kinds.DEQUANTIZE, None, 5, kinds.DEQUANTIZE))
    graph, kernels = model.subgraphs[0], {}
    users = collections.Counter(x.buffer for each in model.subgraphs for x in each.tensors)
    for operator in graph.operators:
        if (kind := model.operatorCodes[operator.opcodeIndex].builtinCode) in axes:
            tensor = graph.tensors[place := int(operator.inputs[1])]
            data = model.buffers[tensor.buffer].data if users[tensor.buffer] == 1 else None
            if tensor.type == schema.TensorType.FLOAT32 and data is not None:
                values = np.frombuffer(bytes(data), "float32").reshape(tensor.shape)
                kernels[place] = Kernel(values, *axes[kind])
    for place, values, scale in shortened(kernels, spared):
        tensor, widen = graph.tensors[place], len(model.operatorCodes) - 1
        short = schema.TensorT(tensor.shape, schema.TensorType.FLOAT16, tensor.buffer, tensor.name)
        if scale is not None:
            short.type, scales = schema.TensorType.INT8, schema.QuantizationParametersT()
            scales.scale, scales.zeroPoint = scale.ravel(), np.zeros(scale.size, "int64")
            scales.quantizedDimension, short.quantization = kernels[place].outputs, scales
        model.buffers[tensor.buffer].data = np.frombuffer(values.tobytes(), "uint8")
        # This buffer is always empty.
        tensor.buffer = 0
        graph.operators.insert(0, schema.OperatorT(widen, [len(graph.tensors)], [place]))
        graph.tensors.append(short)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
