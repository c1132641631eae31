"""Gives each mark of a set its class, afresh or as a fitted model has them."""

import re
from collections.abc import Sequence

from keras_ssl._base import checks, notes
from keras_ssl.data._layout._names import folded, listed
from keras_ssl.data._masks._format import VOID, Survey, check_count
from keras_ssl.data._masks._legend import Legend, Mark, top_for

_UNNAMED = re.compile(r"\d+|#[0-9a-f]{6}|transparent")


def number(
    survey: Survey, ignore: str | int | None, legend: Legend | None
) -> tuple[Legend, dict[Mark, int]]:
    """The legend, and the class of each mark or -1."""
    classes = legend.marks() if legend else []
    # Each mark as the legend has it.
    same = {x: x for x in survey.marks} | (_recognized(survey.marks, legend) if legend else {})
    if ignore is not None:
        ignored = _chosen(str(ignore).strip(), same, classes)
    elif legend and legend.ignored:
        ignored = legend.ignored
    else:
        usual = survey.ignored and same.get(survey.ignored, survey.ignored)
        ignored = None if usual and usual.name in [x.name for x in classes] else usual
    new = [x for x in same.values() if x != ignored and x not in classes]
    if not (classes := classes + new):
        raise ValueError("All pixels of the masks are ignored. Give another value with --ignore.")
    check_count("The last mask", len(classes))
    places = {x: place for place, x in enumerate(classes) if x != ignored}
    numbers = {x: places.get(known, -1) for x, known in same.items()} | {VOID: -1}
    if legend and new:
        notes.warn(
            f"The masks hold {listed(x.name for x in new)}, which the model does not know and "
            "never predicts. If that is no class, give it with --ignore."
        )
    if not legend and survey.ignored == VOID:
        # Outlines have no pixels of their own, so they are written with their classes' numbers.
        classes = [Mark(x.name, place, x.colour) for place, x in enumerate(classes)]
        ignored = Mark((ignored or VOID).name, top_for(len(classes)), 0xE0E0C0)
    return Legend.of(classes, legend.mode if legend else survey.mode, ignored), numbers


def _recognized(marks: Sequence[Mark], legend: Legend) -> dict[Mark, Mark]:
    """By names if both have any, or else by colours or by values, whichever fits more."""
    known = [*filter(None, [legend.ignored]), *legend.marks()]
    if all(any(not _UNNAMED.fullmatch(x.name) for x in each) for each in (marks, known)):
        names = {folded(x.name): x for x in known} | {x.name: x for x in known}
        return {x: y for x in marks if (y := names.get(x.name) or names.get(folded(x.name)))}
    colours = {x.colour: x for x in known if len({*legend.palette}) == len(legend.palette)}
    # The values of a legend of colours are made up.
    values = {x.value: x for x in known if not legend.mode.startswith("RGB")}
    # 0/1 and 0/255 both say where the foreground is.
    if {*values} in ({0, 1}, {0, 255}) and len({x.value for x in marks} - {0}) == 1:
        values = dict.fromkeys((1, 255), values[255 if 255 in values else 1]) | values
    by_colour = {x: colours[x.colour] for x in marks if x.colour in colours}
    by_value = {x: values[x.value] for x in marks if x.value in values}
    return max(
        by_colour, by_value, key=lambda x: (len({*x.values()}), legend.ignored not in x.values())
    )


def _chosen(text: str, same: dict[Mark, Mark], classes: list[Mark]) -> Mark | None:
    """What the user asks to ignore: a name, a value or a colour."""
    if text.lower() == "none":
        return None
    wanted = Mark(text)
    if text.isdecimal() and int(text) <= 65535:
        wanted = Mark.grey(int(text))
    elif re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        wanted = Mark.coloured(int(text[1:], 16))
    elif found := re.fullmatch(r"\(?(\d+) *, *(\d+) *, *(\d+)\)?", text):
        rgb = [checks.integer("ignore", int(x), 0, 255) for x in found.groups()]
        wanted = Mark.coloured(int.from_bytes(rgb))
    options = same | {x: x for x in classes}
    fits = [x for x in options if x.name == wanted.name]
    fits += [x for x in options if folded(x.name) == folded(wanted.name)]
    fits += [x for x in same if x.value == wanted.value is not None]
    # A number stands for a grey only in masks that have no values.
    fits += [
        x for x in same if x.colour == wanted.colour is not None and None in (x.value, wanted.value)
    ]
    if fits:
        return options[fits[0]]
    names = [*dict.fromkeys(x.name for x in options)]
    if wanted == Mark(text):
        raise ValueError(
            f"Cannot ignore {text!r}.{checks.suggestion(text, names)} Expected a value from 0 to "
            "65535, a colour such as #e0e0c0 or 224,224,192, none, or one of the classes, which "
            f"are {listed(names)}."
        )
    notes.warn(f"No mask holds {text}, which is to be ignored. They hold {listed(names)}.")
    return wanted
