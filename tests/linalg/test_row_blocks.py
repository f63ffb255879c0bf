import numpy as np
import pytest

from fastmanifold.linalg.row_blocks import largest_columns


@pytest.mark.parametrize("shape", [(5, 3), (2000, 3), (2000, 31), (2000, 40)])
def test_the_first_of_the_largest_columns_is_chosen(shape):
    scores = np.random.default_rng(0).integers(-3, 0, shape).astype(float)
    np.testing.assert_array_equal(largest_columns(scores), scores.argmax(axis=1))
