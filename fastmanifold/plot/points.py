"""An embedding as dots or, where dots would hide each other, as pixels."""

from typing import Any

import numpy as np

from fastmanifold.plot.canvas import axes_or_new
from fastmanifold.plot.colors import color_rows
from fastmanifold.validation import as_table, check_in_memory

# Beyond this many rows, dots are slow to draw and cover one another.
_MOST_DOTS = 50_000
_MOST_PIXELS = 600
# The opacity of a pixel that holds a single row.
_FAINTEST = 0.35
# Axes that differ more than this in length are stretched to fill the frame.
_MOST_ELONGATION = 10


def embedding(
    Y: Any,
    color: Any = None,
    *,
    ax: Any = None,
    cmap: Any = None,
    categorical: bool | None = None,
    color_title: str | None = None,
    legend: bool = True,
    size: float | None = None,
) -> Any:
    """Draw an embedding in two or three dimensions.

    Above 50,000 rows a flat picture is made of pixels, each with the mean colour of its rows and
    darker where they are many, and a 3-D picture shows a random 50,000.

    Parameters
    ----------
    Y : array-like of shape (n_samples, n_components), or a fitted embedder
        Three columns are drawn in 3-D unless `ax` is flat; of more, the first are drawn. One
        column is drawn against the row number.
    color : array-like of shape (n_samples,), or a score, optional
        Labels, values, or the result of a function such as `trustworthiness`.
    ax : Axes, optional
    cmap : str or Colormap, optional
    categorical : bool, optional
        Whether `color` holds labels. By default text does, and so do up to 20 whole numbers.
    color_title : str, optional
    legend : bool
        Whether to add a legend or colour bar.
    size : float, optional
        The area of a dot, in points squared. Giving it always draws dots.

    Examples
    --------
    >>> from fastmanifold import datasets
    >>> X, truth = datasets.make_swiss_roll(500)
    >>> embedding(X, truth[:, 0]).name
    '3d'
    """
    points = coordinates_of(Y)
    coloring = color_rows(color, len(points), cmap, categorical)
    ax = axes_or_new(ax, projection="3d" if points.shape[1] == 3 else None)
    n_axes = 3 if ax.name == "3d" else 2
    names = [f"component {axis + 1}" for axis in range(n_axes)]
    if points.shape[1] == 1:
        points, names[1] = np.column_stack([points, np.arange(len(points))]), "row"
    points = np.pad(points[:, :n_axes], ((0, 0), (0, max(0, n_axes - points.shape[1]))))
    draw_points(ax, points, coloring.rgb, size)
    is_to_scale = names[1] != "row" and _fits_to_scale(points)
    ax.set(**dict(zip(("xlabel", "ylabel", "zlabel"), names, strict=False)))
    ax.set_aspect("equal" if is_to_scale else "auto")
    ax.locator_params(nbins=5)
    if legend:
        coloring.add_key(ax, color_title)
    return ax


def draw_points(ax: Any, points: np.ndarray, rgb: np.ndarray, size: float | None = None) -> None:
    """Draw rows with as many columns as the axes have dimensions, each in its colour."""
    if points.shape[1] == 2 and len(points) > _MOST_DOTS and size is None:
        _draw_pixels(ax, points, rgb)
    else:
        # In random order, so that no label covers the others by coming last.
        shown = np.random.default_rng(0).permutation(len(points))[: None if size else _MOST_DOTS]
        area = size or float(np.clip(25_000 / len(shown), 1, 25))
        style = {"linewidths": 0, "rasterized": len(shown) > 5000}
        ax.scatter(*points[shown].T, c=rgb[shown], s=area, **style)


def coordinates_of(Y: Any) -> np.ndarray:
    """The float64 coordinates in an array or a fitted embedder."""
    if hasattr(Y, "fit") and not hasattr(Y, "embedding_"):
        raise ValueError(f"This {type(Y).__name__} has no embedding to draw. Fit it first.")
    points = np.asarray(check_in_memory("Y", getattr(Y, "embedding_", Y)))
    points = points[:, None] if points.ndim == 1 else points
    return as_table(points, name="Y", accept_sparse=False).astype(np.float64, copy=False)


def _fits_to_scale(points: np.ndarray) -> bool:
    spans = np.ptp(points, axis=0)
    return 0 < spans.max() <= _MOST_ELONGATION * spans.min()


def _draw_pixels(ax: Any, points: np.ndarray, rgb: np.ndarray) -> None:
    low, spans = points.min(axis=0), np.ptp(points, axis=0)
    spans = np.where(spans > 0, spans, 1)
    shape = spans / spans.max() if _fits_to_scale(points) else np.ones(2)
    # About three rows to a pixel if they were spread evenly.
    longest = min(_MOST_PIXELS, max(250, np.sqrt(len(points) / 3 / shape.prod())))
    width, height = np.ceil(longest * shape).astype(int)
    x, y = (
        np.minimum((points - low) / spans * (width, height), (width - 1, height - 1)).astype(int).T
    )
    pixel = y * width + x
    counts = np.bincount(pixel, minlength=width * height)
    image = np.zeros((width * height, 4))
    for channel in range(3):
        image[:, channel] = np.bincount(pixel, rgb[:, channel], len(image)) / np.maximum(counts, 1)
    depth = np.log(counts[counts > 0])
    crowded = np.quantile(depth, 0.9) or 1
    image[counts > 0, 3] = _FAINTEST + (1 - _FAINTEST) * np.minimum(depth / crowded, 1)
    extent = (low[0], low[0] + spans[0], low[1], low[1] + spans[1])
    drawn = ax.imshow(image.reshape(height, width, 4).clip(0, 1), origin="lower", extent=extent)
    drawn.sticky_edges.x.clear()
    drawn.sticky_edges.y.clear()
    ax.autoscale()
