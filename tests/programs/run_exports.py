"""Runs exported models where this package cannot be imported, and prints their outputs."""

import json
import sys
from pathlib import Path

import keras
import numpy as np
import onnxruntime
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

sys.modules["keras_ssl"] = None
folder, *names = sys.argv[1:]
images = np.load(Path(folder, "images.npy"))
RUNNERS = {
    ".keras": lambda path: keras.saving.load_model(path)(images),
    "": lambda path: (loaded := tf.saved_model.load(path)) and loaded.serve(images),
    ".onnx": lambda path: onnxruntime.InferenceSession(path).run(None, {"images": images})[0],
    ".tflite": lambda path: Interpreter(path).get_signature_runner()(images=images)["output_0"],
}
outputs = {name: RUNNERS[Path(name).suffix](str(Path(folder, name))) for name in names}
print(json.dumps({name: np.asarray(x).tolist() for name, x in outputs.items()}))
