import shutil
from time import sleep

import numpy as np
import pytest

from keras_ssl import runs, zoo
from keras_ssl.zoo import _registry
from tests import files, parts
from tests.zoo import editing


def hashed(server, name):
    return f"{server.url}/{name}#sha256={editing.sha256(server.root / name)}"


def weights(source):
    return _registry.require(source).weights().read_bytes()


def test_a_url_is_fetched_once_and_a_damaged_copy_again(server, cache, entry):
    shutil.copytree(entry, server.root / "a")
    found, expected = (
        zoo.load(x, "projection")(parts.images())
        for x in (hashed(server, "a/encoder.keras"), entry)
    )
    np.testing.assert_array_equal(found, expected)
    manifest = hashed(server, "a/manifest.json")
    assert weights(manifest) == weights(manifest) == weights(entry)
    assert server.served == ["/a/encoder.keras", "/a/manifest.json"]
    for file in cache():
        # As open to others as any new file.
        assert file.stat().st_mode == (entry / "manifest.json").stat().st_mode
        file.write_bytes(file.read_bytes()[:100])
    assert weights(manifest) == weights(entry)
    assert server.served[2:] == ["/a/manifest.json", "/a/encoder.keras"]


def test_a_download_sees_the_whole_picture_and_leaves_no_password(server, entry, tmp_path):
    shutil.copytree(entry, server.root / "a")
    images = np.zeros((2, 8, 40, 3), "uint8")
    images[1, :, :8] = 255
    np.save(tmp_path / "wide.npy", images)
    for name in ("encoder.keras", "manifest.json"):
        source = hashed(server, f"a/{name}").replace("//", "//me:secret@")
        runs.embed(source, tmp_path / "wide.npy", tmp_path / "a.npz", overwrite=True)
        assert not np.allclose(*np.load(tmp_path / "a.npz")["features"], atol=1e-3)
    runs.fit(source, parts.npz(tmp_path), tmp_path / "fitted")
    assert not any(b"secret" in x for x in files.contents(tmp_path / "fitted").values())


def test_a_download_is_announced_without_its_password(server, entry, monkeypatch):
    lines = []
    monkeypatch.setattr("pooch.utils.LOGGER.handle", lambda line: lines.append(line.getMessage()))
    shutil.copytree(entry, server.root / "a")
    zoo.info(hashed(server, "a/manifest.json").replace("//", "//me:secret@"))
    (line,) = lines
    assert f"{server.url}/a/manifest.json" in line


def test_a_local_manifest_may_point_to_a_url(server, entry, tmp_path):
    folder = shutil.copytree(entry, tmp_path / "a")
    shutil.move(folder / "encoder.keras", server.root / "weights")
    editing.manifest(folder, weights={"location": f"{server.url}/weights"})
    assert zoo.verify(folder) == ["hash", "outputs"]


def test_failures_leave_nothing_in_the_cache(server, cache, entry, tmp_path):
    folder = shutil.copytree(entry, server.root / "a")
    whole, plain = hashed(server, "a/encoder.keras"), f"{server.url}/a/encoder.keras"
    with pytest.raises(ValueError, match="only with its hash"):
        zoo.load(plain)
    assert not server.served
    with pytest.raises(ValueError, match=f"and {'0' * 64} is expected"):
        zoo.load(f"{plain}#sha256={'0' * 64}")
    with pytest.raises(FileNotFoundError, match="HTTP 404"):
        zoo.load(whole.replace("/a/", "/b/"))
    server.cut = 1000
    with pytest.raises(ConnectionError, match="Nothing was kept"):
        zoo.load(whole)
    server.cut = -1
    editing.weights(folder, lambda file: file.pop("layers/projector"))
    with pytest.raises(ValueError, match="Cannot load"):
        zoo.load(hashed(server, "a/encoder.keras"))
    editing.manifest(folder, weights={"location": plain, "size": 100})
    # The first answer has no content, so only its declared size can be what is refused.
    for server.declares_size, server.cut in [(True, 0), (False, -1)]:
        with pytest.raises(ValueError, match="larger than the 100 bytes"):
            zoo.load(folder)
    assert not cache()


@pytest.mark.slow
def test_a_hub_repository_is_followed_and_works_offline(server, entry, tmp_path, monkeypatch):
    folder = shutil.copytree(entry, server.root / "me/mine/resolve/main")
    assert weights("hf://me/mine") == weights(entry)
    server.commit = "b" * 40
    editing.manifest(folder, license="Apache-2.0")
    assert zoo.info("hf://me/mine")["license"] == "Apache-2.0"
    with pytest.raises(FileNotFoundError, match=r"no hf://me/other/manifest\.json"):
        zoo.load("hf://me/other")
    server.shutdown()
    server.server_close()
    monkeypatch.setattr("time.sleep", lambda _: pytest.fail("It waits to try again."))
    assert zoo.info("hf://me/mine")["license"] == "Apache-2.0"
    with pytest.raises(ConnectionError, match="Cannot download hf://me/other"):
        zoo.load("hf://me/other")
    monkeypatch.setattr("time.sleep", sleep)
    settings = parts.settings(backbone="hf://me/mine", steps=1, monitor_every=0)
    runs.train(parts.npz(tmp_path), tmp_path / "run", settings=settings)
    before, after = (zoo.load(x).get_weights()[0] for x in (entry, tmp_path / "run"))
    assert 0 < np.abs(after - before).max() < 0.01


@pytest.fixture
def refusals(server, monkeypatch):
    """The server gives these (status, Retry-After) before it serves again. Waits are noted."""
    handler, answers, server.waits = server.RequestHandlerClass.func, [], []
    serve = handler.send_head

    def send_head(self):
        if not answers or self.path.endswith("config.json"):
            return serve(self)
        status, seconds = answers.pop(0)
        self.send_response(status)
        if seconds:
            self.send_header("Retry-After", seconds)
        return self.end_headers()

    monkeypatch.setattr(handler, "send_head", send_head)
    monkeypatch.setattr("time.sleep", server.waits.append)
    return answers


@pytest.mark.parametrize("status", [401, 403, 429, 503])
def test_a_refusal_of_the_hub_leaves_the_cached_copy_in_use(server, entry, refusals, status):
    shutil.copytree(entry, server.root / "me/mine/resolve/main")
    assert weights("hf://me/mine") == weights(entry)
    refusals += [(status, "5")] * 9
    assert (weights("hf://me/mine"), server.waits) == (weights(entry), [])


@pytest.mark.parametrize("is_hub", [True, False])
def test_a_rate_limit_is_waited_out_for_a_minute_and_then_named(server, entry, refusals, is_hub):
    shutil.copytree(entry, server.root / "me/mine/resolve/main")
    source = "hf://me/mine" if is_hub else hashed(server, "me/mine/resolve/main/manifest.json")
    refusals += [(429, "3600")]
    with pytest.raises(ConnectionError, match=r"rate limit .* Try again in 3600 seconds"):
        zoo.info(source)
    refusals += [(429, None)] * 4
    with pytest.raises(ConnectionError, match="rate limit"):
        zoo.info(source)
    refusals += [(429, "7"), (429, "0")]
    assert zoo.info(source)["license"] == "MIT"
    assert server.waits == [20, 20, 20, 7, 1]


@pytest.mark.slow
def test_the_hubs_offline_mode_is_obeyed(server, entry):
    shutil.copytree(entry, server.root / "me/mine/resolve/main")
    code = "from keras_ssl._base import fetching as f; f.from_hub('hf://me/mine/manifest.json', 9)"
    _, errors = parts.finish(parts.start("-c", code, HF_HUB_OFFLINE="1"), 1)
    assert "HF_HUB_OFFLINE" in errors.splitlines()[-1]


@pytest.mark.parametrize(("revision", "path"), [("v1", "v1"), ("refs%2Fpr%2F1", "refs/pr/1")])
def test_a_revision_and_a_folder_of_a_repository(server, entry, revision, path):
    shutil.copytree(entry, server.root / f"me/many/resolve/{path}/inner")
    assert weights(f"hf://me/many@{revision}/inner") == weights(entry)
    assert server.served[0] == f"/me/many/resolve/{revision}/inner/manifest.json"


def test_a_download_from_the_hub_has_no_file_of_ours_for_a_kill_to_leave(
    server, entry, tmp_path, monkeypatch
):
    shutil.copytree(entry, server.root / "me/mine/resolve/main")
    handler, meanwhile = server.RequestHandlerClass.func, []
    serve = handler.copyfile

    def spy(*arguments):
        meanwhile.append([path.name for path in (tmp_path / "cache").glob("zoo/*")])
        serve(*arguments)

    monkeypatch.setattr(handler, "copyfile", spy)
    assert weights("hf://me/mine") == weights(entry)
    assert meanwhile == [[], []]


def test_the_hubs_cache_is_used_if_it_is_sound(server, cache, entry, tmp_path):
    shutil.copytree(entry, server.root / "me/mine/resolve/main")
    for is_damaged, downloads in [(False, 1), (False, 1), (True, 2)]:
        for file in cache():
            file.unlink()
        if is_damaged:
            next((tmp_path / "hub").rglob("encoder.keras")).write_bytes(b"PK")
        assert weights("hf://me/mine") == weights(entry)
        assert server.served.count("/me/mine/resolve/main/encoder.keras") == downloads


def test_files_on_the_hub_are_held_to_their_hash_and_size(server, cache, entry):
    folder = shutil.copytree(entry, server.root / "me/mine/resolve/main")
    editing.manifest(folder, weights={"sha256": "0" * 64})
    with pytest.raises(ValueError, match=rf"hf://me/mine/encoder\.keras has .* and {'0' * 64} is"):
        zoo.load("hf://me/mine")
    server.commit, server.served = "b" * 40, []
    editing.manifest(folder, weights={"size": 100})
    with pytest.raises(ValueError, match="larger than the 100 bytes"):
        zoo.load("hf://me/mine")
    (folder / "manifest.json").write_text(" " * 2**21)
    with pytest.raises(ValueError, match="larger than the 1,048,576 bytes"):
        zoo.load("hf://me/mine")
    assert (server.served, cache()) == (["/me/mine/resolve/main/manifest.json"], [])
