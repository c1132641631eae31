"""Says whether this interpreter can import lightly, and which card its PyTorch sees."""

import importlib
import json

from benchmarks.speed.sides import device

if __name__ == "__main__":
    try:
        importlib.import_module("lightly.transforms")
    except Exception as error:  # A torchvision that does not fit PyTorch raises a RuntimeError.
        print(json.dumps({"error": f"{type(error).__name__}: {error}"}))
    else:
        print(json.dumps({"card": device.torch()[0]}))
