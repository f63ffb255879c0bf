"""Pictures on Matplotlib axes, from the plot extra.

Every function draws on `ax`, or on new axes, and returns the axes.
"""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "fastmanifold.plot needs matplotlib, from the plot extra: pip install 'fastmanifold[plot]'",
        name="matplotlib",
    ) from error

from fastmanifold.plot.curves import loss_curve, neighbor_curve, residual_variance_curve
from fastmanifold.plot.images import interpolation, thumbnails
from fastmanifold.plot.maps import decision_boundary, distance_map
from fastmanifold.plot.points import embedding

__all__ = [
    "decision_boundary",
    "distance_map",
    "embedding",
    "interpolation",
    "loss_curve",
    "neighbor_curve",
    "residual_variance_curve",
    "thumbnails",
]
