"""Embeddings as .npy, CSV or Parquet, a batch at a time, after the columns that were kept."""

import gzip
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fastmanifold.storage.atomic import replacing
lazy from fastmanifold.cli.tables.arrow_writing import parquet_writer, text_writer

# Takes the column names, the kept columns and the coordinates of the next rows.
type Write = Callable[[Sequence[str], Sequence[Any], np.ndarray], None]

STANDARD_OUTPUT = Path("-")


@contextmanager
def table_writer(path: Path) -> Iterator[Write]:
    """Yield a function that appends rows. The file appears when the block finishes."""
    name = path.name.lower()
    kind = Path(name.removesuffix(".gz")).suffix
    is_text = path == STANDARD_OUTPUT or kind in (".csv", ".tsv")
    if not is_text and not name.endswith((".npy", ".parquet")):
        raise ValueError(
            f"Cannot tell what to write to {path}. End its name in .csv, .tsv (either may add "
            ".gz), .parquet or .npy, or pass - for CSV on standard output."
        )
    with ExitStack() as stack:
        file: Any = (
            sys.stdout.buffer if path == STANDARD_OUTPUT else stack.enter_context(replacing(path))
        )
        if kind == ".npy":
            yield stack.enter_context(_npy_writer(file))
            return
        if name.endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0))
        yield (
            text_writer(file, "\t" if kind == ".tsv" else ",")
            if is_text
            else stack.enter_context(parquet_writer(file))
        )


@contextmanager
def _npy_writer(file: BinaryIO) -> Iterator[Write]:
    shape = [0, 0]

    def write_header() -> None:  # NumPy pads it so that the row count can grow in place
        header = {"descr": "<f8", "fortran_order": False, "shape": tuple(shape)}
        np.lib.format.write_array_header_1_0(file, header)

    def write(names: Sequence[str], kept: Sequence[Any], coordinates: np.ndarray) -> None:
        if shape[0] == 0:
            shape[1] = coordinates.shape[1]
            write_header()
        file.write(np.ascontiguousarray(coordinates, "<f8").data)
        shape[0] += len(coordinates)

    yield write
    file.seek(0)
    write_header()
