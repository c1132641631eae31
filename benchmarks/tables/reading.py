"""The tables of what reading images costs."""

from benchmarks.shared import record
from benchmarks.tables.layout import table

KINDS = {
    "folder": "A folder",
    "zip": "A zip",
    "tar": "Tar shards",
    "webdataset": "WebDataset shards",
    "parquet": "Parquet shards",
    "labels": "A folder, labelled by a CSV of foreign paths",
}


def scaling() -> str:
    results = record.read("scaling")
    return f"{_containers(results['runs'])}\n\n{_photos(results['photos'])}"


def _containers(runs: list[dict]) -> str:
    pairs = list(zip(runs[: len(runs) // 2], runs[len(runs) // 2 :], strict=True))
    sizes = " → ".join(f"{x['images']:,}" for x in pairs[0])
    header = ["Seconds", "Ratio", "Of which listing", "Peak MiB", "Ratio", "Beyond the imports"]
    header += ["Second reading", "Ratio"] * ("second_seconds" in runs[0])
    return table([f"{sizes} images", *header], [_row(*pair) for pair in pairs])


def _row(small: dict, large: dict) -> list[object]:
    def both(key: str, form: str) -> str:
        return f"{small[key]:{form}} → {large[key]:{form}}"

    def ratio(key: str, form: str) -> str:
        return format(large[key] / small[key], form)

    times = both("seconds", ".1f"), ratio("seconds", ".1f"), both("listing_seconds", ".1f")
    memory = both("peak_mib", ","), ratio("peak_mib", ".2f"), both("growth_mib", ",")
    row = [KINDS[small["kind"]], *times, *memory]
    if "second_seconds" in small:
        row += both("second_seconds", ".1f"), ratio("second_seconds", ".1f")
    return row


def _photos(photos: dict) -> str:
    names = {"ours": "`kssl.data.load`", "plain": "Decoded whole, on one thread"}
    rows = [
        [name, f"{x['images'] / x['seconds']:.1f}", f"{x['cpu_seconds'] / x['seconds']:.2f}"]
        for name, x in ((name, photos[key]) for key, name in names.items())
    ]
    subject = "{} JPEGs of {} x {} and {} MiB, read at {} pixels".format(
        photos["ours"]["images"], *photos["pixels"], photos["file_mib"], photos["side"]
    )
    return table([subject, "Images/s", "Cores in use"], rows)


BLOCKS = (scaling,)
