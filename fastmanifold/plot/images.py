"""Rows that are images: laid over their embedding, or along a line through it."""

import math
from typing import Any

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.offsetbox import AnnotationBbox, OffsetImage

from fastmanifold.plot.canvas import axes_or_new
from fastmanifold.plot.points import coordinates_of, embedding
from fastmanifold.validation import check_in_memory, check_integer

# A thumbnail's share of its cell of the grid.
_FILL = 0.8


def thumbnails(
    Y: Any,
    images: Any,
    color: Any = None,
    *,
    shape: tuple[int, ...] | None = None,
    n_across: int = 12,
    ax: Any = None,
    cmap: Any = "gray",
) -> Any:
    """Draw an embedding with some of its rows as images, spread so that none covers another.

    Parameters
    ----------
    Y : array-like of shape (n_samples, n_components), or a fitted embedder
    images : array-like of shape (n_samples, height, width[, 3 or 4]) or (n_samples, n_pixels)
    color : array-like of shape (n_samples,), optional
        For the dots; see `embedding`.
    shape : tuple, optional
        The shape of an image that is given as a flat row. By default it is square.
    n_across : int
        About how many images fit along the longer side.
    ax : Axes, optional
    cmap : str or Colormap
        For images without colour channels.
    """
    points, images = coordinates_of(Y)[:, :2], np.asarray(check_in_memory("images", images))
    if len(images) != len(points) or points.shape[1] < 2:
        raise ValueError(
            f"Y has shape {points.shape} and there are {len(images):,} images. Pass an embedding "
            "of at least 2 dimensions, and one image for each of its rows."
        )
    ax = embedding(points, color, ax=axes_or_new(ax))
    ax.figure.draw_without_rendering()  # settles where the points fall on the page
    on_page = ax.transData.transform(points)
    cell = np.ptp(on_page, axis=0).max() / check_integer("n_across", n_across) or 50.0
    chosen = _spread_out(on_page / cell)
    for row, image in zip(chosen, _as_images(images[chosen], shape), strict=True):
        zoom = _FILL * cell / max(image.shape[:2]) * 72 / ax.figure.dpi
        picture = OffsetImage(image, zoom=zoom, cmap=cmap, norm=Normalize(0, 1))
        box = AnnotationBbox(picture, tuple(points[row]), pad=0.05, bboxprops={"linewidth": 0.5})
        box.set_in_layout(False)
        ax.add_artist(box)
    return ax


def interpolation(
    model: Any,
    a: Any,
    b: Any,
    steps: int = 10,
    *,
    shape: tuple[int, ...] | None = None,
    ax: Any = None,
    cmap: Any = "gray",
) -> Any:
    """Draw a strip of the images along a straight line in a fitted embedder's embedding.

    `a`, `b` and `steps` are as in the embedder's `interpolate`; the rest as in `thumbnails`.
    """
    images = _as_images(model.interpolate(a, b, steps), shape)
    height, width = images.shape[1:3]
    ax, pitch = axes_or_new(ax, figsize=(10, 0.2 + 10 * height / (steps * width))), 1.05 * width
    for step, image in enumerate(images):
        extent = (step * pitch, step * pitch + width, 0, height)
        ax.imshow(image, cmap=cmap, vmin=0, vmax=1, extent=extent)
    ax.set(xlim=(0, (steps - 1) * pitch + width), ylim=(0, height))
    ax.set_axis_off()
    return ax


def _spread_out(points: np.ndarray) -> list[int]:
    """The point nearest the middle of each unit cell, unless it is too near one already taken."""
    cells = np.floor(points).astype(int)
    by_centrality = np.argsort(np.abs(points - cells - 0.5).max(axis=1))
    keys = (cells[:, 0] * (np.ptp(cells[:, 1]) + 1) + cells[:, 1])[by_centrality]
    chosen: list[int] = []
    for row in by_centrality[np.sort(np.unique(keys, return_index=True)[1])]:
        if (np.abs(points[chosen] - points[row]).max(axis=1) > _FILL).all():
            chosen.append(row)
    return chosen


def _as_images(rows: np.ndarray, shape: tuple[int, ...] | None) -> np.ndarray:
    """Rows as images, on one scale from 0 to 1."""
    n_values = rows[0].size
    shape = shape or (rows.shape[1:] if rows.ndim > 2 else (math.isqrt(n_values),) * 2)
    if (
        math.prod(shape) != n_values
        or len(shape) < 2
        or tuple(shape[2:]) not in ((), (1,), (3,), (4,))
    ):
        raise ValueError(
            f"A row of {n_values:,} values is not an image of shape {shape}. Pass shape=(height, "
            "width) or shape=(height, width, 3)."
        )
    images = rows.reshape(-1, *shape).astype(np.float64)
    return (images - images.min()) / (np.ptp(images) or 1)
