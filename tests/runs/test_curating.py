"""`search` and `explore`, and the page in a browser."""

import csv
import json
import shutil

import keras
import numpy as np
import pytest
from PIL import Image

import keras_ssl as kssl
from keras_ssl.data.internal import Cache
from keras_ssl.report import _explorer
from tests import files, pages
from tests.pages import command, table

MARKUP = "=<img src=x onerror=alert(1)><!--<script>"
CLASSES = ("ant", MARKUP, "猫")
WRONG, COPY = "train/ant/01.png", f"test/ant/{MARKUP}, 'a'.jpg"
pytestmark = pytest.mark.xdist_group("curating")


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """Photos whose tint is their class, and a model with a sparse head that sees their layout."""
    desk = tmp_path_factory.mktemp("curating")
    for row, scene in enumerate(files.scenes(60)):
        image = scene // 2 + 60 * np.eye(3, dtype="uint8")[row % 3]
        name = f"{'train' if row < 51 else 'test'}/{CLASSES[row % 3]}/{row:02}.png"
        files.save(desk / "photos" / (WRONG if row == 1 else name), image)
        if row == 0:
            files.save(desk / "photos" / COPY, image[1:, 1:], format="JPEG")
    keras.utils.set_random_seed(0)
    layers = keras.layers.AveragePooling2D(3), keras.layers.Flatten()
    backbone = keras.Sequential([keras.Input((24, 24, 3)), *layers])
    kssl.models.SimCLR(backbone, kssl.layers.TopKProjector(4, 64)).encoder.save(desk / "m.keras")
    return desk


@pytest.fixture(scope="module")
def explored(desk):
    before = {x: x.read_bytes() for x in (desk / "photos").rglob("*.*") if x.is_file()}
    found = kssl.runs.explore(desk / "m.keras", desk / "photos", desk / "out", to_label=5)
    assert before == {x: x.read_bytes() for x in (desk / "photos").rglob("*") if x.is_file()}
    return found


def test_the_tables_name_the_copy_and_the_wrong_label(desk, explored):
    assert explored["images"] == explored["shown"] == 61
    assert table(desk / "out/duplicates.csv") == [
        ["group", "path", "split", "crosses_splits", "keep"],
        ["0", "train/ant/00.png", "train", "true", "1"],
        ["0", COPY, "test", "true", "0"],
    ]
    assert table(desk / "out/doubtful_labels.csv")[1][:3] == [WRONG, "ant", f"'{MARKUP}"]
    header, *rows = table(desk / "out/outliers.csv")
    scores = [float(score) for _, score in rows]
    assert (header, len(rows), scores) == (["path", "score"], 61, sorted(scores, reverse=True))


def test_chosen_images_go_back_in_as_labels_and_no_work_is_overwritten(desk, explored, tmp_path):
    out = shutil.copytree(desk / "out", tmp_path / "out")
    again = "explore", desk / "m.keras", desk / "photos", "--out", out
    assert "--overwrite" in command(*again).output
    first = [row[0] for row in table(out / "to_label.csv")[1:3]]
    with (out / "to_label.csv").open("w", encoding="utf-8") as file:
        csv.writer(file).writerows([["path", "label"], *zip(first, "ab", strict=True)])
    assert "work of yours" in command(*again, "--overwrite").output
    labels = (out / "to_label.csv").rename(out / "mine.csv")
    result = command(*again, "--overwrite", "--labels", labels, "--to-label", 100)
    assert "Images with a label: 2\n" in result.stdout
    assert "2 labels cannot be checked" in result.stderr
    chosen = {row[0] for row in table(out / "to_label.csv")[1:]}
    assert len(chosen) == 51 - 2
    assert not chosen & {*first, COPY}


def test_a_table_that_is_saved_during_the_work_is_kept(desk, explored, tmp_path):
    out = shutil.copytree(desk / "out", tmp_path / "out")

    def save(state):
        if state.stage == "drawing":
            (out / "to_label.csv").write_text("mine")

    with pytest.raises(FileExistsError, match="work of yours"):
        kssl.runs.explore(desk / "m.keras", desk / "photos", out, overwrite=True, progress=save)
    assert (out / "to_label.csv").read_text() == "mine"


def test_its_output_inside_the_data_is_not_read_as_images(desk, explored, tmp_path):
    shutil.copytree(desk / "out", files.by_class(tmp_path) / "out")
    found = kssl.data.load(tmp_path)
    assert (found.skipped, found.class_names) == ({}, files.CLASSES)


def test_a_large_set_is_sampled_but_keeps_its_findings(desk, tmp_path, monkeypatch):
    monkeypatch.setattr(_explorer, "MOST_SAMPLED", 5)
    monkeypatch.setattr(_explorer, "MOST_IN_GALLERY", 1)
    x = files.scenes(40, 24)
    np.savez(tmp_path / "a.npz", x_train=np.concatenate([x, x[17:18]]))
    found = kssl.runs.explore(desk / "m.keras", tmp_path / "a.npz", tmp_path / "out")
    page = (tmp_path / "out/index.html").read_text(encoding="utf-8")
    assert 5 < found["shown"] <= 9
    assert f"This page holds {found['shown']} of them: a random sample of 5," in page
    assert '"train[17]"' in page
    assert table(tmp_path / "out/duplicates.csv") == [
        ["group", "path", "keep"],
        ["0", "train[17]", "1"],
        ["0", "train[40]", "0"],
    ]
    assert not (tmp_path / "out/doubtful_labels.csv").exists()


def test_a_later_search_embeds_no_image_again(desk, explored, tmp_path, monkeypatch):
    query, read = shutil.copy(desk / "photos" / COPY, tmp_path / "query.jpg"), []
    take = Cache._read

    def counting(self, rows):
        read.append(len(rows) * (self.shape == (24, 24, 3)))
        return take(self, rows)

    monkeypatch.setattr(Cache, "_read", counting)
    result = command("search", desk / "m.keras", desk / "photos", query, "--top", 2, "--json")
    rows = json.loads(result.stdout)["results"]
    assert [(x["rank"], x["path"], x["label"]) for x in rows] == [
        (1, COPY, "ant"),
        (2, "train/ant/00.png", "ant"),
    ]
    assert rows[0]["similarity"] == pytest.approx(1, abs=1e-5)
    # Its features are known too, by its content.
    assert (bool(read), sum(read)) == (True, 0)


def test_each_frame_of_a_query_has_its_own_results(desk, tmp_path):
    names = "train/ant/03.png", "train/猫/05.png"
    first, second = (Image.open(desk / "photos" / name) for name in names)
    first.save(query := tmp_path / "both.tif", save_all=True, append_images=[second])
    rows = kssl.runs.search(desk / "m.keras", desk / "photos", query, top=1)
    assert {x["query"]: x["path"] for x in rows} == {f"{query}#1": names[0], f"{query}#2": names[1]}


def test_inspecting_with_a_teacher_shows_what_its_student_would_get(desk, tmp_path):
    for row, scene in enumerate(files.scenes(20, 140)):
        files.save(tmp_path / "photos" / "ab"[row % 2] / f"{row}.png", scene)

    def inspected(*flags):
        flags = "--out", tmp_path / "views.png", "--json", *flags
        found = json.loads(command("inspect", tmp_path / "photos", *flags).stdout)
        return found["input_shape"], found["train_images"], found["test_images"]

    assert inspected() == ([64, 64, 3], 20, 0)
    assert inspected("--teacher", desk / "m.keras") == ([224, 224, 3], 16, 4)


def test_a_wrong_query_is_refused_first(desk):
    for query, message in ((desk / "gone.png", "no file"), (desk / "m.keras", "Expected an image")):
        assert message in command("search", "no model", "no data", query).output


def test_shared_features_are_the_terms_of_the_cosine():
    code = _explorer.Code("code", np.array([[3.0, 4, 0, 0], [4, 1, 8, 0]]))
    page = _explorer._of_code(code, np.array([[1], [0]]))
    found = page["reasons"]
    assert found["shared"] == [[[(0, 75), (1, 25)]]] * 2
    assert found["strongest"][0] == [(1, 64), (0, 36)]
    assert [(x["number"], [y[0] for y in x["examples"]]) for x in page["concepts"]] == [
        (0, [0, 1]),
        (1, [0, 1]),
        (2, [1]),
    ]


@pytest.mark.browser
@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_works_by_keyboard_and_by_mouse(desk, explored, width):
    with pages.opened(desk / "out/index.html", width) as page:
        assert MARKUP in page.locator(".legend").inner_text()

        def press(*keys):
            for key in keys:
                page.keyboard.press(key)

        page.locator("#select-view").focus()
        press("Tab", "+", "ArrowLeft")
        assert page.evaluate("inView().length < 61 && camera.x < 0.5")
        press("-", "Enter")
        assert page.locator("dialog .match .card").count() == 8
        assert page.evaluate("$('dialog').scrollWidth <= $('dialog').clientWidth")
        press("Escape")
        assert page.evaluate("document.activeElement == canvas")

        page.click("#reset")
        page.uncheck("#thumbnails")
        page.select_option("#colour", "cluster")
        assert "Cluster 1" in page.locator(".legend").inner_text()
        row, x, y = page.evaluate("draw(), inView()[30]")
        page.click("#map canvas", position={"x": x, "y": y})
        assert page.get_attribute(".large img", "alt") == page.evaluate(f"data.paths[{row}]")
        press("Escape")

        page.locator("#duplicates .crosses .picture").first.press("Enter")
        nearest = page.locator("dialog .match").first
        assert nearest.locator(".card img").get_attribute("alt") == COPY
        assert "of the match" in nearest.inner_text()
        press("Escape")
        page.locator("#duplicates .select-all").press("Enter")
        page.locator("#doubts input").first.press("Space")
        with page.expect_download() as download:
            page.locator("#save").press("Enter")
        assert table(download.value.path()) == [["path", "label"], [COPY, "ant"], [WRONG, "ant"]]
        page.locator("#concepts img").first.scroll_into_view_if_needed()
        page.wait_for_function("() => $('#concepts img').naturalWidth == 48")
