"""Zarr arrays and folders of Parquet files, which Dask's workers read and write."""

import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
lazy import zarr

from fastmanifold.cli.tables.reading import open_source, read_table
from fastmanifold.cli.tables.source import ReadOptions, listing
from fastmanifold.cli.tables.writing import table_writer


class Store(NamedTuple):
    """Block i of `values` comes from `files[i]`, if those are Parquet files."""

    values: da.Array
    feature_names: list[str] | None = None
    kept_names: Sequence[str] = ()
    files: Sequence[Path] = ()
    notes: Sequence[str] = ()


def open_store(path: Path, options: ReadOptions) -> Store:
    """Open a folder by its contents. Nothing but its description reaches this process."""
    if not path.is_dir():
        raise ValueError(
            f"{path} {'is not a folder' if path.exists() else 'does not exist'}. With --scheduler "
            "the input is a Zarr array or a folder of Parquet files."
        )
    if any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup")):
        return _open_zarr(path.resolve(), options)
    return _open_parquet(path.resolve(), options)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield the name for a draft, which becomes `path` only if the block finishes."""
    if path.suffix.lower() not in ("", ".zarr", ".parquet") or path.name == "-":
        raise ValueError(
            f"With --scheduler the output is a folder, and {path} does not name one. End it in "
            ".zarr for a Zarr array, or in nothing for Parquet files."
        )
    if path.exists():
        raise ValueError(f"{path} exists already. Remove it, or name another folder to write.")
    if not path.resolve().parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist. Create it first.")
    draft = path.resolve().with_name(f".fastmanifold-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_store(folder: Path, store: Store, names: Sequence[str], embedding: Any) -> None:
    """Write a Zarr array, or one Parquet file for each block, after the kept columns."""
    if isinstance(embedding, np.ndarray):
        embedding = da.from_array(embedding, chunks=(store.values.chunks[0], -1), name=False)
    if folder.suffix.lower() == ".zarr":  # whose chunks must be equal
        embedding.rechunk((max(embedding.chunks[0]), -1)).to_zarr(folder)
        return
    folder.mkdir()
    blocks = embedding.to_delayed().ravel()
    files = store.files or [Path(f"part.{i:06}.parquet") for i in range(len(blocks))]
    write = dask.delayed(_write_file)
    dask.compute(
        write(block, file, store.kept_names, names, folder / file.name)
        for block, file in zip(blocks, files, strict=True)
    )


def _open_zarr(path: Path, options: ReadOptions) -> Store:
    if options.labels or options.features:
        raise ValueError("Every column of a Zarr array is a feature. Drop --label and --feature.")
    found: Any = zarr.open(path, mode="r")
    if isinstance(found, zarr.Group):
        names = sorted(found.array_keys())
        name = options.array or (names[0] if len(names) == 1 else "X")
        if name not in names:
            raise ValueError(f"{path} has no array {name!r}. Give --array one of {listing(names)}.")
        found = found[name]
    if found.ndim != 2:
        raise ValueError(
            f"{path} has shape {found.shape}. Store one row of features for each point."
        )
    values = da.from_zarr(found)
    return Store(values if values.numblocks[1] == 1 else values.rechunk({0: "auto", 1: -1}))


def _open_parquet(path: Path, options: ReadOptions) -> Store:
    files = [file for file in path.iterdir() if file.suffix.lower() in (".parquet", ".pq")]
    files.sort(key=lambda file: dask.utils.natural_sort_key(file.name))
    layouts = dask.compute(*map(dask.delayed(_describe_file), files))
    filled = {file: layout for file, layout in zip(files, layouts, strict=True) if layout[0]}
    if not filled:
        raise ValueError(f"{path} holds neither a Zarr array nor Parquet files with rows.")
    first = next(iter(filled))
    for file, (_, types) in filled.items():
        if odd := sorted(types.keys() ^ filled[first][1].keys()):
            raise ValueError(f"{file} and {first.name} differ in their columns: {listing(odd)}.")
    features, kept, notes = dask.delayed(_sort_columns)(first, options).compute()
    is_single = all(types[name] == "float" for _, types in filled.values() for name in features)
    dtype = np.dtype(np.float32 if is_single else np.float64)
    read, names = dask.delayed(_read_file), dask.delayed(features, traverse=False)
    blocks = [
        da.from_delayed(read(file, names, options, dtype), (n_rows, len(features)), dtype)
        for file, (n_rows, _) in filled.items()
    ]
    return Store(da.concatenate(blocks), features, kept, list(filled), notes)


def _describe_file(file: Path) -> tuple[int, dict[str, str]]:
    source: Any = open_source(file, ReadOptions())
    return source.n_rows, dict(zip(source.names, map(str, source.schema.types), strict=True))


def _sort_columns(file: Path, options: ReadOptions) -> tuple[Any, list[str], list[str]]:
    table = read_table(file, options)
    return table.feature_names, list(table.kept), table.notes


def _read_file(file: Path, names: list[str], options: ReadOptions, dtype: np.dtype) -> np.ndarray:
    source = open_source(file, options)
    return source.whole([source.find(name) for name in names], []).values.astype(dtype, copy=False)


def _write_file(
    coordinates: np.ndarray, origin: Path, kept_names: list[str], names: list[str], target: Path
) -> None:
    kept = []
    if kept_names:
        source = open_source(origin, ReadOptions())
        kept = source.whole([], [source.find(name) for name in kept_names]).kept
    with table_writer(target.with_suffix(".parquet")) as write:
        write([*kept_names, *names], kept, coordinates)
