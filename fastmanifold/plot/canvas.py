"""The axes to draw on."""

from typing import Any

# pyplot chooses a backend, which callers with their own axes never need.
lazy from matplotlib import pyplot


def axes_or_new(ax: Any, **options: Any) -> Any:
    """The caller's axes, or new ones in a new figure."""
    if ax is not None:
        return ax
    size = options.pop("figsize", None)
    return pyplot.figure(figsize=size, layout="constrained").add_subplot(**options)
