import numpy as np
import pytest

from keras_ssl.data.internal import Preprocessing

# Each pixel holds its own row and column.
PLACES = np.dstack([*np.mgrid[:100, :200], np.zeros((100, 200))]).astype("uint8")


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(
    ("framing", "fraction", "first", "last"),
    [
        ("centre", 1.0, [0, 50], [99, 149]),
        ("centre", 0.8, [10, 60], [89, 139]),
        ("whole", 0.8, [0, 0], [99, 199]),
    ],
)
def test_a_crop_fraction_narrows_only_the_centre(dtype, framing, fraction, first, last):
    table = {"image_size": 100, "channels": 3, "framing": framing, "crop_fraction": fraction}
    found = Preprocessing.from_table(table).conform(PLACES.astype(dtype))
    np.testing.assert_allclose([found[0, 0, :2], found[-1, -1, :2]], [first, last], atol=1)


def test_an_image_of_the_right_size_is_still_cropped_by_the_fraction():
    how = Preprocessing((100, 200), 3, framing="centre", crop_fraction=0.5)
    assert how.conform(PLACES)[0, 0, :2].tolist() == [25, 50]


def test_its_table_gives_it_back():
    how = Preprocessing((4, 6), 1, "bicubic", "centre", 0.875, 4095.0, (2.0, 30.0))
    assert Preprocessing.from_table(how.table()) == how
