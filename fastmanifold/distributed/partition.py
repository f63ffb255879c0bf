"""Deal the rows of a Dask array into cells of nearby rows, each small enough for one task.

The given blocks may each span all the data, and then no search could skip any of them. A kd-tree
over the sketches of a sample says which cell each row goes to.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from dask.task_spec import TaskRef

from fastmanifold.distributed.allocator import reusing_buffers
from fastmanifold.distributed.table import RemoteTable, counting_from
from fastmanifold.distributed.tasks import Plan, Sealed
from fastmanifold.neighbors.dense import DensePoints
from fastmanifold.neighbors.kdtree import build_tree
from fastmanifold.neighbors.metrics import Metric
from fastmanifold.neighbors.sketch import Sketcher, fit_sketcher

# Later principal axes are too narrow for a box to rule anything out.
BOX_AXES = 32
# Enough rows for good axes, and for cells whose sizes differ by about a tenth.
_SAMPLE_ROWS, _SAMPLE_PER_CELL = 8192, 128
# Rows are dealt at most this many ways at once, which keeps the tasks linear in the data.
_FAN_OUT = 128
# Rows move by this share of their sketch for the dealing, so that many copies spread over cells.
_JITTER = 1e-5


class Points(NamedTuple):
    """Some `rows` of the whole array, as the metric sees them, and their sketches."""

    rows: np.ndarray
    table: np.ndarray
    sketches: np.ndarray

    def take(self, positions: np.ndarray) -> Points:
        return Points(*(array[positions] for array in self))

    def find(self, rows: np.ndarray) -> np.ndarray:
        """The positions of these rows."""
        order = np.argsort(self.rows, kind="stable")
        positions = order[np.searchsorted(self.rows[order], rows).clip(max=len(order) - 1)]
        if (self.rows[positions] != rows).any():
            raise RuntimeError(
                "A block of X came out differently when it was computed again. Write X to storage, "
                "with to_zarr for instance, and fit on that."
            )
        return positions


def join(*parts: Points) -> Points:
    """The parts end to end. Arrays from the network may be unaligned, which kernels cannot take."""
    if len(parts) == 1:
        return Points(*(np.require(array, requirements=["C", "A"]) for array in parts[0]))
    return Points(*map(np.concatenate, zip(*parts, strict=True)))


class Partition(NamedTuple):
    """A kd-tree in which node i has children 2i + 1 and 2i + 2, and covers `cells[i]`."""

    sketcher: Sketcher
    cells: np.ndarray  # (nodes, 2): each node's first cell and the one past its last
    axis: np.ndarray
    cut: np.ndarray

    @property
    def n_cells(self) -> int:
        return int(self.cells[0, 1])

    def sketch(self, table: np.ndarray, first_row: int = 0) -> Points:
        positions = np.arange(len(table))
        return Points(first_row + positions, table, self.sketcher.sketch(table, positions))

    def cell_of(self, points: Points) -> np.ndarray:
        coordinates, node = _jittered(points), np.zeros(len(points.rows), np.int64)
        while len(inner := np.flatnonzero(self.cells[node, 1] - self.cells[node, 0] > 1)):
            at = node[inner]
            node[inner] = 2 * at + 1 + (coordinates[inner, self.axis[at]] >= self.cut[at])
        return self.cells[node, 0]


def fit_partition(table: RemoteTable, metric: Metric, n_cells: int, cell_rows: int) -> Partition:
    """Takes one pass over the rows. The sample stays on the workers."""
    size = max(8 * n_cells, min(max(_SAMPLE_ROWS, _SAMPLE_PER_CELL * n_cells), 2 * cell_rows))
    size = min(size, table.shape[0])
    rows = np.sort(np.random.default_rng(0).choice(table.shape[0], size, replace=False))
    plan, blocks = table.plan()
    if metric.is_angular:
        pairs = zip(table.starts.tolist(), blocks, strict=False)
        blocks = [plan.add(partial(_as_seen, metric, start), block) for start, block in pairs]
    return plan.compute(plan.add(partial(_fit, n_cells), table.pick(plan, blocks, rows)))[0]


def deal(
    table: RemoteTable, metric: Metric, partition: Partition, cell_rows: int, name: str
) -> tuple[Plan, list[TaskRef]]:
    """A plan for the `Points` of each cell, with rising rows."""
    plan, blocks = table.plan(name)
    shared = plan.share(partition)

    def spread(parts: list[TaskRef], sizes: np.ndarray, first: int, last: int) -> list[TaskRef]:
        """Deal parts that hold the rows of cells `first` to `last`, and about `sizes` of them."""
        if last - first == 1:
            return [plan.add(join, *parts)]
        per_hand = -(-(last - first) // _FAN_OUT)
        bounds = [*range(first, last, per_hand), last]
        bundles = _bundles(sizes, 2 * cell_rows)
        split = partial(_split, bounds)
        dealt = [plan.items(plan.add(split, shared, *parts[b]), len(bounds) - 1) for b in bundles]
        shares = np.array([sizes[b].sum() for b in bundles]) * per_hand / (last - first)
        hands = zip(zip(*dealt, strict=True), bounds, bounds[1:], strict=False)
        return [cell for hand, a, b in hands for cell in spread(list(hand), shares, a, b)]

    parts = [
        plan.add(partial(_sketch, metric, start), shared, block)
        for start, block in zip(table.starts.tolist(), blocks, strict=False)
    ]
    return plan, spread(parts, np.diff(table.starts), 0, partition.n_cells)


def _bundles(sizes: np.ndarray, limit: int) -> list[slice]:
    """Runs of parts that together stay within the limit, or are one part."""
    starts, total = [0], 0
    for position, size in enumerate(sizes.tolist()):
        if total and total + size > limit:
            starts.append(position)
            total = 0
        total += size
    return [slice(a, b) for a, b in zip(starts, [*starts[1:], len(sizes)], strict=True)]


def _as_seen(metric: Metric, first_row: int, block: np.ndarray) -> np.ndarray:
    with counting_from(first_row):
        return DensePoints(block, metric).table


def _sketch(metric: Metric, first_row: int, partition: Sealed, block: np.ndarray) -> Points:
    with reusing_buffers():
        return partition.value.sketch(_as_seen(metric, first_row, block), first_row)


def _split(bounds: list[int], partition: Sealed, *parts: Points) -> list[Points]:
    hands = [np.searchsorted(bounds, partition.value.cell_of(part), "right") - 1 for part in parts]
    return [
        join(
            *(part.take(np.flatnonzero(of == hand)) for part, of in zip(parts, hands, strict=True))
        )
        for hand in range(len(bounds) - 1)
    ]


def _jittered(points: Points) -> np.ndarray:
    sketches = points.sketches[:, :BOX_AXES]
    golden = (5**0.5 - 1) / 2  # its multiples spread evenly over the unit interval
    return sketches + _JITTER * (points.rows * golden % 1)[:, None] * (1 + np.abs(sketches))


def _fit(n_cells: int, sample: np.ndarray) -> Partition:
    rows = np.arange(len(sample))
    sketcher = fit_sketcher(sample, rows, np.random.default_rng(0))
    coordinates = _jittered(Points(rows, sample, sketcher.sketch(sample, rows))).astype(np.float32)
    tree = build_tree(coordinates, rows, -(-len(rows) // n_cells), coordinates.shape[1])
    return Partition(sketcher, tree.leaves, tree.axis, tree.cut)
