import pytest

from keras_ssl._base.settings import DataConfig
from keras_ssl.data._tables._paths import Finder
from keras_ssl.data._tables._table import read_table

NAMES = [f"{letter}.png" for letter in "abcdef"]


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Reads text or bytes as a table of the files `a.png` to `f.png`, or of `names`."""
    path = tmp_path_factory.mktemp("table") / "t.csv"

    def read(content, names=NAMES, needs_labels=True, **settings):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        finder = Finder(path.with_name("images.zip"), path.parent, lambda: names, is_folder=False)
        return read_table(path, finder, DataConfig(**settings), needs_labels)

    return read


@pytest.fixture(scope="session")
def labels(read):
    return lambda *args, **settings: [entry.label for entry in read(*args, **settings).entries]
