"""The settings that override a layout, and what every source says of them."""

from collections.abc import Sequence

from keras_ssl._base.rules import Rule
from keras_ssl._base.settings import NONE, DataConfig
from keras_ssl.data._layout._names import folded, listed
from keras_ssl.data._listing import Assumption, NoSuchPart, Topic

LEAVE_OUT = "--leave-out NAME|none"
NO_CLASSES = Assumption(Topic.CLASSES, "No classes are read, as was asked.", "--class-depth N")


def trains_on_all(config: DataConfig) -> bool:
    return config.test_split is not None and folded(config.test_split) == NONE


def to_leave_out(config: DataConfig) -> list[str]:
    """The names that the user gave, but for `none`."""
    return [name for name in config.leave_out or () if folded(name) != NONE]


def leaves_out(rule: Rule, config: DataConfig) -> bool:
    """Whether what this rule recognizes is left out unasked."""
    return config.follows(rule) and NONE not in map(folded, config.leave_out or ())


def keeps_masks(config: DataConfig) -> bool:
    return not leaves_out(Rule.NAMES, config)


def refuse_folder_settings(config: DataConfig, subject: str) -> None:
    """For a source without folders."""
    for flag, value in ("--class-depth", config.class_depth), ("--leave-out", to_leave_out(config)):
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


def of_splits(trained: Sequence[str], tested: Sequence[str], unused: Sequence[str]) -> Assumption:
    """No name in `trained` stands for all the images that are in no other split."""
    if tested:
        finding = f"Training uses {listed(trained) or 'the rest'}, and testing {listed(tested)}."
    elif trained:
        finding = f"Training uses {listed(trained)}, and there is no test split."
    else:
        finding = "The data has no splits for training and testing."
    finding += f" Neither uses {listed(unused)}." * bool(unused)
    return Assumption(Topic.SPLITS, finding, "--test-split NAME|none")


def of_classes(source: str, classes: Sequence[str], setting: str) -> Assumption:
    """`source` is such as "the column `label`"."""
    if not classes:
        return Assumption(Topic.CLASSES, f"No classes were found in {source}.", setting)
    count = "The one class comes" if len(classes) == 1 else f"The {len(classes):,} classes come"
    return Assumption(Topic.CLASSES, f"{count} from {source}: {listed(classes)}.", setting)
