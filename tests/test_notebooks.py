"""The notebooks run, find what their text says, and are stored with their outputs.

`python -m tests.test_notebooks [FILE]...` renews those outputs.
"""

import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted(Path(__file__).parent.parent.glob("notebooks/*.ipynb"))
# Each is evaluated after the last cell, among the notebook's own variables.
FINDINGS = {
    "1_pretrain": [
        'history["loss"][-1] < history["loss"][0]',
        'after[1]["value"] > after[-1]["value"] and after[-1]["metric"] == "linear_top1"',
    ],
    "2_transfer": [
        "accuracy > 0.6 and unknown_other > 0.7 and unknown_own < 0.05",
        "r2 > 0.3 and 0.8 < inside < 0.98 and f1 > 0.6 and iou > 0.5",
        "found > 0.5 and false_alarms < 0.15",
    ],
    "3_interpretable_features": [
        "z.min() == 0 and zeros > 0.9 and consistency > 0.5",
        "precision(ranking[:64]) > max(random[3], precision(ranking) - 1)",
    ],
    "4_bottleneck": [
        'len(np.unique(taps["quantized"]["projection"])) == 3',
        'np.count_nonzero(taps["top-k"]["code"], axis=1).max() == 16',
    ],
    "5_collapse_and_ldreg": [
        "np.argsort([np.median(kssl.diagnostics.lid(h)) for _, h in features.values()]).tolist()"
        " == [2, 0, 1]"
    ],
    "6_why_the_head_helps": [
        "np.allclose(np.linalg.norm(responses, axis=2), predicted, atol=0.05)",
        'rows[0]["value"] > rows[-1]["value"] + 0.1',
    ],
    "7_your_own_train_step": [
        "np.allclose(one[:4], two[:4], atol=1e-3)",
        'sparse["zeros"] > 0.5 > plain["zeros"] and spread["LID"] > plain["LID"]',
        'narrow["information"] < plain["information"]',
    ],
    "8_shortcuts": ["on_stamp > 0.5 and fooled + 0.1 < mended"],
    "9_distillation": ['scores["untrained"] + 0.1 < scores["student"] > scores["teacher"] - 0.08'],
}
# These are quick, and their findings need the whole of their training.
UNSHORTENED = ("6_why_the_head_helps", "7_your_own_train_step", "8_shortcuts", "9_distillation")


def executed(path, folder):
    notebook = nbformat.read(path, 4)
    checks = "\n".join(f"assert {x}, {x!r}" for x in FINDINGS[Path(path).stem])
    notebook.cells.append(nbformat.v4.new_code_cell(checks))
    nbclient.execute(notebook, cwd=folder, timeout=600, record_timing=False)
    notebook.cells.pop()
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
def test_it_finds_what_it_says_and_draws_what_is_stored(path, tmp_path, monkeypatch):
    if path.stem not in UNSHORTENED:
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
