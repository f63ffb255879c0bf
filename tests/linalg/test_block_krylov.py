import numpy as np
import pytest

from fastmanifold.linalg.block_krylov import largest_of_matrix

SIZE = 400
SPECTRA = {
    "flat": np.linspace(1, 0.5, SIZE),
    "repeated": np.r_[3, 3, 3, 3, np.linspace(2, 0, SIZE - 4)],
    "larger negatives": np.linspace(1, -5, SIZE),
    "rank two": np.r_[2, 1, np.zeros(SIZE - 2)],
    "zero": np.zeros(SIZE),
}


@pytest.mark.parametrize("count", [4, 40, 300])
@pytest.mark.parametrize("spectrum", SPECTRA.values(), ids=SPECTRA)
def test_finds_the_algebraically_largest_pairs(spectrum, count):
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(SIZE, SIZE)))[0]
    matrix = turn * spectrum @ turn.T
    values, vectors = largest_of_matrix(matrix, count)
    np.testing.assert_allclose(values, spectrum[:count], atol=1e-9)
    np.testing.assert_allclose(matrix @ vectors, vectors * values, atol=1e-7)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(count), atol=1e-9)
