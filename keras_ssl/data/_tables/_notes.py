"""Collects what the user is told about a table."""

import dataclasses

from keras_ssl.data._listing import Assumption, Topic


@dataclasses.dataclass
class Notes:
    """They are held back until the table has been read, so that an error comes alone."""

    assumptions: list[Assumption] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)
    # How many rows are not used, by the reason.
    left_out: list[str] = dataclasses.field(default_factory=list)

    def assume(self, topic: Topic, finding: str, setting: str) -> None:
        self.assumptions.append(Assumption(topic, finding, setting))

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def leave_out(self, count: int, reason: str, warning: str | None = None) -> None:
        """The reason follows a number of rows, as "with no label" does."""
        if count:
            self.left_out.append(f"{rows(count)} {reason}")
            self.warnings.extend([warning] if warning else [])


def rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"
