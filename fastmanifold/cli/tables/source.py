"""What every file format offers the commands: columns, and batches of their rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

FILL_IN = "Fill it in, remove the row, or keep the column out of the features with --label."
# A batch holds about this many cells.
BATCH_CELLS = 2**21


@dataclass(frozen=True)
class ReadOptions:
    """What the user has said about a file, where looking at it would leave a doubt."""

    labels: Sequence[str] = ()
    features: Sequence[str] = ()
    header: bool | None = None
    separator: str | None = None
    decimal_comma: bool = False
    encoding: str = "utf-8"
    array: str | None = None


class Batch(NamedTuple):
    """The features of some rows, and each kept column as a NumPy or Arrow array."""

    values: Any
    kept: list[Any]


class Source(ABC):
    """An open table. Columns are known by position, and by `names` if the file has any."""

    n_columns: int
    names: list[str] | None = None

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.options = path, options
        self.notes: list[str] = []

    @abstractmethod
    def batches(
        self, features: Sequence[int], kept: Sequence[int], wordy: Sequence[int] = ()
    ) -> Iterator[Batch]:
        """All rows in order. A number in one of the `wordy` columns is an error."""

    @abstractmethod
    def whole(
        self, features: Sequence[int], kept: Sequence[int], wordy: Sequence[int] = ()
    ) -> Batch:
        """All rows as one batch."""

    def identifiers(self) -> list[int]:
        """The columns that the file itself marks as naming its rows."""
        return [0] if self.names and self.names[0] == "" else []

    def text_columns(self) -> list[int]:
        """The columns that show no sign of holding numbers."""
        return []

    def unused_columns(self) -> list[int]:
        """The columns with neither a name nor, in the first rows, any content."""
        return []

    def find(self, column: str) -> int:
        """The position of a column that the user gave by name or, failing that, by position."""
        if self.names and column in self.names:
            return self.names.index(column)
        if column.removeprefix("-").isdecimal() and -self.n_columns <= int(column) < self.n_columns:
            return int(column) % self.n_columns
        named = f"one of {listing(self.names)}, or " if self.names else ""
        raise ValueError(
            f"{self.path} has no column {column!r}. Give {named}a position from 0 to "
            f"{self.n_columns - 1}."
        )

    def title(self, column: int) -> str:
        """A column as messages show it, which is also how options take it."""
        return repr(self.names[column]) if self.names and self.names[column] else str(column)

    def heading(self, column: int) -> str:
        """A kept column's name in the output."""
        return self.names[column] if self.names else f"column{column}"

    def check_finite(self, values: Any, features: Sequence[int], first_row: int) -> None:
        """Refuse NaN and infinity in a batch's features."""
        if values.dtype.kind != "f" or values.size == 0:
            return
        if np.isfinite([values.min(), values.max()]).all():
            return
        cells = sparse.coo_array(values if sparse.issparse(values) else ~np.isfinite(values))
        at = np.argmin(np.isfinite(cells.data))
        row, place = int(cells.row[at]), int(cells.col[at])
        problem = f"the value is {values[row, place]}. {FILL_IN}"
        raise self.cell_error(first_row + row, features[place], problem)

    def cell_error(self, row: int, column: int, problem: str) -> ValueError:
        """An error about one cell; `row` counts from 0, and the message from 1."""
        title = self.title(column)
        where = f"{title} (counting from 0)" if title.isdecimal() else title
        return ValueError(f"{self.path}, data row {row + 1}, column {where}: {problem}")


def distinct_names(names: Sequence[str]) -> list[str]:
    """The names, with ".1", ".2" and so on added to those that repeat an earlier one."""
    result: dict[str, None] = {}
    taken = set(names)
    for name in names:
        unique, copy = name, 0
        while unique in result or (copy and unique in taken):
            copy += 1
            unique = f"{name}.{copy}"
        result[unique] = None
    return list(result)


def listing(items: Sequence[Any], most: int = 8) -> str:
    """The first few items, for a message."""
    shown = ", ".join(map(repr, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
