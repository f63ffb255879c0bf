"""The regular grids of nodes that the self-organising and generative maps bend into the data."""

from typing import Any

import numpy as np

from fastmanifold.embedding.frame import Frame
from fastmanifold.linalg.principal_axes import principal_axes
from fastmanifold.runtime import memory
from fastmanifold.validation import check_integer


def grid_shape(name: str, size: Any, n_components: int, minimum: int) -> tuple[int, ...]:
    """Nodes along each axis, from a parameter that is one count or a count per axis."""
    check_integer("n_components", n_components)
    sizes = tuple(size) if isinstance(size, tuple | list | np.ndarray) else (size,) * n_components
    if len(sizes) != n_components:
        raise ValueError(
            f"{name}={size!r} has {len(sizes)} axes, but n_components={n_components}. "
            "Make them agree."
        )
    return tuple(check_integer(name, count, minimum) for count in sizes)


def require_room(shape: tuple[int, ...], values_per_node: float) -> None:
    """Refuse a grid whose arrays cannot fit."""
    n_nodes = np.prod(shape, dtype=float)
    remedy = "Lower grid_size or n_components."
    memory.require(8 * n_nodes * values_per_node, f"A grid of {n_nodes:,.0f} nodes", remedy)


def unit_grid(shape: tuple[int, ...]) -> np.ndarray:
    """One row per node, last axis fastest, from -1 to 1 along each axis."""
    steps = np.indices(shape).reshape(len(shape), -1).T
    return (2 * steps - (np.array(shape) - 1)) / np.maximum(np.array(shape) - 1, 1)


def on_principal_plane(
    table: Any, frame: Frame, shape: tuple[int, ...]
) -> tuple[np.ndarray, float]:
    """The nodes in the frame, with the data's spread along its leading axes; and the next variance.

    The grid's longest side lies along the first axis.
    """
    _, axes, variances, _ = principal_axes(table, len(shape) + 1)
    variances, used = variances / frame.unit**2, min(len(shape), len(axes))
    nodes = unit_grid(shape)[:, np.argsort(np.negative(shape), kind="stable")[:used]]
    nodes /= np.where(nodes.any(axis=0), nodes.std(axis=0), 1)
    return nodes * np.sqrt(variances[:used]) @ axes[:used], float(variances[used:].sum())
