"""A curve of straight segments, and the projection of points onto it."""

from typing import NamedTuple

import numpy as np

from fastmanifold.runtime.blas import gemm
from fastmanifold.runtime.jit import kernel

_TILE = 64


class Polyline(NamedTuple):
    """Vertices as rows, and the arc length at each. A closed curve ends with its first again."""

    vertices: np.ndarray
    arcs: np.ndarray
    is_closed: bool

    @classmethod
    def through(cls, nodes: np.ndarray, is_closed: bool) -> Polyline:
        vertices = np.concatenate([nodes, nodes[: int(is_closed)]])
        steps = vertices[1:] - vertices[:-1]
        lengths = np.sqrt(np.vecdot(steps, steps))
        return cls(vertices, np.cumulative_sum(lengths, include_initial=True), is_closed)

    @property
    def length(self) -> float:
        return float(self.arcs[-1])

    def project(self, points: np.ndarray) -> np.ndarray:
        """For each point, the arc length of the curve's nearest point, and the squared distance.

        A point nearest to an open curve's end goes on along that end's direction.
        """
        return _project(points, self.vertices, self.arcs, self.is_closed)

    def at(self, arcs: np.ndarray) -> np.ndarray:
        """The points at these arc lengths, which wrap around or run on past the ends."""
        arcs = arcs % (self.length or 1) if self.is_closed else arcs
        segment = np.searchsorted(self.arcs[1:-1], arcs, "right")
        lengths = self.arcs[segment + 1] - self.arcs[segment]
        along = (arcs - self.arcs[segment]) / np.where(lengths > 0, lengths, 1)
        first = self.vertices[segment]
        return first + along[:, None] * (self.vertices[segment + 1] - first)


@kernel
def _project(
    points: np.ndarray, vertices: np.ndarray, arcs: np.ndarray, is_closed: bool
) -> np.ndarray:
    """Products with the vertices find the nearest segment, which is then measured directly."""
    n_segments, found = len(vertices) - 1, np.empty((len(points), 2))
    dots, facts = np.zeros((len(vertices), _TILE)), np.zeros((n_segments, 3))
    least, nearest = np.empty(_TILE), np.empty(_TILE, np.int64)
    for s in range(n_segments):
        for j in range(vertices.shape[1]):
            start, step = vertices[s, j], vertices[s + 1, j] - vertices[s, j]
            facts[s, 0] += start * start
            facts[s, 1] += start * step
            facts[s, 2] += step * step
    for first in range(0, len(points), _TILE):
        group = points[first : first + _TILE]
        gemm(1.0, vertices, False, group, True, 0.0, dots[:, : len(group)])
        for i in range(least.size):
            least[i], nearest[i] = np.inf, 0
        for s in range(n_segments):
            size, lead, squared = facts[s, 0], facts[s, 1], facts[s, 2]
            inverse, here, there = 1 / squared if squared > 0 else 0.0, dots[s], dots[s + 1]
            for i in range(least.size):
                ahead = there[i] - here[i] - lead
                along = ahead * inverse
                along = along if along > 0 else 0.0
                along = along if along < 1 else 1.0
                value = size - 2 * here[i] + along * (along * squared - 2 * ahead)
                best, segment = least[i], nearest[i]
                nearest[i] = s if value < best else segment
                least[i] = value if value < best else best
        for i in range(len(group)):
            s, ahead, offset = nearest[i], 0.0, 0.0
            for j in range(vertices.shape[1]):
                gap = group[i, j] - vertices[s, j]
                ahead += gap * (vertices[s + 1, j] - vertices[s, j])
                offset += gap * gap
            along = ahead / facts[s, 2] if facts[s, 2] > 0 else 0.0
            along = max(along, 0.0) if is_closed or s > 0 else along
            along = min(along, 1.0) if is_closed or s < n_segments - 1 else along
            found[first + i, 0] = arcs[s] + along * (arcs[s + 1] - arcs[s])
            found[first + i, 1] = max(offset + along * (along * facts[s, 2] - 2 * ahead), 0.0)
    return found
