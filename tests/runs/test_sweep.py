import csv
import json
import re
import shutil

import pytest

from keras_ssl import runs
from tests import files, parts


@pytest.mark.slow
def test_a_sweep_outlives_a_failure_and_an_interruption_and_skips_what_is_done(tmp_path):
    def sweep(progress=None, seeds=(0, 1), **changes):
        grid = {"loss.temperature": [0.1, -1], "seed": list(seeds)}
        settings = parts.settings(epochs=1, evaluate=True, checkpoint_seconds=0, **changes)
        with pytest.warns(UserWarning, match="temperature-1.* failed: .*above 0"):
            cells = runs.sweep(data, tmp_path, grid=grid, settings=settings, progress=progress)
        return [cell["status"] for cell in cells]

    def stop(progress):
        if "seed-1" in progress.title and progress.step == 3:
            raise KeyboardInterrupt

    data, steps = parts.npz(tmp_path), []
    with pytest.raises(KeyboardInterrupt, match="same sweep again"):
        sweep(stop)
    assert sweep(lambda p: steps.append(p.step)) == ["skipped", "failed", "finished", "failed"]
    assert steps[:2] == [3, 4]
    assert "above 0" in json.loads((tmp_path / "sweep.json").read_text())["cells"][1]["error"]
    with (tmp_path / "report.csv").open(newline="") as file:
        assert [row["seeds"] for row in csv.DictReader(file)] == ["2"] * 3
    assert sweep(seeds=[0], batch_size=32) == ["finished", "failed"]


@pytest.mark.slow
def test_the_reports_of_a_sweep_and_of_its_runs_hold_no_path(trained, tmp_path):
    starts = [shutil.copytree(trained, tmp_path / "secret" / x / "start") for x in "ab"]
    photos = shutil.copytree(trained.parent / "photos", tmp_path / "secret/photos")
    labels = files.by_class(tmp_path / "secret/sorted", 9, seed=1)
    settings = parts.settings(steps=1, labels=labels, evaluate=True, freeze_backbone=True)
    del settings["backbone"]
    out, grid = tmp_path / "sweep", {"backbone": list(map(str, starts))}
    cells = runs.sweep(photos, out, grid=grid, settings=settings)
    assert [cell["status"] for cell in cells] == ["finished"] * 2
    shared = list(out.glob("**/report.*"))
    assert len(shared) == 5
    for file in shared:
        text = file.read_text(encoding="utf-8")
        assert not re.search(f"secret|{tmp_path.name}", text), file
    assert "start (2)" in (out / "report.csv").read_text()


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"sed": [0]}, "Did you mean 'seed'"),
        ({"seed": 0}, "a list of values"),
        ({}, "1 to 10,000 cells"),
        ({"seed": range(10**5), "epochs": range(10**5)}, "1 to 10,000 cells"),
    ],
)
def test_a_bad_grid_is_refused_before_any_cell(tmp_path, grid, message):
    with pytest.raises(ValueError, match=message):
        runs.sweep(out=tmp_path, grid=grid)
    assert not list(tmp_path.iterdir())
