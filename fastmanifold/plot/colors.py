"""Colours for labels and for values, and the key that explains them."""

import re
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb
from matplotlib.lines import Line2D

from fastmanifold.validation import check_in_memory

# Whole numbers are labels up to this many distinct ones, and a legend lists no more.
_MOST_LABELS = 20
_LONGEST_LABEL = 30
_UNKNOWN = to_rgb("lightgray")


class Coloring(NamedTuple):
    """Each row's colour, with either the colour of each label or the scale of the values."""

    rgb: np.ndarray
    labels: dict[str, Any] | None = None
    scale: ScalarMappable | None = None

    def add_key(self, ax: Any, title: str | None) -> None:
        """Add a legend or a colour bar. Users' text is never read as mathematics."""
        if self.scale is not None:
            bar = ax.figure.colorbar(self.scale, ax=ax, shrink=0.8)
            bar.set_label(title or "", parse_math=False)
        elif self.labels:
            shown = list(self.labels.items())[:_MOST_LABELS]
            names = [
                name if len(name) <= _LONGEST_LABEL else f"{name[:_LONGEST_LABEL]}…"
                for name, _ in shown
            ]
            marks = [Line2D([], [], color=color, marker="o", linestyle="") for _, color in shown]
            if len(self.labels) > len(shown):
                names.append(f"and {len(self.labels) - len(shown):,} more")
                marks.append(Line2D([], [], linestyle=""))
            place = {"loc": "upper left", "bbox_to_anchor": (1.1 if ax.name == "3d" else 1, 1)}
            legend = ax.legend(marks, names, title=title, frameon=False, fontsize="small", **place)
            for text in (*legend.get_texts(), legend.get_title()):
                text.set_parse_math(False)


def color_rows(color: Any, n_rows: int, cmap: Any, categorical: bool | None) -> Coloring:
    """Colour rows by label or by value; NaN is grey."""
    if color is None:
        return Coloring(np.tile(to_rgb("tab:blue"), (n_rows, 1)))
    is_score = hasattr(color, "per_point")
    values = np.asarray(color.per_point if is_score else check_in_memory("color", color))
    if values.shape != (n_rows,):
        raise ValueError(
            f"color has shape {values.shape}. Pass one label or value for each of {n_rows:,} rows."
        )
    is_numeric = values.dtype.kind in "fiu"
    if categorical is None:
        categorical = not is_score and (not is_numeric or _are_few_whole_numbers(values))
    if categorical:
        distinct, codes = np.unique(
            values if is_numeric else values.astype(str), return_inverse=True
        )
        names = [
            str(label).removesuffix(".0") if is_numeric else label for label in distinct.tolist()
        ]
        order = sorted(range(len(names)), key=lambda i: i if is_numeric else _natural(names[i]))
        colors = np.empty((len(names), 3))
        colors[order] = palette(len(names), cmap)
        return Coloring(colors[codes], {names[i] or "(empty)": colors[i] for i in order})
    values = values.astype(np.float64)
    is_known = np.isfinite(values)
    ends = (values[is_known].min(), values[is_known].max()) if is_known.any() else (0, 1)
    scale = ScalarMappable(Normalize(*ends), cmap or "viridis")
    return Coloring(
        np.where(is_known[:, None], scale.to_rgba(values)[:, :3], _UNKNOWN), scale=scale
    )


def palette(count: int, cmap: Any = None) -> np.ndarray:
    """Distinct colours, as (count, 3)."""
    if cmap is None and count <= _MOST_LABELS:
        dark_and_light = colormaps["tab20"](np.arange(20))
        return np.vstack([dark_and_light[::2], dark_and_light[1::2]])[:count, :3]
    return colormaps.get_cmap(cmap or "turbo")(np.linspace(0, 1, count))[:, :3]


def _are_few_whole_numbers(values: np.ndarray) -> bool:
    return bool((values == np.floor(values)).all()) and len(np.unique(values)) <= _MOST_LABELS


def _natural(name: str) -> list[Any]:
    """A key that puts "stage 2" before "stage 10"."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))]
