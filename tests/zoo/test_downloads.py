import shutil

import numpy as np
import pytest

from keras_ssl import runs, zoo
from tests import parts
from tests.zoo import editing


def hashed(server, name):
    return f"{server.url}/{name}#sha256={editing.sha256(server.root / name)}"


def same(source, entry):
    found, expected = (zoo.load(x, "projection")(parts.images()) for x in (source, entry))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("name", ["encoder.keras", "manifest.json"])
def test_a_url_is_fetched_once_and_a_damaged_copy_again(server, cache, entry, name):
    shutil.copytree(entry, server.root / "a")
    for _ in range(2):
        same(hashed(server, f"a/{name}"), entry)
    assert server.served.count("/a/encoder.keras") == 1
    for file in cache():
        file.write_bytes(file.read_bytes()[:100])
    same(hashed(server, f"a/{name}"), entry)
    assert server.served.count("/a/encoder.keras") == 2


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
    with pytest.raises(ValueError, match="larger than the 100 bytes"):
        zoo.load(folder)
    assert not cache()


def test_a_hub_repository_loads_starts_a_run_and_works_offline(server, entry, tmp_path):
    shutil.copytree(entry, server.root / "me/mine/resolve/main")
    shutil.copytree(entry, server.root / "me/many/resolve/v1/inner")
    same("hf://me/mine", entry)
    assert zoo.info("hf://me/many@v1/inner") == zoo.info(entry)
    with pytest.raises(FileNotFoundError, match=r"no hf://me/other/manifest\.json"):
        zoo.load("hf://me/other")
    server.shutdown()
    server.server_close()
    same("hf://me/mine", entry)
    with pytest.raises(ConnectionError, match="Cannot download hf://me/other"):
        zoo.load("hf://me/other")
    settings = parts.settings(backbone="hf://me/mine", steps=1, monitor_every=0)
    runs.train(parts.npz(tmp_path), tmp_path / "run", settings=settings)
    before, after = (zoo.load(x).get_weights()[0] for x in (entry, tmp_path / "run"))
    assert 0 < np.abs(after - before).max() < 0.01
