"""Tables of typed or text cells, as Arrow batches, and which of those cells are numbers."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmanifold.cli.tables.source import FILL_IN, Batch, Source

# These patterns mean the same to Python and to Arrow.
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
# A number in any dress: with separators, a currency sign, brackets, a bound or a short unit.
_DRESSED_NUMBER = (
    r"""^([-+−–(<>≤≥~='"$€£¥₹.,\s]|USD|EUR|GBP|CHF)*"""
    "\\d([\\d\\s\u00a0\u202f.,;'’]|[eEdD]?[-+]\\d|[eE]\\d)*\\D{0,6}$"
)
_DATE = r"^(\d{4}-\d\d(-\d\d)?|\d\d?[.-]\d\d?[.-]\d{4})$"
_MISSING = r"(?i)^([-–—?.]*|na|n/a|n\.a\.|<na>|[+-]?(nan|inf|infinity)|null|none|#[a-z/0]+[!?]?)$"
# Columns are judged by this many rows, and the judgement is then checked on all.
HEAD_ROWS = 256


def is_number(cell: str) -> bool:
    """Whether a cell is a plain number."""
    return bool(re.match(_NUMBER, cell))


def looks_numeric(cell: str) -> bool:
    """Whether a cell is a number, or could be meant as one."""
    return bool(re.match(_DRESSED_NUMBER, cell)) and not re.match(_DATE, cell)


def is_missing(cell: str) -> bool:
    """Whether a cell is empty or one of the usual marks for an unknown value."""
    return bool(re.match(_MISSING, cell))


class CellSource(Source):
    """A subclass supplies the columns of each batch of data rows, in the file's own types."""

    @abstractmethod
    def _cells(self) -> Iterator[list[pa.Array]]:
        """All data rows in order."""

    @cached_property
    def _head(self) -> list[pa.Array]:
        for columns in self._cells():
            return [column[:HEAD_ROWS] for column in columns]
        raise self.empty_error()

    def empty_error(self) -> ValueError:
        return ValueError(f"{self.path} has no data rows.")

    def text_columns(self) -> list[int]:
        return [position for position, column in enumerate(self._head) if _is_wordy(column)]

    def batches(
        self, features: Sequence[int], kept: Sequence[int], wordy: Sequence[int] = ()
    ) -> Iterator[Batch]:
        first_row = 0
        for columns in self._cells():
            for position in wordy:
                self._check_wordy(columns[position], position, first_row)
            is_single = all(columns[position].type == pa.float32() for position in features)
            values = np.empty((len(features), len(columns[0])), "f4" if is_single else "f8")
            for numbers, position in zip(values, features, strict=True):
                numbers[:] = self._numbers(columns[position], position, first_row)
            self.check_finite(values.T, features, first_row)
            labels = [self._kept(columns, position, first_row) for position in kept]
            yield Batch(np.ascontiguousarray(values.T), labels)
            first_row += len(columns[0])
        if first_row == 0:
            raise self.empty_error()

    def whole(
        self, features: Sequence[int], kept: Sequence[int], wordy: Sequence[int] = ()
    ) -> Batch:
        values, columns = zip(*self.batches(features, kept, wordy), strict=True)
        return Batch(
            np.concatenate(values),
            [pa.chunked_array(parts) for parts in zip(*columns, strict=True)],
        )

    def _kept(self, columns: list[pa.Array], position: int, first_row: int) -> pa.Array:
        return columns[position]

    def _numbers(self, column: pa.Array, position: int, first_row: int) -> np.ndarray:
        if column.null_count:
            row = first_row + pc.index(column.is_null(), True).as_py()
            raise self.cell_error(row, position, f"the cell is empty. {FILL_IN}")
        if not _is_text(column):
            if not _is_numeric(column) and column.type != pa.bool_():
                problem = f"the column holds {column.type}, not numbers."
                raise self.cell_error(first_row, position, problem)
            return column.cast(pa.float64(), safe=False).to_numpy()
        if not self.options.decimal_comma:
            try:
                return column.cast(pa.float64()).to_numpy()
            except pa.ArrowInvalid:
                pass  # padded, or not a number: the slower way below tells which
        cells = pc.replace_substring(pc.utf8_trim_whitespace(column), "−", "-")
        if self.options.decimal_comma:  # a point could then be a thousands separator
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        if (row := pc.index(pc.match_substring_regex(cells, _NUMBER), False).as_py()) >= 0:
            problem = self._diagnose(column[row].as_py().strip())
            raise self.cell_error(first_row + row, position, problem)
        return pc.utf8_ltrim(cells, "+").cast(pa.float64()).to_numpy()

    def _diagnose(self, cell: str) -> str:
        if is_missing(cell):
            return f"{f'{cell!r} is not a number' if cell else 'the cell is empty'}. {FILL_IN}"
        if not self.options.decimal_comma and is_number(cell.replace(",", ".", 1)):
            return (
                f"the comma in {cell!r} could mark decimals or thousands. If decimals, pass "
                "--decimal-comma; if thousands, save the file without them."
            )
        if self.options.decimal_comma and "." in cell:
            return f"{cell!r} has a point, but --decimal-comma was given. Use one decimal mark."
        if re.fullmatch(r"-?\d{1,3}([.,'’]\d{3})+([.,]\d+)?", cell):
            return f"{cell!r} has a mark between its thousands. Save the file without them."
        parts = re.split(r"[;\s]+", cell)
        if len(parts) > 1 and all(map(looks_numeric, parts)):
            return (
                f"{cell[:60]!r} is not one number. If it holds several columns, give the character "
                "between them with --separator; otherwise save the numbers without separators."
            )
        return (
            f"{cell[:60]!r} is not a plain number, and the column is not plainly text. Correct "
            "the cell, or keep the column out of the features with --label."
        )

    def _check_wordy(self, column: pa.Array, position: int, first_row: int) -> None:
        if (row := _first_numeric(column)) >= 0:
            raise self.cell_error(
                first_row + row,
                position,
                f"{column[row].as_py()!r} looks like a number, but the column starts with "
                f"{self._head[position][0].as_py()!r} in data row 1. Correct the cells, or keep "
                "the column out of the features with --label.",
            )


def _is_text(column: pa.Array) -> bool:
    return column.type in (pa.string(), pa.large_string())


def _is_numeric(column: pa.Array) -> bool:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(is_kind(column.type) for is_kind in kinds)


def _first_numeric(column: pa.Array) -> int:
    if not _is_text(column):
        return -1
    cells = pc.utf8_trim_whitespace(column)
    is_dressed, is_date = (pc.match_substring_regex(cells, p) for p in (_DRESSED_NUMBER, _DATE))
    return pc.index(pc.and_not(is_dressed, is_date), True).as_py()


def _is_wordy(column: pa.Array) -> bool:
    if not _is_text(column):
        return not _is_numeric(column)
    if looks_numeric((column[0].as_py() or "").strip()) or _first_numeric(column) >= 0:
        return False
    filled = {cell.strip() for cell in column.to_pylist() if cell} - {""}
    return not filled or not all(map(is_missing, filled))
