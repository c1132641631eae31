"""Values and gradients against independent float64 references."""

import json
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest
from keras import ops

from keras_ssl import (
    activations,
    diagnostics,
    evaluation,
    layers,
    losses,
    models,
    optimizers,
    regularizers,
)
from keras_ssl._maths import dimensionality, information, normality, rows
from keras_ssl.backbones._transformer import patchify
from keras_ssl.losses._assignment import sinkhorn
from keras_ssl.losses.internal import token_divergence
from keras_ssl.models._mae import reconstruction_error
from tests import parts
from tests.gradients import value_and_gradients

CASES = json.loads((Path(__file__).parent / "cases.json").read_text())["cases"]
ARRAYS = dict(np.load(Path(__file__).parent / "cases.npz"))


def taps(*views):
    return [{"backbone": h, "projection": z} for h, z in views]


def ldreg(variant):
    return lambda h, **kw: regularizers.LDReg(1.0, variant=variant, **kw)([{"backbone": h}])


def lid(estimator):
    def estimate(h, k, extra=None):
        references = h if extra is None else ops.concatenate([h, extra])
        return dimensionality.estimator_among(references, min(k, len(h) - 2), estimator)(h)

    return estimate


def bottleneck(loss):
    def total(h1, h2, z1, z2, weight, alpha, **kw):
        penalty = regularizers.InformationBottleneck(weight, alpha)(taps((h1, z1), (h2, z2)))
        return loss(**kw)(z1, z2) + penalty

    return total


def ldreg_simclr(h1, h2, z1, z2, temperature, beta, k):
    penalty = regularizers.LDReg(beta, k)(taps((h1, z1), (h2, z2)))
    return losses.NTXent(temperature)(z1, z2) + penalty


def ldreg_byol(h1, h2, p1, p2, target_h1, target_h2, target_z1, target_z2, beta, k):
    views = [{"backbone": h, "target_backbone": t} for h, t in ((h1, target_h1), (h2, target_h2))]
    cosines = losses.NegativeCosine()(p1, target_z2) + losses.NegativeCosine()(p2, target_z1)
    return 4 + 2 * cosines + regularizers.LDReg(beta, k)(views)


def sparse_projector(h, k, pre_bias, encoder_kernel, encoder_bias, decoder_kernel, decoder_bias):
    head = layers.TopKProjector(k, encoder_bias.shape[0])
    head.build(h.shape)
    weights = [pre_bias, encoder_kernel, encoder_bias, decoder_kernel, decoder_bias]
    return head.stateless_call(weights, [], h)[0]


def mae(images, pred, mask, patch_size, normalize_target):
    targets = patchify(images, patch_size)
    return ops.mean(
        reconstruction_error(pred, targets, ops.cast(mask, "float32"), normalize_target)
    )


def non_negative(name, x):
    return layers.NonNegProjector((), name)(x)


def covariance(z, variance):
    return regularizers.VarianceCovariance(1.0, variance=variance)([{"backbone": z}])


def dino(student, teacher, student_temperature, teacher_temperature, center=None, **_):
    return losses.DINO(student_temperature, teacher_temperature)(student, teacher, center)


def swav(z, prototypes, temperature, epsilon, num_global_views, queue=None, **_):
    scores = ops.matmul(rows.normalize(z), prototypes)
    targets = scores[:num_global_views]
    if queue is not None:
        targets = ops.concatenate([targets, ops.matmul(queue, prototypes)], axis=1)
    return losses.SwAV(temperature, epsilon)(scores, targets)


def nnclr(z1, z2, p1, p2, queue, temperature, pointer):
    loss = losses.NNCLR(temperature)
    return (loss(p2, z1, queue) + loss(p1, z2, queue)) / 2


def lejepa(z, directions, weight, num_global_views, **_):
    views = layers.Augmenter(8).multi_crop(num_global_views, z.shape[0] - num_global_views)
    model = models.LeJEPA(parts.backbone(), augmenter=views, sigreg_weight=weight)
    with mock.patch.object(normality, "random_directions", return_value=directions):
        return sum(model.objective([{"projection": x} for x in ops.unstack(z)], None).values())


# By the longest prefix of the case's name.
DIFFERENTIABLE = {
    "nt_xent": lambda z1, z2, **kw: losses.NTXent(**kw)(z1, z2),
    "spectral": lambda z1, z2, mu: losses.Spectral(mu)(z1, z2),
    "spectral_plain": lambda z1, z2, mu: losses.Spectral(plain=True)(z1, z2),
    "barlow": lambda z1, z2, **kw: losses.BarlowTwins(**kw)(z1, z2),
    "vicreg_mean": lambda z1, z2, variance_reduction, **kw: losses.VICReg(**kw)(z1, z2),
    "vicreg_variance": lambda z: rows.variance_covariance(z)[0],
    "vicreg_covariance": lambda z: covariance(z, variance=False),
    "negative_cosine": lambda p, z: losses.NegativeCosine()(p, z),
    "byol": lambda p, z: 2 + 2 * losses.NegativeCosine()(p, z),
    "moco": lambda query, key, queue=None, **kw: losses.InfoNCE(**kw)(query, key, queue),
    "supcon": lambda temperature, base_temperature, **kw: losses.SupCon(temperature)(**kw),
    "dino": dino,
    "sinkhorn": lambda scores, epsilon, iterations: sinkhorn(scores, epsilon),
    "swav": swav,
    "nnclr": nnclr,
    "koleo": lambda h, epsilon: regularizers.KoLeo(1.0)([{"backbone": h}]),
    "epps_pulley": normality.epps_pulley,
    "sigreg": lambda z, directions, **kw: normality.sigreg(
        ops.unstack(z) if len(z.shape) == 3 else [z], directions, **kw
    ),
    "lejepa": lejepa,
    "mae": mae,
    "distillation_tokens": lambda student_tokens, teacher_tokens: ops.mean(
        token_divergence(student_tokens[:, None], teacher_tokens[:, None])
    ),
    "activation": non_negative,
    "ncl": lambda z1, z2, activation, temperature: losses.NTXent(temperature)(
        non_negative(activation, z1), non_negative(activation, z2)
    ),
    "matrix_entropy": lambda z, alpha: information.entropy(information.gram(z), alpha),
    "matrix_mi": lambda h, z, alpha: regularizers.InformationBottleneck(1, alpha)(taps((h, z))),
    "bottleneck_simclr": bottleneck(losses.NTXent),
    "bottleneck_barlow": bottleneck(losses.BarlowTwins),
    "fsq": activations.quantize,
    "top_k": activations.top_k,
    "sparse_projector": sparse_projector,
    "lid_mom": lid("mom"),
    "lid_mle": lid("mle"),
    "ldreg_l1": ldreg("l1_absolute"),
    "ldreg_l1_signed": ldreg("l1"),
    "ldreg_l2": ldreg("l2"),
    "min_lid": ldreg("minimize"),
    "ldreg_simclr": ldreg_simclr,
    "ldreg_byol": ldreg_byol,
}
DIAGNOSTICS = {
    "class_consistency": diagnostics.class_consistency,
    "sparsity": diagnostics.sparsity,
    "dimension_correlation": diagnostics.dimension_correlation,
    "effective_rank": lambda z, spectrum: diagnostics.effective_rank(z, spectrum),
    "matrix_entropy": lambda z, alpha: diagnostics.matrix_entropy(z, alpha),
    "matrix_mi": lambda h, z, alpha: diagnostics.matrix_mutual_information(h, z, alpha),
    "lid_mom": lambda h, k: diagnostics.lid(h, k),
    "lid_mle": lambda h, k: diagnostics.lid(h, k, "mle"),
    "lid_geometric_mean": lambda lid: diagnostics.geometric_mean(lid),
    "active_dimensions": lambda z: z.shape[1] - diagnostics.dead_dimensions(z),
    "activation_ranking": lambda z: evaluation.select_features(z, z.shape[1]),
    "retrieval_precision": lambda z, labels, k, selected_dimensions: evaluation.retrieval(
        z, labels, k, evaluation.select_features(z, selected_dimensions)
    )["precision"],
    "singular_value_entropy": lambda z, epsilon: np.log(diagnostics.effective_rank(z)),
}


def named(prefixes):
    return [name for name in CASES if name.startswith(tuple(prefixes))]


def function_for(name, table):
    return table[max((prefix for prefix in table if name.startswith(prefix)), key=len)]


def arrays(name, part):
    found = {key: ARRAYS[stored] for key, stored in CASES[name].get(part, {}).items()}
    return {key: x.astype("float32") if x.dtype.kind == "f" else x for key, x in found.items()}


def assert_close(actual, expected):
    scale = max(np.abs(expected).max(), 1e-3)
    np.testing.assert_allclose(actual, expected, rtol=2e-4, atol=2e-4 * scale)


def test_every_case_is_used():
    assert set(named([*DIFFERENTIABLE, *DIAGNOSTICS, "lars"])) == set(CASES)


@pytest.mark.parametrize("name", [name for name in named(DIFFERENTIABLE) if "ranking" not in name])
def test_value_and_gradients(name):
    inputs, expected = arrays(name, "inputs"), arrays(name, "gradients")
    moving = list(expected or inputs)
    cotangent = np.float32(ARRAYS.get(CASES[name].get("cotangent"), 1))

    def compute(*tensors):
        fixed = {key: ops.convert_to_tensor(x) for key, x in inputs.items()}
        arguments = {**fixed, **dict(zip(moving, tensors, strict=True))}
        return function_for(name, DIFFERENTIABLE)(**arguments, **CASES[name]["parameters"])

    start = [inputs[key] for key in moving]
    value, _ = value_and_gradients(compute, *start)
    _, gradients = value_and_gradients(lambda *x: ops.multiply(compute(*x), cotangent), *start)
    assert_close(value, arrays(name, "outputs")["value"])
    assert all(np.isfinite(gradient).all() for gradient in gradients)
    for key, gradient in zip(expected, gradients, strict=False):
        assert_close(gradient, expected[key])


@pytest.mark.parametrize("name", [name for name in named(DIAGNOSTICS) if "extra" not in name])
def test_diagnostics(name):
    value = function_for(name, DIAGNOSTICS)(**arrays(name, "inputs"), **CASES[name]["parameters"])
    assert_close(value, arrays(name, "outputs")["value"])


@pytest.mark.parametrize("name", named(["lars"]))
def test_lars(name):
    inputs, expected = arrays(name, "inputs"), arrays(name, "outputs")
    form = {"clip": False, "decay_in_norm": True} if name == "lars_b" else {}
    optimizer = optimizers.LARS(**CASES[name]["parameters"], **form)
    variables = {key: keras.Variable(inputs[key], name=key) for key in ("kernel", "bias")}
    for step in (0, 1):
        gradients = [ops.convert_to_tensor(inputs[f"{key}_grads"][step]) for key in variables]
        optimizer.apply(gradients, list(variables.values()))
        for key, variable in variables.items():
            np.testing.assert_allclose(
                variable.numpy(), expected[f"{key}_step{step + 1}"], atol=1e-6
            )
