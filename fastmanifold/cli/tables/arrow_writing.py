"""CSV and Parquet output."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from fastmanifold.cli.tables.source import distinct_names

# A spreadsheet runs a cell that starts like this as a formula, unless it is a plain number.
_FORMULA = r"^\s*[-+=@＝＋－＠]|^[\t\r]"
_SIGNED_NUMBER = r"^ *[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"


def text_writer(file: BinaryIO, separator: str) -> Any:
    """A `writing.Write` for delimited text."""
    is_first = True

    def write(names: Sequence[str], kept: Sequence[Any], coordinates: np.ndarray) -> None:
        nonlocal is_first
        table = _table(names, kept, coordinates)
        columns = [_inert(column) for column in table.columns]
        table = pa.table(columns, _inert(pa.array(table.column_names)).to_pylist())
        csv.write_csv(table, file, csv.WriteOptions(include_header=is_first, delimiter=separator))
        is_first = False

    return write


@contextmanager
def parquet_writer(file: BinaryIO) -> Iterator[Any]:
    """Yield a `writing.Write` for Parquet."""
    with ExitStack() as stack:
        writer = None

        def write(names: Sequence[str], kept: Sequence[Any], coordinates: np.ndarray) -> None:
            nonlocal writer
            table = _table(names, kept, coordinates)
            writer = writer or stack.enter_context(pq.ParquetWriter(file, table.schema))
            writer.write_table(table)

        yield write


def _table(names: Sequence[str], kept: Sequence[Any], coordinates: np.ndarray) -> pa.Table:
    return pa.table([*kept, *np.ascontiguousarray(coordinates.T)], distinct_names(names))


def _inert(column: Any) -> Any:
    """The column with an apostrophe before any text that a spreadsheet would run."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column
    try:
        cells = column.cast(pa.string())
    except pa.ArrowNotImplementedError, pa.ArrowInvalid:  # lists, structures and raw bytes
        cells = pa.array([None if cell is None else str(cell) for cell in column.to_pylist()])
    is_formula, is_number = (pc.match_substring_regex(cells, p) for p in (_FORMULA, _SIGNED_NUMBER))
    marked = pc.binary_join_element_wise("'", cells, "")
    return pc.if_else(pc.and_not(is_formula, is_number), marked, cells)
