import functools
import http.server
import threading

import pytest

from keras_ssl import runs, zoo
from tests import parts


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A scored run. Its data lies beside it."""
    folder = tmp_path_factory.mktemp("scored")
    runs.train(parts.npz(folder, 200), folder / "My Run", settings=parts.settings(evaluate=True))
    return folder / "My Run"


@pytest.fixture(scope="session")
def entry(run):
    return zoo.add(run, "mine", run.parent / "zoo", license="MIT")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_SSL_CACHE", str(tmp_path / "cache"))
    return lambda: [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


class Handler(http.server.SimpleHTTPRequestHandler):
    def copyfile(self, source, target):
        self.server.served.append(self.path)
        target.write(source.read(self.server.cut))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch, cache):
    """Serves its `root` on loopback, and stands in for Hugging Face. `cut` ends files early."""
    root = tmp_path / "served"
    root.mkdir()
    handler = functools.partial(Handler, directory=root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as made:
        made.root, made.cut, made.served = root, -1, []
        made.url = f"http://127.0.0.1:{made.server_port}"
        monkeypatch.setenv("HF_ENDPOINT", made.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=made.serve_forever, args=(0.01,), daemon=True).start()
        yield made
        made.shutdown()
