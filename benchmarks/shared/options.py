"""The command lines of the benchmarks that have options."""

import argparse


def parser(module: str, description: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        f"python -m benchmarks.{module}",
        description=description.partition("\nUsage:")[0],
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected 1 or more, received {text}")
    return int(text)
