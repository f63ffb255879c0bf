"""NumPy's .npy and .npz files, and SciPy's sparse .npz."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from fastmanifold.cli.tables.source import BATCH_CELLS, Batch, ReadOptions, Source, listing


class ArraySource(Source):
    """One matrix. The vectors stored beside it in an .npz become columns when named as labels."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        try:
            arrays = _load(path)
        except (ValueError, EOFError, KeyError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(
                f"{path} is damaged, or holds Python objects rather than plain arrays. Save the "
                "numbers again with numpy.save, numpy.savez or scipy.sparse.save_npz."
            ) from error
        self.matrix = self._choose_matrix(arrays)
        n_rows, self.n_columns = self.matrix.shape
        self.vectors = {name: array for name, array in arrays.items() if array.shape == (n_rows,)}

    def _choose_matrix(self, arrays: dict[str, Any]) -> Any:
        matrices = [name for name, array in arrays.items() if array.ndim > 1] or list(arrays)
        name = self.options.array or (matrices[0] if len(matrices) == 1 else "X")
        if name not in arrays:
            raise ValueError(f"{self.path} holds {listing(list(arrays))}. Pick one with --array.")
        matrix = arrays[name]
        if matrix.dtype.kind not in "fiub" or matrix.ndim == 0 or 0 in matrix.shape:
            raise ValueError(
                f"{self.path} holds an array of {matrix.dtype} with shape {matrix.shape}. It must "
                "hold real numbers, one row for each point."
            )
        if matrix.ndim > 2:
            self.notes.append(f"Each {matrix.shape[1:]} array is read as one row.")
        return matrix if matrix.ndim == 2 else matrix.reshape(matrix.shape[0], -1)

    def find(self, column: str) -> int:
        if column in self.vectors:
            return self.n_columns + list(self.vectors).index(column)
        return super().find(column)

    def title(self, column: int) -> str:
        beside = column - self.n_columns
        return repr(list(self.vectors)[beside]) if beside >= 0 else str(column)

    def heading(self, column: int) -> str:
        beside = column - self.n_columns
        return list(self.vectors)[beside] if beside >= 0 else super().heading(column)

    def batches(
        self, features: Sequence[int], kept: Sequence[int], wordy: Sequence[int] = ()
    ) -> Iterator[Batch]:
        n_rows = self.matrix.shape[0]
        step = max(1, BATCH_CELLS * n_rows // max(self.matrix.size, n_rows))
        for start in range(0, n_rows, step):
            yield self._part(slice(start, start + step), features, kept)

    def whole(
        self, features: Sequence[int], kept: Sequence[int], wordy: Sequence[int] = ()
    ) -> Batch:
        return self._part(slice(0, None), features, kept)

    def _part(self, rows: slice, features: Sequence[int], kept: Sequence[int]) -> Batch:
        part, columns = self.matrix[rows], []
        for column in kept:
            if column >= self.n_columns:
                columns.append(list(self.vectors.values())[column - self.n_columns][rows])
            else:
                cells = part[:, [column]]
                columns.append((cells.toarray() if sparse.issparse(cells) else cells).ravel())
        values = part if len(features) == self.n_columns else part[:, list(features)]
        self.check_finite(values, features, rows.start)
        return Batch(values, columns)


def _load(path: Path) -> dict[str, Any]:
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return {"X": np.asarray(loaded)}
    with loaded:
        if not {"format", "shape", "data"} <= set(loaded):
            return {name: np.asarray(loaded[name]) for name in loaded}
    matrix = sparse.csr_array(sparse.load_npz(path))
    matrix.check_format()
    return {"X": matrix}
