"""Rows that stay on the workers in compact cells, and jobs that run on any set of them."""

import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from dask.task_spec import TaskRef

from fastmanifold.distributed.allocator import reusing_buffers
from fastmanifold.distributed.partition import BOX_AXES, Points, deal, fit_partition, join
from fastmanifold.distributed.table import RemoteTable
from fastmanifold.distributed.tasks import Plan, Sealed, capacity, cluster, collect
from fastmanifold.neighbors.dense import DensePoints
from fastmanifold.neighbors.kdtree import build_tree
from fastmanifold.neighbors.metrics import EUCLIDEAN, Metric

# A task holds several cells' worth at once, beside what the worker keeps in memory.
_CELLS_PER_THREAD_MEMORY = 20
# Larger cells would make tasks of many seconds, which a cluster cannot share out evenly.
MAX_CELL_BYTES, MAX_CELL_ROWS = 2**28, 2**17
# A cell's rows are listed in leaves of this many, so that neighbours are close in the list.
_LEAF_ROWS = 32


class Job(NamedTuple):
    """`function(points, shared)` is to run where the `Points` of these distinct rows are.

    Its result is returned beside `label`, which stays on the client. `n_carried` counts new rows
    that travel inside the function.
    """

    function: Callable[[Points, Any], Any]
    rows: np.ndarray
    label: Any
    n_carried: int = 0


class Cells:
    """Knows each row's cell and hash, each cell's box around its sketches, and no row's values."""

    def __init__(self, table: RemoteTable, metric: Metric) -> None:
        (n_rows, n_columns), (threads, memory) = table.shape, capacity()
        n_bytes = min(MAX_CELL_BYTES, memory / _CELLS_PER_THREAD_MEMORY)
        self.cell_rows = int(
            np.clip(n_bytes / n_columns / max(table.dtype.itemsize, 4), 16, MAX_CELL_ROWS)
        )
        n_cells = max(-(-n_rows // self.cell_rows), min(2 * threads, len(table.starts) - 1))
        self.table, self.metric, self.name = table, metric, uuid.uuid4().hex
        self.partition = fit_partition(table, metric, n_cells, self.cell_rows)
        plan, cells = self._deal()
        futures = plan.start(cells + [plan.add(_summarise, cell) for cell in cells])
        self._held, summaries = futures[: len(cells)], futures[len(cells) :]
        del futures
        self.cell_of, self.turn = np.empty((2, n_rows), np.int32)
        self.sizes: list[int] = []
        self.hashes, boxes = np.empty(n_rows, np.uint64), []
        for cell, (rows, hashes, box) in enumerate(collect(summaries)):
            self.cell_of[rows], self.hashes[rows] = cell, hashes
            self.turn[rows] = sum(self.sizes) + np.arange(len(rows))
            self.sizes.append(len(rows))
            boxes.append(box)
        self.boxes = np.array(boxes)

    def _deal(self) -> tuple[Plan, list[TaskRef]]:
        return deal(self.table, self.metric, self.partition, self.cell_rows, self.name)

    def run(self, jobs: Iterable[Job], shared: Any = None) -> Iterator[tuple[Any, Any]]:
        """Each job's label and result, in order.

        A job reads a cell of which it needs much. From any other, its rows are first cut out, in
        one reading of that cell for all jobs of a wave. A wave cuts out at most all rows' worth.
        """
        if not self._held or self._held[0].client is not cluster():
            plan, cells = self._deal()  # the same keys, so cells that still exist are found
            self._held = plan.start(cells)
        wave, n_cut, n_carried = [], 0, 0
        for job in jobs:
            needs = dict(by_group(self.cell_of[job.rows], job.rows))
            wave.append((job, needs))
            n_cut += sum(len(rows) for cell, rows in needs.items() if self._is_little(cell, rows))
            n_carried += job.n_carried
            if n_cut >= len(self.cell_of) or n_carried >= 2 * self.cell_rows:
                yield from self._run_wave(wave, shared)
                wave, n_cut, n_carried = [], 0, 0
        if wave:
            yield from self._run_wave(wave, shared)

    def _is_little(self, cell: int, rows: np.ndarray) -> bool:
        return 2 * len(rows) < self.sizes[cell]

    def _run_wave(
        self, wave: list[tuple[Job, dict[int, np.ndarray]]], shared: Any
    ) -> Iterator[tuple[Any, Any]]:
        plan, orders = Plan(), dict[int, list[np.ndarray]]()
        for _, needs in wave:
            for cell, rows in needs.items():
                if self._is_little(cell, rows):
                    orders.setdefault(cell, []).append(rows)
        cuts = {
            cell: iter(plan.items(plan.add(partial(_cut, wanted), self._held[cell]), len(wanted)))
            for cell, wanted in orders.items()
        }
        shared, results = plan.share(shared), []
        for job, needs in wave:
            parts = [
                next(cuts[cell]) if self._is_little(cell, rows) else self._held[cell]
                for cell, rows in needs.items()
            ]
            results.append(plan.add(partial(_run, job.function), shared, *parts, like=job.function))
        with warnings.catch_warnings():  # the lists of rows are large, and must be in the graph
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = plan.start(results)
        del plan
        return zip((job.label for job, _ in wave), collect(futures), strict=True)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_held": []}


def by_group(groups: np.ndarray, values: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each group that occurs, with its values in their order."""
    if len(groups):
        order = np.argsort(groups, kind="stable")
        cuts = np.flatnonzero(np.diff(groups[order])) + 1
        names = groups[order[np.r_[0, cuts]]].tolist()
        yield from zip(names, np.split(values[order], cuts), strict=True)


def _summarise(cell: Points) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows with neighbours close together, their hashes, and the corners of their box."""
    sketches = np.array(cell.sketches[:, :BOX_AXES])
    box = np.array([sketches.min(axis=0, initial=np.inf), sketches.max(axis=0, initial=-np.inf)])
    if not len(sketches):
        return cell.rows, np.empty(0, np.uint64), box
    order = build_tree(sketches, np.arange(len(sketches)), _LEAF_ROWS, sketches.shape[1]).order
    return cell.rows[order], DensePoints(join(cell).table, EUCLIDEAN).row_hashes()[order], box


def _cut(wanted: list[np.ndarray], cell: Points) -> list[Points]:
    return [cell.take(cell.find(rows)) for rows in wanted]


def _run(function: Callable[[Points, Any], Any], shared: Sealed, *parts: Points) -> Any:
    with reusing_buffers():
        return function(join(*parts), shared.value)
