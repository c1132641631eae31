"""Classifies images with only a runtime and NumPy, and prints the labels and the probabilities."""

import json
import sys
from pathlib import Path

for name in ("keras_ssl", "keras", "tensorflow"):
    sys.modules[name] = None


def run(path, images):
    if path.suffix == ".onnx":
        import onnxruntime

        return onnxruntime.InferenceSession(path).run(None, {"images": images})[0]
    from ai_edge_litert.interpreter import Interpreter

    return Interpreter(str(path)).get_signature_runner()(images=images)["output_0"]


if __name__ == "__main__":
    import numpy as np

    file = Path(sys.argv[1])
    names = json.loads(file.with_suffix(".classes.json").read_text())["classes"]
    shares = run(file, np.load(sys.argv[2]).astype("float32"))
    print(json.dumps([[names[i] for i in shares.argmax(axis=1)], shares.tolist()]))
