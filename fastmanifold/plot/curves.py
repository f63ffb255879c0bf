"""The curves by which a dimension, a neighbour count or a training run is judged."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from fastmanifold.plot.canvas import axes_or_new

# A loss that falls by more than this factor is drawn on a logarithmic scale.
_WIDE_RANGE = 30


def residual_variance_curve(dimension: Any, *, ax: Any = None) -> Any:
    """Draw the result of `intrinsic_dimension(X, "elbow")`, or any values for 1, 2, ... axes."""
    curve = getattr(dimension, "curve", dimension)
    if np.ndim(curve) != 1:
        raise ValueError("There is no curve to draw. Pass intrinsic_dimension(X, 'elbow').")
    ax = _counted_axes(ax, "dimensions", "residual variance")
    ax.plot(np.arange(1, len(curve) + 1), curve, marker="o")
    if hasattr(dimension, "curve"):
        _mark(ax, dimension, f"elbow at {dimension:.0f}")
    ax.set_ylim(bottom=-0.03 * np.max(curve))
    return ax


def neighbor_curve(choice: Any, *, ax: Any = None) -> Any:
    """Draw the result of `select_n_neighbors`. Crosses mark graphs in several components."""
    ax = _counted_axes(ax, "neighbours", "score")
    ax.plot(choice.candidates, choice.scores, marker="o")
    if (is_split := choice.n_connected_components > 1).any():
        style = {"color": "black", "markersize": 10, "label": "several components"}
        ax.plot(choice.candidates[is_split], choice.scores[is_split], "x", **style)
    _mark(ax, choice.n_neighbors, f"best at {choice.n_neighbors}")
    return ax


def loss_curve(model: Any, *, label: str | None = None, ax: Any = None) -> Any:
    """Draw a fitted model's `loss_curve_`. Call it again on the same axes to compare runs."""
    if not hasattr(model, "loss_curve_"):
        raise ValueError(f"This {type(model).__name__} has no loss_curve_. Is it fitted?")
    losses = np.asarray(model.loss_curve_)
    ax = _counted_axes(ax, "step", "loss")
    ax.plot(np.arange(1, len(losses) + 1), losses, "o" if len(losses) == 1 else "-", label=label)
    if 0 < _WIDE_RANGE * losses.min() < losses.max():
        ax.set_yscale("log")
    if label:
        ax.legend(frameon=False)
    return ax


def _counted_axes(ax: Any, counted: str, measured: str) -> Any:
    ax = axes_or_new(ax)
    ax.set(xlabel=counted, ylabel=measured)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    return ax


def _mark(ax: Any, position: float, label: str) -> None:
    ax.axvline(position, color="tab:red", linestyle="--", label=label)
    ax.legend(frameon=False)
