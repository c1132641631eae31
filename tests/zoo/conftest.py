import functools
import hashlib
import http.server
import threading
from pathlib import Path

import pytest
from huggingface_hub import constants

from keras_ssl import runs, zoo
from tests import parts


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A scored run. Its data lies beside it."""
    folder = tmp_path_factory.mktemp("scored")
    settings = parts.settings(evaluate=True, monitor_every=0, epochs=1)
    runs.train(parts.npz(folder, 200), folder / "My Run", settings=settings)
    return folder / "My Run"


@pytest.fixture(scope="session")
def entry(run):
    return zoo.add(run, "mine", run.parent / "zoo", license="MIT")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_SSL_CACHE", str(tmp_path / "cache"))
    return lambda: [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


class Handler(http.server.SimpleHTTPRequestHandler):
    def send_header(self, name, value):
        if name != "Content-Length" or self.server.declares_size:
            super().send_header(name, value)

    def end_headers(self):
        if (file := Path(self.translate_path(self.path))).is_file():
            self.send_header("ETag", hashlib.sha1(file.read_bytes()).hexdigest())
            self.send_header("X-Repo-Commit", self.server.commit)
        super().end_headers()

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
        made.commit, made.declares_size = "a" * 40, True
        made.url = f"http://127.0.0.1:{made.server_port}"
        monkeypatch.setenv("HF_ENDPOINT", made.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        # With it, the client asks the real Hub which tools to report.
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=made.serve_forever, args=(0.01,), daemon=True).start()
        yield made
        made.shutdown()
