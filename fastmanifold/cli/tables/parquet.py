"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fastmanifold.cli.tables.cells import CellSource
from fastmanifold.cli.tables.source import BATCH_CELLS, ReadOptions, distinct_names


class ParquetSource(CellSource):
    """Columns keep their types, and a pandas index is an identifier."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        with self._opened() as file:
            self.schema, self.n_rows = file.schema_arrow, file.metadata.num_rows
        self.names, self.n_columns = distinct_names(self.schema.names), len(self.schema)

    def identifiers(self) -> list[int]:
        index = (self.schema.pandas_metadata or {}).get("index_columns", [])
        indexed = [position for position, name in enumerate(self.schema.names) if name in index]
        return sorted({*indexed, *super().identifiers()})

    def _cells(self) -> Iterator[list[pa.Array]]:
        with self._opened() as file:
            for batch in file.iter_batches(max(1, BATCH_CELLS // max(self.n_columns, 1))):
                if len(batch):
                    yield batch.columns

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        with self.path.open("rb") as stream:
            try:
                # Reading ahead would hold on to every row group until the file is closed.
                yield pq.ParquetFile(stream, pre_buffer=False)
            except (pa.ArrowException, OSError) as error:
                raise ValueError(f"{self.path} is not a whole Parquet file: {error}") from error
