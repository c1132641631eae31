"""The tables of curation."""

import itertools
import statistics

from benchmarks.shared import record
from benchmarks.tables.layout import SETS, table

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
    rows = [
        [data, NAMES[encoder], f"{statistics.mean(x['flips_found'] for x in seeds):.0%}"]
        for (data, encoder), seeds in itertools.groupby(
            record.read("curated_labels")["rows"], lambda x: (x["data"], x["encoder"])
        )
    ]
    return table(["Data", "Encoder", "Flips found"], rows)


def label_order() -> str:
    runs, orders = record.read("label_order_test")["runs"], ("page", "select", "random")

    def cells(own: list[dict]) -> list[str]:
        values = [[x[order][head] for x in own] for head in ("fit", "probe") for order in orders]
        return [f"{statistics.mean(x):.1%}" for x in (*values, [x["suggested"] for x in own])]

    titles = {**SETS, "imagenette": "Imagenette"}
    rows = [
        [title, *cells([x for x in runs if x["set"] == name])] for name, title in titles.items()
    ]
    header = ["`fit`, page", "`select`", "Random", "Linear probe, page", "`select`", "Random"]
    return table(["Set", *header, "Suggested"], [*rows, ["Mean", *cells(runs)]])


def page() -> str:
    x = record.read("page")
    return (
        f"For {x['images']:,} photos of {x['data']}, the page holds {x['shown']:,} in "
        f"{x['bytes'] / 1e6:.0f} MB, and opens in {x['seconds_to_open']:.1f} s. The first photo to "
        f"label takes {x['seconds_to_start']:.1f} s. A key then takes "
        f"{1000 * x['seconds_to_key']:.0f} ms, and the slowest "
        f"{1000 * x['seconds_to_slowest_key']:.0f} ms."
    )


BLOCKS = (duplicates, curated_labels, label_order, page)
