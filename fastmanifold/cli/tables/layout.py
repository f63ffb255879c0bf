"""Where the table is among the first rows of a text file: titles, then a header, then data."""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from fastmanifold.cli.tables.cells import is_missing, looks_numeric

type Row = list[str]

# So many numbers in rising order are more likely to be names, such as years, than measurements.
_RISING_RUN = 8
_SAY_WHICH = "Pass --header if it names the columns, or --no-header if it is data."


class Layout(NamedTuple):
    """Rows are counted without the blank ones."""

    n_titles: int
    names: Row | None
    n_columns: int


def find_layout(rows: list[Row], header: bool | None) -> Layout:
    """Judge the non-blank first rows; `header` is the user's word, if any."""
    used, start = _used_columns(rows), 0
    width = used[-1] + 1
    while start < len(rows) - 1 and _is_title(rows[start], used):
        start += 1
    first, body = rows[start][:width], rows[start + 1 :]
    if header is not False and start and _is_row_name_header(rows[start - 1], rows[start:], width):
        return Layout(start - 1, ["", *rows[start - 1]], width)
    if header or (header is None and _is_header(first, body)):
        return Layout(start, first, width)
    if start and header is None and sum(map(bool, rows[start - 1])) > 1:
        above = [cell for cell in rows[start - 1] if cell]
        raise ValueError(
            f"the row that starts with {above[0]!r} fills {len(above)} "
            f"cells, and the rows below it have {width}. If it is a header, give each column a "
            "name, and check for unquoted decimal commas; if it is a title, pass --no-header."
        )
    return Layout(start, None, width)


def _used_columns(rows: list[Row]) -> list[int]:
    """The columns that rows of the usual length fill."""
    lengths = Counter(len(row) for row in reversed(rows))  # a tie goes to the later rows
    length = lengths.most_common(1)[0][0]
    usual = [row for row in rows if len(row) == length]
    used = [j for j in range(length) if any(row[j] for row in usual)]
    # Rows may leave a named last column empty, and carry more separators than the header does.
    named = (len(row) for row in rows if used[-1] + 1 < len(row) <= length and row[-1])
    return [*used, *range(used[-1] + 1, next(named, 0))]


def _is_title(row: Row, used: list[int]) -> bool:
    filled, width = [cell for cell in row if cell], used[-1] + 1
    n_numbers = sum(map(looks_numeric, filled))
    if looks_numeric(filled[0]) or n_numbers > 1:
        return False  # damaged data must get its own message
    if len(row) < width or any(row[width:]):
        return True
    return not row[width - 1] and len(filled) <= len(used) / 2


def _is_row_name_header(row: Row, below: list[Row], width: int) -> bool:
    """Whether `row` names all columns but a first one of row names, as R writes them."""
    names = [cells[0] for cells in below]
    return (
        2 <= len(row) == width - 1
        and all(row)
        and len(set(names)) == len(names)
        and all(name.isdecimal() or not looks_numeric(name) for name in names)
        and any(map(looks_numeric, below[0][1:]))
    )


def _is_header(first: Row, body: list[Row]) -> bool:
    body = [row for row in body if len(row) >= len(first)]
    numeric = [j for j in range(len(first)) if any(looks_numeric(row[j]) for row in body)]
    numbers = [j for j in numeric if looks_numeric(first[j])]
    words = [j for j in numeric if j not in numbers and not is_missing(first[j])]
    if not numeric:
        return not all(map(looks_numeric, first))
    if len(words) > len(numbers):
        return True
    are_names = _could_be_names([first[j] for j in numbers])
    if are_names and not _could_be_names([body[0][j] for j in numbers]):
        counts_columns = [first[j] for j in numbers] == [str(j) for j in range(len(numbers))]
        are_whole = all(row[j].removeprefix("-").isdecimal() for row in body for j in numbers)
        if words or not first[0] or (counts_columns and not are_whole):
            return True
        raise ValueError(
            f"the first row ({', '.join(first[:4])}, ...) could be names or data. {_SAY_WHICH}"
        )
    if words:
        raise ValueError(
            f"the first row has {first[words[0]]!r} in column {words[0]} (counting from 0) and "
            f"numbers in others. {_SAY_WHICH}"
        )
    return False


def _could_be_names(cells: Row) -> bool:
    """Whether numbers run as column names do: 0, 1, 2, or years, or wavelengths."""
    try:
        values = [float(cell) for cell in cells]
    except ValueError:
        return False
    steps = [after - before for before, after in pairwise(values)]
    if not steps or not (min(steps) > 0 or max(steps) < 0):
        return False
    is_even = len(values) > 2 and len(set(steps)) == 1 and all(map(str.isdecimal, cells))
    return cells == ["0", "1"] or is_even or len(values) >= _RISING_RUN
