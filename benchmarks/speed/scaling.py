"""The time and the memory of reading, at two sizes, for each container and for labels.

Each is read in a fresh process with an empty cache, and then in another with the cache that the
first left. It also times the first reading of JPEGs of 12 megapixels, beside decoding them whole on
one thread. Run it on an idle machine.

Usage: python -m benchmarks.speed.scaling
"""

import argparse
import json
import multiprocessing
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.shared import options, processes, record
from benchmarks.speed import packing
from benchmarks.tables import reading

SEED = 0
SIDE = 64
WRITERS = {
    "folder": packing.folder,
    "zip": packing.one_zip,
    "tar": packing.tar_shards,
    "webdataset": packing.webdataset,
    "parquet": packing.parquet,
    "labels": packing.table,
}


def apart(function: Callable, *arguments: object) -> None:
    """On Linux, the peak memory of this process would count in that of each one that it starts."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(function, arguments)


def write(kind: str, folder: Path, count: int) -> None:
    if not (folder / kind).exists():
        WRITERS[kind](folder / kind, packing.rows(count, SEED))


def measured(count: int, **job: object) -> dict:
    with tempfile.TemporaryDirectory() as cache:
        environment = {"KERAS_SSL_CACHE": cache, **processes.NO_CARD}
        found = processes.side("reading_side", job, **environment)
        if job["reader"] == "ours":
            found["second_seconds"] = processes.side("reading_side", job, **environment)["seconds"]
    if found["images"] != count:
        sys.exit(f"{job} gave {found['images']} of {count} images, so nothing was recorded.")
    print(f"{Path(job.get('labels') or job['data']).name}: {json.dumps(found)}", file=sys.stderr)
    return found


def containers(kinds: list[str], count: int) -> list[dict]:
    found = []
    with tempfile.TemporaryDirectory() as name:
        for kind in kinds:
            parts = {"data": "folder", "labels": kind} if kind == "labels" else {"data": kind}
            for part in parts.values():
                apart(write, part, Path(name), count)
            paths = {key: str(Path(name, part)) for key, part in parts.items()}
            found.append({"kind": kind, **measured(count, reader="ours", **paths)})
    return found


def photos(count: int) -> dict:
    with tempfile.TemporaryDirectory() as name:
        apart(packing.photos, Path(name, "photos"), count, SEED)
        job = {"data": str(Path(name, "photos")), "side": SIDE}
        size = Path(name, "photos", "0.jpg").stat().st_size
        sides = {reader: measured(count, reader=reader, **job) for reader in ("ours", "plain")}
    return {"pixels": packing.PHOTO, "file_mib": round(size / 2**20, 1), "side": SIDE, **sides}


def parser() -> argparse.ArgumentParser:
    flags = options.parser("speed.scaling", __doc__)
    usual = {"help": "default: %(default)s"}
    flags.add_argument("--sizes", type=options.count, nargs=2, default=[20_000, 200_000], **usual)
    flags.add_argument("--kinds", choices=WRITERS, nargs="+", default=list(WRITERS), **usual)
    flags.add_argument("--photos", type=options.count, default=200, **usual)
    return flags


def main() -> None:
    given = parser().parse_args()
    runs = [each for count in given.sizes for each in containers(given.kinds, count)]
    command = record.invocation(parser(), given)
    record.write("scaling", command, seed=SEED, runs=runs, photos=photos(given.photos))
    print(reading.scaling())


if __name__ == "__main__":
    main()
