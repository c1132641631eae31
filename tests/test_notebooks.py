"""The notebooks run, and are stored with their outputs.

`python -m tests.test_notebooks [FILE]...` renews those outputs.
"""

import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted(Path(__file__).parent.parent.glob("notebooks/*.ipynb"))


def executed(path, folder):
    notebook = nbformat.read(path, 4)
    nbclient.execute(notebook, cwd=folder, timeout=600, record_timing=False)
    for cell in code_cells(notebook):
        cell.outputs = [each for each in cell.outputs if not is_log(each)]
    return notebook


def is_log(output):
    """TensorFlow's messages tell only of the machine."""
    return output.get("name") == "stderr" or output.get("text", "").startswith("WARNING:tensorflow")


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def pictures(notebook):
    return sum("image/png" in x.get("data", ()) for c in code_cells(notebook) for x in c.outputs)


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_runs_and_draws_what_is_stored(path, tmp_path, monkeypatch):
    # Whether methods learn is tested elsewhere.
    monkeypatch.setenv("KERAS_MAX_STEPS_PER_EPOCH", "2")
    stored = nbformat.read(path, 4)
    counts = [cell.execution_count for cell in code_cells(stored)]
    assert counts == list(range(1, len(counts) + 1))
    assert pictures(executed(path, tmp_path)) == pictures(stored) > 0


if __name__ == "__main__":
    import tempfile

    for name in sys.argv[1:] or NOTEBOOKS:
        with tempfile.TemporaryDirectory() as scratch:
            nbformat.write(executed(name, scratch), name)
