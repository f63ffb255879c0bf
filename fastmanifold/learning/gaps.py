"""Shorten the empty stretches that far outliers and far-apart clusters leave in a column.

A network resolves about a thousandth of its input's range. When that range is nearly all empty,
the part that holds the data shrinks to a point.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

# The extent of the data is measured on this many rows, leaving out this many of its widest gaps.
_SAMPLE_ROWS, _WIDEST_GAPS = 2000, 20
# A gap of more extents than this is shortened: a margin is left at each end, and a short middle.
_LONGEST_GAP, _MARGIN, _MIDDLE = 4.0, 0.5, 0.25


class Gaps(NamedTuple):
    """For each column with gaps: their ends in order, and the length removed before each end."""

    columns: list[int]
    ends: list[np.ndarray]
    removed: list[np.ndarray]

    def close(self, table: Any) -> Any:
        """The table with shorter gaps; distances within a cluster stay as they are."""
        return self._shifted(table, self.ends, -1)

    def reopen(self, table: Any) -> Any:
        """The inverse of `close`."""
        ends = [end - removed for end, removed in zip(self.ends, self.removed, strict=True)]
        return self._shifted(table, ends, 1)

    def _shifted(self, table: Any, ends: list[np.ndarray], sign: int) -> Any:
        if not self.columns:
            return table
        table = table.toarray() if sparse.issparse(table) else table.astype(np.float64)
        for column, end, removed in zip(self.columns, ends, self.removed, strict=True):
            table[:, column] += sign * np.interp(table[:, column], end, removed)
        return table


def find_gaps(table: Any) -> Gaps:
    """The gaps that are far longer than the data's extent along any column; none if sparse."""
    gaps = Gaps([], [], [])
    if sparse.issparse(table):
        return gaps
    sample = np.sort(table[:: 1 + len(table) // _SAMPLE_ROWS].astype(np.float64), axis=0)
    n_left_out = min(_WIDEST_GAPS, 1 + len(sample) // _WIDEST_GAPS)
    extent = np.sort(np.diff(sample, axis=0), axis=0)[:-n_left_out].sum(axis=0).max()
    ranges = table.max(axis=0).astype(np.float64) - table.min(axis=0)
    for column in np.flatnonzero(ranges > (_LONGEST_GAP * extent or np.inf)).tolist():
        values = np.sort(table[:, column]).astype(np.float64)
        before = np.flatnonzero(np.diff(values) > _LONGEST_GAP * extent)
        if len(before):
            starts, stops = values[before] + _MARGIN * extent, values[before + 1] - _MARGIN * extent
            removed = np.cumsum(np.r_[0, stops - starts - _MIDDLE * extent])
            gaps.columns.append(column)
            gaps.ends.append(np.column_stack([starts, stops]).ravel())
            gaps.removed.append(np.repeat(removed, 2)[1:-1])
    return gaps
