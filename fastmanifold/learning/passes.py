"""The forward and backward passes of a network, over one unrolled parameter vector.

Linear and logistic regression are networks without a hidden layer. A layer's matrix has one row
for each unit, bias first; the vector holds the matrices in order, row by row. Both passes finish
one cache-sized group of rows before the next, so X is read once for a gradient.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastmanifold.learning.activations import (
    SOFTMAX,
    activate,
    loss_and_errors,
    multiply_by_slope,
    softmax,
    subtract_largest,
)
from fastmanifold.learning.samples import Block, Table
from fastmanifold.learning.scaling import Scaling, load_rows
from fastmanifold.runtime.blas import gemm
from fastmanifold.runtime.jit import inline, kernel, subroutine
from fastmanifold.runtime.vectors import load, store

# Rows of fewer features than this fill no vector, so they are stored by feature.
NARROW = 16
# OpenBLAS multiplies without repacking its operands up to this many multiplications.
_SMALL_PRODUCT = 10**6
# Bounds on the rows in a group: enough to amortise a call, few enough to stay in cache.
_FEWEST_ROWS, _MOST_ROWS = 32, 256
# A loop over so few units is all overhead, so a sparse layer of three or four is one vector.
_FEW_UNITS = 4


class Network(NamedTuple):
    """The layer widths, input first, and the codes of the hidden and output activations."""

    widths: np.ndarray
    activation: int
    output: int

    @property
    def n_parameters(self) -> int:
        widths = self.widths.tolist()
        return sum((below + 1) * units for below, units in pairwise(widths))

    def layers(self, vector: np.ndarray) -> list[np.ndarray]:
        """Views of an unrolled vector as the layers' matrices."""
        widths, start, matrices = self.widths.tolist(), 0, []
        for below, units in pairwise(widths):
            matrices.append(vector[start : start + units * (below + 1)].reshape(units, below + 1))
            start += matrices[-1].size
        return matrices

    def row_work(self, values_per_row: float) -> float:
        """Roughly the operations that one row's forward pass takes."""
        n_features, units = self.widths[:2].tolist()
        # Fetching a value, and an activation, each take as long as many multiplications.
        first = values_per_row * (units + 8) * (1 if values_per_row == n_features else 8)
        return first + self.n_parameters - n_features * units + 40 * int(self.widths[1:].sum())


class Loss(NamedTuple):
    """A network, with the scalings of the features it reads and of the numbers it predicts."""

    network: Network
    features: Scaling
    targets: Scaling


class Workspace(NamedTuple):
    """Buffers for a group of rows. A sparse first layer and its gradient are kept by feature."""

    inputs: np.ndarray
    signals: np.ndarray
    errors: np.ndarray
    weights: np.ndarray
    scratch: np.ndarray
    by_feature: np.ndarray
    gradient_by_feature: np.ndarray


@subroutine
def make_workspace(table: Table, network: Network, parameters: np.ndarray) -> Workspace:
    widths, real = network.widths, parameters.dtype
    is_sparse = len(table.row_starts) > 0
    units, largest = 0, 1
    for layer in range(1, len(widths)):
        units += widths[layer]
        largest = max(largest, widths[layer] * widths[layer - 1])
    size = min(_SMALL_PRODUCT // largest // 16 * 16, _MOST_ROWS)
    size = _MOST_ROWS if size < _FEWEST_ROWS else size
    first_shape = (widths[0] + 1 if is_sparse else 0, _FEW_UNITS if widths[1] == 3 else widths[1])
    return Workspace(
        np.zeros(size * (widths[1] if is_sparse else widths[0]), real),
        np.empty(size * units, real),
        np.empty(size * units, real),
        np.empty(size),
        np.empty(size, real),
        np.zeros(first_shape, real),
        np.empty(first_shape, real),
    )


@subroutine
def _matrix(vector: np.ndarray, widths: np.ndarray, layer: int) -> np.ndarray:
    """The matrix that leads into a layer; the input is layer 0."""
    start = 0
    for below in range(layer - 1):
        start += (widths[below] + 1) * widths[below + 1]
    return _reshaped(vector[start:], widths[layer], widths[layer - 1] + 1)


@subroutine
def _first_matrix(vector: np.ndarray, widths: np.ndarray) -> np.ndarray:
    return _reshaped(vector, widths[1], widths[0] + 1)


@subroutine
def _units(buffer: np.ndarray, widths: np.ndarray, layer: int, count: int) -> np.ndarray:
    """A layer's flat part of a buffer that holds `count` values for each unit."""
    start = 0
    for below in range(1, layer):
        start += widths[below] * count
    return buffer[start : start + widths[layer] * count]


@subroutine
def _reshaped(flat: np.ndarray, rows: int, columns: int) -> np.ndarray:
    return flat[: rows * columns].reshape(rows, columns)


@subroutine
def _layer_input(work: Workspace, widths: np.ndarray, layer: int, count: int) -> tuple:
    """What a layer reads, and whether it is stored by sample."""
    by_sample = layer == 1 and widths[0] >= NARROW
    flat = work.inputs if layer == 1 else _units(work.signals, widths, layer - 1, count)
    width = widths[layer - 1]
    return _reshaped(flat, count if by_sample else width, width if by_sample else count), by_sample


@inline
def _load_by_feature(table: Table, rows: np.ndarray, scaling: Scaling, out: np.ndarray) -> None:
    for j in range(len(out)):
        shift, gain = scaling.shift[j], scaling.gain[j]
        for i in range(len(rows)):
            out[j, i] = (table.dense[np.uint64(rows[i]), j] - shift) * gain


@inline
def _fold_scaling(layer: np.ndarray, scaling: Scaling, by_feature: np.ndarray) -> None:
    """Transpose a first layer so that it acts on unscaled rows, which stay sparse. Bias last."""
    n_features = len(by_feature) - 1
    for unit in range(len(layer)):
        by_feature[n_features, unit] = layer[unit, 0]
    for j in range(n_features):
        for unit in range(len(layer)):
            by_feature[j, unit] = layer[unit, j + 1] * scaling.gain[j]
            by_feature[n_features, unit] -= by_feature[j, unit] * scaling.shift[j]


@inline
def _unfold_scaling(by_feature: np.ndarray, scaling: Scaling, layer: np.ndarray) -> None:
    """Bring a gradient by unscaled features back to the layer, whose bias column is complete."""
    for j in range(len(by_feature) - 1):
        for unit in range(len(layer)):
            centred = by_feature[j, unit] - scaling.shift[j] * layer[unit, 0]
            layer[unit, j + 1] = centred * scaling.gain[j]


@inline
def _entries(table: Table, row: int) -> range:
    return range(np.uint64(table.row_starts[row]), np.uint64(table.row_starts[row + 1]))


@inline
def _sparse_forward(table: Table, rows: np.ndarray, work: Workspace, out: np.ndarray) -> None:
    sums, matrix = work.inputs, work.by_feature
    bias, width = len(matrix) - 1, matrix.shape[1]
    for i in range(len(rows)):
        entries = _entries(table, rows[i])
        if width == 1:
            total = matrix[bias, 0]
            for at in entries:
                total += table.values[at] * matrix[np.uint32(table.columns[at]), 0]
            sums[0] = total
        elif width == _FEW_UNITS:
            totals = load(matrix, bias * _FEW_UNITS, _FEW_UNITS)
            for at in entries:
                weights = load(matrix, table.columns[at] * _FEW_UNITS, _FEW_UNITS)
                totals = totals + weights * table.values[at]
            store(sums, 0, totals)
        else:
            for unit in range(width):
                sums[unit] = matrix[bias, unit]
            for at in entries:
                j, value = np.uint32(table.columns[at]), table.values[at]
                for unit in range(width):
                    sums[unit] += value * matrix[j, unit]
        for unit in range(len(out)):
            out[unit, i] = sums[unit]


@inline
def _sparse_backward(table: Table, rows: np.ndarray, work: Workspace, errors: np.ndarray) -> None:
    error, matrix = work.inputs, work.gradient_by_feature
    width = matrix.shape[1]
    for i in range(len(rows)):
        for unit in range(len(errors)):
            error[unit] = errors[unit, i]
        entries = _entries(table, rows[i])
        if width == 1:
            lone = error[0]
            for at in entries:
                matrix[np.uint32(table.columns[at]), 0] += table.values[at] * lone
        elif width == _FEW_UNITS:
            few = load(error, 0, _FEW_UNITS)
            for at in entries:
                offset = table.columns[at] * _FEW_UNITS
                store(matrix, offset, load(matrix, offset, _FEW_UNITS) + few * table.values[at])
        else:
            for at in entries:
                j, value = np.uint32(table.columns[at]), table.values[at]
                for unit in range(width):
                    matrix[j, unit] += value * error[unit]


@subroutine
def _forward(
    table: Table, rows: np.ndarray, scaling: Scaling, network: Network, parameters: np.ndarray,
    work: Workspace,
) -> np.ndarray:  # fmt: skip
    """Fill `work.signals`, and return its last part: the scores, before the output activation."""
    widths, count = network.widths, len(rows)
    for layer in range(1, len(widths)):
        flat = _units(work.signals, widths, layer, count)
        out = _reshaped(flat, widths[layer], count)
        if layer == 1 and len(table.row_starts):
            _sparse_forward(table, rows, work, out)
        else:
            below, by_sample = _layer_input(work, widths, layer, count)
            if by_sample:
                load_rows(table, rows, scaling, below)
            elif layer == 1:
                _load_by_feature(table, rows, scaling, below)
            matrix = _matrix(parameters, widths, layer)
            for unit in range(len(out)):
                bias = matrix[unit, 0]
                for i in range(count):
                    out[unit, i] = bias
            gemm(1.0, matrix[:, 1:], False, below, by_sample, 1.0, out)
        if layer < len(widths) - 1:
            activate(network.activation, flat)
    return out


@subroutine
def _backward(
    table: Table, rows: np.ndarray, network: Network, parameters: np.ndarray, work: Workspace,
    gradient: np.ndarray,
) -> None:  # fmt: skip
    """Carry the output errors down the layers, adding to the gradient."""
    widths, count = network.widths, len(rows)
    for layer in range(len(widths) - 1, 0, -1):
        errors = _reshaped(_units(work.errors, widths, layer, count), widths[layer], count)
        slopes = _matrix(gradient, widths, layer)
        for unit in range(len(errors)):
            total = errors.dtype.type(0)
            for i in range(count):
                total += errors[unit, i]
            slopes[unit, 0] += total
        if layer == 1 and len(table.row_starts):
            _sparse_backward(table, rows, work, errors)
        else:
            below, by_sample = _layer_input(work, widths, layer, count)
            gemm(1.0, errors, False, below, not by_sample, 1.0, slopes[:, 1:])
        if layer > 1:
            flat = _units(work.errors, widths, layer - 1, count)
            matrix = _matrix(parameters, widths, layer)[:, 1:]
            gemm(1.0, matrix, True, errors, False, 0.0, _reshaped(flat, widths[layer - 1], count))
            outputs = _units(work.signals, widths, layer - 1, count)
            multiply_by_slope(network.activation, outputs, flat)


@inline
def _load_targets(targets: np.ndarray, rows: np.ndarray, scaling: Scaling, out: np.ndarray) -> None:
    if targets.shape[1] == len(out):
        for unit in range(len(out)):
            shift, gain = scaling.shift[unit], scaling.gain[unit]
            for i in range(len(rows)):
                out[unit, i] = (targets[np.uint64(rows[i]), unit] - shift) * gain
    else:
        for unit in range(len(out)):
            for i in range(len(rows)):
                out[unit, i] = 0
        for i in range(len(rows)):
            out[int(targets[rows[i], 0]), i] = 1


@subroutine
def backpropagate(
    block: Block, rows: np.ndarray, share: float, loss: Loss, parameters: np.ndarray,
    work: Workspace, gradient: np.ndarray,
) -> float:  # fmt: skip
    """The loss of the rows, each weighted by `share` times its weight; fills in its gradient."""
    network, scaling = loss.network, loss.features
    table, widths, total = block.table, network.widths, 0.0
    for i in range(len(gradient)):
        gradient[i] = 0
    if len(table.row_starts):
        _fold_scaling(_first_matrix(parameters, widths), scaling, work.by_feature)
        work.gradient_by_feature.fill(0)
    for start in range(0, len(rows), len(work.weights)):
        group = rows[start : start + len(work.weights)]
        scores = _forward(table, group, scaling, network, parameters, work)
        flat = _units(work.errors, widths, len(widths) - 1, len(group))
        errors = _reshaped(flat, len(scores), len(group))
        _load_targets(block.targets, group, loss.targets, errors)
        for i in range(len(group)):
            work.weights[i] = share * block.weights[np.uint64(group[i])]
        total += loss_and_errors(network.output, scores, errors, work.weights, work.scratch)
        _backward(table, group, network, parameters, work, gradient)
    if len(table.row_starts):
        _unfold_scaling(work.gradient_by_feature, scaling, _first_matrix(gradient, widths))
    return total


@kernel
def loss_and_gradient(
    block: Block, share: float, loss: Loss, parameters: np.ndarray
) -> tuple[float, np.ndarray]:
    """A block's part of the loss and of its gradient, in the parameters' precision."""
    work = make_workspace(block.table, loss.network, parameters)
    gradient, rows = np.empty_like(parameters), np.arange(len(block.weights))
    return backpropagate(block, rows, share, loss, parameters, work, gradient), gradient


@kernel
def respond(
    table: Table, scaling: Scaling, network: Network, parameters: np.ndarray, out: np.ndarray
) -> None:
    """Write the network's outputs for the table's rows into `out`."""
    work, rows = make_workspace(table, network, parameters), np.arange(len(out))
    widths = network.widths
    if len(table.row_starts):
        _fold_scaling(_first_matrix(parameters, widths), scaling, work.by_feature)
    for start in range(0, len(out), len(work.weights)):
        group = rows[start : start + len(work.weights)]
        scores = _forward(table, group, scaling, network, parameters, work)
        if network.output == SOFTMAX:
            subtract_largest(scores, work.scratch)
            softmax(scores, work.scratch)
        else:
            activate(network.output, _units(work.signals, widths, len(widths) - 1, len(group)))
        for unit in range(len(scores)):
            for i in range(len(group)):
                out[np.uint64(start + i), unit] = scores[unit, i]
