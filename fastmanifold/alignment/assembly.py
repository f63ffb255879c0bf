"""Sum the local constraints of all patches into one sparse matrix."""

from typing import NamedTuple

import numpy as np

from fastmanifold.linalg.symmetric import SymmetricMatrix
from fastmanifold.neighbors.index import Neighborhoods, PatchRows, offsets
from fastmanifold.runtime import memory
from fastmanifold.runtime.jit import kernel
from fastmanifold.runtime.threads import parallel_for, rows_per_chunk


class Constraints(NamedTuple):
    """A patch is a point followed by its neighbours; each of its constraints should sum to zero.

    `coefficients` has one row per member of each patch, in that order. Its first `n_free` columns
    F are orthonormal or zero and span the constant; every direction outside them is constrained
    too. With B the other columns, a patch adds `stiffness` · (I - F Fᵀ) + B Bᵀ to the matrix.
    """

    indptr: np.ndarray
    members: np.ndarray
    coefficients: np.ndarray
    n_free: int
    stiffness: float

    @classmethod
    def empty(
        cls, patches: Neighborhoods, per_patch: int, n_free: int = 0, stiffness: float = 1.0
    ) -> Constraints:
        """Zero constraints, whose rows for patch q begin at `patches.indptr[q] + q`."""
        points = np.arange(len(patches.indptr) - 1)
        size = len(patches.indices) + len(points)
        width = n_free + per_patch
        memory.require(8 * size * width, "The local constraints", "Lower n_neighbors.")
        members = np.empty(size, np.int32)
        lead_each(patches.indptr, points.astype(np.int32), patches.indices, members)
        indptr = patches.indptr + np.arange(len(points) + 1)
        return cls(indptr, members, np.zeros((size, width)), n_free, stiffness if n_free else 0.0)

    @classmethod
    def to_fill(cls, rows: PatchRows, n_free: int, stiffness: float) -> Constraints:
        """Some patches' `rows` without their members, for a local solve to write to."""
        return cls(rows.indptr, np.empty(0, np.int32), rows.values, n_free, stiffness)

    @property
    def rows(self) -> PatchRows:
        return PatchRows(self.indptr, self.coefficients)

    @property
    def trace(self) -> float:
        """The trace of the alignment matrix."""
        squares = np.einsum("ij,ij->j", self.coefficients, self.coefficients)
        outside = len(self.members) - squares[: self.n_free].sum()
        return float(self.stiffness * outside + squares[self.n_free :].sum())

    def multiply(self, vector: np.ndarray) -> np.ndarray:
        """The alignment matrix times a vector, without the rounding that assembly brings."""
        product = np.zeros(len(self.indptr) - 1)
        _multiply(self, np.ascontiguousarray(vector), product)
        if self.n_free:
            _add_projections(self, np.ascontiguousarray(vector), product)
        return product

    def assemble(self) -> SymmetricMatrix:
        """The alignment matrix."""
        n = len(self.indptr) - 1
        starts = offsets(np.bincount(self.members, minlength=n))
        uses = (
            starts,
            np.empty(len(self.members), np.int64),
            np.empty(len(self.members), np.int32),
        )
        _list_uses(self, uses)
        chunk = max(n // 256, rows_per_chunk((len(self.members) / n) ** 2))
        sizes = np.empty(n, np.int64)
        parallel_for(lambda start, stop: _count_rows(self, uses, start, stop, sizes), n, chunk)
        indptr = offsets(sizes)
        memory.require(12 * indptr[-1], "The alignment matrix", "Lower n_neighbors.")
        entries = (np.empty(indptr[-1], np.int32), np.empty(indptr[-1]))
        matrix = SymmetricMatrix(np.empty(n), indptr, *entries)
        parallel_for(lambda start, stop: _fill_rows(self, uses, start, stop, matrix), n, chunk)
        return matrix


# For each point, from `starts[point]` on: where it occurs in `members`, and in which patch.
type Uses = tuple[np.ndarray, np.ndarray, np.ndarray]


@kernel
def lead_each(indptr: np.ndarray, leaders: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Write each run of `values` after its leader."""
    for run in range(leaders.size):
        out[indptr[run] + run] = leaders[run]
        for entry in range(np.uint64(indptr[run]), np.uint64(indptr[run + 1])):
            out[entry + np.uint64(run + 1)] = values[entry]


@kernel
def _list_uses(constraints: Constraints, uses: Uses) -> None:
    starts, places, patches = uses
    filled = starts.copy()
    for patch in range(starts.size - 1):
        for place in range(constraints.indptr[patch], constraints.indptr[patch + 1]):
            point = np.uint32(constraints.members[place])
            places[filled[point]], patches[filled[point]] = place, patch
            filled[point] += 1


@kernel
def _count_rows(
    constraints: Constraints, uses: Uses, start: int, stop: int, sizes: np.ndarray
) -> None:
    indptr, members = constraints.indptr, constraints.members
    starts, _, patches = uses
    last_seen = np.zeros(sizes.size, np.int32)
    for point in range(start, stop):
        count = -1  # the diagonal is kept apart
        for patch in patches[starts[point] : starts[point + 1]]:
            for place in range(np.uint64(indptr[patch]), np.uint64(indptr[patch + 1])):
                other = np.uint32(members[place])
                count += last_seen[other] != point + 1
                last_seen[other] = point + 1
        sizes[point] = count


@kernel
def _fill_rows(
    constraints: Constraints, uses: Uses, start: int, stop: int, matrix: SymmetricMatrix
) -> None:
    indptr, members, coefficients, n_free, stiffness = constraints
    starts, places, patches = uses
    n, width = matrix.diagonal.size, coefficients.shape[1]
    last_seen, sums, seen = np.zeros(n, np.int32), np.zeros(n), np.empty(n, np.int32)
    own = np.empty(width)
    for point in range(start, stop):
        sums[point] = stiffness * (starts[point + 1] - starts[point])
        last_seen[point], count = point + 1, np.uint64(0)
        for use in range(starts[point], starts[point + 1]):
            for j in range(width):
                own[j] = coefficients[places[use], j] * (-stiffness if j < n_free else 1.0)
            patch, leading = patches[use], own[0]
            for place in range(np.uint64(indptr[patch]), np.uint64(indptr[patch + 1])):
                other, product = np.uint32(members[place]), leading * coefficients[place, 0]
                for j in range(1, width):
                    product += own[j] * coefficients[place, j]
                sums[other] += product
                seen[count] = other
                count += np.uint64(last_seen[other] != point + 1)
                last_seen[other] = point + 1
        matrix.diagonal[point], sums[point] = sums[point], 0.0
        for i in range(count):
            other, entry = np.uint32(seen[i]), np.uint64(matrix.indptr[point]) + i
            matrix.indices[entry], matrix.values[entry], sums[other] = other, sums[other], 0.0


@kernel
def _multiply(constraints: Constraints, vector: np.ndarray, product: np.ndarray) -> None:
    indptr, members, coefficients, n_free, _ = constraints
    for patch in range(indptr.size - 1):
        places = range(np.uint64(indptr[patch]), np.uint64(indptr[patch + 1]))
        for j in range(n_free, coefficients.shape[1]):
            violation = 0.0
            for place in places:  # constraints ignore constants, so differences lose no digits
                violation += coefficients[place, j] * (
                    vector[np.uint32(members[place])] - vector[patch]
                )
            for place in places:
                product[np.uint32(members[place])] += coefficients[place, j] * violation


@kernel
def _add_projections(constraints: Constraints, vector: np.ndarray, product: np.ndarray) -> None:
    indptr, members, coefficients, n_free, stiffness = constraints
    residual = np.empty(vector.size)
    for patch in range(indptr.size - 1):
        start, size = np.uint64(indptr[patch]), np.uint64(indptr[patch + 1] - indptr[patch])
        for i in range(size):
            residual[i] = vector[np.uint32(members[start + i])] - vector[patch]
        for _ in range(2):  # one pass leaves rounding in the free directions, where it would count
            for j in range(n_free):
                overlap = 0.0
                for i in range(size):
                    overlap += coefficients[start + i, j] * residual[i]
                for i in range(size):
                    residual[i] -= overlap * coefficients[start + i, j]
        for i in range(size):
            product[np.uint32(members[start + i])] += stiffness * residual[i]
