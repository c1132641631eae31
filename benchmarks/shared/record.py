"""Writes a result file with its command, hardware and versions."""

import json
import os
import subprocess
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "benchmarks" / "results"


def hardware() -> dict:
    # Imported late, so that writing the tables does not start TensorFlow.
    from keras_ssl._backend import devices

    name, flags = devices.processor()
    wanted = {"avx2", "avx512f", "avx512_bf16", "amx_bf16"}
    return {"processor": name, "cores": os.cpu_count(), "instructions": sorted(wanted & set(flags))}


def origin() -> dict:
    commit = subprocess.run(
        ["git", "rev-parse", "--short", "HEAD"], capture_output=True, text=True, cwd=ROOT
    )
    return {
        "commit": commit.stdout.strip(),
        "hardware": hardware(),
        "versions": {each: metadata.version(each) for each in ("keras", "tensorflow", "numpy")},
    }


def write(name: str, command: str, **results: object) -> None:
    content = {"command": command, **origin(), **results}
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")


def read(name: str) -> dict:
    return json.loads((RESULTS / f"{name}.json").read_text())


def runs_so_far(name: str) -> list[dict]:
    return read(name)["runs"] if (RESULTS / f"{name}.json").exists() else []


def describe(result: dict) -> str:
    machine, versions = result["hardware"], result["versions"]
    return (
        f"{machine['cores']} cores of an {machine['processor']} "
        f"({', '.join(machine['instructions'])}), with Keras {versions['keras']} and "
        f"TensorFlow {versions['tensorflow']}."
    )
