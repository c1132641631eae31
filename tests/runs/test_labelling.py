"""Labelling in the explorer, and the tables that it saves."""

import csv
import json
import shutil
import warnings

import keras
import numpy as np
import pytest
from PIL import Image

import keras_ssl as kssl
from keras_ssl._base.settings import DataConfig
from keras_ssl.data.internal import open_dataset
from keras_ssl.report import _browsing, _explorer
from keras_ssl.runs import _photos
from tests import files, pages
from tests.pages import press, tabs_to

MARKUP = '=<img src=x onerror=alert(1)>,"é'
CLASSES = ("ant", MARKUP, "猫")
pytestmark = pytest.mark.xdist_group("labelling")


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """Wide photos with no labels, whose tint is their number modulo 3."""
    desk = tmp_path_factory.mktemp("my photos")
    for row, scene in enumerate(files.scenes(120, 64)):
        image = scene[:32] // 2 + 100 * np.eye(3, dtype="uint8")[row % 3]
        files.save(desk / "photos" / f"{row:03} a rather long name, with café.png", image)
    layers = keras.layers.AveragePooling2D(3), keras.layers.Flatten()
    keras.Sequential([keras.Input((24, 24, 3)), *layers]).save(desk / "m.keras")
    kssl.runs.explore(desk / "m.keras", desk / "photos", desk / "out")
    return desk


def write(file, rows):
    with file.open("w", newline="", encoding="utf-8") as lines:
        csv.writer(lines).writerows(rows)
    return file


def names(desk):
    return sorted(x.name for x in (desk / "photos").iterdir())


def shown(page):
    return page.get_attribute("dialog .large img", "alt")


def label(page, count):
    """As a person would: one key for a class that has one."""
    for _ in range(count):
        name, known = CLASSES[int(shown(page)[:3]) % 3], page.evaluate("classes")
        if name in known:
            press(page, str(known.index(name) + 1))
        else:
            press(page, *"n" * bool(known))
            page.keyboard.insert_text(name)
            press(page, "Enter")


def saved(page, folder):
    with page.expect_download() as download:
        press(page, "Control+s")
    download.value.save_as(folder / download.value.suggested_filename)
    return pages.table(folder / "labels.csv")


@pytest.mark.browser
@pytest.mark.parametrize("width", [1280, 360])
def test_from_no_labels_to_a_classifier_by_keyboard_alone(desk, tmp_path, width):
    with pages.opened(desk / "out/index.html", width) as page:
        press(page, "Tab", "Enter")
        label(page, 50)
        assert page.evaluate("$('dialog').scrollWidth <= $('dialog').clientWidth")
        assert page.evaluate("$('.keypad').getBoundingClientRect().bottom < innerHeight")
        page.reload()
        assert page.warnings == ["beforeunload"]
        assert page.inner_text("#progress") == "50 labelled, not saved yet"
        press(page, "Tab", "Enter")
        label(page, 18)
        # Two slips, of which one is mended at once and the other in the gallery.
        for _ in range(2):
            press(
                page,
                str(page.evaluate("classes").index(CLASSES[(int(shown(page)[:3]) + 1) % 3]) + 1),
            )
        press(page, "ArrowLeft")
        label(page, 1)
        press(page, "Escape")
        assert tabs_to(page, "#save-labels") == 1
        page.wait_for_selector("#labelled .picture")
        tabs_to(page, "#labelled .card:nth-child(2) .picture")
        press(page, "Enter")
        label(page, 1)
        press(page, "Escape")
        header, *rows = saved(page, tmp_path)
        assert (header, len(rows)) == (["path", "label"], 70)
        assert all(y.removeprefix("'") == CLASSES[int(x[:3]) % 3] for x, y in rows)
        assert not any(y.startswith("=") for _, y in rows)
        found = json.loads(pages.run_shown_command(page, tmp_path, "--json").stdout)
        assert (found["labelled_images"], sorted(found["task"]["classes"])) == (70, sorted(CLASSES))
        page.reload()
        assert (page.warnings, page.inner_text("#progress")) == (["beforeunload"], "70 labelled")


@pytest.mark.browser
def test_a_suggestion_is_no_label_until_it_is_accepted_and_all_can_be_undone(desk):
    with pages.opened(desk / "out/index.html", 360, has_touch=True) as page:
        page.tap("#label")
        page.fill(".keypad input", "N/A")
        press(page, "Enter")
        assert page.evaluate("changes.size") == 0
        page.fill(".keypad input", "")
        label(page, 6)
        first = shown(page)
        assert f"Accept: {CLASSES[int(first[:3]) % 3]}" in page.inner_text(".keypad")
        page.get_by_text("Skip").tap()
        assert (page.evaluate("changes.size"), shown(page) != first) == (6, True)
        page.get_by_text("Accept: ").tap()
        assert page.evaluate("changes.size") == 7
        press(page, "u", "Control+z")
        assert (page.evaluate("changes.size"), shown(page)) == (6, first)
        press(page, "n")
        page.keyboard.type(" ANT \n")
        assert page.evaluate("[classes.length, [...changes.values()].at(-1)]") == [3, "ant"]


@pytest.mark.browser
def test_p2_a_second_round_keeps_every_label_split_and_group(desk, tmp_path, monkeypatch):
    monkeypatch.setattr(_explorer, "MOST_SAMPLED", 20)
    monkeypatch.setattr(_explorer, "MOST_IN_GALLERY", 2)
    outside = str(files.save(tmp_path / "outside.png", files.scenes(1, seed=5)[0]))
    rows = [
        [x, CLASSES[i % 3] * (i < 60), "test" if i < 9 else "train", f"=p{i // 3}"]
        for i, x in enumerate(names(desk))
    ]
    rows[10][1] = "ant"
    old = [["file", "kind", "split", "patient"], *rows, [outside, "ant", "train", "far"]]
    given = {"labels": write(tmp_path / "old.csv", old), "group_column": "patient"}
    with pytest.warns(UserWarning, match="not in the data"):
        kssl.runs.explore(desk / "m.keras", desk / "photos", tmp_path, label_column="kind", **given)
    with pages.opened(tmp_path / "index.html") as page:
        page.click("#doubts .picture")
        assert shown(page) == rows[10][0]
        press(page, "Enter", "Escape")
        page.click("#label")
        label(page, 3)
        header, *new = ([x.removeprefix("'") for x in row] for row in saved(page, tmp_path))
        assert header == ["path", "label", "split", "holdout_group"]
        assert sorted(x[2:] for x in new) == sorted(x[2:] for x in old[1:])
        assert all(y in ("", CLASSES[int(x[:3]) % 3]) for x, y, *_ in new if x != outside)
        found = json.loads(pages.run_shown_command(page, tmp_path, "--json").stdout)
        assert (found["labelled_images"], found["results"][0]["test_images"]) == (55, 9)


def one_more_label(desk, folder, data, **given):
    """The saved table, and the words of the next command."""
    with warnings.catch_warnings(action="ignore"):
        kssl.runs.explore(desk / "m.keras", data, folder / "out", overwrite=True, **given)
    with pages.opened(folder / "out/index.html") as page:
        page.click("#label")
        press(page, "1", "2", "u")
        return saved(page, folder), page.inner_text("#command").split()


@pytest.mark.browser
@pytest.mark.parametrize("test_split", [None, "val", "none"])
@pytest.mark.parametrize("most", [10, 100])
def test_saving_keeps_a_split_that_is_not_scored(desk, tmp_path, monkeypatch, test_split, most):
    monkeypatch.setattr(_explorer, "MOST_SAMPLED", most)
    monkeypatch.setattr(_explorer, "MOST_IN_GALLERY", 1)
    splits = ("train", "val", "test")
    rows = [[x, "ab"[i % 2], splits[i % 3]] for i, x in enumerate(names(desk)[:24])]
    given = {"labels": write(tmp_path / "old.csv", [["path", "label", "split"], *rows])}
    new, words = one_more_label(desk, tmp_path, desk / "photos", test_split=test_split, **given)
    assert (len(new), [x for x in rows if x not in new]) == (26, [])
    assert (test_split in words) == bool(test_split)


@pytest.mark.browser
def test_saving_keeps_the_splits_of_folders(desk, tmp_path):
    splits = ("seg_train", "seg_val", "seg_test", "seg_train")
    for row, image in enumerate(files.scenes(24)):
        files.save(tmp_path / "data" / splits[row % 4] / "ab"[row // 12] / f"{row}.png", image)
    kssl.runs.explore(desk / "m.keras", tmp_path / "data", tmp_path)
    with pages.opened(tmp_path / "index.html") as page:
        assert "--class-depth 0" in page.inner_text("header")
        _, *rows = saved(page, tmp_path)
    assert len(rows) == 24
    assert all(path.startswith(f"seg_{split}/{name}/") for path, name, split in rows)


@pytest.mark.browser
def test_later_rounds_keep_the_groups_and_the_rows_of_a_table_that_is_the_data(desk, tmp_path):
    paths = [str(desk / "photos" / x) for x in names(desk)[:30]]
    rows = [[x, "ab"[i % 2] * (i < 12), f"p{i // 3}" * (i < 20)] for i, x in enumerate(paths)]
    table = write(tmp_path / "labels.csv", [["path", "label", "patient"], *rows])
    _, first = one_more_label(desk, tmp_path, table, group_column="patient")
    (header, *new), second = one_more_label(desk, tmp_path, table)
    assert (header[2], first[-1], second[-1]) == ("holdout_group", "classifier-13", "classifier-14")
    assert sorted(x[::2] for x in new) == sorted(x[::2] for x in rows)
    assert not open_dataset(DataConfig(data=str(table), group_column="none")).groups.any()


@pytest.mark.browser
def test_a_set_that_is_all_test_images_is_labelled_in_turn(desk, tmp_path):
    rows = [[x, "ab"[i % 2] * (i < 4), "test"] for i, x in enumerate(names(desk))]
    table = write(tmp_path / "old.csv", [["path", "label", "split"], *rows])
    new, _ = one_more_label(desk, tmp_path, desk / "photos", labels=table)
    assert (new[1:5], sum(bool(x[1]) for x in new[1:])) == (rows[:4], 5)


@pytest.mark.browser
def test_unsaved_work_outlasts_a_new_page_and_a_label_can_be_taken_away(desk, tmp_path):
    photos = shutil.copytree(desk / "photos", tmp_path / "photos")
    kssl.runs.explore(desk / "m.keras", photos, tmp_path)
    with pages.opened(tmp_path / "index.html") as page:
        page.click("#label")
        label(page, 5)
        press(page, "n")
        page.keyboard.type("typo\n")
        files.save(photos / "00.png", files.scenes(1, seed=7)[0])
        kssl.runs.explore(desk / "m.keras", photos, tmp_path, overwrite=True)
        page.reload()
        assert page.inner_text("#progress") == "6 labelled, not saved yet"
        page.click("#labelled .picture")
        press(page, "Delete")
        page.reload()
        _, *rows = saved(page, tmp_path)
        assert (len(rows), "typo" in page.evaluate("classes")) == (5, False)
        assert all(y.removeprefix("'") == CLASSES[int(x[:3]) % 3] for x, y in rows)


def test_p2_labels_that_are_given_twice_add_up(desk, tmp_path):
    rows = [[x, CLASSES[i % 3]] for i, x in enumerate(names(desk))]
    first = write(tmp_path / "a.csv", [["path", "label"], *rows[:11], [rows[11][0], "ant"]])
    second = write(tmp_path / "b.csv", [["file", "class"], *rows[11:20], [rows[0][0], ""]])
    for row, image in enumerate(files.scenes(3, seed=9)):
        files.save(tmp_path / "more" / CLASSES[row].upper().replace("/", "") / "a.png", image)
    flags = [x for path in (first, second, tmp_path / "more") for x in ("--labels", path)]
    result = pages.command(
        "fit", desk / "m.keras", desk / "photos", *flags, "--out", tmp_path / "f", "--json"
    )
    found = json.loads(result.stdout)
    assert (found["labelled_images"], sorted(found["task"]["classes"])) == (23, sorted(CLASSES))
    assert "1 images have different labels" in result.stderr
    settings = {"labels": [first, second], "steps": 1, "batch_size": 8, "image_size": 8}
    with pytest.warns(UserWarning, match="the last counts"):
        kssl.runs.train(desk / "photos", tmp_path / "run", settings=settings)
    with pytest.warns(UserWarning, match="the last counts"):
        assert kssl.runs.evaluate(tmp_path / "run")[0]["test_images"] == 20


@pytest.fixture(scope="module")
def copied(desk, tmp_path_factory):
    """Each photo has a smaller and a more compressed copy, whose names come first."""
    folder = tmp_path_factory.mktemp("copies")
    for row, scene in enumerate(files.scenes(40, 96)):
        files.save(folder / f"photos/c{row:02}é.jpg", scene, format="JPEG", quality=95)
        if row < 4:
            files.save(folder / f"photos/a{row:02}é.png", Image.fromarray(scene).resize((64, 64)))
            files.save(folder / f"photos/b{row:02}é.jpg", scene, format="JPEG", quality=40)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_explorer, "MOST_SAMPLED", 5)
        patch.setattr(_explorer, "MOST_IN_GALLERY", 1)
        kssl.runs.explore(desk / "m.keras", folder / "photos", folder)
    return folder


def test_p1_the_best_copy_of_each_group_is_kept(copied):
    header, *rows = pages.table(copied / "duplicates.csv")
    assert (header, len(rows)) == (["group", "path", "keep"], 12)
    assert sorted(path for _, path, keep in rows if keep == "1") == [
        f"c{x:02}é.jpg" for x in range(4)
    ]


@pytest.mark.browser
def test_p1_p3_p5_all_spare_copies_are_selected_kept_and_saved_for_excel(copied):
    with pages.opened(copied / "index.html") as page:
        assert "Best: 96 × 96, " in page.inner_text("#duplicates")
        page.click("#duplicates .select-all")
        page.reload()
        with page.expect_download() as download:
            page.click("#save")
        assert download.value.path().read_bytes().startswith(b"\xef\xbb\xbf")
        paths = sorted(row[0] for row in pages.table(download.value.path())[1:])
        assert paths == [
            f"{x}{row:02}é.{y}" for x, y in (("a", "png"), ("b", "jpg")) for row in range(4)
        ]


@pytest.mark.browser
def test_p4_a_photo_is_shown_whole_and_large_with_its_whole_name(desk):
    with pages.opened(desk / "out/index.html", 360) as page:
        page.click("#outliers .picture")
        box = page.locator(".large .photo").bounding_box()
        assert box["width"] == pytest.approx(2 * box["height"], abs=1)
        assert box["width"] > 300
        assert page.inner_text("dialog .name") == f"{shown(page)} 64 × 32"


def test_p4_wide_photos_with_one_centre_are_no_copies(desk, tmp_path):
    scenes = files.scenes(41)
    for row in range(20):
        parts = scenes[row], scenes[40 if row < 2 else 39 - row], scenes[row][::-1]
        files.save(tmp_path / f"photos/{row}.png", np.hstack(parts))
    found = kssl.runs.explore(desk / "m.keras", tmp_path / "photos", tmp_path, framing="centre")
    assert found["duplicate_groups"] == 0


@pytest.mark.browser
def test_p6_save_is_near_and_the_map_takes_a_pinch_and_a_lasso(desk):
    with pages.opened(desk / "out/index.html", 360, has_touch=True) as page:
        page.locator("#map canvas").scroll_into_view_if_needed()
        box, screen = page.locator("#map canvas").bounding_box(), page.context.new_cdp_session(page)

        def touch(*steps):
            for kind, points in zip(
                ["Start", *["Move"] * (len(steps) - 1), "End"], [*steps, []], strict=True
            ):
                places = [{"x": box["x"] + x, "y": box["y"] + y} for x, y in points]
                screen.send(
                    "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": places}
                )

        touch(*([(150 - x, 150), (170 + x, 150)] for x in range(0, 90, 10)))
        page.wait_for_function("() => camera.zoom > 2")
        page.evaluate("$('#reset').click(), $('#lasso').click()")
        touch([(2, 2)], [(160, 2)], [(160, 390)], [(2, 390)])
        page.wait_for_selector("#save")
        inside = page.evaluate("inView().filter(([, x]) => x < 160).length")
        assert 0 < page.evaluate("selected.size") == inside < 120
        page.reload()
        assert tabs_to(page, "#save") <= 4


def test_a_page_keeps_to_its_limit_in_bytes(desk, tmp_path, monkeypatch):
    for row, image in enumerate(
        np.random.default_rng(0).integers(0, 256, (12, 300, 300, 3), "uint8")
    ):
        files.save(tmp_path / f"noise/{row}.png", image)
    monkeypatch.setattr(_photos, "MOST_PHOTO_BYTES", 100_000)
    kssl.runs.explore(desk / "m.keras", tmp_path / "noise", tmp_path / "out")
    page = (tmp_path / "out/index.html").read_text()
    assert 50_000 < len(page.split('type="text/plain">')[1].split("<")[0]) <= 100_000
    assert len(_browsing.webp(image, (300, 300), 600)) <= 600


def test_the_page_holds_no_path_of_this_machine(desk, tmp_path):
    assert pages.data_of(desk / "out/index.html")["command"][2:4] == [
        {"way": "../m.keras"},
        {"way": "../photos"},
    ]
    assert desk.name not in (desk / "out/index.html").read_text()
    np.savez(tmp_path / "a.npz", x_train=files.scenes(12))
    kssl.runs.explore(shutil.copy(desk / "m.keras", tmp_path), tmp_path / "a.npz", tmp_path / "out")
    assert "cannot be labelled here" in (tmp_path / "out/index.html").read_text()
