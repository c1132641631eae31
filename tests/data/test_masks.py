import base64
import io
import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageDraw

from keras_ssl.data._masks import Legend, _pictures, open_masks
from keras_ssl.data._masks._drawings import decode_runs
from keras_ssl.data._masks._matching import match

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

BLACK, RED, GREEN, WHITE = (0, 0, 0), (128, 0, 0), (0, 128, 0), (255, 255, 255)
CREAM, CLEAR = (224, 224, 192), (9, 9, 9, 0)
VOC = {0: BLACK, 1: RED, 2: GREEN, 255: CREAM}


def stripes(*values, kind="uint8"):
    """A band of 4x2 pixels for each value or colour."""
    return Image.fromarray(np.array([values], kind).repeat(4, 0).repeat(2, 1))


def indexed(palette, *values):
    image = stripes(*values)
    image.putpalette([x for index in range(max(palette) + 1) for x in palette.get(index, BLACK)])
    return image


def opened(folder, *images, **options):
    folder.mkdir(exist_ok=True)
    for n, image in enumerate(images):
        image.save(folder / f"{n}.png")
    ids = [f"{n}.jpg" for n in range(len(images))]
    return open_masks(folder, ids, np.array([x.size[::-1] for x in images]), **options)


def bands(masks):
    return [masks.read(row)[0, ::2].tolist() for row in masks.rows]


def disc(mode, colour):
    image = Image.new(mode, (160, 120))
    ImageDraw.Draw(image).ellipse((20, 20, 130, 100), colour)
    return image


SETS = {
    "index": ([stripes(0, 3), stripes(7, 255, 0)], "0 3 7", [[0, 1], [2, -1, 0]], "L"),
    "0/255": ([stripes(0, 255), stripes(0)], "0 255", [[0, 1], [0]], "L"),
    "0/1": ([stripes(1, 0)], "0 1", [[1, 0]], "L"),
    "255 by the set": ([stripes(0, 255), stripes(1, 2)], "0 1 2", [[0, -1], [1, 2]], "L"),
    "1-bit": ([stripes(0, 1, kind=bool)], "0 255", [[0, 1]], "1"),
    "1-bit and grey": ([stripes(0, 1, kind=bool), stripes(255)], "0 255", [[0, 1], [1]], "L"),
    "greys": ([stripes(0, 127, 255)], "0 127 255", [[0, 1, 2]], "L"),
    "16-bit": ([stripes(255, 300, 65535, kind="uint16")], "255 300", [[0, 1, -1]], "I;16"),
    "small 16-bit": ([stripes(0, 2, 255, kind="uint16")], "0 2", [[0, 1, -1]], "I;16"),
    "palette": ([indexed(VOC, 0, 2, 255), indexed(VOC, 1)], "0 1 2", [[0, 2, -1], [1]], "P"),
    "black palette": ([indexed({2: BLACK}, 0, 1, 2)], "0 1 2", [[0, 1, 2]], "P"),
    "one colour twice": ([indexed({1: RED, 2: RED}, 0, 1, 2)], "0 1 2", [[0, 1, 2]], "P"),
    "palette and index": ([indexed(VOC, 0, 1), stripes(2, 1)], "0 1 2", [[0, 1], [2, 1]], "P"),
    "optimized palettes": (
        [indexed({0: RED, 1: BLACK}, 0, 1), indexed({0: GREEN, 1: RED}, 0, 1), stripes(0)],
        "#000000 #008000 #800000",
        [[2, 0], [1, 2], [0]],
        "RGB",
    ),
    "optimized index": ([indexed({1: (3, 3, 3), 2: WHITE}, 0, 1, 2)], "0 3", [[0, 1, -1]], "L"),
    "palette and colour": (
        [indexed(VOC, 0, 1), stripes(RED, WHITE)],
        "#000000 #800000 #ffffff",
        [[0, 1], [1, 2]],
        "RGB",
    ),
    "equal channels": ([stripes(BLACK, (2, 2, 2), WHITE)], "0 2", [[0, 1, -1]], "L"),
    "transparent": (
        [stripes(CLEAR, (*RED, 255)), stripes((*BLACK, 255), (*RED, 128))],
        "#000000 #800000",
        [[0, 1], [0, 1]],
        "RGB",
    ),
    "black on transparent": (
        [stripes(CLEAR, (*BLACK, 255))],
        "transparent #000000",
        [[0, 1]],
        "RGBA",
    ),
}


@pytest.mark.parametrize(("images", "names", "classes", "mode"), SETS.values(), ids=SETS)
def test_the_whole_set_decides_the_classes(tmp_path, images, names, classes, mode):
    masks = opened(tmp_path / "a", *images)
    legend = masks.legend
    assert (legend.names, bands(masks)) == (tuple(names.split()), classes)
    assert masks.read(0).dtype == np.int16
    assert Legend.from_table(json.loads(json.dumps(legend.table()))) == legend
    assert len(np.unique(legend.colours(), axis=0)) == len(legend.names)
    for row in masks.rows:
        picture = legend.picture(masks.read(row))
        assert picture.mode == mode
        again = opened(tmp_path / "b", picture, legend=legend)
        assert (again.legend, bands(again)) == (legend, [classes[row]])


@given(data=st.data())
def test_a_written_mask_reads_as_its_classes(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("masks")
    legends = [opened(folder / str(n), *x[0]).legend for n, x in enumerate(SETS.values())]
    for legend in [*legends, Legend.numbered(9), Legend.numbered(300)]:
        numbers = st.integers(-bool(legend.ignored), len(legend.names) - 1)
        classes = data.draw(arrays("int16", (5, 7), elements=numbers))
        masks = opened(folder / "again", legend.picture(classes), legend=legend)
        np.testing.assert_array_equal(masks.read(0), classes)


def test_a_written_mask_has_the_users_indices_and_colours(tmp_path):
    legend = opened(tmp_path, indexed(VOC, 0, 2, 255)).legend
    picture = legend.picture(np.array([[1, 0, -1]]))
    assert np.asarray(picture).tolist() == [[2, 0, 255]]
    assert np.array_equal(picture.convert("RGB"), [[GREEN, BLACK, CREAM]])
    assert np.array_equal(legend.colours(), [BLACK, GREEN])
    assert len(np.unique(Legend.numbered(1000).colours(), axis=0)) == 1000
    with pytest.raises(ValueError, match="from -1 to 1"):
        legend.picture(np.array([[2]]))


@pytest.mark.parametrize(
    ("image", "ignore", "classes"),
    [
        (stripes(0, 1, 11), 11, [0, 1, -1]),
        (stripes(0, 1, 255), "0", [-1, 0, 1]),
        (stripes(0, 1, 255), "None", [0, 1, 2]),
        (stripes(BLACK, CREAM, RED), "#E0E0C0", [0, -1, 1]),
        (stripes(BLACK, WHITE, RED), 255, [0, -1, 1]),
        (indexed(VOC, 0, 1, 2), "128, 0, 0", [0, -1, 1]),
    ],
)
def test_the_user_chooses_what_is_ignored(tmp_path, image, ignore, classes):
    masks = opened(tmp_path, image, ignore=ignore)
    assert bands(masks) == bands(opened(tmp_path, image, legend=masks.legend)) == [classes]


def test_ignoring_what_is_not_there_is_said(tmp_path):
    with pytest.warns(UserWarning, match="No mask holds 12.*`0` and `11`"):
        opened(tmp_path, stripes(0, 11), ignore=12)
    with pytest.raises(ValueError, match="Cannot ignore 'sky'"):
        opened(tmp_path, stripes(0, 11), ignore="sky")
    with pytest.raises(ValueError, match="All pixels"):
        opened(tmp_path, stripes(0), ignore=0)


@pytest.mark.parametrize(
    ("fitted", "scored", "classes"),
    [
        (stripes(0, 1, 2), stripes(0, 255), [0, -1]),
        (stripes(0, 1), stripes(255, 0), [1, 0]),
        (stripes(0, 1), stripes(0, 1, 255), [0, 1, -1]),
        (indexed(VOC, 0, 1, 2, 255), stripes(GREEN, CREAM), [2, -1]),
        (indexed(VOC, 0, 1, 2), stripes(2, 0), [2, 0]),
        (indexed(VOC, 0, 1, 2), indexed({0: GREEN, 1: BLACK}, 0, 1), [2, 0]),
        (stripes(BLACK, RED, WHITE), stripes(255, 0), [2, 0]),
    ],
)
def test_a_legend_numbers_other_masks(tmp_path, fitted, scored, classes):
    legend = opened(tmp_path, fitted).legend
    masks = opened(tmp_path, scored, legend=legend)
    assert (masks.legend.names, bands(masks)) == (legend.names, [classes])


def test_unknown_values_extend_a_legend(tmp_path):
    legend = opened(tmp_path, stripes(0, 5, 11), ignore=11).legend
    with pytest.warns(UserWarning, match="hold `3`, which the model does not know"):
        masks = opened(tmp_path, stripes(3, 5, 11), legend=legend)
    assert (masks.legend.names, bands(masks)) == (("0", "5", "3"), [[2, 1, -1]])
    assert bands(opened(tmp_path, stripes(0, 5), legend=legend, ignore=5)) == [[0, -1]]


@pytest.mark.parametrize(
    ("images", "classes"),
    [
        ([stripes(0, 127, 128, 255), stripes(0, 40)], [[0, 0, 1, 1], [0, 0]]),
        ([stripes(0, 1), stripes(255, 1)], [[0, 1], [1, 0]]),
        ([stripes(0, 1, 2)], [[0, 1, 1]]),
        ([stripes(300, 40000, kind="uint16")], [[0, 1]]),
        (
            [indexed(VOC, 0, 1), stripes(CLEAR, (*BLACK, 255)), stripes(BLACK)],
            [[0, 1], [0, 1], [0]],
        ),
    ],
)
def test_ground_truth_has_two_classes(tmp_path, images, classes):
    masks = opened(tmp_path, *images, binary=True)
    assert (masks.legend.names, bands(masks)) == (("0", "255"), classes)


@pytest.mark.parametrize("how", [Image.Resampling.BILINEAR, Image.Resampling.LANCZOS])
@pytest.mark.parametrize(("mode", "colour"), [("L", 255), ("L", 9), ("RGB", RED), ("RGBA", RED)])
def test_blended_edges_are_refused_by_name(tmp_path, mode, colour, how):
    sharp = disc(mode, colour)
    with pytest.raises(ValueError, match=r"1\.png has \d+ values or colours.*blended"):
        opened(tmp_path, sharp, sharp.resize((100, 70), how))


def test_thin_classes_are_no_blends(tmp_path):
    x = np.zeros((40, 40), "uint8")
    x[:, 2:12:2], x[:, 20], x[:, 21:] = np.arange(1, 6), 6, 7
    noise = np.random.default_rng(0).integers(0, 8, (40, 40), "uint8")
    for each in x, noise:
        np.testing.assert_array_equal(opened(tmp_path, Image.fromarray(each)).read(0), each)


def test_jpeg_is_refused_unless_it_is_ground_truth(tmp_path):
    disc("L", 255).save(tmp_path / "a.jpg")
    with pytest.raises(ValueError, match=r"a\.jpg is a JPEG"):
        open_masks(tmp_path, ["a.jpg"], np.array([[120, 160]]))
    masks = open_masks(tmp_path, ["a.jpg"], np.array([[120, 160]]), binary=True)
    np.testing.assert_array_equal(masks.read(0), disc("L", 1))
    with pytest.raises(ValueError, match="blended"):
        opened(tmp_path / "converted", Image.open(tmp_path / "a.jpg"))


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([stripes(0, 1), stripes(BLACK, RED)], r"0\.png holds class numbers, and .*1\.png"),
        ([stripes(*range(1100), kind="uint16")], r"0\.png .* limit of 1,000 classes"),
        ([Image.linear_gradient("L")], r"0\.png has 256 values"),
    ],
)
def test_sets_without_clear_classes_are_refused(tmp_path, images, message):
    with pytest.raises(ValueError, match=message):
        opened(tmp_path, *images)


def test_two_values_for_one_foreground_are_said(tmp_path):
    with pytest.warns(UserWarning, match=r"0\.png marks with 1, and .*1\.png with 255"):
        opened(tmp_path, stripes(0, 1), stripes(0, 255))


def test_bad_files_are_named(tmp_path, monkeypatch):
    masks = opened(tmp_path, stripes(0, 1, 2))
    for size, message in ((8, 12), "is 6x4 pixels. Expected 12x8"), ((6, 4), ".*EXIF rotation"):
        with pytest.raises(ValueError, match=rf"0\.png {message}"):
            open_masks(tmp_path, ["0.jpg"], np.array([size]))
    stripes(0, 1, 9).save(path := tmp_path / "0.png")
    with pytest.raises(ValueError, match=r"0\.png changed"):
        masks.read(0)
    monkeypatch.setattr(_pictures, "MOST_PIXELS", 10)
    for content, message in (path.read_bytes(), "limit"), (b"", "empty"), (b"\x89PNG\0", "damaged"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=rf"0\.png: .*{message}"):
            open_masks(tmp_path, ["0.jpg"], np.array([[4, 6]]))


@pytest.mark.parametrize(
    ("ids", "names", "pairs"),
    [
        ("a/B.JPG c.jpg d.v2.jpg e.jpg", "b.png c_L.png d.v2_mask.png e.jpg.png", "00 11 22 33"),
        ("a.jpg a_mask.jpg", "a_mask.png", "10"),
        ("a.jpg", "a_mask.png a.png", "01"),
        ("test/crack/0.png test/good/0.png train/good/0.png", "gt/crack/0_mask.png", "00"),
        ("test/crack/0.png test/good/0.png", "hole/0_mask.png crack/0_mask.png", "01"),
        ("train_images/1.jpg val_images/1.jpg", "val_masks/1.png train_masks/1.png", "01 10"),
        ("1.jpg x/1.jpg a/b/1.jpg b/a/1.jpg", "b/a/1.png a/b/1.png x/1.png 1.png", "03 12 21 30"),
        ("1.jpg 1.png", "1.png 1.jpg", "01 10"),
        ("s.tif#1 s.tif#2", "s#2_mask.png", "10"),
    ],
)
def test_masks_find_their_images(ids, names, pairs):
    ids, names = ids.split(), names.split()
    assert match(ids, names) == {ids[int(x)]: names[int(y)] for x, y in pairs.split()}


@pytest.mark.parametrize(
    ("ids", "names"),
    [
        ("a/1.jpg b/1.jpg", "1.png"),
        ("1.jpg", "1.png 1.tif"),
        ("a/1.jpg b/1.jpg", "x/1.png y/1.png"),
    ],
)
def test_an_ambiguous_stem_is_refused_by_name(ids, names):
    with pytest.raises(ValueError, match=f"`{names.split()[0]}`.*`{ids.split()[0]}`"):
        match(ids.split(), names.split())


def test_a_messy_folder_gives_only_its_masks(tmp_path):
    (tmp_path / "__MACOSX").mkdir()
    for name in "__MACOSX/a.png", "._a.png", "Thumbs.db", "notes.txt", "a.jpg", "b.jpg":
        (tmp_path / name).write_text("junk")
    (tmp_path / "classes.json").write_text('["road"]')
    stripes(0, 1).save(tmp_path / "a_mask.png")
    stripes(0, 7).save(tmp_path / "stray.png")
    stripes(1, 1).save(tmp_path / "s.tif", save_all=True, append_images=[stripes(2, 0)])
    ids, sizes = ["b.jpg", "a.jpg", "s.tif#1", "s.tif#2"], np.full((4, 2), 4)
    with pytest.warns(UserWarning, match=r"no image: `stray\.png`\.$"):
        masks = open_masks(tmp_path, ids, sizes)
    assert (masks.rows.tolist(), bands(masks)) == ([1, 2, 3], [[0, 1], [1, 1], [2, 0]])
    assert [x.name for x in masks.files] == ["a_mask.png", "s.tif", "stray.png"]
    with pytest.raises(ValueError, match=r"No mask .*`stray\.png`.*`z\.jpg`.*Rename"):
        open_masks(tmp_path, ["z.jpg"], sizes)
    with pytest.raises(ValueError, match="does not exist"):
        open_masks(tmp_path / "absent", ids, sizes)


def lengths_of(x):
    return [0] * int(x[0, 0]) + [len(list(run)) for _, run in itertools.groupby(x.T.ravel())]


def compressed(lengths):
    text = ""
    for place, number in enumerate(lengths):
        number -= lengths[place - 2] if place > 2 else 0
        while not -16 <= number < 16:
            number, low = divmod(number, 32)
            text += chr(80 + low)
        text += chr(48 + number % 32)
    return text


@given(arrays(bool, st.tuples(st.integers(1, 6), st.integers(1, 6))), st.integers(1, 40))
def test_runs_decode_to_their_mask(small, scale):
    x = small.repeat(scale, 0).repeat(scale, 1)
    for counts in lengths_of(x), compressed(lengths_of(x)):
        np.testing.assert_array_equal(decode_runs(counts, x.shape), x)


def test_runs_are_read_as_pycocotools_writes_them():
    expected = np.pad(np.ones((30, 2)), ((3, 7), (1, 2)))
    np.testing.assert_array_equal(decode_runs("[1n0:0]2", (40, 5)), expected)


@given(st.text(max_size=12) | st.lists(st.integers(-9, 9)))
def test_damaged_runs_are_refused_or_fit(counts):
    try:
        shape = decode_runs(counts, (2, 3)).shape
    except ValueError:
        return
    assert shape == (2, 3)


def coco(path, *annotations, **options):
    names = {0: "pets", 3: "dog", 17: "cat"}
    content = {
        "images": [{"id": n, "file_name": f"x\\{n}.jpg", "height": 6, "width": 8} for n in (0, 1)],
        "categories": [{"id": n, "name": x, "supercategory": "pets"} for n, x in names.items()],
        "annotations": [{"image_id": 0, "category_id": 3} | x for x in annotations],
    }
    (path / "coco.json").write_text(json.dumps(content), "utf-8-sig")
    return open_masks(path, ["0.jpg", "2.jpg", "1.jpg"], np.array([[6, 8]] * 3), **options)


def test_coco_has_polygons_and_runs(tmp_path):
    crowd = {"size": [6, 8], "counts": [0, 12, 36]}
    annotations = [
        {"segmentation": [[1, 1, 4, 1, 4, 3, 1, 3], [6, 4, 9, 4, 9, 9, 6, 9]], "area": 10},
        {"segmentation": crowd, "category_id": 17, "iscrowd": 1},
        {
            "segmentation": {"size": [6, 8], "counts": compressed([41, 1, 6])},
            "category_id": 17,
            "area": 1,
        },
    ]
    masks, x = coco(tmp_path, *annotations), np.zeros((6, 8), int)
    x[:, :2], x[1:3, 1:4], x[4:, 6:], x[5, 6] = 2, 1, 1, 2
    assert (masks.legend.names, masks.rows.tolist()) == (("background", "dog", "cat"), [0, 2])
    np.testing.assert_array_equal([masks.read(0), masks.read(2)], [x, 0 * x])
    picture = masks.legend.picture(x)
    assert picture.mode == "P"
    np.testing.assert_array_equal(picture, x)
    again = opened(tmp_path / "written", picture, legend=masks.legend)
    np.testing.assert_array_equal(again.read(0), x)
    for ignore in "Dog", 3:
        found = coco(tmp_path, *annotations, ignore=ignore).read(0)
        np.testing.assert_array_equal(found, np.array([0, -1, 1])[x])
    assert coco(tmp_path, annotations[1], legend=masks.legend).read(0)[0, 0] == 2
    np.testing.assert_array_equal(coco(tmp_path, *annotations, binary=True).read(0), x > 0)


def test_a_box_among_outlines_is_ignored(tmp_path):
    with pytest.warns(UserWarning, match=r"x/0\.jpg` have no outline"):
        masks = coco(tmp_path, {"bbox": [0, 0, 4, 1]}, {"segmentation": [[2, 0, 6, 0, 6, 2, 2, 2]]})
    assert masks.read(0)[0].tolist() == [-1, -1, 1, 1, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        ({"bbox": [0, 0, 2, 2], "segmentation": []}, "only boxes"),
        ({"segmentation": [[0, 0, 1, 1, 2, 0]], "category_id": 5}, "category 5"),
        ({"segmentation": [[0, 0, 1, 1, 1e30, 0]]}, "a coordinate"),
        ({"segmentation": {"size": [6, 8], "counts": [10**12]}}, "do not add up"),
        ({"segmentation": {"size": [8, 6], "counts": [48]}}, "`size`"),
        ({"segmentation": {"size": [6, 8]}}, "lacks 'counts'"),
    ],
)
def test_bad_coco_is_named(tmp_path, annotation, message):
    with pytest.raises(ValueError, match=rf"coco\.json .*{message}"):
        coco(tmp_path, annotation)


def test_labelme_has_shapes_beside_its_photos(tmp_path):
    Image.fromarray(np.array([[1, 0], [0, 1]], "uint8")).save(file := io.BytesIO(), "PNG")
    shapes = [
        ("road", None, [[0, 0], [9, 0], [9, 2], [0, 2]]),
        ("_background_", "rectangle", [[1, 1], [0, 0]]),
        ("__ignore__", "rectangle", [[9, 0], [9, 7]]),
        ("ball", "circle", [[5, 5], [6, 5]]),
        ("road", "mask", [[0, 6], [1, 7]]),
        ("wire", "line", [[0, 0], [9, 7]]),
        ("spot", "point", [[3, 3]]),
    ]
    mask = base64.b64encode(file.getvalue()).decode()
    shapes = [{"label": x, "shape_type": y, "points": z, "mask": mask} for x, y, z in shapes]
    path = tmp_path / "a.json"
    path.write_text(json.dumps({"shapes": shapes, "imageHeight": 8, "imageWidth": 10}), "utf-8-sig")
    disc("RGB", RED).save(tmp_path / "b.png")
    ids, sizes = ["a.png", "b.png"], np.array([[8, 10]] * 2)
    with pytest.warns(UserWarning, match="Lines and points are left out"):
        masks = open_masks(tmp_path, ids, sizes)
    x = np.zeros((8, 10), int)
    x[:3], x[:2, :2], x[:, 9], x[4:7, 5], x[5, 4:7], x[[6, 7], [0, 1]] = 2, 0, -1, 1, 1, 2
    assert (masks.legend.names, masks.files) == (("background", "ball", "road"), (path,))
    np.testing.assert_array_equal(masks.read(0), x)
    with pytest.raises(ValueError, match=r"a\.json is 10x8 pixels.*EXIF"):
        open_masks(tmp_path, ids, sizes[:, ::-1])
    path.write_text(json.dumps({"shapes": [shapes[0] | {"label": None}]}))
    with pytest.raises(ValueError, match=r"a\.json .*a class has no name"):
        open_masks(tmp_path, ids, sizes)
    path.write_text('{"shapes": [')
    with pytest.raises(ValueError, match=r"a\.json cannot be read as JSON.*line 1"):
        open_masks(tmp_path, ids, sizes)
