"""The settings that override a layout, and what every source says of them."""

from collections.abc import Sequence

from keras_ssl.data._layout._names import folded, listed
from keras_ssl.data._listing import Inference
from keras_ssl.data._origin import NoSuchPart, Origin

NONE = "none"
LEAVE_OUT = "--leave-out NAME|none"
NO_CLASSES = Inference("Classes", "No classes are read, as was asked.", "--class-depth N")


def trains_on_all(origin: Origin) -> bool:
    return origin.test_split is not None and folded(origin.test_split) == NONE


def to_leave_out(origin: Origin) -> list[str]:
    """The names that the user gave, but for `none`."""
    return [name for name in _leave_out(origin) if folded(name) != NONE]


def keeps_masks(origin: Origin) -> bool:
    return origin.data_rules == 1 or NONE in map(folded, _leave_out(origin))


def _leave_out(origin: Origin) -> Sequence[str]:
    return [origin.leave_out] if isinstance(origin.leave_out, str) else origin.leave_out or ()


def refuse_folder_settings(origin: Origin, subject: str) -> None:
    """For a source without folders."""
    for flag, value in ("--class-depth", origin.class_depth), ("--leave-out", to_leave_out(origin)):
        if value:
            raise NoSuchPart(
                flag[2:].replace("-", "_"),
                f"{flag} is about folders, and {subject} has none. Remove it.",
            )


def no_such_split(name: str, known: Sequence[str]) -> ValueError:
    choices = f"{listed(known)}, or `none`" if known else "`none`, since the data has no splits"
    return NoSuchPart(
        "test_split", f"There is no split {name!r} to test on. --test-split takes {choices}."
    )


def nothing_to_train_on(name: str) -> ValueError:
    return ValueError(
        f"With {name!r} as the test split, nothing is left to train on. Give --test-split another "
        "split, or `none`."
    )


def of_splits(trained: Sequence[str], tested: Sequence[str], unused: Sequence[str]) -> Inference:
    """No name in `trained` stands for all the images that are in no other split."""
    if tested:
        finding = f"Training uses {listed(trained) or 'the rest'}, and testing {listed(tested)}."
    elif trained:
        finding = f"Training uses {listed(trained)}, and there is no test split."
    else:
        finding = "The data has no splits for training and testing."
    finding += f" Neither uses {listed(unused)}." * bool(unused)
    return Inference("Splits", finding, "--test-split NAME|none")


def of_classes(source: str, classes: Sequence[str], setting: str) -> Inference:
    """`source` is such as "the column `label`"."""
    if not classes:
        return Inference("Classes", f"No classes were found in {source}.", setting)
    count = "The one class comes" if len(classes) == 1 else f"The {len(classes):,} classes come"
    return Inference("Classes", f"{count} from {source}: {listed(classes)}.", setting)
