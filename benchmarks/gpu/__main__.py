"""Checks a step against the CPU's, measures speed beside lightly, and trains the CIFAR recipes.

It stops in time, and goes on when it is called again with the same folder. The backend is
KERAS_BACKEND, or else the first of TensorFlow, JAX and PyTorch that sees a card.

Usage: python -m benchmarks.gpu --out DIR --minutes N [--data cifar10.npz]
"""

import argparse
import functools
import importlib.util
import math
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import filelock

from benchmarks.gpu import recipes, speed, step
from benchmarks.gpu.call import Call
from benchmarks.gpu.clock import Clock, Failed, OutOfTime
from benchmarks.gpu.sizes import FULL, SIZES, TOY
from benchmarks.shared import options, record

# Does what is left of its work, and says what it found.
Stage = Callable[[Call], str]
say = functools.partial(print, flush=True)


def minutes(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number above 0, received {text}")
    return float(text)


def existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"there is no file or folder at {text}")
    return Path(text)


def program(text: str) -> Path:
    if not (found := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return Path(found).absolute()


def parser() -> argparse.ArgumentParser:
    flags = options.parser("gpu", __doc__)
    add = flags.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="for the results and the runs")
    add("--minutes", type=minutes, required=True, metavar="N", help="the limit of this call")
    add("--data", type=existing, help="CIFAR-10, as an .npz or a folder with train and test")
    add("--superclasses", type=existing, help="CIFAR-100 with its 20 coarse labels, likewise")
    add("--size", choices=list(SIZES), help="default: full on a card, and toy without one")
    add("--lightly-python", type=program, help="a Python that has lightly (default: this one)")
    return flags


def find_backend(clock: Clock) -> tuple[str, dict]:
    """The backend to use, and the device that it sees."""
    wanted = [os.environ["KERAS_BACKEND"]] if os.environ.get("KERAS_BACKEND") else record.BACKENDS
    found = []
    for name in wanted:
        if name in record.BACKENDS and importlib.util.find_spec(name):
            found.append((name, clock.run("benchmarks.speed.sides.device", {"framework": name})))
            if found[-1][1]["card"]:
                return found[-1]
    if not found:
        sys.exit(f"Found no backend to train with. Tried: {', '.join(wanted)}.")
    return found[0]


def stages(given: argparse.Namespace) -> dict[str, Stage]:
    lightly = given.lightly_python or Path(sys.executable)
    return {
        "step": step.check,
        "speed": functools.partial(speed.compare, lightly=lightly),
        **{
            name: functools.partial(recipes.train, name=name, data=getattr(given, run.data.option))
            for name, run in recipes.RUNS.items()
        },
    }


def work(call: Call, stages: dict[str, Stage]) -> int:
    """The exit status. A stage that fails does not keep the card from the later ones."""
    status = 0
    for name, stage in stages.items():
        shutil.rmtree(call.scratch, ignore_errors=True)
        call.scratch.mkdir()
        say(f"[{name}]")
        try:
            say(stage(call))
        except Failed as error:
            say(f"Failed: {error}. The next call tries it again.")
            status = 1
        except OutOfTime:
            say("The time is up. Call again with the same --out to go on.")
            break
        finally:
            shutil.rmtree(call.scratch, ignore_errors=True)
    else:
        say("That was the last stage.")
    return status


def begin(given: argparse.Namespace) -> Call:
    clock, out = Clock(60 * given.minutes), given.out.resolve()
    # A run would take all the cards, and the tables are of one.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    os.environ.setdefault("KERAS_SSL_CACHE", str(out / "cache"))
    backend, device = find_backend(clock)
    os.environ["KERAS_BACKEND"] = backend
    size = SIZES[given.size] if given.size else FULL if device["card"] else TOY
    say(f"Using {backend} on {device['card'] or 'the CPU'}, at the {size.name} size.")
    if size == TOY:
        say("Toy results only show that the command works. The docs' tables never take them.")
    return Call(record.invocation(parser(), given), out, clock, size, backend, **device)


def main() -> int:
    given = parser().parse_args()
    try:
        given.out.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(given.out / ".lock", timeout=0):
            return work(begin(given), stages(given))
    except filelock.Timeout:
        sys.exit(f"Another call is using {given.out}. Wait for it to end.")
    except OutOfTime:
        sys.exit("The time was up before a backend had started. Give more --minutes.")
    except (Failed, OSError) as error:
        sys.exit(f"Cannot go on: {error}.")
    except KeyboardInterrupt:
        say("Stopped. Call again with the same --out to go on.")
        return 130


if __name__ == "__main__":
    sys.exit(main())
