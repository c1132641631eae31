import tomllib
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from keras_ssl import layers, models, regularizers
from keras_ssl._base import settings as declared
from keras_ssl._recipes import arguments, catalog, resolving
from tests import parts


def resolve(settings, recipe=None):
    recipe = resolving.read(recipe) if isinstance(recipe, str) else recipe or {}
    return resolving.resolve(recipe, settings, (32, 32, 3)).table()


@given(
    st.fixed_dictionaries(
        {}, optional={k: st.sampled_from(list(v)) for k, v in catalog.TYPES.items()}
    )
)
def test_a_resolved_recipe_resolves_to_itself_through_toml(settings):
    resolved = resolve(settings)
    assert resolve({}, tomllib.loads(tomli_w.dumps(resolved))) == resolved


def test_a_table_without_a_type_adjusts_the_methods_default():
    method = {"type": "barlow_twins"}
    assert resolve({}, {"method": method, "projector": {}})["projector"][0]["units"] == [512, 512]
    typed = {"method": method, "projector": {"type": "mlp"}}
    assert (
        resolve({}, typed)["projector"][0]["units"]
        == arguments.complete("projector", {"type": "mlp"})["units"]
    )


def test_another_head_keeps_the_recipes_widths_and_a_stacked_one_adds_none():
    (plain,) = resolve({"projector": ["mlp"]}, "ncl-cifar")["projector"]
    assert (plain["units"], plain["batch_norm"], "activation" in plain) == (
        [2048, 256],
        False,
        False,
    )
    stack = resolve({"projector": ["topk", "quantized"], "projector.levels": 5})["projector"]
    assert (stack[1]["units"], stack[1]["levels"], "levels" in stack[0]) == ([], 5, False)


def test_one_of_several_tables_is_set_by_its_type_or_place():
    settings = {
        "regularizer": ["ldreg", "l1"],
        "regularizer.l1.weight": 2,
        "regularizer.0.weight": 3,
    }
    assert [table["weight"] for table in resolve(settings)["regularizer"]] == [3, 2]


def test_settings_replace_the_recipes_length_and_its_loss_follows_the_method():
    resolved = resolve({"max_time": "5m", "method": "byol"}, "ncl-cifar")
    assert ("epochs" in resolved, resolved["loss"]["type"]) == (False, "negative_cosine")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"method": "simclear"}, "Did you mean 'simclr'"),
        ({"method": "os.system"}, "Unknown method"),
        ({"backbone": "resnet-18"}, "Did you mean 'resnet18'"),
        ({"loss.temprature": 1}, "Did you mean 'temperature'"),
        ({"regularizer.weight": 1}, "has no regularizer"),
        ({"epochs.x": 1}, "Unknown table"),
        ({"epochs": 1, "steps": 1}, "only one of"),
        ({"epochs": "many"}, "must be an integer"),
        ({"precision": "float"}, "Did you mean 'float32'"),
        ({"loss": 3}, "must be a table"),
    ],
)
def test_mistakes_are_explained(settings, message):
    with pytest.raises(ValueError, match=message):
        resolve(settings)


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("epochs", True, "an integer of at least 1"),
        ("steps", 2.0, "an integer of at least 1"),
        ("micro_batch_size", 0, "an integer of at least 1"),
        ("batch_size", 1, "an integer above 1"),
        ("seed", 2**31, "an integer from 0 to 2147483647"),
        ("frozen_views", 65, "an integer from 0 to 64"),
        ("monitor_every", -1, '"auto" or an integer of at least 0'),
        ("monitor_every", False, '"auto" or an integer of at least 0'),
        ("evaluate", "no", "true or false"),
        ("jit_compile", 2, '"auto", true or false'),
        ("checkpoint_seconds", float("inf"), "a number of at least 0"),
        ("max_time", True, "a time such as 90s or 1h30m"),
        ("data", 3, "a path"),
        ("image_size", [1, 2, 3], "a side or (height, width)"),
        ("pixel_range", [0, float("nan")], '"auto" or [low, high] with low < high'),
        ("pixel_range", [1.0, 1.0], '"auto" or [low, high] with low < high'),
    ],
)
def test_a_bad_option_gets_one_sentence(key, value, expected):
    with pytest.raises(ValueError, match=key) as caught:
        declared.Recipe.of({key: value})
    assert str(caught.value) == f"`{key}` must be {expected}. Received: {key}={value!r}"


@pytest.mark.parametrize(
    ("key", "value", "stored"),
    [
        ("monitor_every", "auto", "auto"),
        ("monitor_every", 0, 0),
        ("micro_batch_size", np.int64(4), 4),
        ("evaluate", 0, False),
        ("jit_compile", 1, True),
        ("image_size", (8, np.int32(9)), [8, 9]),
        ("pixel_range", (0, 1), [0.0, 1.0]),
        ("data", Path("a"), "a"),
        # A file name that is not UTF-8.
        ("data", "\udce9", "\udce9"),
    ],
)
def test_options_from_python_become_plain_values(key, value, stored):
    assert repr(declared.Recipe.of({key: value}).table()[key]) == repr(stored)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipe_reads_alike_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "r.toml").write_bytes('# é\r\ndata = "猫"\r\n'.encode(encoding))
    assert resolving.read(tmp_path / "r.toml") == {"data": "猫"}


def test_a_recipe_that_is_not_unicode_says_what_was_assumed(tmp_path):
    (tmp_path / "r.toml").write_bytes('data = "Bäume €"'.encode("cp1252"))
    with pytest.warns(UserWarning, match="read as Windows-1252"):
        assert resolving.read(tmp_path / "r.toml") == {"data": "Bäume €"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 2", "Upgrade"),
        ("format = '1'", "was edited"),
        ("a = ", "not valid TOML"),
        ("%PDF-1.4", "is a PDF document. Expected a recipe"),
    ],
)
def test_an_unreadable_recipe_is_explained(tmp_path, text, message):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        resolving.read(tmp_path / "r.toml")


@given(st.integers(0, 99), st.integers(0, 99), st.integers(1, 99))
def test_durations_add_up(hours, minutes, seconds):
    assert (
        declared.seconds(f"{hours}h{minutes}m {seconds}s") == 3600 * hours + 60 * minutes + seconds
    )
    assert declared.seconds(f"{seconds}.5") == seconds + 0.5


@pytest.mark.parametrize("text", ["", "0", "-5m", "5ms", "five", "1.2.3", "5m3", "inf", 0])
def test_bad_durations_are_refused(text):
    with pytest.raises(ValueError, match="max_time"):
        declared.seconds(text)


@pytest.mark.parametrize(
    ("method", "weight"), [("simclr", 0.1), ("byol", 0.001), ("simsiam", 0.001), ("vicreg", 0.01)]
)
def test_ldregs_weight_follows_the_method_in_recipes_and_in_python(method, weight):
    assert resolve({"method": method, "regularizer": "ldreg"})["regularizer"][0]["weight"] == weight
    given = [regularizers.LDReg(), regularizers.LDReg(0.5)]
    model = catalog.TYPES["method"][method](parts.backbone(), regularizers=given)
    assert [each.weight for each in model.regularizers] == [weight, 0.5]


def test_the_non_negative_head_is_the_tuned_one_unless_widths_are_given():
    def resolved(recipe=None, **settings):
        found = resolving.resolve(resolving.read(recipe), settings, (32, 32, 3))
        return found.projector, found.loss

    assert resolved(projector="nonneg") == resolved("nonneg-tuned")
    model = models.SimCLR(parts.backbone(), layers.NonNegProjector())
    model.compile()
    head = model.projectors[0]
    assert (tuple(head.units), head.threshold, model.loss.temperature) == ((256,), 0.85, 0.1)
    (stored,), loss = resolved("cifar10-simclr-nonneg")
    assert (stored["units"], stored.get("threshold"), loss["temperature"]) == (
        [512, 128],
        None,
        0.2,
    )
