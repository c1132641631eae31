"""The tables of the GPU command, and of speeds that have a goal or a commit to keep up with."""

import statistics

from benchmarks.gpu import recipes, results, step
from benchmarks.shared import record
from benchmarks.tables.layout import table

OVER_LIGHTLY, OF_ON_DEVICE = 3, 0.9
MICRO_MEMORY, MICRO_TIME = 0.25, 1.5
UPKEEP = 0.05
MISSING, NOT_RUN = "Not measured yet.", "not run"


def medians(run: dict, key: str) -> dict[str, float]:
    """Each side's median over the rounds."""
    return {name: statistics.median(x[key] for x in each) for name, each in run["sides"].items()}


def verdict(is_met: bool) -> str:
    return "met" if is_met else "missed"


def gpu() -> str:
    runs, rows = results.real(results.SPEED), []
    for x in runs:
        rates = medians(x, "images_per_second")
        setup = f"{x['backend']}, {x['precision']}, batch {x['batch_size']}, {x['workers']} workers"
        sides = ("lightly", "fit", "on_device")
        figures = [f"{rates[name]:,.1f}" if name in rates else NOT_RUN for name in sides]
        figures += [_ratio(x, "lightly", ".2f", OVER_LIGHTLY)]
        figures += [_ratio(x, "on_device", ".1%", OF_ON_DEVICE)]
        rows.append([x["card"] or "CPU", setup, f"{x['images']:,}, {x['data']}", *figures])
    header = ["Device", "Set-up", "Images", "lightly, images/s", "`fit`", "On the device"]
    header += [f"`fit` over lightly (goal on a card: {OVER_LIGHTLY})"]
    header += [f"`fit` over on the device (goal on a card: {OF_ON_DEVICE:.0%})"]
    if not any(x["card"] for x in runs):
        rows.append(["A GPU", *[NOT_RUN] * (len(header) - 1)])
    return table(header, rows)


def _ratio(run: dict, side: str, style: str, goal: float) -> str:
    rates = medians(run, "images_per_second")
    if side not in rates:
        return NOT_RUN
    ratio = rates["fit"] / rates[side]
    # The goals are for a card.
    return f"{ratio:{style}}" + (f", {verdict(ratio >= goal)}" if run["card"] else "")


def gpu_step() -> str:
    rows = [
        [
            record.describe(x),
            "not finite" if x["relative_error"] is None else f"{x['relative_error']:.1e}",
            x["verdict"],
        ]
        for x in results.real(results.STEP)
        if x["card"]
    ]
    header = ["Machine", f"Relative error (limit: {step.TOLERANCE})", "Verdict"]
    return table(header, rows or [["A GPU", NOT_RUN, NOT_RUN]])


def gpu_recipes() -> str:
    runs, rows = results.real(results.RECIPES), []
    for name, run in recipes.RUNS.items():
        found = [
            [
                *(f"{x['scores'][f'trained backbone {y}_top1']:.1%}" for y in ("knn", "linear")),
                f"{x['seconds'] / 60:,.0f} minutes in {x['precision']}. {record.describe(x)}",
            ]
            for x in runs
            if x["recipe"] == name
        ]
        rows += [[f"`{name}`", run.data.title, *cells] for cells in found or [[NOT_RUN] * 3]]
    return table(["Run", "Data", "kNN", "Linear", "Training"], rows)


BLOCKS = (gpu, gpu_step, gpu_recipes)
