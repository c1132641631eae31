"""The places that a `DataConfig` may name."""

from pathlib import Path

from keras_ssl._base.settings import DataConfig

__all__ = ["TFDS_PREFIX", "DataConfig", "NoSuchPart", "absolute_source"]

TFDS_PREFIX = "tfds:"


class NoSuchPart(ValueError):
    """A source lacks the split or the folder that the setting `key` names. Its labels may not."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def absolute_source(source: str | None) -> str | None:
    """The same source from any working directory."""
    if source is None or source.startswith(TFDS_PREFIX):
        return source
    return str(Path(source).expanduser().absolute())
