"""The tables and verdicts of the papers' claims, from the result files."""

import itertools
import statistics
from collections.abc import Callable

from scipy import stats

from benchmarks.claims.cells import CLAIMS, TASKS
from benchmarks.claims.figures import Column, gap, values
from benchmarks.tables.layout import table

# How far apart two accuracies may be, and still be about equal.
EQUAL = 0.01


def spread(found: list[float], column: Column) -> str:
    parts = (column.scale * f(found) for f in (statistics.mean, statistics.stdev))
    return " ± ".join(f"{part:z.{column.digits}f}" for part in parts)


def figures(cells: list[str], columns: list[Column]) -> str:
    rows = [[cell, *(spread(values(cell, x.key), x) for x in columns)] for cell in cells]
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


def non_negative() -> str:
    cells, cell, base = CLAIMS["non_negative"], "Non-negative", "One layer"
    measures = [
        Column("Class consistency", "class_consistency"),
        Column("Sparsity", "sparsity"),
        Column("Correlation", "correlation"),
        Column("Dead features", "dead_dimensions", 1, 0),
    ]
    rows = {
        "Class consistency rises": rises("class_consistency", cell, base),
        "Sparsity rises": rises("sparsity", cell, base),
        "Correlation falls": rises("correlation", base, cell),
        "Linear accuracy about equals the default head's": keeps("class_backbone", cell, "SimCLR"),
        "Linear accuracy about equals that of one layer": keeps("class_backbone", cell, base),
    }
    return f"{figures(cells, measures + ACCURACY)}\n\n{verdicts(rows)}"


def selection() -> str:
    paper, plain, ours = cells = CLAIMS["selection"]
    ways = {"activation": "Most active", "variance": "Explained variance"}
    ways |= {"random": "Random", "live": "Random, live"}
    parts, tables, rows = {2: "half", 4: "quarter"}, [], {}
    for score, title in (("retrieval", "Retrieval"), ("probe", "Linear probe")):
        column, lines = Column("", ""), []
        for cell, (part, kept) in itertools.product(cells, parts.items()):
            keys = f"{score}_all", *(f"{score}_{way}_{part}" for way in ways)
            lines.append([cell, kept, *(spread(values(cell, key), column) for key in keys)])
        tables.append(table([title, "Kept", "With all", *ways.values()], lines))
        for part, kept in parts.items():
            lost, name = f"{score}_activation_{part}", f"{title}, a {kept}"

            def beats(cell: str, better: str, worse: str, key: str = lost) -> str:
                return positive(cell, gap(*(key.replace("activation", x) for x in (worse, better))))

            rows[name] = [
                rises(lost, plain, paper),
                beats(paper, "activation", "random"),
                beats(paper, "activation", "live"),
                beats(ours, "activation", "random"),
                beats(ours, "variance", "activation"),
            ]
    header = ["Claim", "It loses less than a plain head", "Its ranking beats random"]
    header += ["And random live features", "So does it for our head"]
    header += ["For our head, variance beats activation"]
    verdict_rows = [[name, *(f"**{x}**" for x in own)] for name, own in rows.items()]
    dead = spread(values(paper, "dead_dimensions"), Column("", "", 1, 0))
    note = f"Of the 512 features of the paper's head, {dead} are dead."
    return "\n\n".join([*tables, note, table(header, verdict_rows)])


def disentanglement() -> str:
    base, cell = cells = CLAIMS["disentanglement"]
    columns = [
        Column("MIG", "mig", 1, 3),
        Column("SEPIN@10", "sepin", 1, 4),
        Column("Sparsity", "sparsity"),
        Column("Factors read by a linear probe", "factors"),
    ]
    rows = {f"{x.heading} rises": rises(x.key, cell, base) for x in columns[:2]}
    return f"{figures(cells, columns)}\n\n{verdicts(rows)}"


def ldreg() -> str:
    columns = [Column("LID", "lid", 1), Column("Effective rank", "effective_rank", 1), *ACCURACY]
    names = "LID", "the effective rank", "kNN accuracy", "linear accuracy"
    rows = {
        f"{base}: {added} raises {name}": rises(column.key, f"{base}, {added}", base)
        for base, added in (("SimCLR", "LDReg"), ("BYOL", "LDReg"), ("BYOL", "strong LDReg"))
        for name, column in zip(names, columns, strict=True)
    }
    return f"{figures(CLAIMS['ldreg'], columns)}\n\n{verdicts(rows)}"


def bottleneck() -> str:
    cells = CLAIMS["bottleneck"]
    names = {"I(h; z)": "information", "Lower estimate": "lower", "Upper estimate": "upper"}
    estimates = [Column(heading, key, 1, 2) for heading, key in names.items()]
    bases = {"Regularizer": "SimCLR", "Quantized": "SimCLR", "Top-k": "One layer"}
    rows = {
        f"{cell}: {name} accuracy rises": rises(column.key, cell, base)
        for cell, base in bases.items()
        for name, column in zip(("kNN", "linear"), ACCURACY, strict=True)
    }
    return f"{figures(cells, ACCURACY + estimates)}\n\n{verdicts(rows)}"


def taps(name: str, heading: str) -> list[Column]:
    return [Column(f"{heading}, {tap}", f"{name}_{tap}") for tap in ("backbone", "projection")]


def lead(name: str) -> Callable[[dict], float]:
    return gap(f"{name}_backbone", f"{name}_projection")


def before_the_head() -> str:
    rows = {
        "The backbone beats the projection on classes": positive("SimCLR", lead("class")),
        "It does so on colour too, which augmentation drops": positive("SimCLR", lead("colour")),
    }
    columns = taps("class", "Class") + taps("colour", "Colour")
    return f"{figures(CLAIMS['before_the_head'], columns)}\n\n{verdicts(rows)}"


def head() -> str:
    def starting(word: str) -> list[str]:
        return [cell for cell in TASKS if cell.startswith(word)]

    digit, mlp, worst = lead("digit"), "Digits, dropped 20%", "worst_group_accuracy_backbone"
    rows = {
        "The backbone's lead on digits grows as they are dropped": rises(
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
        figures(starting("Digits"), taps("digit", "Digit") + taps("class", "Class")),
        figures(starting("Coarse"), taps("fine", "Fine") + taps("coarse", "Coarse")),
        figures(starting("Frames"), taps("worst_group_accuracy", "Worst group")),
    ]
    return "\n\n".join([*tables, verdicts(rows)])


BLOCKS = (non_negative, selection, disentanglement, ldreg, bottleneck, before_the_head, head)
