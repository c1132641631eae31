"""The memory and the time of a large batch on the CPU, taken whole and in micro-batches.

Usage: python -m benchmarks.speed.micro_batches
"""

import argparse

from benchmarks.shared import options, processes, record
from benchmarks.tables import goals

SEED = 0
NETWORKS = {"ConvNet": {}, "ConvNet with `max_pool`": {"max_pool": True}}


def parser() -> argparse.ArgumentParser:
    flags = options.parser("speed.micro_batches", __doc__)
    numbers = {"--batch-size": 2048, "--micro-batch-size": 128, "--timed-steps": 4, "--rounds": 2}
    for flag, default in numbers.items():
        flags.add_argument(flag, type=options.count, default=default, help="default: %(default)s")
    return flags


def main() -> None:
    given = parser().parse_args()
    job = {"seed": SEED, "batch_size": given.batch_size, "steps": 1 + given.timed_steps}
    arguments = {"whole": {}, "micro": {"micro_batch_size": given.micro_batch_size}}

    def compare(backbone: dict) -> dict:
        def measure(name: str) -> dict:
            own = {"compile": arguments[name], "backbone": backbone}
            return processes.side("memory_side", job | own, **processes.NO_CARD)

        return processes.in_turns(measure, arguments, given.rounds)

    runs = [{"network": name, "sides": compare(each)} for name, each in NETWORKS.items()]
    setup = {**job, **arguments["micro"], "data": "generated", "precision": "float32"}
    record.write("micro_batches", record.invocation(parser(), given), **setup, runs=runs)
    print(goals.micro_batches())


if __name__ == "__main__":
    main()
