"""Training rows that stay on Dask's workers, and are summed over there."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import TaskRef
from scipy import sparse
from sklearn.base import is_classifier

from fastmanifold.distributed.allocator import reusing_buffers
from fastmanifold.distributed.table import RemoteTable, counting_from, graph_of, with_known_sizes
from fastmanifold.distributed.tasks import Plan, Sealed, capacity, cluster, has_cluster
from fastmanifold.learning.objectives import SummedCost
from fastmanifold.learning.samples import (
    Block,
    Samples,
    add,
    as_sample_weight,
    check_same_rows,
    read_only,
    to_table,
    unlabelled,
)
from fastmanifold.linalg.row_blocks import working_dtype
from fastmanifold.neighbors.index import offsets
from fastmanifold.validation import is_dask

# Blocks are kept on the workers between passes if they take at most this share of their memory.
_KEPT_SHARE = 0.4

# Makes the `Samples` of one block from its features, targets and weights.
type Prepare = Callable[[np.ndarray, np.ndarray, np.ndarray], Samples]


class RemoteSamples(Samples):
    """`arrays` are the features, targets and weights, in matching blocks."""

    is_remote = True

    def __init__(
        self, arrays: list[da.Array], prepare: Prepare, n_features: int, dtype: Any,
        total_weight: float,
    ) -> None:  # fmt: skip
        self.n_rows, self.n_features, self.values_per_row = len(arrays[0]), n_features, n_features
        self.dtype, self.is_sparse, self.total_weight = np.dtype(dtype), False, total_weight
        self.prepare = prepare
        self._lay_out(arrays)

    def _lay_out(self, arrays: list[da.Array]) -> None:
        self.arrays, self.starts = arrays, offsets(np.array(arrays[0].chunks[0]))
        graph, *parts = graph_of(*arrays)
        self.plan = Plan(graph)
        prepare = self.plan.share(self.prepare)
        self.blocks: list[TaskRef] = [
            self.plan.add(partial(_prepare, start), prepare, *inputs)
            for start, *inputs in zip(self.starts[:-1].tolist(), *parts, strict=True)
        ]

    def keep(self) -> None:
        """Hold the blocks on the workers, so that later passes do not read them again."""
        self.blocks, self.plan = list(self.plan.start(self.blocks)), Plan()

    def reduce(
        self, task: Callable[..., Any], *arguments: Any, row_work: float, result_size: int,
        combine: Callable[[Any, Any], Any] = add,
    ) -> Any:  # fmt: skip
        plan = Plan(self.plan.graph)
        options = {"row_work": row_work, "result_size": result_size, "combine": combine}
        call = plan.share(((task, *arguments), options))
        parts = [plan.add(_reduce, call, block, like=task) for block in self.blocks]
        return copy.deepcopy(plan.compute(plan.fold(combine, parts))[0])  # which may be read-only

    def shuffled(self, batch_size: int, generator: np.random.Generator) -> RemoteSamples:
        """The rows dealt at random into blocks of whole batches, each then a fair sample."""
        cluster()
        order, other = generator.permutation(self.n_rows), copy.copy(self)
        size = batch_size * -(-max(self.arrays[0].chunks[0]) // batch_size)
        other._lay_out([array[order].rechunk({0: size}) for array in self.arrays])
        other.keep()
        return other

    def run_epoch(
        self, step: Callable[..., float], objective: SummedCost, batch_size: int,
        rates: np.ndarray, state: Any, generator: np.random.Generator,
    ) -> tuple[float, Any]:  # fmt: skip
        """Take the state of `step`, an epoch in memory, through the blocks in a random order."""
        plan, done = Plan(), 0
        mean_weight = self.total_weight / self.n_rows
        setting = plan.share((step, objective.loss, objective.penalty, batch_size, mean_weight))
        carried = plan.add(partial(tuple, (0.0, state)))
        for block in generator.permutation(len(self.blocks)):
            n_steps = -(-(self.starts[block + 1] - self.starts[block]) // batch_size)
            turn = partial(
                _take_steps, rates[done : done + n_steps], int(generator.integers(2**63))
            )
            carried, done = plan.add(turn, setting, self.blocks[block], carried), done + n_steps
        total, state = plan.compute(carried)[0]
        return total / self.n_rows, state


def remote_samples(
    model: Any, X: Any, y: Any, sample_weight: Any, reset: bool, dtype: Any
) -> tuple[RemoteSamples, int]:
    """What `Model._samples` gives for arrays in memory. y and the weights may be either kind."""
    table = RemoteTable(X, model, reset)
    (n_rows, n_columns), chunks = table.shape, table.array.chunks[0]
    y = _as_dask(y)
    check_same_rows(n_rows, len(y) if y.ndim else 1)
    if not is_dask(sample_weight) and np.ndim(sample_weight) == 0:
        weights = da.full(n_rows, as_sample_weight(sample_weight, 1)[0], chunks=(chunks,))
    elif (weights := _as_dask(sample_weight)).shape != (n_rows,):
        as_sample_weight(np.broadcast_to(1.0, weights.shape), n_rows)
    arrays = [table.array, y.rechunk((chunks, *y.shape[1:])), weights.rechunk((chunks,))]

    has_classes = is_classifier(model) and y.shape[1:] in ((), (1,))
    classes, totals = _weigh_classes(arrays[1] if has_classes else None, arrays[2], table.starts)
    as_sample_weight(totals, len(totals))
    if reset:
        raw = partial(RemoteSamples, arrays, _unlabelled, n_columns, table.dtype, totals.sum())
        model._check_features(raw)
    # Several of each, since labels that are all different would be taken for a mistake.
    examples = classes.repeat(3) if has_classes else np.zeros((1, *y.shape[1:]))
    targets, n_outputs = model._encode(examples, reset)
    factors = None
    if has_classes:
        numbers, factors = targets[::3], np.zeros(len(model.classes_))
        weighed = model._reweigh(numbers, totals)
        factors[numbers[:, 0]], totals = weighed / np.where(totals > 0, totals, 1), weighed

    row = model._expand(np.ones((1, n_columns), table.dtype))
    prepare = partial(_labelled, copy.copy(model), factors, dtype)
    dtype = dtype or working_dtype(row)
    samples = RemoteSamples(arrays, prepare, row.shape[1], dtype, float(totals.sum()))
    if has_cluster() and model.solver != "adam":  # which keeps a shuffled copy instead
        threads, memory = capacity()
        if n_rows * row.shape[1] * samples.dtype.itemsize <= _KEPT_SHARE * threads * memory:
            samples.keep()
    return samples, n_outputs


def _as_dask(values: Any) -> da.Array:
    if is_dask(values):
        return with_known_sizes(da.asarray(values))
    values = values.toarray() if sparse.issparse(values) else np.asarray(values)
    return da.from_array(values, chunks=(2**18, *values.shape[1:])[: values.ndim], name=False)


def _weigh_classes(
    labels: da.Array | None, weights: da.Array, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The classes and the total weight of each. Without labels, all rows are one class."""
    graph, *parts = graph_of(da.zeros_like(weights) if labels is None else labels, weights)
    plan = Plan(graph)
    tallies = [
        plan.add(partial(_tally_block, start), *inputs)
        for start, *inputs in zip(starts[:-1].tolist(), *parts, strict=True)
    ]
    return plan.compute(plan.fold(_add_tallies, tallies))[0]


def _tally(labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    classes, numbers = np.unique(labels.ravel(), return_inverse=True)
    return classes, np.bincount(numbers, weights)


def _tally_block(first_row: int, labels: np.ndarray, weights: np.ndarray) -> Any:
    if np.ma.is_masked(labels):
        raise ValueError("y has masked values. Drop those rows, or fill in the values.")
    with counting_from(first_row):  # one more weight, since a block's own may all be zero
        as_sample_weight(np.r_[weights, 1.0], len(weights) + 1)
    return _tally(np.asarray(labels), weights.astype(np.float64))


def _add_tallies(left: Any, right: Any) -> tuple[np.ndarray, np.ndarray]:
    return _tally(*map(np.concatenate, zip(left, right, strict=True)))


def _unlabelled(X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Samples:
    return unlabelled(X, read_only(weights))


def _labelled(
    model: Any, factors: np.ndarray | None, dtype: Any, X: np.ndarray, y: np.ndarray,
    weights: np.ndarray,
) -> Samples:  # fmt: skip
    targets = model._encode(y, False)[0]
    weights = weights if factors is None else weights * factors[targets[:, 0]]
    return Samples(Block(to_table(model._expand(X), dtype), read_only(targets), read_only(weights)))


def _prepare(first_row: int, prepare: Sealed, *inputs: np.ndarray) -> tuple[np.ndarray, ...]:
    """A block as plain arrays, whose size Dask can see."""
    with counting_from(first_row):
        block = prepare.value(*inputs).block
    return block.table.dense, block.targets, block.weights


def _in_memory(arrays: tuple[np.ndarray, ...]) -> Samples:
    X, targets, weights = (np.require(array, requirements="A") for array in arrays)
    return Samples(Block(to_table(X), read_only(targets), read_only(weights)))


def _reduce(call: Sealed, block: tuple[np.ndarray, ...]) -> Any:
    arguments, options = call.value
    with reusing_buffers(), np.errstate(over="ignore", invalid="ignore"):  # as trial steps may
        return _in_memory(block).reduce(*arguments, **options)


def _take_steps(
    rates: np.ndarray, seed: int, setting: Sealed, block: tuple[np.ndarray, ...], carried: Any
) -> tuple[float, Any]:
    step, loss, penalty, batch_size, mean_weight = setting.value
    samples, (total, state) = _in_memory(block), copy.deepcopy(carried)
    samples.total_weight = mean_weight * samples.n_rows
    order = np.random.default_rng(seed).permutation(samples.n_rows)
    cost = step(SummedCost(samples, loss, penalty), order, batch_size, rates, state)
    return total + cost * samples.n_rows, state
