import csv
import json
import re
import shutil
import tomllib

import keras
import pytest
import tomli_w

from keras_ssl import data, report, runs, zoo
from keras_ssl._base import run_record
from keras_ssl.cli import _display
from keras_ssl.report import _answer, _comparison
from tests import files, pages, parts

pytestmark = pytest.mark.xdist_group("report")

MARKUP = '<img src=x onerror="alert(1)">$\\frac$ & {{x}}'


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    photos = files.by_class(folder / "photos", 60)
    (photos / "ant").rename(photos / MARKUP)
    settings = parts.settings(
        evaluate=True, monitor_every="auto", projector={"type": "topk", "k": 2, "code_units": 16}
    )
    runs.train(photos, folder / "run", settings=settings)
    shutil.rmtree(photos)
    return folder / "run"


def variant(run, folder, linear, start=None, **changes):
    """A copy of the run with other scores and settings."""
    shutil.copytree(run, folder)
    if (folder / "monitor.json").exists():
        edit(folder / "monitor.json", lambda monitor: monitor.update(warnings=[]))
        edit(folder / "monitor.json", lambda monitor: monitor["checks"][-1].update(collapsed={}))
    recipe = tomllib.loads((folder / "config.toml").read_text())
    (folder / "config.toml").write_text(tomli_w.dumps(recipe | changes))
    scores = json.loads((folder / "evaluation.json").read_text())
    for row in scores["results"]:
        row["value"] = start if row["model"] == "initial" and start else linear
    (folder / "evaluation.json").write_text(json.dumps(scores))
    measured = json.loads((folder / "diagnostics.json").read_text())
    (folder / "diagnostics.json").write_text(json.dumps(measured | {"test_images": 1000}))
    return folder


@pytest.fixture
def family(run, tmp_path):
    for name, scores in {
        "a": (0.8, 0.81, 0.82),
        "=b": (0.7, 0.71, 0.72),
        MARKUP: (0.75, 0.8, 0.85),
    }.items():
        for seed, score in enumerate(scores):
            variant(run, tmp_path / "all" / f"{name}{seed}", score, seed=seed, precision=name)
    return tmp_path / "all"


@pytest.mark.parametrize(
    ("after", "headline"),
    [(0.6, "Training helped."), (0.52, "no clear difference"), (0.4, "worse than the start")],
)
def test_the_answer_tells_a_gain_from_noise(run, tmp_path, after, headline):
    (found,) = run_record.read_all([variant(run, tmp_path / "a", after, start=0.5)])
    assert headline in _answer.of(found).headline


def test_several_runs_give_means_differences_and_verdicts(family, tmp_path):
    report.write([family, family / "a0"], tmp_path / "a.html", csv=tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["tap"] == "backbone"]
    assert [(row["precision"], row["seeds"], row["gap"]) for row in rows] == [
        ("a", "3", "best"),
        (MARKUP, "3", "within noise"),
        ("'=b", "3", "beyond noise"),
    ]
    figures = [float(rows[0][f"linear_top1_{part}"]) for part in ("mean", "deviation")]
    assert figures == pytest.approx([0.81, 0.01])
    page = (tmp_path / "a.html").read_text()
    assert "but not clearly" in page
    assert "<img src=x" not in page


def test_one_seed_or_other_data_is_no_evidence(run, tmp_path):
    variant(run, tmp_path / "a", 0.9)
    variant(run, tmp_path / "b", 0.5, batch_size=9)
    variant(run, tmp_path / "c", 0.4, data="other")
    report.write(tmp_path, tmp_path / "a.html")
    cells = re.findall(r'<td class="wrap">(.+?)</td>', (tmp_path / "a.html").read_text())
    assert cells == ["first on its data", "-40.0, needs more seeds", "other data"]


def edit(file, change):
    content = json.loads(file.read_text())
    change(content)
    file.write_text(json.dumps(content))


@pytest.mark.parametrize("changes", [{"data": "other"}, {"seed": 1}])
def test_runs_with_different_test_sets_have_no_leader(run, tmp_path, changes):
    variant(run, tmp_path / "all/a", 0.9)
    other = variant(run, tmp_path / "all/b", 0.5, **changes)
    if "seed" in changes:
        edit(other / "diagnostics.json", lambda found: found.update(test_set="other files"))
    report.write(tmp_path / "all", tmp_path / "a.html", csv=tmp_path / "a.csv")
    page = (tmp_path / "a.html").read_text()
    assert "so none leads" in page
    assert 'class="best"' not in page
    assert "best" not in (tmp_path / "a.csv").read_text().replace(str(tmp_path), "")


def test_a_frozen_run_is_ranked_by_its_best_tap_unless_only_heads_differ(run, tmp_path):
    def lift_the_backbone(found):
        for row in found["results"]:
            row["value"] += 0.1 * (row["tap"] == "backbone")

    for name, score, size in (("a", 0.7, 8), ("b", 0.6, 9)):
        frozen = variant(run, tmp_path / name, score, freeze_backbone=True, batch_size=size)
        edit(frozen / "evaluation.json", lift_the_backbone)
        edit(frozen / "diagnostics.json", lambda found: found.update(choice={"tap": "backbone"}))
    variant(run, tmp_path / "c", 0.75)
    for names, expected in ((("a", "c"), "80.0%"), (("a", "b"), "70.0%")):
        found = _comparison.groups(run_record.read_all([tmp_path / name for name in names]))
        assert f"with {expected} linear" in _comparison.answer(found).headline
    assert found[0].asides() == [("best tap", "backbone", "trained")]


@pytest.mark.slow
def test_a_teacher_is_shown_beside_its_student_everywhere(tmp_path, capsys):
    keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Rescaling(1)]).save(tmp_path / "t.keras")
    photos, run = files.by_class(tmp_path / "photos", 30), tmp_path / "run"
    settings = parts.settings(steps=1, evaluate=True, teacher=str(tmp_path / "t.keras"))
    results = runs.train(photos, run, settings=settings | {"method": "distillation"})
    assert [row["value"] for row in results if row["model"] == "teacher"] == [1] * 4
    _display.print_run(results)
    report.write([run, variant(run, tmp_path / "b", 0.5, seed=1)], tmp_path / "a.html")
    card = zoo.add(run, "mine", tmp_path / "zoo") / "README.md"
    written = (run / "report.html", tmp_path / "a.html", card)
    for text in (capsys.readouterr().out, *(page.read_text().lower() for page in written)):
        assert re.search(r"teacher\W.*?100\.0%.*frozen start", text, re.DOTALL)
    assert zoo.verify(card.parent, photos)[-1] == "scores"


def test_runs_of_one_time_budget_are_seeds_of_one_set_up(run, tmp_path):
    for seed in (0, 1):
        file = (
            variant(run, tmp_path / str(seed), 0.5, seed=seed, steps=9 + seed) / "environment.json"
        )
        file.write_text(json.dumps(json.loads(file.read_text()) | {"max_time": 60}))
    assert len(_comparison.groups(run_record.read_all([tmp_path]))) == 1


def test_p7_a_run_that_repeats_a_seed_is_shown_or_named(run, tmp_path):
    for name, score in (("a", 0.8), ("b", 0.6), ("c", 0.8)):
        variant(run, tmp_path / name, score)
    found = _comparison.groups(run_record.read_all([tmp_path]))
    assert [(x.label, x.accuracy) for x in found] == [("baseline", 0.8), ("attempt 2", 0.6)]
    assert "`c` repeats another run" in " ".join(_comparison.answer(found).details)


@pytest.mark.parametrize(("score", "standing"), [(0.79, "within noise"), (0.7, "beyond noise")])
def test_p8_seeds_that_cannot_differ_leave_the_noise_of_the_test(run, tmp_path, score, standing):
    for seed in range(3):
        variant(run, tmp_path / f"a{seed}", 0.8, seed=seed)
        variant(run, tmp_path / f"b{seed}", score, seed=seed, batch_size=9)
    assert _comparison.groups(run_record.read_all([tmp_path]))[1].standing == standing


def test_p9_a_sweep_on_uneven_classes_names_what_went_wrong(run, tmp_path):
    def uneven(name, plain, balanced):
        def score(found):
            for row in found["results"]:
                row["value"] = balanced if "balanced" in row["metric"] else plain

        folder = variant(run, tmp_path / name, plain, precision=name)
        edit(folder / "evaluation.json", score)
        edit(
            folder / "diagnostics.json",
            lambda x: x["by_class"]["trained"]["classes"][0].update(images=900),
        )

    uneven("lazy", 0.95, 0.5)
    uneven("fair", 0.9, 0.88)
    edit(
        tmp_path / "lazy/monitor.json", lambda x: x["checks"][-1].update(collapsed={"backbone": ""})
    )
    (variant(run, tmp_path / "half", 0.5) / "evaluation.json").unlink()
    cells = [{"name": "broken", "status": "failed"}]
    (tmp_path / "sweep.json").write_text(json.dumps({"format": 1, "cells": cells}))
    report.write(tmp_path, tmp_path / "a.html")
    text = re.sub("</?code>", "", (tmp_path / "a.html").read_text())
    for words in (
        "fair, with 88.0% balanced",
        "broken failed",
        "half is unfinished",
        "lazy collapsed",
    ):
        assert words in text


def test_p10_years_are_no_classes_and_a_run_without_labels_gets_a_verdict(tmp_path):
    photos = files.by_class(tmp_path / "photos", 60)
    for name, year in zip(files.CLASSES, ("2019", "2020", "2021-05"), strict=True):
        (photos / name).rename(photos / year)
    settings = parts.settings(evaluate=True, monitor_every="auto")
    assert not runs.train(photos, tmp_path / "run", settings=settings)
    assert "The run is healthy." in (tmp_path / "run/report.html").read_text()
    assert data.load(photos, class_depth=1).class_names == ("2019", "2020", "2021-05")
    assert data.load(photos, rules_off=["dates"]).class_names


def test_a_page_names_no_path_of_this_machine(run, tmp_path):
    changes = {
        "labels": "C:\\Users\\ann\\a.csv",
        "loss": {"type": "mine", "files": ["/home/ann/b"]},
    }
    folders = variant(run, tmp_path / "a", 0.5, **changes), variant(run, tmp_path / "b", 0.6)
    for some in (folders[:1], folders):
        report.write(some, tmp_path / "a.html", csv=tmp_path / "a.csv")
        text = (tmp_path / "a.html").read_text() + (tmp_path / "a.csv").read_text()
        assert "a.csv" in text
        assert not re.search(
            rf"\Wann\W|{run.parent.name}|{tmp_path.name}", re.sub("base64,.*", "", text)
        )


def test_only_an_earlier_report_is_replaced(run, tmp_path):
    for _ in range(2):
        report.write(run, tmp_path / "a.html", csv=tmp_path / "a.csv")
    (tmp_path / "labels.csv").write_text("path,label")
    with pytest.raises(FileExistsError, match="did not write it"):
        report.write(run, tmp_path / "a.html", csv=tmp_path / "labels.csv")


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("evaluation.json", '{"format": 2}', "Upgrade keras-ssl"),
        ("diagnostics.json", "{", "is damaged"),
        ("metrics.jsonl", "{", "are damaged"),
        ("diagnostics.json", '{"format": 1}', "lack something"),
    ],
)
def test_a_damaged_run_is_explained(run, tmp_path, file, content, message):
    (shutil.copytree(run, tmp_path / "a") / file).write_text(content)
    with pytest.raises(ValueError, match=message):
        report.write(tmp_path / "a", tmp_path / "a.html")


@pytest.mark.browser
@pytest.mark.parametrize("width", [1280, 390])
def test_a_browser_finds_the_figures_and_loads_nothing(run, family, tmp_path, width):
    report.write(family, tmp_path / "several.html")
    for path, charts, galleries in (run / "report.html", 11, 2), (tmp_path / "several.html", 10, 0):
        with pages.opened(path, width) as page:
            assert page.locator("section").first.get_attribute("id") == "answer"
            sizes = [chart.bounding_box() for chart in page.locator(".chart svg").all()]
            assert len(sizes) == charts
            assert min(size["height"] for size in sizes) > 150
            assert page.locator(".strips").count() == galleries
            assert page.evaluate("[...document.images].every(image => image.naturalWidth == 8)")
            assert MARKUP in page.locator("main").text_content()


@pytest.mark.browser
def test_p11_a_report_is_readable_on_a_phone_in_the_dark(run, family, tmp_path):
    report.write(family, tmp_path / "several.html")
    light = (
        "(x) => getComputedStyle(x)[%r].match(/\\d+/g).slice(0, 3).reduce((a, b) => +a + +b) / 765"
    )
    is_cut = "(x) => x.scrollWidth > x.clientWidth + 1 && x.clientWidth > 0"
    for path in run / "report.html", tmp_path / "several.html":
        with pages.opened(path, 360, color_scheme="dark") as page:
            for selector in ("body", "#answer", "tbody th"):
                assert page.eval_on_selector(selector, light % "backgroundColor") < 0.25
                assert page.eval_on_selector(selector, light % "color") > 0.7
            assert page.eval_on_selector(".chart text", light % "fill") > 0.6
            texts = "figcaption, figcaption > *, table:not(.matrix) :is(td, th)"
            assert not page.eval_on_selector_all(texts, f"(all) => all.filter({is_cut}).length")
