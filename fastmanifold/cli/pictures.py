"""Picture files. Importing this needs the plot extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fastmanifold.cli.session import label_values
from fastmanifold.cli.tables.reading import Table
from fastmanifold.storage.atomic import replacing

_DOTS_PER_INCH = 150
# A column with more distinct words than this names rows, not groups.
_MOST_GROUPS = 20


@contextmanager
def picture(path: Path, size: tuple[float, float]) -> Iterator[Figure]:
    """Yield a figure that is written to `path` when the block finishes."""
    figure = Figure(size, _DOTS_PER_INCH, layout="constrained")
    kind = path.suffix.lower().removeprefix(".")
    if kind not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"Cannot tell what to draw in {path}. End its name in .png, .svg or .pdf.")
    with replacing(path) as file:
        yield figure
        figure.savefig(file, format=kind)


def colouring(table: Table) -> dict[str, Any]:
    """Arguments for `plot.embedding`: the user's label, or else a kept column of a few groups."""
    for name in table.labels or table.kept:
        values = label_values(table.kept[name])
        if table.labels or len(np.unique(values)) <= min(_MOST_GROUPS, len(values) // 2):
            return {"color": values, "color_title": name}
    return {}
