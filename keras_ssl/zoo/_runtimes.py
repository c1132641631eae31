"""Runs ONNX and LiteRT files on the CPU, and keeps a description in their own metadata."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_ssl._base import extras, file_kinds, writing

ENDINGS = (".onnx", ".tflite")
_KEY = "keras_ssl"
# As on a phone. More rarely help a small network.
_THREADS = min(4, os.cpu_count() or 1)


class Runtime(keras.Model):
    """A traced file in the place of a network. `None` in its shapes is a side that is free."""

    def __init__(
        self,
        run: Callable[[np.ndarray], np.ndarray],
        shapes: Sequence[Sequence[int | None]],
        metadata: bytes,
    ) -> None:
        super().__init__()
        self.run, self._shapes, self._metadata = run, [(None, *x[1:]) for x in shapes], metadata

    @property
    def input_shape(self) -> tuple[int | None, ...]:
        return tuple(self._shapes[0])

    @property
    def output(self) -> dict[str, keras.KerasTensor]:
        return {"backbone": keras.KerasTensor(tuple(self._shapes[1]))}

    def __call__(self, images: np.ndarray, training: bool = False) -> dict[str, np.ndarray]:
        return {"backbone": self.run(images)}

    predict_on_batch = __call__

    def descriptions(self, file: Path) -> dict[str, dict[str, Any]]:
        return {"": writing.parse_json(self._metadata, file)} if self._metadata else {}


def read(file: Path) -> Runtime:
    start = f"Cannot run {file}, which is {file_kinds.describe_file(file)}."
    with extras.explaining(lambda x: f"{start} Expected a file that `keras-ssl export` wrote. {x}"):
        return _open_onnx(file) if file.suffix == ".onnx" else _open_litert(file)


def describe(file: Path, description: Mapping[str, Any]) -> None:
    add = _describe_onnx if file.suffix == ".onnx" else _describe_litert
    add(file, json.dumps({"format": writing.FORMAT, **description}))


def _open_onnx(path: Path) -> Runtime:
    onnxruntime = extras.require("onnxruntime", "onnx")
    options = onnxruntime.SessionOptions()
    # Idle threads that spin would slow down whatever runs next.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.intra_op_num_threads = _THREADS
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    ends = session.get_inputs()[0], session.get_outputs()[0]
    return Runtime(
        lambda images: session.run(None, {ends[0].name: images})[0],
        [[side if isinstance(side, int) else None for side in end.shape] for end in ends],
        session.get_modelmeta().custom_metadata_map.get(_KEY, "").encode(),
    )


def _describe_onnx(path: Path, text: str) -> None:
    import onnx

    proto = onnx.load(path)
    proto.metadata_props.add(key=_KEY, value=text)
    onnx.save(proto, path)


def _open_litert(path: Path) -> Runtime:
    litert, content = extras.require("ai_edge_litert.interpreter", "litert"), path.read_bytes()
    runner = litert.Interpreter(model_content=content, num_threads=_THREADS).get_signature_runner()
    ((name, given),) = runner.get_input_details().items()
    ((result, gives),) = runner.get_output_details().items()
    schema = extras.require("ai_edge_litert.schema_py_generated", "litert")
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    ours = [model.buffers[x.buffer].data for x in model.metadata or () if x.name == _KEY.encode()]
    return Runtime(
        lambda images: runner(**{name: images})[result],
        [[int(n) if n > 0 else None for n in end["shape_signature"]] for end in (given, gives)],
        bytes(ours[0]) if ours else b"",
    )


def _describe_litert(path: Path, text: str) -> None:
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    buffer, entry = schema.BufferT(), schema.MetadataT()
    buffer.data = np.frombuffer(text.encode(), "uint8")
    entry.name, entry.buffer = _KEY, len(model.buffers)
    model.buffers, model.metadata = [*model.buffers, buffer], [*(model.metadata or ()), entry]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())
