"""A user's classes and objects get all the tooling."""

import json
import re
import subprocess
import sys
import tomllib

import keras
import numpy as np
import pytest
from click.testing import CliRunner

import keras_ssl as kssl
from keras_ssl import runs
from keras_ssl._recipes import assembly, objects, resolving
from keras_ssl.cli import main
from tests import parts


class Aligning(kssl.models.Method):
    def __init__(self, *args, power=2, **kwargs):
        super().__init__(*args, **kwargs)
        self.power = power

    def objective(self, outputs, labels):
        z1, z2 = (view["projection"] for view in outputs)
        return {"distance": keras.ops.mean(keras.ops.abs(z1 - z2) ** self.power)}


class Squashed(kssl.layers.Projector):
    def constrain(self, x):
        return keras.ops.tanh(x)


class Energy(kssl.regularizers.Regularizer):
    def __init__(self, weight, power=2, **kwargs):
        super().__init__(weight, **kwargs)
        self.power = power

    def penalty(self, views):
        return keras.ops.mean(views[0]["backbone"] ** self.power)


class Forgetful(kssl.layers.Projector):
    def __init__(self, gain=1.0, **kwargs):
        super().__init__(**kwargs)
        self.factor = gain


def distance(z1, z2):
    return keras.ops.mean((z1 - z2) ** 2)


def made(folder, **settings):
    settings = objects.as_tables(settings, folder)
    recipe = resolving.resolve({}, settings, parts.SHAPE)
    return assembly.compiled(recipe.replace(precision="float32"), parts.SHAPE)


def test_a_made_method_brings_its_parts_and_their_arguments(tmp_path):
    own = Aligning(parts.backbone(), Squashed((6, 4)), [Energy(0.5, power=4)], power=3)
    own.compile(keras.optimizers.RMSprop(0.02, rho=0.5))
    model = made(tmp_path, method=own)
    (head,), (regularizer,) = model.projectors, model.regularizers
    assert (type(model), model.power, type(head), head.units) == (Aligning, 3, Squashed, (6, 4))
    assert (regularizer.weight, regularizer.power, model.optimizer.rho) == (0.5, 4, 0.5)
    np.testing.assert_array_equal(*(parts.flat_weights(x.backbone) for x in (model, own)))


def test_functions_and_stock_layers_are_parts_too(tmp_path):
    def network(input_shape, width=3):
        return keras.Sequential([keras.Input(input_shape), keras.layers.Conv2D(width, 1)])

    settings = {"backbone": network, "backbone.width": 5, "projector": keras.layers.Dense(7)}
    model = made(tmp_path, loss=distance, **settings)
    assert model.loss is distance
    assert [x.shape[-1] for x in model.encoder.output.values()] == [5, 7]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "gone>Method"}, "'gone>Method' is not defined.* --import"),
        ({"method": Squashed}, "must be a subclass of Method"),
        ({"projector": Forgetful(2.0)}, "Cannot tell which `gain`"),
        ({"projector": {"type": Forgetful, "gain": 2.0}}, r"would lose the arguments \['gain'\]"),
        ({"method": Aligning, "method.power": np.sin}, "holds only numbers"),
    ],
)
def test_what_a_recipe_cannot_hold_is_refused(tmp_path, settings, message):
    with pytest.raises(ValueError, match=message):
        made(tmp_path, **settings)


@pytest.mark.slow
def test_a_sweep_of_classes_is_resumed_reported_and_exported_in_stock_layers(tmp_path):
    settings = parts.settings(steps=2, backbone=parts.backbone(), projector=Squashed)
    arguments = parts.npz(tmp_path), tmp_path / "sweep"
    (cell,) = runs.sweep(*arguments, grid={"method": [Aligning]}, settings=settings)
    assert (cell["status"], cell["values"]) == ("finished", {"method": "Aligning"})
    run = tmp_path / "sweep" / cell["name"]
    assert tomllib.loads((run / "config.toml").read_text())["method"]["type"] == "Custom>Aligning"
    (run / "report.html").unlink()
    assert runs.sweep(*arguments, grid={"method": [Aligning]}, settings=settings) == [cell]
    assert re.search(
        r"all runs & 1 & backbone & -- & -- & \d", (run.parent / "report.tex").read_text()
    )
    runs.export(run, tmp_path / "a.keras", tap="projection")
    exported = keras.saving.load_model(tmp_path / "a.keras")
    expected = kssl.zoo.load(run, "projection")(parts.images())
    np.testing.assert_allclose(exported(parts.images()), expected, atol=1e-5)


def test_a_failing_import_names_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "faulty.py").write_text("x = 1\ny = x / 0\n")
    result = CliRunner().invoke(main, ["inspect", "--import", str(tmp_path / "faulty.py")])
    assert "at line 2: ZeroDivisionError" in result.stderr


@pytest.mark.slow
def test_a_new_process_needs_the_import_and_says_so(tmp_path):
    (code,) = re.findall(
        r"```py\n(.*?)```", (parts.ROOT / "docs/guides/own.md").read_text(), re.DOTALL
    )
    (tmp_path / "mine.py").write_text(code)

    def command(*arguments):
        line = [sys.executable, "-m", "keras_ssl", *map(str, arguments)]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)

    flags = "--method", "mine>Whitening", "--projector", "mine>Bounded", "--set", "steps=1"
    done = command("train", parts.npz(tmp_path), "--import", "mine.py", *flags)
    assert done.returncode == 0, done.stderr
    assert "excess" in json.loads((tmp_path / "run/metrics.jsonl").read_text())
    refused = command("export", "run", "--out", "a.keras")
    assert "the class 'mine>Bounded' is not defined. On the command line" in refused.stderr
