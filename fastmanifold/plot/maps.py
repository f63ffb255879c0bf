"""Pictures of a fitted model over a plane."""

from typing import Any

import numpy as np

from fastmanifold.plot.canvas import axes_or_new
from fastmanifold.plot.colors import color_rows
from fastmanifold.plot.points import coordinates_of, draw_points
from fastmanifold.validation import check_in_memory, check_integer

_MARGIN = 0.05


def distance_map(som: Any, *, ax: Any = None, cmap: Any = "bone_r") -> Any:
    """Draw a fitted self-organising map's `distance_map_`: dark ridges part its clusters."""
    if not hasattr(som, "distance_map_"):
        raise ValueError(f"This {type(som).__name__} has no distance_map_. Pass a fitted SOM.")
    distances = np.asarray(som.distance_map_)
    if distances.ndim > 2:
        raise ValueError(f"The grid has {distances.ndim} dimensions; only 1 or 2 can be drawn.")
    ax = axes_or_new(ax)
    # Transposed, so that the map lies under `embedding(som)` on the same axes.
    image = ax.imshow(np.atleast_2d(distances.T), origin="lower", cmap=cmap)
    ax.figure.colorbar(image, ax=ax, shrink=0.8, label="mean distance to adjacent nodes")
    ax.locator_params(integer=True)
    return ax


def decision_boundary(
    classifier: Any, X: Any, y: Any = None, *, resolution: int = 300, ax: Any = None
) -> Any:
    """Draw where a fitted classifier or `KMeans` puts each class, under the rows of X.

    Parameters
    ----------
    classifier : an estimator with `predict`, fitted on two features
    X : array-like of shape (n_samples, 2)
    y : array-like of shape (n_samples,), optional
        The true classes, which colour the dots. By default the predicted ones do.
    resolution : int
        Predictions along each side.
    ax : Axes, optional
    """
    points, steps = coordinates_of(X), check_integer("resolution", resolution, 2)
    if points.shape[1] != 2:
        raise ValueError(
            f"X has {points.shape[1]} columns, and a boundary is drawn over 2. Fit the classifier "
            "on a 2-D embedding, and pass that."
        )
    margin = _MARGIN * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
    xs, ys = np.meshgrid(*np.linspace(low, high, steps).T)
    grid, names = np.column_stack([xs.ravel(), ys.ravel()]), getattr(X, "columns", None)
    if names is not None:  # a model fitted on named columns expects them
        grid = type(X)(dict(zip(names, grid.T, strict=True)))
    predicted = np.asarray(classifier.predict(grid))
    classes = np.asarray(classifier.predict(X) if y is None else check_in_memory("y", y))
    if classes.shape != (len(points),) or predicted.ndim != 1:
        raise ValueError("A boundary needs one class for each row, both in y and from predict.")
    coloring = color_rows(np.concatenate([predicted, classes]), steps**2 + len(points), None, True)
    ax = axes_or_new(ax)
    regions = coloring.rgb[: steps**2].reshape(steps, steps, 3)
    extent = (low[0], high[0], low[1], high[1])
    ax.imshow(0.75 + 0.25 * regions, origin="lower", extent=extent, zorder=-1)
    for label in np.unique(predicted):
        inside = (predicted == label).reshape(steps, steps)
        ax.contour(xs, ys, inside, [0.5], colors="dimgray", linewidths=0.8)
    draw_points(ax, points, coloring.rgb[steps**2 :])
    coloring.add_key(ax, None)
    ax.set(xlim=extent[:2], ylim=extent[2:], aspect="auto")
    for name_axis, name in zip(
        (ax.set_xlabel, ax.set_ylabel),
        ("feature 1", "feature 2") if names is None else names,
        strict=True,
    ):
        name_axis(str(name), parse_math=False)
    return ax
