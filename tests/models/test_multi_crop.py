"""Every method learns on local views, and takes its targets from the global ones."""

import itertools

import keras
import numpy as np
import pytest

import keras_ssl as kssl
from keras_ssl._recipes import assembly, resolving
from tests import parts
from tests.models.matrix import slow_but


def outputs(*taps, views=4):
    generator = np.random.default_rng(0)
    return [
        {x: generator.normal(size=(6, 8)).astype("float32") for x in taps} for _ in range(views)
    ]


def built(method, *regularizers):
    kind, arguments = parts.METHODS[method]
    network = parts.vit() if method == "mae" else parts.backbone()
    views = kssl.layers.Augmenter(8).multi_crop(2, 2, size=4)
    head = parts.PROJECTORS["mlp"]()
    model = getattr(kssl.models, kind)(network, head, regularizers, views, **arguments)
    model.compile(keras.optimizers.SGD(0.1), run_eagerly=True)
    return model


@pytest.mark.parametrize("method", slow_but(parts.CLASSES, "simclr", "byol", "dino"))
def test_local_views_change_the_loss_of_every_method(method):
    model = built(method, kssl.regularizers.LDReg(0.1, k=4))
    views = model._views_of(parts.images())
    assert [view.shape[1] for view in views] == [8, 8, 4, 4]

    def loss(views):
        with model._running(synchronized=False):
            embedded = model._embed(views, training=False)
        terms = model._loss_of(embedded, {"label": parts.labels()}, False).terms
        return float(terms["loss"] - terms["ldreg"])

    assert abs(loss(views) - loss([*views[:3], 255 - views[3]])) > 1e-6


def test_a_symmetric_loss_skips_the_pairs_of_local_views():
    model, views = built("simclr"), outputs("projection")
    pairs = [pair for pair in itertools.combinations(range(4), 2) if pair != (2, 3)]
    expected = np.mean([model.loss(*(views[i]["projection"] for i in pair)) for pair in pairs])
    assert float(model.objective(views, None)["nt_xent"]) == pytest.approx(expected, rel=1e-5)


def test_a_teacher_sees_only_global_views_and_koleo_too():
    model = built("byol", kssl.regularizers.KoLeo(1.0))
    with model._running(synchronized=False):
        found = model.forward(model._views_of(parts.images()), False)
    assert ["target_projection" in view for view in found] == [True, True, False, False]
    views = outputs("backbone")
    expected = sum(kssl.regularizers.KoLeo(1.0)([view]) for view in views[:2])
    assert float(model._penalty(model.regularizers[0], views)) == pytest.approx(float(expected))


def test_a_backbone_of_one_size_gets_its_local_views_enlarged():
    flat = keras.Sequential(
        [keras.Input((16, 16, 3)), keras.layers.Flatten(), keras.layers.Dense(4)]
    )
    with pytest.warns(UserWarning, match=r"cannot take local views of size \(8, 8\)"):
        model = kssl.models.SimCLR(flat, augmenter=kssl.layers.Augmenter(16).multi_crop(2, 1))
    assert [(x.size, x.local) for x in model.augmenters] == [((16, 16), False)] * 2 + [
        ((16, 16), True)
    ]


def test_a_recipe_derives_its_local_views_and_keeps_them_when_it_is_stored(tmp_path):
    settings = {"views": "2+3", "augmenter.hue": 0.2, "augmenter.local.crop_area": [0.1, 0.2]}
    recipe = resolving.resolve({}, settings, (64, 64, 3))
    assert resolving.resolve(recipe.table(), {}, (64, 64, 3)) == recipe
    found = [
        (x.size[0], x.crop_area, x.hue) for x in assembly.create(recipe, (64, 64, 3)).augmenters
    ]
    assert found == [(40, (0.2, 1), 0.2)] * 2 + [(24, (0.1, 0.2), 0.2)] * 3
    assert len(resolving.resolve(recipe.table(), {"views": 4}, (64, 64, 3)).augmenter) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"views": "2x6"}, r"such as 2\+6"),
        ({"views": "1+6"}, "at least 2 views"),
        ({"views": "1"}, "at least 2 views"),
        ({"augmenter.local.size": 8}, "no local views"),
    ],
)
def test_wrong_views_are_explained(tmp_path, settings, message):
    with pytest.raises(ValueError, match=message):
        kssl.runs.train(parts.npz(tmp_path), tmp_path / "run", settings=parts.settings(**settings))
