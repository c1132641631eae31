import gzip
import itertools
import stat
import tarfile
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor

import hypothesis
import pytest
from hypothesis import strategies as st

from keras_ssl import data
from keras_ssl._base.settings import DataConfig
from keras_ssl.data import internal
from keras_ssl.data._containers import _archives
from keras_ssl.data._containers._opening import open_container
from keras_ssl.data._images._decoders import _decoder
from tests import archives
from tests.archives import KINDS, pack, read

TREE = {"train/猫/2.png": 2, "train/a b/1.png": 1, "train/a/3.png": 3, "val/猫/1.png": 4}
ROWS = (
    [("train/a/3.png", "a", 3), ("train/a b/1.png", "a b", 1), ("train/猫/2.png", "猫", 2)],
    [("val/猫/1.png", "猫", 4)],
)
_NUMBERS = itertools.count()


@pytest.mark.parametrize("kind", KINDS)
def test_an_archive_is_told_by_content_and_read_in_place(tmp_path, kind):
    forms = ("./{}", "/{}", "../{}", "C:/{}")
    members = {form.format(name): TREE[name] for form, name in zip(forms, TREE, strict=True)}
    members = {name.replace("/", "\\") if "val" in name else name: x for name, x in members.items()}
    junk = ("__MACOSX/train/._2.png", ".git/a.png", "run/config.toml", "run/environment.json")
    path = pack(tmp_path / "in" / "download", members | dict.fromkeys(junk, 9), kind)
    assert read(path) == ROWS
    assert [each.name for each in tmp_path.rglob("*")] == ["in", "download"]


def test_a_zip_that_does_not_declare_its_utf_8_keeps_its_names(tmp_path):
    path = pack(tmp_path / "a.zip", {"QQQ/1.png": 1})
    path.write_bytes(path.read_bytes().replace(b"QQQ", "猫".encode()))
    assert read(path)[0] == [("猫/1.png", "猫", 1)]


@pytest.mark.parametrize("source", [".", "*.tar*", "part-{08..11}.tar*", "part-{0*,1?}.tar.gz"])
def test_several_archives_are_one_tree(tmp_path, source):
    folder = pack(tmp_path / "set [1]", {"README.md": b"Hello", "info.json": b"{}"})
    for number, name in enumerate(TREE, 8):
        pack(folder / f"part-{number:02}.tar.gz", {name: TREE[name]})
    assert read(folder / source) == ROWS


def test_a_lost_shard_is_an_error(tmp_path):
    pack(tmp_path / "0.tar", TREE)
    with pytest.raises(FileNotFoundError, match=r"No file matches .*1\.tar"):
        data.load(tmp_path / "{0..999999999}.tar")
    (tmp_path / "1.tar").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(ValueError, match=r"1\.tar is a Git LFS pointer"):
        data.load(tmp_path)


def test_the_names_of_archives_give_splits_and_on_request_classes(tmp_path):
    pack(tmp_path / "a/train.zip", {"set/x/1.png": 1, "set/train/1.png": 2})
    pack(tmp_path / "a/test.zip", {"set/x/1.png": 3})
    assert read(tmp_path / "a") == (
        [("train.zip/set/train/1.png", "train", 2), ("train.zip/set/x/1.png", "x", 1)],
        [("test.zip/set/x/1.png", "x", 3)],
    )
    for tone, name in enumerate(("n01", "n02", "junk-1")):
        pack(tmp_path / f"b/{name}.tar", {f"{tone}.png": tone})
    assert data.load(tmp_path / "b").y_train is None
    expected = [("0.png", "n01", 0), ("1.png", "n02", 1)], []
    assert read(tmp_path / "b", class_depth=1, leave_out=["junk"]) == expected
    assert read(tmp_path / "b", test_split="n02")[1] == [("1.png", None, 1)]


def test_a_stray_archive_leaves_a_folder_a_folder(tmp_path):
    pack(pack(tmp_path, {"1.png": 1}) / "backup.zip", TREE)
    with pytest.warns(UserWarning, match=r"backup\.zip \(it is a zip archive"):
        assert read(tmp_path)[0] == [("1.png", None, 1)]


def test_a_table_labels_the_members_of_an_archive(tmp_path):
    path = pack(tmp_path / "a.zip", {f"photos/{i}.png": i for i in range(12)})
    table = tmp_path / "labels.csv"
    table.write_text("path,label\n" + "".join(f"D:\\photos\\{i}.png,{i % 2}\n" for i in range(12)))
    found = internal.open_dataset(DataConfig(data=str(path), labels=str(table)))
    found = found.read(found.settled(internal.Preprocessing()))
    assert (found.images[:][:, 0, 0, 0] % 2).tolist() == found.labels.tolist()
    assert len(found) == 12


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_one_name_for_two_files_is_refused(tmp_path, kind):
    with pytest.raises(ValueError, match=r"several files under the name `1\.png`"):
        read(pack(tmp_path / "a", [("1.png", 1), ("./1.png", 2)], kind))


def test_a_file_that_tar_was_given_twice_is_read_once(tmp_path):
    again = tarfile.TarInfo("1.png")
    again.type, again.linkname = tarfile.LNKTYPE, "1.png"
    assert read(pack(tmp_path / "a.tar", [("1.png", 1), (again, b"")]))[0] == [("1.png", None, 1)]


def test_a_changed_archive_is_read_again(tmp_path):
    assert read(pack(tmp_path / "a.tar", {"1.png": 1}))[0][0][2] == 1
    opened = open_container(tmp_path / "a.tar")
    opened.listing(DataConfig())
    assert (
        read(pack(tmp_path / "a.tar", {"1.png": 2, "2.png": bytes(archives.png(2) * 200)}))[0][0][2]
        == 2
    )
    with pytest.raises(OSError, match="changed while it was read"):
        next(opened.openers(["1.png"]))


@pytest.mark.filterwarnings("ignore:Skipped")
def test_members_that_cannot_be_had_are_skipped_with_a_reason(tmp_path):
    specials = [tarfile.TarInfo(name) for name in ("soft.png", "hard.png", "pipe.png")]
    for info, kind in zip(
        specials, (tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE), strict=True
    ):
        info.type, info.linkname = kind, "1.png"
    found = data.load(pack(tmp_path / "a.tar", [("1.png", 1), *((x, b"") for x in specials)]))
    assert found.skipped == {x.name: _archives.NOT_A_FILE for x in specials}
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as file:
        for name in ("1", "link", "locked", "method", "checksum", "huge"):
            file.writestr(name, archives.png(1))
        file.getinfo("link").external_attr = stat.S_IFLNK << 16
        file.getinfo("locked").flag_bits |= 1
        file.getinfo("method").compress_type = zipfile.ZIP_BZIP2
        file.getinfo("checksum").CRC += 1
        file.getinfo("huge").file_size = 25 * _decoder.MOST_PIXELS
    skipped = data.load(tmp_path / "a.zip").skipped
    reasons = ("checksum", "limit of 120,000,000 pixels", "a link", "encrypted", "bzip2")
    assert all(x in reason for x, reason in zip(reasons, skipped.values(), strict=True))


@pytest.mark.filterwarnings("ignore:Skipped")
@pytest.mark.parametrize("kind", ["tar", "tar.gz", "zip"])
def test_a_large_member_is_not_held_in_memory(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(_archives, "_MOST_IN_MEMORY", 2**14)
    members = {"1.png": archives.png(1) + bytes(2**15), "b.pdf": b"%PDF-" + bytes(2**22)}
    path = pack(tmp_path / "a", members, kind)
    data.load(pack(tmp_path / "warm", {"1.png": 1, "b.pdf": b"\0"}, kind))
    tracemalloc.start()
    found, peak = data.load(path), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert archives.rows(found)[0] == [("1.png", None, 1)]
    assert "a PDF document" in found.skipped["b.pdf"]
    assert peak < 2**22


def test_a_compressed_tar_is_decoded_in_one_pass(tmp_path, monkeypatch):
    path = pack(tmp_path / "a.tar.gz", {f"{99 - i}.png": i for i in range(60)})
    steps, seek = [], gzip.GzipFile.seek

    def spy(self, offset, whence=0):
        steps.append(offset - seek(self, 0, 1) if whence == 0 else 0)
        return seek(self, offset, whence)

    monkeypatch.setattr(gzip.GzipFile, "seek", spy)
    assert [tone for _, _, tone in read(path)[0]] == list(range(59, -1, -1))
    assert len(steps) > 60
    assert min(steps) >= 0


def test_a_huge_member_is_refused_at_its_header(tmp_path):
    huge = tarfile.TarInfo("film.mov")
    huge.size = 25 * _decoder.MOST_PIXELS
    # Nothing follows the header, so reading on would report damage.
    (tmp_path / "a").write_bytes(gzip.compress(huge.tobuf()))
    with pytest.raises(ValueError, match=r"holds film\.mov, and it has 3,000,000,000 bytes"):
        data.load(tmp_path / "a")


@pytest.mark.parametrize("kind", ["folder", "zip"])
def test_folders_beyond_the_limit_of_depth_are_refused(tmp_path, kind):
    assert len(read(pack(tmp_path / "a", {"d/" * 100 + "1.png": 1}, kind))[0]) == 1
    with pytest.raises(ValueError, match="limit of 100 levels"):
        data.load(pack(tmp_path / "b", {"d/" * 101 + "1.png": 1}, kind))


@pytest.mark.parametrize("kind", ["zip", "tar", "tar.gz", "parquet"])
def test_openers_outlive_their_pass_and_work_in_threads(tmp_path, kind):
    members = {f"{tone}.png": tone for tone in range(200)}
    if kind == "parquet":
        archives.parquet(tmp_path / "a", range(200), list(members))
    else:
        pack(tmp_path / "a", members, kind)
    container = open_container(tmp_path / "a")
    container.listing(DataConfig())
    tones = [199, 7, 7, *range(20, 150)]
    openers = dict(container.openers([f"{tone}.png" for tone in tones]))
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda place: openers[place]().read(), range(len(tones))))
    assert found == list(map(archives.png, tones))


@pytest.mark.parametrize("kind", [tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE, None])
def test_a_bad_header_inside_a_tar_is_not_passed_over(tmp_path, kind):
    whole = pack(tmp_path / "a.tar", {"1.png": 1, "2.png": 2}).read_bytes()
    info = tarfile.TarInfo("long")
    info.type, info.size = kind, 2**30
    header = info.tobuf(tarfile.GNU_FORMAT) if kind else b"?" * 512
    (tmp_path / "a.tar").write_bytes(whole[:1024] + header + whole[1024:])
    with pytest.raises(ValueError, match=r"damaged \((a header has an impossible|invalid header)"):
        data.load(tmp_path / "a.tar")


def test_joined_tars_are_read_whole(tmp_path):
    contents = [pack(tmp_path / "a.tar", {f"{i}.png": i}).read_bytes() for i in range(2)]
    (tmp_path / "a.tar").write_bytes(b"".join(contents))
    assert read(tmp_path / "a.tar")[0] == [("0.png", None, 0), ("1.png", None, 1)]


@pytest.mark.parametrize(
    ("kind", "end"), [("tar", 1024), ("tar", 1100), *((x, -6) for x in KINDS if x != "tar")]
)
def test_an_archive_that_is_cut_short_is_refused(tmp_path, kind, end):
    path = pack(tmp_path / "a", TREE, kind)
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(ValueError, match="is cut short or damaged"):
        data.load(path)


@pytest.mark.parametrize(
    ("start", "kind"),
    [
        (b"7z\xbc\xaf\x27\x1c", "a 7z archive"),
        (b"Rar!\x1a\x07\x01\0", "a RAR archive"),
        (b"\x99\x01\0\0\0\0\0\0\1\2\3\4\n\x96\3", "a TFRecord file"),
        (b"\x89HDF\r\n\x1a\n", "an HDF5 file"),
        (b"ARROW1", "an Arrow file"),
        (b"%PDF-1.7", "a PDF document"),
        (b"\0\0\0\x18ftypisom\0\0\0\0isommp42", "a video"),
    ],
)
def test_other_kinds_of_file_are_named(tmp_path, start, kind):
    (tmp_path / "data").write_bytes(start + bytes(99))
    with pytest.raises(ValueError, match=f"is {kind}, which is not read as data"):
        data.load(tmp_path / "data")


def test_documents_and_models_are_no_archives(tmp_path):
    for names in (["[Content_Types].xml"], ["config.json", "metadata.json", "model.weights.h5"]):
        assert open_container(pack(tmp_path / "a.zip", dict.fromkeys([*names, "1.png"], 1))) is None


def contents(path):
    container = open_container(path)
    entries = container.listing(DataConfig()).entries
    found = {}
    for place, opener in container.openers([entry.name for entry in entries]):
        with opener() as file:
            found[place] = file.read()
    return [(entry, found[place]) for place, entry in enumerate(entries)]


FOLDERS = st.sampled_from(
    ["train", "val", "images", "masks", ".x", "__MACOSX", "a", "a b", "é猫" * 30]
)
FILES = st.text("ab1 .-é猫\n[*", max_size=4).map(lambda stem: f"{stem}.png")
NAMES = st.builds(
    lambda folders, file: "/".join([*folders, file]), st.lists(FOLDERS, max_size=3), FILES
)


@pytest.mark.filterwarnings("ignore::UserWarning")
@hypothesis.given(
    st.dictionaries(NAMES, st.binary(max_size=600), min_size=1, max_size=6), st.sampled_from(KINDS)
)
def test_any_archive_gives_what_its_folder_gives(tmp_path_factory, members, kind):
    folder = tmp_path_factory.getbasetemp() / f"twin{next(_NUMBERS)}"
    assert contents(pack(folder / "a", members, kind)) == contents(pack(folder / "b", members))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["zip", "tar", "tar.gz", "parquet"])
def test_damage_gives_all_the_files_or_a_plain_error(tmp_path, kind):
    path = tmp_path / "a"
    whole = (
        archives.parquet(path, range(4)) if kind == "parquet" else pack(path, TREE, kind)
    ).read_bytes()

    @hypothesis.given(
        st.integers(4, min(len(whole), 5000) - 1), st.binary(max_size=4), st.booleans()
    )
    def check(place, noise, is_cut):
        path.write_bytes(whole[:place] + noise + (b"" if is_cut else whole[place + len(noise) :]))
        try:
            found = open_container(path) and contents(path)
        except (OSError, ValueError):
            return
        assert found is None or len(found) == 4

    check()
