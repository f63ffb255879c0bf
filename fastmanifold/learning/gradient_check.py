"""Compare a gradient with central differences of its cost."""

from typing import Any

import numpy as np

from fastmanifold.learning.model import Model
from fastmanifold.learning.training import random_parameters
from fastmanifold.runtime.threads import running
from fastmanifold.validation import Seed, check_integer, check_number, random_generator


def check_gradient(
    objective: Any, X: Any, y: Any = None, *, parameters: Any = None, sample_weight: Any = None,
    epsilon: float = 1e-4, max_checks: int = 1000, random_state: Seed = None,
) -> float:  # fmt: skip
    """‖numerical − analytic‖ / ‖numerical + analytic‖: about 1e-9 for a right, smooth gradient.

    Parameters
    ----------
    objective : estimator or callable
        A regression or network estimator of this package, fitted or not, or a function from a
        vector to `(cost, gradient)`.
    X, y
        The estimator's data, of which a few rows are enough. For a function, X is the vector.
    parameters : array-like, optional
        The estimator's unrolled parameters. The default is a random point over standardised
        features, since at a fitted optimum both gradients are only rounding.
    sample_weight : array-like, optional
    epsilon : float, default 1e-4
        The step. One that crosses a ReLU's crease adds an error of about its own size or more.
    max_checks : int, default 1000
        With more parameters than this, check a random choice of them.
    random_state : int, Generator, RandomState or None

    Examples
    --------
    >>> from fastmanifold import MLPClassifier, check_gradient
    >>> network = MLPClassifier(5, "sigmoid", alpha=3)
    >>> check_gradient(network, [[0, 1], [2, 0], [1, 3]], [0, 1, 2]) < 1e-8
    True
    >>> round(check_gradient(lambda v: (v @ v, v), [1.0, 2.0]), 3)
    0.333
    """
    epsilon = check_number("epsilon", epsilon, strict=True)
    max_checks = check_integer("max_checks", max_checks)
    generator = random_generator(random_state)
    if not isinstance(objective, Model):
        if not callable(objective):
            raise TypeError(
                "objective must be a fastmanifold regression or network estimator, or a function "
                f"that returns (cost, gradient); got {type(objective).__name__}"
            )
        return _compare(objective, np.array(X, np.float64), epsilon, max_checks, generator)
    with running(objective.n_jobs):
        cost = objective._objective(X, y, sample_weight, "std" if parameters is None else None)
        if parameters is None:
            parameters = random_parameters(cost.loss.network, generator)
        point = objective._unrolled(parameters, cost.loss.network)
        return _compare(cost, point, epsilon, max_checks, generator)


def _compare(
    function: Any, point: np.ndarray, epsilon: float, max_checks: int,
    generator: np.random.Generator,
) -> float:  # fmt: skip
    gradient = np.array(function(point.copy())[1], np.float64)
    if gradient.size != point.size:
        raise ValueError(f"The gradient has {gradient.size} entries for {point.size} parameters")

    def cost_at(position: int, step: float) -> float:
        moved = point.copy()
        moved.flat[position] += step
        return function(moved)[0]

    checked = generator.permutation(point.size)[:max_checks]
    rises = np.array([cost_at(at, epsilon) - cost_at(at, -epsilon) for at in checked])
    numerical, analytic = rises / (2 * epsilon), gradient.ravel()[checked]
    gap = np.linalg.norm(numerical - analytic)
    with np.errstate(divide="ignore"):
        return float(gap / np.linalg.norm(numerical + analytic)) if gap != 0 else 0.0
