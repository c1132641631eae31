"""The code of the README and the docs runs, shortened to a few steps, and their links work."""

import contextlib
import csv
import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from keras_ssl import runs
from keras_ssl.cli import main
from tests import files, parts

PAGES = [parts.ROOT / "README.md", *sorted(parts.ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
NEEDS_KERAS_HUB = r"hub:|hf://google|dinov2-(small-)?(nonneg|topk)"
SHORTER = {
    r"epochs=\d+": "epochs=1, steps_per_epoch=2",
    r" --(max-time|epochs) \S+": "",
    r"keras-ssl (train|sweep)(?! --resume)": r"\g<0> --set steps=2 --batch-size 16",
    r"keras-ssl finetune": r"\g<0> --epochs 1",
    r"--freeze-backbone": r"\g<0> --image-size 112",
    r"--seeds \S+": "--seeds 0",
}


def text_of(page):
    """The README's commands for photos are slow, and the guide runs them too."""
    text = page.read_text()
    if page.name == "README.md":
        guide = (parts.ROOT / "docs/guides/photos.md").read_text().splitlines()
        return "\n".join(
            x for x in text.splitlines() if not (x.startswith("keras-ssl") and x in guide)
        )
    return text


def case(page):
    code = "".join(text for _, text in BLOCK.findall(text_of(page)))
    marks = [pytest.mark.extras if re.search(NEEDS_KERAS_HUB, code) else pytest.mark.slow]
    return [pytest.param(page, id=page.name, marks=marks)] if code else []


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """What the pages take for granted: `photos`, `labels.csv` and the README's run."""
    folder = tmp_path_factory.mktemp("desk")
    with (folder / "labels.csv").open("w", encoding="utf-8") as file:
        csv.writer(file).writerows(rows := files.flat(folder / "photos"))
    for name, cells in (("numbers", map(str, range(99))), ("lists", ["oak", "oak;fence"] * 15)):
        lines = map(",".join, zip((path for path, _ in rows), cells, strict=False))
        (folder / f"{name}.csv").write_text("\n".join(["path,label", *lines]))
    for path, _ in rows[:6]:
        files.save(folder / "masks" / path, parts.images(1)[0, ..., 0] // 128)
    files.save(folder / "photo.jpg", parts.images(1)[0], format="JPEG")
    settings = parts.settings(labels=folder / "labels.csv", evaluate=True)
    runs.train(folder / "photos", folder / "mine", settings=settings)
    return folder


def run_commands(text):
    """Installing and testing are what CI does anyway."""
    for command in re.split(r"\n|&&", text.replace("\\\n", "")):
        program, *arguments = shlex.split(command, comments=True) or [""]
        if program.endswith("keras-ssl"):
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
            assert result.exit_code == 0, f"{command}\n{result.output}"


@pytest.mark.parametrize("page", [each for page in PAGES for each in case(page)])
def test_the_code_runs(page, desk, tmp_path):
    text, names = text_of(page), {}
    left_out = shutil.ignore_patterns("mine") if "--out mine" in text else None
    with contextlib.chdir(shutil.copytree(desk, tmp_path / "desk", ignore=left_out)):
        for code in re.findall(r"```py\n(.*?)```", text, re.DOTALL):
            Path("mine.py").write_text(code)
        for language, code in BLOCK.findall(text):
            for pattern, replacement in SHORTER.items():
                code = re.sub(pattern, replacement, code)
            exec(code, names) if language == "python" else run_commands(code)


@pytest.mark.slow
def test_the_example_recipe_trains(desk, tmp_path):
    (text,) = re.findall(
        r"```toml\n(.*?)```", (parts.ROOT / "docs/reference/runs.md").read_text(), re.DOTALL
    )
    (tmp_path / "a.toml").write_text(text)
    settings = {"steps": 1, "evaluate": False, "monitor_every": 0}
    runs.train(desk / "photos", tmp_path, recipe=tmp_path / "a.toml", settings=settings)
    assert {"byol", "ldreg"} <= parts.log_of(tmp_path)[0].keys()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles]
