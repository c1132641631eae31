"""The tables of concepts."""

from statistics import mean

from benchmarks.shared import record
from benchmarks.tables.layout import SETS, table


def concept_codes() -> str:
    val, test = (record.read(f"concept_codes_{x}")["runs"] for x in ("val", "test"))

    def cell(runs: list[dict], code: str, key: str, form: str) -> str:
        values = [x[key] for x in runs if x["code"] == code]
        return format(mean(values), form) if values else "not run"

    rows = [
        [
            code,
            *(cell(runs, code, "mean_ap", ".3f") for runs in (val, test)),
            cell(val, code, "active", ".0f"),
            cell(val, code, "dead", ".0%"),
        ]
        for code in dict.fromkeys(x["code"] for x in val)
    ]
    return table(["Code", "Mean AP, validation", "Test", "Active units", "Dead units"], rows)


def _runs() -> tuple[dict[str, dict], list[dict]]:
    runs = record.read("shortcuts")["runs"]
    return {x["set"]: x for x in runs if not x["mark"]}, [x for x in runs if x["mark"]]


def shortcuts() -> str:
    clean, marked = _runs()
    rows = [
        [
            f"{SETS[x['set']]}, {x['mark']}",
            ", ".join(map(str, x["ranks"])) or "none",
            f"{clean[x['set']]['accuracy']:.1%}",
            *(f"{x[key]:.1%}" for key in ("accuracy", "removed", "random")),
        ]
        for x in marked
    ]
    removed, random = (
        mean(
            (x[key] - x["accuracy"]) / (clean[x["set"]]["accuracy"] - x["accuracy"]) for x in marked
        )
        for key in ("removed", "random")
    )
    header = ["Mark", "Its ranks", "Clean", "Marked", "Its concepts removed", "Random ones removed"]
    return (
        f"{table(header, rows)}\n\nOn average, removing its concepts wins back {removed:.0%} of "
        f"the lost accuracy, and removing random ones {random:.0%}."
    )


def faithfulness() -> str:
    rows = [
        [SETS[name], *(f"{y:.0%}" for y in x["faithful"].values())]
        for name, x in _runs()[0].items()
    ]
    return table(["Set", "Painted grey", "Left out of the mean"], rows)


def concept_cost() -> str:
    first, again = map(record.read("concept_cost").get, ("first", "again"))
    return (
        f"On 1,000 photos, `concepts` takes {first['seconds']:.0f} s, and {again['seconds']:.0f} s "
        "once their patches are in the cache (`concepts.cost`). It needs "
        f"{max(first['peak_mib'], again['peak_mib']) / 1024:.1f} GiB."
    )


BLOCKS = (concept_codes, shortcuts, faithfulness, concept_cost)
