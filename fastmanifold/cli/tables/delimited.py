"""CSV and TSV files, plain or gzipped. DuckDB finds the separator and splits the cells."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from fastmanifold.cli.tables.cells import HEAD_ROWS, CellSource
from fastmanifold.cli.tables.layout import find_layout
from fastmanifold.cli.tables.source import BATCH_CELLS, ReadOptions, distinct_names

_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
# Only the separator is guessed: a guessed quote, comment sign or skip could swallow rows. Empty
# cells stay empty strings, so a null shows that a row ended early.
_DIALECT = """
    quote='"', escape='"', comment='', header=false, skip=0, encoding=$encoding,
    strict_mode=false, null_padding=true, nullstr=chr(1), parallel=false, hive_partitioning=false
"""
_LAYOUT_ROWS = 40


class DelimitedSource(CellSource):
    """Rows without content are passed over, and are not counted in messages."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        self.arguments = {"path": glob.escape(str(path.resolve())), "encoding": options.encoding}
        given = {"delim": options.separator} if options.separator else {}
        with self._database() as database:
            sniffed = database.execute(
                f"select Delimiter, len(Columns) from sniff_csv($path, {_DIALECT}, all_varchar=true,"
                f" ignore_errors=true, sample_size={HEAD_ROWS}{', delim=$delim' if given else ''})",
                self.arguments | given,
            )
            found, self.longest = sniffed.fetchall()[0]
        self.separator = options.separator or found
        rows = self._first_rows()
        try:
            self.n_titles, names, self.n_columns = find_layout(rows, options.header)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        self.unnamed = [j for j in range(self.n_columns) if not (names and names[j])]
        if self.n_titles:
            self.notes.append(f"Skipped as a title: {', '.join(filter(None, rows[0]))[:60]!r}.")
        if names is None:
            self.notes.append("The file has no header, so its first row is data.")
        else:
            filled = [name or (f"column{j}" if j else "") for j, name in enumerate(names)]
            self.names = distinct_names(filled)

    def identifiers(self) -> list[int]:
        # A table may stand to the right of empty columns.
        unused = self.unused_columns()
        first = next(j for j in range(self.n_columns + 1) if j not in unused)
        return [first] if self.names and first in self.unnamed else []

    def unused_columns(self) -> list[int]:
        return [j for j in self.unnamed if not pc.any(_is_filled(self._head[j])).as_py()]

    def _first_rows(self) -> list[list[str]]:
        for batch in self._filled_rows(_LAYOUT_ROWS):
            rows = zip(*(column.to_pylist() for column in batch.columns), strict=True)
            return [[cell.strip() for cell in row if cell is not None] for row in rows]
        raise self.empty_error()

    def _cells(self) -> Iterator[list[pa.Array]]:
        above, first_row = self.n_titles + (self.names is not None), 0
        for batch in self._filled_rows(max(HEAD_ROWS, BATCH_CELLS // self.longest)):
            batch, above = batch[above:], max(0, above - len(batch))
            if len(batch):
                self._check_lengths(batch.columns, first_row)
                yield batch.columns[: self.n_columns]
            first_row += len(batch)

    def _check_lengths(self, columns: list[pa.Array], first_row: int) -> None:
        last = columns[self.n_columns - 1]
        if last.null_count:
            row = pc.index(last.is_null(), True).as_py()
            length = sum(column[row].is_valid for column in columns)
            raise self.cell_error(
                first_row + row,
                length,
                f"the row that starts with {columns[0][row].as_py()[:40]!r} ends after {length} of "
                f"{self.n_columns} cells. Complete it or remove it.",
            )
        for column in columns[self.n_columns :]:
            if (row := pc.index(_is_filled(column), True).as_py()) >= 0:
                raise self.cell_error(
                    first_row + row,
                    self.n_columns - 1,
                    f"{column[row].as_py()[:40]!r} follows this last column. Put quotes around "
                    f"cells that hold a {self.separator!r}, or remove the extra cell.",
                )

    def _filled_rows(self, batch_rows: int) -> Iterator[pa.RecordBatch]:
        columns = {f"c{j}": "VARCHAR" for j in range(self.longest + 1)}  # one more shows long rows
        with self._database() as database:
            result = database.sql(
                f"from read_csv($path, {_DIALECT}, auto_detect=false, delim=$delim, columns=$all)",
                params=self.arguments | {"delim": self.separator, "all": columns},
            )
            for batch in result.to_arrow_reader(batch_rows):
                if not pc.all(_is_filled(batch.column(0))).as_py():
                    batch = batch.filter(reduce(pc.or_, map(_is_filled, batch.columns)))
                if len(batch):
                    yield batch

    @contextmanager
    def _database(self) -> Iterator[duckdb.DuckDBPyConnection]:
        self.path.open("rb").close()  # so that the system says why, if it cannot be read
        try:
            with duckdb.connect(config={**_OFFLINE}) as database:
                database.execute("set enable_progress_bar = false")
                yield database
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.path} {self._explain(str(error))}") from error

    def _explain(self, report: str) -> str:
        if re.search("unicode|encod|utf", report.split("Possible")[0], re.IGNORECASE):
            return (
                f"is not {self.options.encoding} text. Save it as UTF-8, or give its encoding "
                "with --encoding."
            )
        return f"cannot be read as delimited text: {report.strip().splitlines()[0]}"


def _is_filled(column: pa.Array) -> pa.Array:
    return pc.not_equal(pc.utf8_trim_whitespace(column), "").fill_null(False)
