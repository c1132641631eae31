import pytest

from keras_ssl import runs
from tests import files, parts


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A scored run with a non-negative head. Its class folders lie beside it, in `photos`."""
    folder = tmp_path_factory.mktemp("trained")
    settings = parts.settings(projector="nonneg", evaluate=True, monitor_every=1)
    runs.train(files.by_class(folder / "photos", 60), folder / "run", settings=settings)
    return folder / "run"
