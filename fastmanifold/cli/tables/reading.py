"""From a file to features and kept columns."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastmanifold.cli.tables.arrays import ArraySource
from fastmanifold.cli.tables.source import Batch, ReadOptions, Source, listing
lazy from fastmanifold.cli.tables.delimited import DelimitedSource
lazy from fastmanifold.cli.tables.parquet import ParquetSource

_DELIMITED = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
_ROW_NUMBER_NAME = (
    r"(?i)(.*[\W_])?(id|index|idx|row|no\.?|nr\.?|#|number)|unnamed: 0.*|.+(?-i:I[Dd])"
)
# Among fewer rows, measurements could be distinct, close whole numbers by chance.
_ROWS_TO_RULE_OUT_CHANCE = 20


class Table(NamedTuple):
    """`labels` are those of the `kept` columns that the user named, in the user's order."""

    values: Any
    feature_names: list[str] | None
    kept: dict[str, Any]
    labels: list[str]
    notes: list[str]


def open_source(path: Path, options: ReadOptions) -> Source:
    """Open a file by its suffix."""
    if not path.is_file():
        raise ValueError(f"{path} {'is not a plain file' if path.exists() else 'does not exist'}.")
    suffix = path.suffix.lower()
    if suffix in (".npy", ".npz"):
        return ArraySource(path, options)
    if suffix in (".parquet", ".pq"):
        return ParquetSource(path, options)
    if Path(path.name.removesuffix(".gz")).suffix.lower() in _DELIMITED:
        return DelimitedSource(path, options)
    raise ValueError(
        f"{path} is not a kind of file that can be read. Save it as .csv, .tsv (either may end in "
        ".gz), .parquet, .npy or .npz."
    )


def read_table(path: Path, options: ReadOptions, *, holds_distances: bool = False) -> Table:
    """Read a whole file. Every column that is not a feature is kept, and the notes say why."""
    source = open_source(path, options)
    labels, forced = ([source.find(c) for c in cs] for cs in (options.labels, options.features))
    features, kept, wordy = _sort_columns(source, labels, forced)
    values, columns = source.whole(features, kept, wordy)
    by_position = dict(zip(kept, columns, strict=True))
    if not holds_distances and not sparse.issparse(values):
        numbering = [
            column
            for place, column in enumerate(features)
            if column not in forced and _numbers_rows(values[:, place], source.heading(column))
        ]
        if 0 < len(numbering) < len(features):
            source.notes += [
                f"Column {source.title(column)} numbers the rows, so it is not a feature. To make "
                f"it one, pass --feature {source.title(column)}."
                for column in numbering
            ]
            # Read again, since identifiers keep their spelling: 007 is not 7.
            by_position.update(zip(numbering, source.whole([], numbering).kept, strict=True))
            values = values.compress(np.isin(features, numbering, invert=True), axis=1)
            features = [column for column in features if column not in numbering]
    if not holds_distances and source.names and _ends_in_totals(values):
        problem = "this row holds the totals of the rows above it. Remove it."
        raise source.cell_error(len(values) - 1, features[0], problem)
    return Table(
        values,
        source.names and [source.names[column] for column in features],
        {source.heading(column): by_position[column] for column in sorted(by_position)},
        [source.heading(column) for column in labels],
        source.notes,
    )


def stream_table(
    source: Source, feature_names: Sequence[str] | None, n_features: int
) -> tuple[list[str], Iterator[Batch]]:
    """The names of the kept columns, and batches with the features that a model was fitted on."""
    labels = [source.find(column) for column in source.options.labels]
    if feature_names is not None and source.names is not None:
        positions = {name: position for position, name in enumerate(source.names)}
        if missing := [name for name in feature_names if name not in positions]:
            raise ValueError(
                f"{source.path} lacks columns that the model needs: {listing(missing)}."
            )
        features = [positions[name] for name in feature_names]
        others = set(range(source.n_columns)) - {*features, *source.unused_columns()}
        kept, wordy = sorted({*others, *labels}), list[int]()
    else:
        forced = [source.find(column) for column in source.options.features]
        features, kept, wordy = _sort_columns(source, labels, forced)
        if len(features) != n_features:
            raise ValueError(
                f"{source.path} has {len(features)} number columns, and the model takes "
                f"{n_features}. Keep any others out of the features with --label."
            )
        if feature_names is not None or source.names is not None:
            lacking = "file" if source.names is None else "model"
            source.notes.append(f"The {lacking} has no column names, so columns go by position.")
    return [source.heading(column) for column in kept], source.batches(features, kept, wordy)


def _sort_columns(
    source: Source, labels: list[int], forced: list[int]
) -> tuple[list[int], list[int], list[int]]:
    """The features, the kept columns, and those left out only for seeming to hold no numbers."""
    named = {*labels, *(set(source.identifiers()) - set(forced))}
    wordy = sorted(set(source.text_columns()) - named - set(forced))
    text = sorted(set(wordy) - set(source.unused_columns()))
    features = sorted(set(range(source.n_columns)) - named - set(wordy))
    if not features:
        raise ValueError(
            f"{source.path} has no column of numbers to embed. If its columns ran together, give "
            "the character between them with --separator."
        )
    if text:
        titles = listing([source.heading(column) for column in text])
        source.notes.append(f"Not numbers, so kept as labels: {titles}.")
    return features, sorted({*named, *text}), wordy


def _numbers_rows(column: np.ndarray, name: str) -> bool:
    """Whether a column counts the rows, even after they were shuffled or some were removed."""
    for part in (column[:_ROWS_TO_RULE_OUT_CHANCE], column):  # the first rows rule out most
        if (part != np.floor(part)).any() or len(np.unique(part)) < len(part):
            return False
    if re.fullmatch(_ROW_NUMBER_NAME, name):
        return True
    if len(column) < _ROWS_TO_RULE_OUT_CHANCE:
        return len(column) > 2 and bool((np.diff(column) == 1).all())
    return float(column.max()) - float(column.min()) < 2 * len(column)


def _ends_in_totals(values: np.ndarray) -> bool:
    if len(values) < 5 or not values[-1].all():
        return False
    return bool(np.allclose(values[:-1].sum(axis=0, dtype=float), values[-1], rtol=1e-3, atol=0))
