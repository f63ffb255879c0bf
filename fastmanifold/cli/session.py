"""What the commands share: reading the input, checking outputs, and talking to the user."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from fastmanifold.cli.tables.reading import Table, read_table
from fastmanifold.cli.tables.source import ReadOptions
from fastmanifold.runtime.progress import stage
from fastmanifold.runtime.threads import running


def working(options: Namespace) -> AbstractContextManager[None]:
    """Run with the user's thread count and progress setting."""
    return running(options.jobs, shows_progress(options))


def shows_progress(options: Namespace) -> bool:
    """Whether the user asked for progress, or is at a terminal and did not refuse it."""
    return sys.stderr.isatty() if options.progress is None else options.progress


def read_options(options: Namespace) -> ReadOptions:
    """The options that say how to read the input."""
    return ReadOptions(
        options.label,
        options.feature,
        options.header,
        options.separator and options.separator.replace("\\t", "\t"),
        options.decimal_comma,
        options.encoding,
        options.array,
    )


def read_input(options: Namespace, *, holds_distances: bool = False) -> Table:
    """Read the whole input, and tell the user what was decided about it."""
    with stage("reading"):
        table = read_table(options.input, read_options(options), holds_distances=holds_distances)
    tell(*table.notes)
    return table


def label_values(column: Any) -> np.ndarray:
    """A kept column as numbers if all of it is, and otherwise as text."""
    values = np.asarray(column)
    if values.dtype.kind in "fiub":
        return values
    text = np.strings.strip(values.astype(str))
    try:
        numbers = text.astype(np.float64)
    except ValueError:
        return text
    return numbers if np.isfinite(numbers).all() else text


def check_distinct_files(inputs: Iterable[Path], outputs: Iterable[Path | None]) -> None:
    """Refuse to write over an input, or to write two results to one file."""
    taken = {path.resolve(): "an input" for path in inputs}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise ValueError(f"{path} is also {taken[path.resolve()]}. Name another file to write.")
        taken[path.resolve()] = "another output"


def tell(*lines: str) -> None:
    """Print messages, which never mix with results on standard output."""
    for line in lines:
        print(line, file=sys.stderr)


def aligned(facts: dict[str, Any]) -> str:
    """Names and values in two columns."""
    width = max(map(len, facts)) + 2
    return "\n".join(f"{name:<{width}}{value}" for name, value in facts.items())
