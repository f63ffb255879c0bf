"""Synthetic manifolds whose true coordinates are known.

Each function returns `(X, true_coordinates)`, both with one row per point. `noise` is the standard
deviation of Gaussian noise added to every column of X.
"""

import numpy as np

from fastmanifold.validation import Seed, check_integer, check_number, random_generator

type Sample = tuple[np.ndarray, np.ndarray]


def make_swiss_roll(
    n_samples: int = 1500, *, noise: float = 0.0, hole: bool = False, random_state: Seed = None
) -> Sample:
    """A sheet of 89.4 by 21, rolled up; the true coordinates are arc length and height.

    The angle is uniform, so the outer turns are sampled more thinly. `hole` cuts out the middle
    ninth, which makes the sheet non-convex.
    """
    rng = _start(n_samples, random_state)
    unit = rng.random((n_samples, 2))
    while hole and (inside := (np.abs(unit - 0.5) < 1 / 6).all(axis=1)).any():
        unit[inside] = rng.random((inside.sum(), 2))
    t, height = np.pi * (1.5 + 3 * unit[:, 0]), 21 * unit[:, 1]
    arc = (t * np.hypot(1, t) + np.arcsinh(t)) / 2
    return _finish([t * np.cos(t), height, t * np.sin(t)], [arc, height], noise, rng)


def make_s_curve(n_samples: int = 1500, *, noise: float = 0.0, random_state: Seed = None) -> Sample:
    """A sheet of 3π by 2, bent into an S; the true coordinates are arc length and height."""
    rng = _start(n_samples, random_state)
    t, height = rng.uniform(-1.5 * np.pi, 1.5 * np.pi, n_samples), rng.uniform(0, 2, n_samples)
    return _finish([np.sin(t), height, np.sign(t) * (np.cos(t) - 1)], [t, height], noise, rng)


def make_fishbowl(
    n_samples: int = 1500, *, radius: float = 2.0, noise: float = 0.0, random_state: Seed = None
) -> Sample:
    """A uniform disc, projected stereographically onto a sphere: angles keep, lengths do not."""
    rng = _start(n_samples, random_state)
    rho = check_number("radius", radius, strict=True) * np.sqrt(rng.random(n_samples))
    angle = rng.uniform(0, 2 * np.pi, n_samples)
    u, v, scale = rho * np.cos(angle), rho * np.sin(angle), 1 + rho**2
    return _finish([2 * u / scale, 2 * v / scale, (rho**2 - 1) / scale], [u, v], noise, rng)


def make_helix(
    n_samples: int = 1500, *, pitch: float = 0.3, noise: float = 0.0, random_state: Seed = None
) -> Sample:
    """Two turns of a unit helix that rises `pitch` per radian; the coordinate is arc length."""
    rng = _start(n_samples, random_state)
    t = rng.uniform(0, 4 * np.pi, n_samples)
    rise = check_number("pitch", pitch)
    return _finish([np.cos(t), np.sin(t), rise * t], [t * np.hypot(1, rise)], noise, rng)


def _start(n_samples: int, random_state: Seed) -> np.random.Generator:
    check_integer("n_samples", n_samples)
    return random_generator(random_state)


def _finish(
    columns: list[np.ndarray], truth: list[np.ndarray], noise: float, rng: np.random.Generator
) -> Sample:
    X = np.column_stack(columns)
    if check_number("noise", noise):
        X += rng.normal(0, noise, X.shape)
    return X, np.column_stack(truth)
