"""`fastmanifold embed --scheduler`."""

import time
from argparse import Namespace
from contextlib import ExitStack
from typing import Any

import numpy as np
from distributed import Client, KilledWorker
from sklearn.utils import get_tags

import fastmanifold
from fastmanifold.cli.fitting import describe_fit, is_supervised
from fastmanifold.cli.session import aligned, read_options, tell, working
from fastmanifold.cli.tables.stores import new_folder, open_store, write_store
from fastmanifold.distributed.sampling import sample_rows
from fastmanifold.embedding.graph_base import GraphEmbedder
from fastmanifold.runtime.progress import stage
from fastmanifold.storage.atomic import replacing


def embed_on_cluster(estimator: Any, options: Namespace) -> None:
    """Fit on all rows or on a sample, and have the workers write the embedding."""
    _check_options(estimator, options)
    with working(options), ExitStack() as outputs:
        folder = outputs.enter_context(new_folder(options.output))
        if options.save_model:
            model_file = outputs.enter_context(replacing(options.save_model))
        outputs.enter_context(Client(options.scheduler))
        try:
            store = open_store(options.input, read_options(options))
            tell(*store.notes)
            start = time.perf_counter()
            embedding = _embed(estimator, store.values, options.sample)
            with stage("writing"):
                write_store(folder, store, estimator.get_feature_names_out().tolist(), embedding)
        except KilledWorker as error:
            raise RuntimeError(
                f"{error} If they ran out of memory, store smaller parts."
            ) from error
        summary = describe_fit(estimator, store.values, embedding, time.perf_counter() - start)
        if options.sample is not None and "outliers" in summary:
            summary["outliers"] += " in the sample"
        if store.kept_names and folder.suffix.lower() == ".zarr":
            tell("A Zarr array holds only the coordinates. To keep labels, write Parquet.")
        if options.save_model:
            if store.feature_names:
                estimator.feature_names_in_ = np.array(store.feature_names, object)
            fastmanifold.save(estimator, model_file)
    tell(aligned(summary))


def _embed(estimator: Any, X: Any, n_sampled: int | None) -> Any:
    if n_sampled is None:
        return estimator.fit(X).embedding_
    with stage("sampling"):
        sample = sample_rows(X, n_sampled, random_state=getattr(estimator, "random_state", None))
    return estimator.fit(sample).transform(X)


def _check_options(estimator: Any, options: Namespace) -> None:
    name = type(estimator).__name__
    if options.plot:
        raise ValueError("--plot cannot be used with --scheduler. Draw the output afterwards.")
    if is_supervised(estimator) or get_tags(estimator).input_tags.pairwise:
        raise ValueError(f"With --scheduler, {name} can take neither classes nor distances.")
    if options.sample is not None:
        return
    try:
        estimator._check_distributed()
    except ValueError:
        raise ValueError(
            f"{name} cannot fit on a cluster with these settings. Pass --sample N to fit on N rows "
            "and place the rest, or use isomap, lle, spectral, diffusion-map or pca."
        ) from None
    if options.save_model and isinstance(estimator, GraphEmbedder):
        raise ValueError(
            f"{name} fitted on a cluster needs all rows to place new ones, so it cannot be saved. "
            "Pass --sample N, with --method parametric for a small model."
        )
