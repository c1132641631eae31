"""The tables of curation."""

import itertools
import statistics

from benchmarks.shared import record
from benchmarks.tables.layout import table

NAMES = {"dinov2": "DINOv2-small", "zoo": "`cifar10-flagship`", "phash": "Perceptual hash"}


def duplicates() -> str:
    found = record.read("duplicates")["rows"]
    ways = {True: ", with the images", False: ", features alone", None: ""}
    rows = [
        [
            NAMES[x["encoder"]] + ways[x.get("pixels")],
            *(f"{y:.1%}" for y in (x["precision"], x["recall"], *x["recall_by_kind"].values())),
        ]
        for x in found
    ]
    kinds = [kind.capitalize() for kind in found[0]["recall_by_kind"]]
    return table(["By", "Precision", "Recall", *kinds], rows)


def curated_labels() -> str:
    rows = []
    for (data, encoder), seeds in itertools.groupby(
        record.read("curated_labels")["rows"], lambda x: (x["data"], x["encoder"])
    ):
        columns = zip(*([x["flips_found"], x["selected"], x["random"]] for x in seeds), strict=True)
        cells = [
            f"{100 * statistics.mean(x):.1f} ± {100 * statistics.stdev(x):.1f}" for x in columns
        ]
        rows.append([data, NAMES[encoder], *cells])
    return table(["Data", "Encoder", "Flips found", "50 labels by `select`", "50 at random"], rows)


def page() -> str:
    rows = [
        [
            x["data"],
            f"`{' '.join([x['model'], *x['flags']])}`",
            *(f"{x[key]:,}" for key in ("images", "shown")),
            f"{x['bytes'] / 1e6:.1f}",
            x["seconds_to_open"],
            round(x["seconds"]),
        ]
        for x in record.read("page")["runs"]
    ]
    return table(
        ["Data", "Model", "Images", "On the page", "MB", "Seconds to open", "Seconds of `explore`"],
        rows,
    )


BLOCKS = (duplicates, curated_labels, page)
