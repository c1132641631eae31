"""With its defaults, each method beats its own random start."""

import keras
import numpy as np
import pytest

import keras_ssl as kssl
from tests import parts


def stripes(count, seed):
    """Faint stripes that run across or down, under a strong tint and shading that mean nothing."""
    generator = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    phase = generator.uniform(0, 6.3, (count, 1, 1))
    waves = np.sin(np.arange(16)[:, None] * 1.3 + phase) * np.ones(16)
    waves = np.where(labels[:, None, None], waves, waves.transpose(0, 2, 1))
    grey = generator.uniform(70, 180, (count, 1, 1)) + 25 * waves
    noise = generator.normal(0, 12, (count, 16, 16))
    return np.clip(grey + noise, 0, 255).astype("uint8")[..., None], labels


@pytest.mark.slow
@pytest.mark.parametrize("method", parts.METHODS)
def test_the_backbone_improves(method):
    train, test = stripes(512, 0), stripes(256, 1)
    kind, arguments = parts.METHODS[method]
    if method == "mae":
        backbone = kssl.backbones.ViT((16, 16, 1), units=32, depth=1)
    else:
        backbone = kssl.backbones.ConvNet((16, 16, 1), filters=[16], strides=[2], units=32)
    needed = {key: arguments[key] for key in ("num_classes", "queue_size") if key in arguments}
    model = getattr(kssl.models, kind)(backbone, kssl.layers.Projector((64, 32)), **needed)
    model.compile(loss=kssl.losses.Spectral() if method == "spectral" else None)

    def accuracy():
        features = [keras.ops.convert_to_numpy(backbone(x)) for x, _ in (train, test)]
        return kssl.evaluation.knn(features[0][:8], train[1][:8], features[1], test[1])

    before = accuracy()
    model.fit(*train, batch_size=64, epochs=20, verbose=0)
    assert accuracy() > before + 0.1
