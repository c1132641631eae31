"""Writes a result file with its command, hardware and versions."""

import argparse
import importlib
import json
import os
import platform
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "benchmarks" / "results"
BACKENDS = {"tensorflow": "TensorFlow", "jax": "JAX", "torch": "PyTorch"}


def backend() -> str:
    return os.environ.get("KERAS_BACKEND") or "tensorflow"


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def hardware() -> dict:
    # Not asked of the package, which would start a backend and take a card's memory.
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    fields = {key.strip(): text.strip() for key, _, text in (x.partition(":") for x in lines)}
    wanted = {"avx2", "avx512f", "avx512_bf16", "amx_bf16"}
    return {
        "processor": fields.get("model name") or platform.machine(),
        "cores": cores(),
        "instructions": sorted(wanted & set(fields.get("flags", "").split())),
    }


def commit(name: str = "HEAD") -> str:
    """The short hash, or nothing if there is no such commit, repository or git."""
    if not shutil.which("git"):
        return ""
    command = ["git", "rev-parse", "--short", "--verify", f"{name}^{{commit}}"]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT).stdout.strip()


def version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        # It was installed under another name, such as tensorflow-cpu.
        return importlib.import_module(package).__version__


def origin() -> dict:
    versions = {each: version(each) for each in ("keras", backend(), "numpy")}
    return {"commit": commit(), "hardware": hardware(), "versions": versions}


def invocation(parser: argparse.ArgumentParser, options: argparse.Namespace) -> str:
    """The command with the options that were changed. A path is named for its option."""
    words = [parser.prog]
    for name, value in vars(options).items():
        if value != parser.get_default(name):
            shown = name.upper() if isinstance(value, Path) else value
            words += [f"--{name.replace('_', '-')}", *(shown if type(shown) is list else [shown])]
    return " ".join(map(str, words))


def write(name: str, command: str, **results: object) -> None:
    content = {"command": command, **origin(), **results}
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")


def update(name: str, command: str, run: dict, *keys: str) -> None:
    """Adds a run to a file, in place of any that has the same values for these keys."""
    others = [row for row in runs_so_far(name) if any(row[key] != run[key] for key in keys)]
    write(name, command, runs=[*others, {"command": command, **origin(), **run}])


def exists(name: str) -> bool:
    return (RESULTS / f"{name}.json").exists()


def read(name: str) -> dict:
    return json.loads((RESULTS / f"{name}.json").read_text())


def runs_so_far(name: str) -> list[dict]:
    return read(name)["runs"] if exists(name) else []


def describe(result: dict) -> str:
    machine, versions = result["hardware"], result["versions"]
    card = f"One {result['card']} and " if result.get("card") else ""
    (used,) = versions.keys() & BACKENDS.keys()
    return (
        f"{card}{machine['cores']} cores of an {machine['processor']} "
        f"({', '.join(machine['instructions'])}), with Keras {versions['keras']} and "
        f"{BACKENDS[used]} {versions[used]}."
    )
