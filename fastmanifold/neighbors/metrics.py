"""Distances between rows.

Cosine and correlation are Euclidean on normalised rows, so every metric is a Minkowski norm, and
each of those is bounded by the Euclidean one. Searches therefore prune in Euclidean terms, measure
the survivors in the true metric, and rank by the squared norm.
"""

from typing import Any, NamedTuple

import numpy as np

from fastmanifold.runtime.jit import inline
from fastmanifold.validation import check_choice, check_number

_POWERS = {
    **dict.fromkeys(("euclidean", "l2", "cosine", "correlation", "precomputed"), 2.0),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), 1.0),
    "chebyshev": np.inf,
}


class Metric(NamedTuple):
    """A metric's name and the power of its norm."""

    name: str
    power: float

    @property
    def is_angular(self) -> bool:
        return self.name in ("cosine", "correlation")

    def from_squared_norm(self, squared: np.ndarray) -> np.ndarray:
        """Turn ranking values into distances, in place."""
        return np.multiply(squared, 0.5, squared) if self.is_angular else np.sqrt(squared, squared)

    def to_squared_norm(self, distance: float) -> float:
        """The ranking value of a distance, rounded up."""
        return (2 * distance if self.is_angular else distance * distance) * (1 + 1e-14)

    def euclidean_reach(self, n_features: int) -> float:
        """The most that a squared Euclidean norm can be, over this metric's squared norm."""
        if self.power == 2:
            return 1.0
        return max(1.0, n_features ** (1 - 2 / self.power)) * (1 + 1e-12)


EUCLIDEAN = Metric("euclidean", 2.0)


def resolve_metric(name: Any, p: Any = 2) -> Metric:
    """The metric that users mean by `metric=name, p=p`."""
    check_choice("metric", name, ["minkowski", *_POWERS])
    if name == "minkowski":
        return Metric(name, np.inf if p == np.inf else check_number("p", p, 1))
    if p != 2 and p != _POWERS[name]:
        raise ValueError(f"p={p!r} has no effect on metric={name!r}. Pass metric='minkowski'.")
    return Metric(name, _POWERS[name])


@inline
def squared_norm(a: np.ndarray, b: np.ndarray, power: float) -> float:
    """‖a - b‖² in the given norm, computed in float64 whatever the rows' dtypes."""
    summed = 0.0
    if power == 2:
        for j in range(a.size):
            gap = np.float64(a[j]) - np.float64(b[j])
            summed += gap * gap
        return summed
    if power == 1:
        for j in range(a.size):
            summed += abs(np.float64(a[j]) - np.float64(b[j]))
        return summed * summed
    bits = np.int64(0)
    for j in range(a.size):  # magnitudes sort as their bits do, and integer maxima vectorise
        bits = max(bits, np.float64(abs(np.float64(a[j]) - np.float64(b[j]))).view(np.int64))
    largest = np.int64(bits).view(np.float64)
    if power == np.inf or largest == 0:
        return largest * largest
    for j in range(a.size):  # relative to the largest gap, so that high powers cannot overflow
        summed += (abs(np.float64(a[j]) - np.float64(b[j])) / largest) ** power
    return largest * largest * summed ** (2 / power)
