"""`fastmanifold transform`."""

import time
from argparse import Namespace
from typing import Any

from tqdm import tqdm

import fastmanifold
from fastmanifold.cli.session import (
    aligned,
    check_distinct_files,
    read_options,
    shows_progress,
    tell,
)
from fastmanifold.cli.tables.reading import open_source, stream_table
from fastmanifold.cli.tables.writing import table_writer
from fastmanifold.runtime.threads import running


def run(options: Namespace) -> None:
    """Place the input's rows a batch at a time, so that its length does not matter."""
    check_distinct_files([options.model, options.input], [options.output])
    start, n_rows = time.perf_counter(), 0
    with running(options.jobs), table_writer(options.output) as write:
        model = _load(options)
        # Columns are matched to these names here, and the model is then given plain arrays.
        feature_names = vars(model).pop("feature_names_in_", None)
        source = open_source(options.input, read_options(options))
        names = None if feature_names is None else feature_names.tolist()
        kept_names, batches = stream_table(source, names, model.n_features_in_)
        tell(*source.notes)
        columns = [*kept_names, *model.get_feature_names_out()]
        with tqdm(unit=" rows", leave=False, disable=not shows_progress(options)) as meter:
            for values, kept in batches:
                write(columns, kept, model.transform(values))
                n_rows += values.shape[0]
                meter.update(values.shape[0])
    tell(aligned({"rows": f"{n_rows:,}", "time": f"{time.perf_counter() - start:.2f} s"}))


def _load(options: Namespace) -> Any:
    model = fastmanifold.load(options.model)
    if not hasattr(model, "transform") or not hasattr(model, "n_features_in_"):
        raise ValueError(
            f"The {type(model).__name__} in {options.model} does not embed rows. Pass a file from "
            "`fastmanifold embed --save-model`."
        )
    # How the model was run when it was fitted says nothing about this machine.
    own = [key for key in model.get_params() if key.split("__")[-1] == "n_jobs"]
    return model.set_params(**dict.fromkeys(own))
