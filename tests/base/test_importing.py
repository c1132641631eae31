"""What `import keras_ssl` loads."""

import importlib
import pkgutil

import keras
import pytest

import keras_ssl
from tests import parts


@pytest.mark.slow
def test_it_registers_every_class_that_a_saved_file_may_hold():
    for module in pkgutil.walk_packages(keras_ssl.__path__, "keras_ssl."):
        if module.ispkg:
            importlib.import_module(module.name)
    ours = {name for name in keras.saving.get_custom_objects() if name.startswith("keras_ssl>")}
    code = "import keras_ssl, keras; print(*keras.saving.get_custom_objects())"
    assert "keras_ssl>SimCLR" in ours
    assert ours <= set(parts.finish(parts.start("-c", code))[0].split())


def test_the_installed_commands_help_loads_no_framework(tmp_path):
    script = tmp_path / "keras-ssl"
    script.write_text("from keras_ssl.cli import main; main()")
    process = parts.start("-X", "importtime", script, "--help", PYTHONPATH=str(parts.ROOT))
    output, imports = parts.finish(process)
    assert "train" in output
    assert not {line.split("|")[-1].strip() for line in imports.splitlines()} & {"keras", "numpy"}
