"""The tables and verdicts of docs/claims.md, from the result files."""

import functools
import statistics
from collections.abc import Callable

from scipy import stats

from benchmarks.claims.cells import CLAIMS, HEAD
from benchmarks.claims.figures import Column, gap, values
from benchmarks.shared import record
from benchmarks.tables.layout import table

# How far apart two accuracies may be, and still be about equal.
EQUAL = 0.01


def figures(cells: list[str], columns: list[Column]) -> str:
    def spread(cell: str, column: Column) -> str:
        found = [column.scale * value for value in values(cell, column.key)]
        parts = (f(found) for f in (statistics.mean, statistics.stdev))
        return " ± ".join(f"{part:z.{column.digits}f}" for part in parts)

    rows = [[cell, *(spread(cell, column) for column in columns)] for cell in cells]
    return table(["Set-up", *(column.heading for column in columns)], rows)


def above(a: list[float], b: list[float]) -> str:
    if not stats.ttest_ind(a, b, equal_var=False).pvalue < 0.05:
        return "within noise"
    return "holds" if statistics.mean(a) > statistics.mean(b) else "does not hold"


def rises(key: str | Callable[[dict], float], cell: str, base: str) -> str:
    return above(values(cell, key), values(base, key))


def positive(cell: str, key: Callable[[dict], float]) -> str:
    """For a gap within each run."""
    found = values(cell, key)
    return above(found, [0.0] * len(found))


def keeps(key: str, cell: str, base: str) -> str:
    a, b = values(cell, key), values(base, key)
    if statistics.mean(a) >= statistics.mean(b) - EQUAL:
        return "holds"
    return above(a, b)


def verdicts(rows: dict[str, str]) -> str:
    return table(["Claim", "Verdict"], [[text, f"**{v}**"] for text, v in rows.items()])


ACCURACY = [Column("kNN", "knn"), Column("Linear", "class_backbone")]


def claim(tables: Callable[[], str]) -> Callable[[], str]:
    """Adds the plot of the claim of this name, or says that its runs are not all made."""

    @functools.wraps(tables)
    def block() -> str:
        name = tables.__name__
        if not all(values(cell, lambda _: 0) for cell in CLAIMS[name]):
            return (
                f"**Not run.** `python -m benchmarks.claims cifar10.npz {name}` makes these runs."
            )
        picture = f"![Each seed, and the mean](../benchmarks/results/claims_{name}.png)"
        return f"{picture}\n\n{tables()}"

    return block


@claim
def non_negative() -> str:
    cells = list(CLAIMS["non_negative"])
    measures = [
        Column("Class consistency", "class_consistency"),
        Column("Sparsity", "sparsity"),
        Column("Correlation", "correlation"),
        Column("Dead", "dead_dimensions", 1, 0),
    ]
    search = [Column(f"Precision@10, {n}", f"retrieval_{n}") for n in ("all", "selected", "random")]
    rows = {}
    for base in ("SimCLR", "Spectral"):
        cell = f"{base}, non-negative"
        rows |= {
            f"{base}: class consistency rises": rises("class_consistency", cell, base),
            f"{base}: sparsity rises": rises("sparsity", cell, base),
            f"{base}: correlation falls": rises("correlation", base, cell),
            f"{base}: linear accuracy stays about equal": keeps("class_backbone", cell, base),
        }
    cell = "SimCLR, non-negative"
    for weight in (0.03, 0.3):
        for key in ("sparsity", "class_consistency"):
            text = f"L1 at {weight} falls short in {key.replace('_', ' ')}"
            rows[text] = rises(key, cell, f"SimCLR, L1 {weight}")
    for base in ("SimCLR", "Spectral"):
        lead = positive(f"{base}, non-negative", gap("retrieval_selected", "retrieval_random"))
        rows[f"{base}: selected non-negative features beat random ones"] = lead
    return "\n\n".join(
        [figures(cells, measures + ACCURACY), figures(cells, search), verdicts(rows)]
    )


@claim
def ldreg() -> str:
    columns = [Column("LID", "lid", 1), Column("Effective rank", "effective_rank", 1), *ACCURACY]
    rows = {}
    for base in ("SimCLR", "BYOL"):
        for name, key in (("LID", "lid"), ("effective rank", "effective_rank")):
            rows[f"{base}: LDReg raises {name}"] = rises(key, f"{base}, LDReg", base)
        rows[f"{base}: LDReg raises accuracy"] = rises("class_backbone", f"{base}, LDReg", base)
    low, plain = (
        values("SimCLR, LID minimized", "effective_rank"),
        values("SimCLR", "effective_rank"),
    )
    rows["Minimizing LID collapses: the rank falls below a quarter"] = above(
        [x / 4 for x in plain], low
    )
    raised = rises("lid", "BYOL, variance-covariance", "BYOL")
    rows["Variance-covariance does not raise LID"] = (
        "does not hold" if raised == "holds" else "holds"
    )
    cost = max(row["ldreg"] for row in record.read("costs")["steps"])
    rows["LDReg adds under a tenth to a step"] = "holds" if cost < 0.1 else "does not hold"
    return f"{figures(list(CLAIMS['ldreg']), columns)}\n\n{verdicts(rows)}"


@claim
def bottleneck() -> str:
    cells = list(CLAIMS["bottleneck"])
    names = {"I(h; z)": "information", "Lower": "lower", "Upper": "upper"}
    estimates = [Column(heading, key, 1, 2) for heading, key in names.items()]
    rows = {}
    for base in ("SimCLR", "Barlow Twins"):
        family = [cell for cell in cells if cell.startswith(base)]
        for cell in family[1:]:
            rows[f"{cell}: linear accuracy rises"] = rises("class_backbone", cell, base)
        for key in ("lower", "upper"):
            text = f"{base}: the {key} estimate follows accuracy"
            x, y = (
                [v for cell in family for v in values(cell, k)] for k in (key, "class_backbone")
            )
            r, p = stats.pearsonr(x, y)
            verdict = "within noise" if p >= 0.05 else "holds" if r > 0 else "does not hold"
            rows[f"{text} (r = {r:.2f} over {len(x)} runs)"] = verdict
    return f"{figures(cells, ACCURACY + estimates)}\n\n{verdicts(rows)}"


@claim
def head() -> str:
    def taps(name: str, heading: str) -> list[Column]:
        return [Column(f"{heading}, {tap}", f"{name}_{tap}") for tap in ("backbone", "projection")]

    def lead(name: str) -> Callable[[dict], float]:
        return gap(f"{name}_backbone", f"{name}_projection")

    def starting(word: str) -> list[str]:
        return [cell for cell in HEAD if cell.startswith(word)]

    digit, mlp, worst = lead("digit"), "Digits, dropped 20%", "worst_group_accuracy_backbone"
    rows = {
        "Pre-projection beats post-projection on classes": positive("SimCLR", lead("class")),
        "And on colour, which augmentation drops": positive("SimCLR", lead("colour")),
        "Its lead on digits grows as they are dropped": rises(
            digit, "Digits, dropped 60%", "Digits"
        ),
        "It is larger for faint digits": rises(
            digit, "Digits, strength 0.05", "Digits, strength 0.3"
        ),
        "It is larger for opaque digits": rises(digit, "Digits", "Digits, strength 0.3"),
        "An MLP beats no head on digits": rises("digit_backbone", mlp, f"{mlp}, no head"),
        "Reweighting beats no head": rises(
            "digit_backbone", f"{mlp}, reweighting", f"{mlp}, no head"
        ),
        "Reweighting about equals an MLP": keeps("digit_backbone", f"{mlp}, reweighting", mlp),
        **{
            f"{c}: the head loses fine labels": positive(c, lead("fine"))
            for c in starting("Coarse")
        },
        "A head helps last-layer retraining": rises(
            worst, "Frames, with a head", "Frames, no head"
        ),
    }
    tables = [
        figures(["SimCLR"], taps("class", "Class") + taps("colour", "Colour")),
        figures(starting("Digits"), taps("digit", "Digit") + taps("class", "Class")),
        figures(starting("Coarse"), taps("fine", "Fine") + taps("coarse", "Coarse")),
        figures(starting("Frames"), taps("worst_group_accuracy", "Worst group")),
    ]
    return "\n\n".join([*tables, verdicts(rows)])


def tuning() -> str:
    rows = []
    for run in record.read("tuning")["runs"]:
        settings = run["settings"]
        part = settings.get("projector") or settings.get("regularizer") or {}
        chosen = ", ".join(f"{key} {part[key]}" for key in ("weight", "levels", "k") if key in part)
        scores = (f"{100 * run[key]:.1f}" for key in ("knn_top1", "linear_top1"))
        rows.append([settings["method"], run["part"], chosen, *scores, f"{run['lid']:.1f}"])
    return table(["Method", "Part", "Value", "kNN", "Linear", "LID"], rows)


def defaults() -> str:
    rows = [
        [
            run["data"],
            run["flags"] if run["flags"] == "none" else f"`{run['flags']}`",
            *(f"{100 * run[key]:.1f}" for key in ("sparsity", "class_consistency")),
            f"{run['lid']:.1f}",
            f"{100 * run['linear']:.1f}",
        ]
        for run in record.read("defaults")["runs"]
    ]
    return table(["Data", "Flags", "Sparsity", "Class consistency", "LID", "Linear"], rows)


def claims_hardware() -> str:
    runs = record.read("claims")["runs"]
    return " ".join(
        sorted({f"{record.describe(run)[:-1]}, in {run['precision']}." for run in runs})
    )


BLOCKS = (non_negative, ldreg, bottleneck, head, tuning, defaults, claims_hardware)
