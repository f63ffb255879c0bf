"""`fastmanifold embed`."""

import time
from argparse import Namespace
from contextlib import ExitStack
from typing import Any

import numpy as np

import fastmanifold
from fastmanifold.cli.fitting import describe_fit, fit, scoring_options, shorthands, takes_pairs
from fastmanifold.cli.methods import build, takes
from fastmanifold.cli.session import aligned, check_distinct_files, read_input, tell, working
from fastmanifold.cli.tables.reading import Table
from fastmanifold.cli.tables.writing import table_writer
from fastmanifold.runtime.progress import stage
from fastmanifold.storage.atomic import replacing
lazy from fastmanifold.cli.cluster import embed_on_cluster
lazy from fastmanifold.cli.pictures import colouring, picture


def run(options: Namespace) -> None:
    """Embed the input. The outputs are opened first, so that a bad name costs no time."""
    estimator = build(options.method, options.set, shorthands(options))
    for parameter in shorthands(options):
        if not takes(estimator, parameter):
            flag = parameter.replace("_", "-")
            raise ValueError(f"{options.method} has no parameter {parameter}. Leave out --{flag}.")
    check_distinct_files([options.input], [options.output, options.plot, options.save_model])
    if options.scheduler:
        return embed_on_cluster(estimator, options)
    if options.sample is not None or options.input.is_dir():
        subject = "--sample" if options.sample is not None else f"The folder {options.input}"
        raise ValueError(f"{subject} needs a Dask cluster. Give its address with --scheduler.")
    with working(options), ExitStack() as outputs:
        write = outputs.enter_context(table_writer(options.output))
        if options.save_model:
            model_file = outputs.enter_context(replacing(options.save_model))
        if options.plot:
            figure = outputs.enter_context(picture(options.plot, (8, 6)))

        table = read_input(options, holds_distances=takes_pairs(estimator))
        start = time.perf_counter()
        embedding = fit(estimator, table)
        summary = _summary(estimator, table, embedding, time.perf_counter() - start)

        names = [*table.kept, *estimator.get_feature_names_out()]
        write(names, list(table.kept.values()), embedding)
        if table.kept and options.output.suffix.lower() == ".npy":
            tell("An .npy file holds only the coordinates. To keep labels, write CSV or Parquet.")
        if options.save_model:
            if table.feature_names:
                estimator.feature_names_in_ = np.array(table.feature_names, object)
            fastmanifold.save(estimator, model_file)
        if options.plot:
            axes = figure.add_subplot(projection="3d" if embedding.shape[1] == 3 else None)
            fastmanifold.plot.embedding(embedding, ax=axes, **colouring(table))
            axes.set_title(type(estimator).__name__)
    tell(aligned(summary))


def _summary(estimator: Any, table: Table, embedding: np.ndarray, seconds: float) -> dict[str, str]:
    facts = describe_fit(estimator, table.values, embedding, seconds)
    if scoring := scoring_options(estimator, table):
        with stage("scoring"):
            score = fastmanifold.trustworthiness(table.values, embedding, **scoring)
        error = f" +/- {score.standard_error:.3f}" if score.standard_error else ""
        facts["trustworthiness"] = f"{score:.3f}{error} at {scoring['n_neighbors']} neighbours"
    return facts
