"""Activations and losses, in arithmetic that the compiler can vectorise.

A call to the C library's exp or log keeps a loop scalar, so both are short series here. Matrices
hold one unit per row and one sample per column.
"""

import math

import numpy as np

from fastmanifold.runtime.jit import inline, subroutine

IDENTITY, SIGMOID, TANH, RELU, SOFTMAX = range(5)

_LN2 = math.log(2)
# Highest power first, and enough terms for float64 on the reduced ranges.
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ATANH_SERIES = tuple(1 / power for power in range(19, 0, -2))
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
# Past this argument exp leaves the normal numbers.
_EXP_LIMIT = 700.0


@inline
def _series(terms: tuple[float, ...], x: float) -> float:
    value = 0.0
    for term in terms:
        value = value * x + term
    return value


@inline
def exp(x: float) -> float:
    """eˣ, saturating at e^±700."""
    x = -_EXP_LIMIT if x < -_EXP_LIMIT else _EXP_LIMIT if x > _EXP_LIMIT else x
    doublings = np.rint(x * (1 / _LN2))
    bits = np.int64((np.int32(doublings) + _EXPONENT_BIAS) << _MANTISSA_BITS)
    return _series(_EXP_SERIES, x - doublings * _LN2) * bits.view(np.float64)


@inline
def log1p(x: float) -> float:
    """ln(1 + x) for x ≥ 0."""
    bits = np.float64(1.0 + x).view(np.int64)
    doublings = (bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    reduced = np.int64(bits - (doublings << _MANTISSA_BITS)).view(np.float64)
    excess = x if doublings == 0 else reduced - 1.0
    ratio = excess / (2.0 + excess)
    return np.int32(doublings) * _LN2 + 2.0 * ratio * _series(_ATANH_SERIES, ratio * ratio)


@subroutine
def activate(kind: int, values: np.ndarray) -> None:
    """Apply an element-wise activation to a flat array, in place."""
    if kind == RELU:
        zero = values.dtype.type(0)
        for i in range(len(values)):
            values[i] = zero if values[i] < zero else values[i]
    elif kind != IDENTITY:
        # tanh(x) = 2σ(2x) − 1
        stretch = 2.0 if kind == TANH else 1.0
        for i in range(len(values)):
            values[i] = stretch / (1.0 + exp(-stretch * values[i])) - (stretch - 1.0)


@subroutine
def multiply_by_slope(kind: int, outputs: np.ndarray, errors: np.ndarray) -> None:
    """Multiply flat errors by the activation's derivative, found from its outputs."""
    zero, one = outputs.dtype.type(0), outputs.dtype.type(1)
    if kind == RELU:
        for i in range(len(errors)):
            errors[i] *= one if outputs[i] > zero else zero
    elif kind != IDENTITY:
        floor = -one if kind == TANH else zero
        for i in range(len(errors)):
            errors[i] *= (outputs[i] - floor) * (one - outputs[i])


@subroutine
def subtract_largest(scores: np.ndarray, largest: np.ndarray) -> None:
    """Shift each sample's scores so that the largest is zero; `largest` is scratch."""
    units, count = scores.shape
    for i in range(count):
        largest[i] = -np.inf
    for unit in range(units):
        for i in range(count):
            largest[i] = scores[unit, i] if scores[unit, i] > largest[i] else largest[i]
    for unit in range(units):
        for i in range(count):
            scores[unit, i] -= largest[i]


@subroutine
def softmax(scores: np.ndarray, totals: np.ndarray) -> None:
    """Turn scores whose largest is zero into probabilities; leave their divisors in `totals`."""
    units, count = scores.shape
    for i in range(count):
        totals[i] = 0.0
    for unit in range(units):
        for i in range(count):
            power = exp(np.float64(scores[unit, i]))
            scores[unit, i] = power
            totals[i] += power
    for unit in range(units):
        for i in range(count):
            scores[unit, i] /= totals[i]


@subroutine
def loss_and_errors(
    output: int, scores: np.ndarray, errors: np.ndarray, weights: np.ndarray, scratch: np.ndarray
) -> float:
    """The weighted loss that matches the output: half squared error or a cross-entropy.

    `errors` enters holding the targets and leaves holding weight · (prediction − target), which
    is the derivative of all three losses by the scores. The scores are overwritten.
    """
    units, count = scores.shape
    loss = 0.0
    if output == IDENTITY:
        for unit in range(units):
            for i in range(count):
                miss = np.float64(scores[unit, i]) - errors[unit, i]
                loss += 0.5 * weights[i] * miss * miss
    elif output == SIGMOID:
        for unit in range(units):
            for i in range(count):
                score = np.float64(scores[unit, i])
                tail = exp(-abs(score))
                side = 1.0 if score > 0 else 0.0
                loss += weights[i] * (log1p(tail) + score * (side - errors[unit, i]))
                scores[unit, i] = (1.0 if score > 0 else tail) / (1.0 + tail)
    else:
        subtract_largest(scores, scratch)
        for unit in range(units):
            for i in range(count):
                loss -= weights[i] * errors[unit, i] * scores[unit, i]
        softmax(scores, scratch)
        for i in range(count):
            loss += weights[i] * log1p(scratch[i] - 1.0)
    for unit in range(units):
        for i in range(count):
            errors[unit, i] = weights[i] * (scores[unit, i] - errors[unit, i])
    return loss
