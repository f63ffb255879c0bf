"""Place separately embedded components side by side, without overlap and near ones near."""

import numpy as np

from fastmanifold.linalg.scaling import scale_matrix
from fastmanifold.neighbors.index import Space

# Rows that stand for a component, and for all the data, in judging where the components lie.
_ROWS_PER_COMPONENT, _LANDMARKS = 8, 32
# The space around a component, as a share of its longest side.
_MARGIN = 0.08


def rough_centres(space: Space, members: list[np.ndarray], n_components: int) -> np.ndarray:
    """The middle of each group of positions, in a coarse linear picture of the space."""
    picks = (np.arange(_ROWS_PER_COMPONENT) + 0.5) / _ROWS_PER_COMPONENT
    sample = np.concatenate([np.sort(rows)[(picks * len(rows)).astype(int)] for rows in members])
    chosen = np.linspace(0, len(sample) - 1, min(len(sample), _LANDMARKS)).astype(int)
    pairs = np.repeat(sample, len(chosen)), np.tile(sample[chosen], len(sample))
    squared = space.squared_distances(*pairs).reshape(len(sample), -1)
    squared[np.isinf(squared)] = squared.max(where=np.isfinite(squared), initial=0)
    scaling = scale_matrix(squared[chosen], n_components)
    points = (squared @ scaling.axes + scaling.origin).reshape(len(members), -1, n_components)
    return points.mean(axis=1)


def pack(low: np.ndarray, high: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Shifts that bring boxes close together but apart, in the arrangement of their `centres`."""
    sides = (high - low).max(axis=1, keepdims=True)
    margins = _MARGIN * np.maximum(sides, np.median(sides[sides > 0]) if sides.any() else 1)
    sizes, positions = high - low + 2 * margins, np.zeros_like(low)

    def arrange(group: np.ndarray) -> np.ndarray:
        """Centre the group's boxes on the origin, and return the size of the box around them."""
        if len(group) == 1:
            return sizes[group[0]]
        own = centres[group]
        axis = (own.max(axis=0) - own.min(axis=0)).argmax()
        order = own[:, axis].argsort(kind="stable")
        # Cut at the widest gap near the middle, so that clusters of components stay together.
        skipped = len(group) // 3
        gaps = np.diff(own[order, axis])[max(0, skipped - 1) : len(group) - skipped]
        cut = max(1, skipped) + gaps.argmax()
        first, second = group[order[:cut]], group[order[cut:]]
        first_size, second_size = arrange(first), arrange(second)
        positions[first, axis] -= second_size[axis] / 2
        positions[second, axis] += first_size[axis] / 2
        size = np.maximum(first_size, second_size)
        size[axis] = first_size[axis] + second_size[axis]
        return size

    arrange(np.arange(len(low)))
    return positions - (low + high) / 2
