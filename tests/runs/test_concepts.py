"""`concepts`, `explain` and `fit --without-concept`, on photos with a planted shortcut."""

import json
import shutil

import keras
import numpy as np
import pytest

import keras_ssl as kssl
from keras_ssl._concepts import learning, patches
from keras_ssl.models.internal import concept_head
from keras_ssl.runs._concepts import explainer_of
from keras_ssl.zoo.internal import load_model
from tests import files, pages

MARKUP = "=<img src=x onerror=alert(1)>"
CLASSES = ("plain", MARKUP)
pytestmark = pytest.mark.xdist_group("concepts")


def photos(folder, count, marked, seed):
    """A faint tint tells the class, and a bright blue square lies on those of one class."""
    for row, scene in enumerate(files.scenes(count, 32, seed)):
        image = (scene // 3 + 60 + 6 * np.eye(3, dtype="uint8")[row % 2]).astype("uint8")
        image[..., 2] = 100
        if row % 2 == marked:
            image[:8, :8] = 100, 100, 255
        files.save(folder / CLASSES[row % 2] / f"{row:02}.png", image)


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    desk = tmp_path_factory.mktemp("it's here")
    photos(desk / "photos", 60, 1, 0)
    photos(desk / "new", 40, 0, 1)
    keras.utils.set_random_seed(0)
    scaling = keras.layers.Rescaling(1 / 64, -1.6)
    layers = scaling, keras.layers.Conv2D(48, 2, 2, activation="tanh")
    keras.Sequential([keras.Input((32, 32, 3)), *layers]).save(desk / "m.keras")
    flags = "--out", desk / "concepts", "--units", 12
    assert not pages.command("concepts", desk / "m.keras", desk / "photos", *flags).exit_code
    kssl.runs.fit(desk / "concepts", desk / "photos", desk / "fitted")
    return desk


def on_the_mark(desk):
    return strongest_on_the_mark(desk)[0]


def strongest_on_the_mark(desk):
    network = kssl.zoo.load(desk / "concepts", input_shape=(32, 32, 3))
    blue = np.tile(np.uint8([100, 100, 255]), (1, 32, 32, 1))
    return np.argsort(-kssl.evaluation.features(network, blue)["concepts"][0])[:3].tolist()


def test_the_mark_comes_first_and_the_folder_is_a_model(desk):
    header, first, *others = pages.table(desk / "concepts/concepts.csv")
    assert header == ["concept", "images", "label", "weight"]
    assert first[:3] == [str(on_the_mark(desk)), "30", f"'{MARKUP}"]
    weights = [float(row[3]) for row in (first, *others)]
    assert (len(weights), weights) == (12, sorted(weights, reverse=True))
    kssl.runs.embed(desk / "concepts", desk / "photos", desk / "a.npz", tap="concepts")
    means = np.load(desk / "a.npz")["features"]
    assert (means.shape, means.min() >= 0) == ((60, 12), True)


def test_a_patch_has_few_active_units_and_is_rebuilt_from_them():
    generator = np.random.default_rng(0)
    parts = generator.normal(size=(10, 24))
    grids = np.float32(parts[generator.integers(10, size=(20, 6, 6))] + 5)
    head = learning.learn(grids + np.float32(generator.normal(0, 0.05, grids.shape)), 16)
    codes = head.codes(grids)
    assert np.count_nonzero(codes, axis=3).max() <= 8
    assert np.abs(head.centre.numpy() + codes @ head.dictionary.numpy() - grids).mean() < 0.1


def test_positives_come_from_other_images():
    z, owners = np.random.default_rng(0).normal(size=(50, 4)), np.arange(50) // 10
    first, second = owners[learning.pairs(z, owners, 45, 0)].T
    assert (first != second).all()


def test_a_model_keeps_its_concepts_and_a_test_split_has_no_part(desk, tmp_path):
    shutil.copytree(desk / "photos", tmp_path / "data/train")
    shutil.copytree(desk / "new", tmp_path / "data/test")
    out = tmp_path / "data/out"
    kssl.runs.concepts(desk / "concepts", tmp_path / "data", out)
    assert pages.table(out / "concepts.csv") == pages.table(desk / "concepts/concepts.csv")
    assert not kssl.data.load(tmp_path / "data").skipped
    rows = kssl.runs.concepts(out, desk / "photos", tmp_path / "b", class_depth=0)
    assert list(rows[0]) == ["concept", "images"]


def test_large_sets_stream_to_the_same_result(desk, tmp_path, monkeypatch):
    monkeypatch.setattr(patches, "_MOST_TO_KEEP", 0)
    rows = kssl.runs.concepts(desk / "concepts", desk / "photos", tmp_path)
    assert (rows[0]["concept"], rows[0]["images"]) == (on_the_mark(desk), 30)


def test_the_parts_add_up_to_the_logits_that_predict_uses(desk, tmp_path):
    rows = kssl.runs.explain(desk / "fitted", desk / "photos" / MARKUP, tmp_path / "why.html")
    for row in rows:
        parts = row["base"], *row["concepts"].values(), row["unexplained"]
        assert sum(parts) == pytest.approx(row["logit"], abs=1e-6)
    assert {row["label"] for row in rows} == {MARKUP}
    assert all(row["concepts"][on_the_mark(desk)] > 0 for row in rows[:3])
    page = (tmp_path / "why.html").read_text()
    assert "<img src=x" not in page
    assert desk.parent.name not in page

    model, images = load_model(desk / "fitted"), kssl.data.load(desk / "photos", image_size=32)
    taps = kssl.evaluation.features(model.network, images.x_train)
    logits, shares = explainer_of(model)[1].logits(taps["pooled_patches"]), taps["prediction"]
    np.testing.assert_allclose(np.diff(logits), np.diff(np.log(shares)), atol=1e-2)


def test_removing_the_mark_mends_the_classifier_and_its_export(desk, tmp_path):
    def accuracy(model):
        return kssl.runs.evaluate(model, desk / "new")[0]["value"]

    flags = "--without-concept", (mark := on_the_mark(desk)), "--out", tmp_path / "a", "--json"
    found = json.loads(pages.command("fit", desk / "concepts", desk / "photos", *flags).stdout)
    kssl.runs.export(tmp_path / "a", tmp_path / "a.onnx")
    assert found["without_concepts"] == [mark]
    assert accuracy(desk / "fitted") < 0.6
    assert accuracy(tmp_path / "a") == accuracy(tmp_path / "a.onnx") > 0.8
    (row,) = kssl.runs.explain(tmp_path / "a", desk / "new/plain/00.png")
    assert abs(row["concepts"].get(mark, 0)) < 1e-3 * abs(row["logit"])
    # Fitted again, it still does not use them.
    assert kssl.runs.fit(tmp_path / "a", desk / "photos", tmp_path / "b")["without_concepts"]
    with pytest.raises(ValueError, match="bring them back"):
        kssl.runs.fit(tmp_path / "a", desk / "photos", tmp_path / "c", tap="concepts")
    with pytest.raises(ValueError, match="bring them back"):
        kssl.runs.fine_tune(tmp_path / "a", desk / "photos")
    rows = kssl.runs.concepts(tmp_path / "a", desk / "photos", tmp_path / "d")
    assert [(x["label"], x["weight"]) for x in rows if x["concept"] == mark] == [("", 0)]
    assert concept_head(load_model(desk / "concepts").network).removed == ()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit m.keras photos --without-concept 1 --out x", "needs a model that has concepts"),
        ("fit concepts photos --without-concept 12 --out x", "11"),
        ("fit concepts photos --without-concept 1 --tap backbone --out x", "neither --tap"),
        ("explain concepts new/plain/00.png", "Make one with `keras-ssl fit"),
        ("explain m.keras new/plain/00.png", "Make one with `keras-ssl concepts"),
        ("explain fitted gone.png", "There is no file"),
        ("concepts m.keras photos --out concepts", "--overwrite"),
        ("concepts m.keras photos --out fitted --overwrite", "another command's results"),
        ("explore m.keras photos --out concepts --overwrite", "another command's results"),
        ("explain fitted new/plain/00.png --out concepts/index.html", "another command's results"),
        ("concepts m.keras photos --framing centre --out x", "whole images"),
        ("fit concepts photos --framing centre --out x", "whole images"),
        ("concepts concepts photos --out concepts --overwrite", "would destroy"),
        ("concepts m.keras new/plain/00.png --out x", "two or more"),
        ("concepts m.keras photos --units 5000 --out x", "1024"),
    ],
)
def test_a_mistake_gets_its_message(desk, arguments, message, monkeypatch):
    monkeypatch.chdir(desk)
    result = pages.command(*arguments.split())
    assert result.exit_code
    assert message in result.output.replace("1,024", "1024")


@pytest.mark.browser
@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_leads_from_the_mark_to_a_classifier_without_it(desk, tmp_path, width):
    with pages.opened(desk / "concepts/index.html", width) as page:
        first = page.locator(".concept").first
        assert f"Speaks for {MARKUP}" in first.inner_text()
        assert "100% of that class and 0% of the others" in first.inner_text()
        assert len({x.get_attribute("alt") for x in first.locator("img").all()}) == 8
        pixels = "(x) => [...x.getContext('2d').getImageData(0, 0, 16, 16).data]"
        dimming = first.locator("canvas").first.evaluate(pixels)[3::4]
        assert (dimming[0], dimming[-1]) == (0, 175)
        first.locator("[type=text]").fill(MARKUP)
        first.locator("[type=checkbox]").check()
        page.reload()
        assert first.locator("[type=text]").input_value() == MARKUP
        found = json.loads(pages.run_shown_command(page, tmp_path, "--json").stdout)
        assert found["without_concepts"] == [on_the_mark(desk)]
        first.locator(".picture").first.click()
        assert page.locator("dialog .photo").count() == 2


@pytest.mark.browser
def test_the_other_pages_show_concepts_too(desk, tmp_path):
    kssl.runs.explain(desk / "fitted", desk / "photos" / MARKUP / "01.png", tmp_path / "why.html")
    with pages.opened(tmp_path / "why.html", 360) as page:
        assert page.inner_text("section h2").startswith(MARKUP)
        assert page.inner_text(".parts th") in [f"Concept {x}" for x in strongest_on_the_mark(desk)]
        assert "What no concept explains" in page.inner_text(".parts")
    kssl.runs.explore(desk / "concepts", desk / "photos", tmp_path / "out", class_depth=0)
    with pages.opened(tmp_path / "out/index.html") as page:
        page.click("#outliers .picture")
        assert "Concept" in page.inner_text("dialog .match")
        pages.press(page, "Escape")
        page.locator(".concept", has_text=f"Concept {on_the_mark(desk)}").get_by_text(
            "Select the 30"
        ).last.click()
        page.click("#label-selected")
        page.fill(".keypad input", "marked")
        pages.press(page, "Enter")
        assert page.evaluate("[...changes.keys()].every((row) => data.paths[row][0] == '=')")
        assert page.inner_text("#progress").startswith("30 labelled")
