"""Ways to compare an embedding with the truth, or with another embedding."""

import numpy as np


def affine_r2(embedding, truth):
    """The share of each true coordinate's variance that an affine map of the embedding explains."""
    centred = embedding - embedding.mean(axis=0)
    design = np.c_[centred / np.maximum(centred.std(axis=0), 1e-300), np.ones(len(truth))]
    missed = truth - design @ np.linalg.lstsq(design, truth)[0]
    return 1 - missed.var(axis=0) / truth.var(axis=0)


def assert_close(actual, expected, tolerance=1e-6):
    """Equal to within a share of the expected values' range."""
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.ptp(expected))


def assert_same_up_to_scale(actual, expected, tolerance=1e-4):
    assert_close(actual / actual.std(), expected / expected.std(), tolerance)


def assert_same_axes(actual, expected, tolerance=1e-4):
    """Equal up to each axis's sign and scale."""
    actual, expected = (points / np.linalg.norm(points, axis=0) for points in (actual, expected))
    assert_close(actual * np.sign((actual * expected).sum(axis=0)), expected, tolerance)


def distance_from_roll(points):
    """How far each point is, radially, from the nearest turn of the Swiss roll."""
    radius, angle = np.hypot(points[:, 0], points[:, 2]), np.arctan2(points[:, 2], points[:, 0])
    return np.abs((radius - angle + np.pi) % (2 * np.pi) - np.pi)
