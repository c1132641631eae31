"""Lays out Markdown tables."""

SETS = {"trash": "TrashNet", "flowers": "Flowers"}


def table(header: list[str], rows: list[list[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
