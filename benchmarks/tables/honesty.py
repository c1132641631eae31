"""The tables that show how far a score can be believed."""

import statistics

from benchmarks.shared import record
from benchmarks.tables.layout import table


def intervals() -> str:
    rows = []
    for run in record.runs_so_far("intervals"):
        draws, row = run["draws"], [f"`{run['model']}`", run["set"]]
        row += [
            f"{statistics.mean(x['plain'][key] for x in draws):.1%}" for key in ("value", "test")
        ]
        for kind in ("plain", "balanced"):
            held = sum(x[kind]["low"] <= x[kind]["test"] <= x[kind]["high"] for x in draws)
            row.append(f"{held} of {len(draws)}")
        differing = [x["export_differs_on"] for x in draws if "export_differs_on" in x]
        rows.append([*row, f"{sum(differing)}, in {len(differing)} exports"])
    header = ["Model", "Set", "Mean printed", "Mean on the test", "Held", "Held, balanced"]
    return table([*header, "Export differs"], rows)


def copies() -> str:
    found = record.read("copies")
    rows = [
        [
            row["set"] + "*" * (not row["tuned_on"]),
            *(f"{row[key]:,}" for key in ("images", "merged")),
            *(f"{share:.0%}" for share in row["recall"].values()),
        ]
        for row in found["rows"]
    ]
    header = ["Set", "Images", "Merged", *map(str.capitalize, found["rows"][0]["recall"])]
    few, many = found["seconds_to_match"]["CIFAR-10"].values()
    return (
        f"{table(header, rows)}\n\nA photo's signature takes "
        f"{10 * found['seconds_to_sign_them']:.2f} ms, beside "
        f"{10 * found['seconds_to_decode_100_photos']:.2f} ms to decode it. Matching 6,000 images "
        f"of CIFAR-10 takes {few:.1f} s, and 60,000 take {many:.1f} s."
    )


BLOCKS = (intervals, copies)
