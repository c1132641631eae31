"""Writes the API reference from the docstrings, and the table of settings from their declarations.

Usage: python -m docs.make_api
"""

import inspect
import itertools
import json
import re
from pathlib import Path

import keras_ssl as kssl
from docs.public_names import PUBLIC, members, signature
from keras_ssl._base.settings import Recipe

HEADER = """# API reference

These are all the public names, after `import keras_ssl as kssl`. `help(kssl.models.SimCLR)` and the
like give each argument and an example. A class passes `*args` and `**kwargs` on to its parent.
"""


def summary(thing: object) -> str:
    return " ".join(inspect.getdoc(thing).split("\n\n")[0].split()).replace("|", "\\|")


def rows(name: str, thing: object) -> list[str]:
    lines = [f"| `{name}{signature(thing)}` | {summary(thing)} |"]
    for key, member in members(thing).items():
        if callable(member) and inspect.getdoc(member):
            lines.append(f"| `{name}.{key}{signature(member)}` | {summary(member)} |")
    return lines


def page() -> str:
    sections = [HEADER]
    for space, names in itertools.groupby(PUBLIC, key=lambda name: name.split(".")[0]):
        table = [row for name in names for row in rows(name.split(".")[1], PUBLIC[name])]
        lines = [f"## `{space}`", "", summary(getattr(kssl, space)), "", "| Name | Summary |"]
        sections.append("\n".join([*lines, "|---|---|", *table, ""]))
    return "\n".join(sections)


def settings() -> str:
    lines = ["| Key | Flag | Default | Meaning |", "|---|---|---|---|"]
    for key, setting in Recipe.settings().items():
        default, flag = (
            Recipe.model_fields[key].default,
            setting.flag or "--" + key.replace("_", "-"),
        )
        cells = [
            key,
            flag * (setting.metavar is not None),
            json.dumps(default) * (default is not None),
        ]
        lines.append(
            "| {} | {} | {} | {} |".format(*(x and f"`{x}`" for x in cells), setting.meaning[:-1])
        )
    return "\n".join(["<!-- recipe keys -->", *lines, "<!-- /recipe keys -->"])


if __name__ == "__main__":
    folder = Path(__file__).with_name("reference")
    (folder / "api.md").write_text(page(), encoding="utf-8")
    text = (folder / "runs.md").read_text(encoding="utf-8")
    text = re.sub(r"(?s)<!-- recipe keys -->.*<!-- /recipe keys -->", settings(), text)
    (folder / "runs.md").write_text(text, encoding="utf-8")
