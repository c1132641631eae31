import numpy as np
import pytest

import keras_ssl as kssl
from tests import parts


def test_a_warning_points_at_the_users_own_line():
    encoder = kssl.models.SimCLR(parts.backbone()).encoder
    with pytest.warns(UserWarning, match="0-255") as caught:
        kssl.evaluation.features(encoder, parts.images(2) / np.float32(255))
    assert caught[0].filename == __file__
