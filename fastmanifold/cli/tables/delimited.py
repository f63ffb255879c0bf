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

from fastmanifold.cli.tables.cells import HEAD_ROWS, CellSource, is_number
from fastmanifold.cli.tables.layout import find_layout
from fastmanifold.cli.tables.source import BATCH_CELLS, ReadOptions, distinct_names

_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
# Only the separator is guessed: a guessed quote, comment sign or skip could swallow rows.
_DIALECT = """
    $path, encoding=$encoding, comment='', header=false, strict_mode=false, parallel=false,
    hive_partitioning=false
"""
_SNIFF = f"""
    select Delimiter, len(Columns) from sniff_csv({_DIALECT}, quote='', escape='', skip=$skip,
    ignore_errors=true, all_varchar=true, sample_size={HEAD_ROWS})
"""
# Empty cells stay empty strings, so that a null shows where a row ended early.
_READ = f"""
    from read_csv({_DIALECT}, auto_detect=false, delim=$delim, columns=$columns, quote='"',
    escape='"', null_padding=true, nullstr=chr(1))
"""
# A title misleads the sniffer and a header guides it, so it is started at each of these lines.
_SNIFF_SKIPS = (0, 1, 2, 4, 16)
_LAYOUT_ROWS = 40
# Without a limit, DuckDB keeps all that it has read in memory.
_BUFFER_BYTES, _BYTES_PER_COLUMN = 2**29, 2**19


class DelimitedSource(CellSource):
    """Rows without content are passed over, and are not counted in messages."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        self.arguments = {"path": glob.escape(str(path.resolve())), "encoding": options.encoding}
        readings = [self._first_rows(*guess) for guess in self._sniff().items()]
        self.separator, self.longest, rows = max(readings, key=lambda r: _number_share(r[2]))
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

    def _kept(self, columns: list[pa.Array], position: int, first_row: int) -> pa.Array:
        self._check_closed(columns[position], position, first_row)
        return pc.utf8_trim_whitespace(columns[position])

    def _check_closed(self, column: pa.Array, position: int, first_row: int) -> None:
        """A cell that spans lines and holds a whole row's separators has swallowed that row."""
        swallows = pc.and_(
            pc.match_substring_regex(column, r"[\r\n]"),
            pc.greater_equal(pc.count_substring(column, self.separator), self.n_columns - 1),
        )
        if (row := pc.index(swallows, True).as_py()) >= 0:
            problem = "a quotation mark opens here and takes in the rows below. Close or remove it."
            raise self.cell_error(first_row + row, position, problem)

    def _sniff(self) -> dict[str, int]:
        """The likely separators, each with about how many cells it gives a row."""
        guesses: dict[str, int] = {}
        with self._database() as database:
            for skip in _SNIFF_SKIPS:
                sniffed = database.execute(_SNIFF, self.arguments | {"skip": skip})
                [(found, length)] = sniffed.fetchall()
                separator = self.options.separator or found
                guesses[separator] = max(length, guesses.get(separator, 1))
        return guesses

    def _first_rows(self, separator: str, longest: int) -> tuple[str, int, list[list[str]]]:
        """The separator, a count of cells that none of the first rows exceeds, and those rows."""
        for batch in self._filled_rows(separator, longest, _LAYOUT_ROWS):
            if batch.column(longest).null_count < len(batch):
                return self._first_rows(separator, 2 * longest)
            padded = zip(*(column.to_pylist() for column in batch.columns), strict=True)
            rows = [[cell.strip() for cell in row if cell is not None] for row in padded]
            return separator, longest, rows
        raise self.empty_error()

    def _cells(self) -> Iterator[list[pa.Array]]:
        above, first_row = self.n_titles + (self.names is not None), 0
        batch_rows = max(HEAD_ROWS, BATCH_CELLS // self.longest)
        for batch in self._filled_rows(self.separator, self.longest, batch_rows):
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
            self._check_closed(columns[length - 1][row : row + 1], length - 1, first_row + row)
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

    def _filled_rows(
        self, separator: str, longest: int, batch_rows: int
    ) -> Iterator[pa.RecordBatch]:
        columns = {f"c{j}": "VARCHAR" for j in range(longest + 1)}  # one more shows long rows
        layout = {"delim": separator, "columns": columns}
        with self._database() as database:
            if self.path.suffix != ".gz":  # DuckDB cannot let go of what it has unzipped
                limit = _BUFFER_BYTES + _BYTES_PER_COLUMN * longest
                database.execute(f"set memory_limit = '{limit}B'")
            result = database.sql(_READ, params=self.arguments | layout)
            for batch in result.to_arrow_reader(batch_rows):
                if not pc.all(_is_filled(batch.column(0))).as_py():
                    batch = batch.filter(reduce(pc.or_, map(_is_filled, batch.columns)))
                if len(batch):
                    yield batch

    @contextmanager
    def _database(self) -> Iterator[duckdb.DuckDBPyConnection]:
        self.path.open("rb").close()  # so that the system says why, if it cannot be read
        try:
            with duckdb.connect(config={**_OFFLINE, "temp_directory": ""}) as database:
                database.execute("set enable_progress_bar = false")
                yield database
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.path} {self._explain(str(error))}") from error

    def _explain(self, report: str) -> str:
        if re.search("Invalid unicode|not utf-8 encoded|not UTF-16|not latin-1", report, re.I):
            return (
                f"is not {self.options.encoding} text. Save it as UTF-8, or give its encoding "
                "with --encoding."
            )
        if "sniffing" in report or "quote" in report.split("\n\n")[0]:
            return "is not delimited text, or has a quotation mark that is never closed."
        return f"cannot be read as delimited text: {report.strip().splitlines()[0]}"


def _is_filled(column: pa.Array) -> pa.Array:
    return pc.not_equal(pc.utf8_trim_whitespace(column), "").fill_null(False)


def _number_share(rows: list[list[str]]) -> float:
    cells = [cell for row in rows for cell in row]
    return sum(is_number(cell.replace(",", ".", 1)) for cell in cells) / len(cells)
