import sys

import pytest

from keras_ssl._base import cache_folder


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems have other places.")
def test_the_cache_is_where_the_user_or_else_the_system_says(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("KERAS_SSL_CACHE", str(tmp_path / "mine"))
    assert cache_folder.root() == tmp_path / "mine"
    monkeypatch.delenv("KERAS_SSL_CACHE")
    assert cache_folder.root() == tmp_path / "keras-ssl"
