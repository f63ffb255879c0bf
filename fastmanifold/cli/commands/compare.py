"""`fastmanifold compare`."""

import math
import time
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from fastmanifold import plot
from fastmanifold.cli.arguments import COMPARED_BY_DEFAULT
from fastmanifold.cli.fitting import fit, scoring_options, shorthands, takes_pairs
from fastmanifold.cli.methods import build, takes
from fastmanifold.cli.pictures import colouring, picture
from fastmanifold.cli.session import check_distinct_files, read_input, tell, working
from fastmanifold.cli.tables.reading import Table
from fastmanifold.cli.tables.writing import STANDARD_OUTPUT, table_writer
from fastmanifold.neighbors.reuse import sharing_searches
from fastmanifold.neighbors.survey import DEFAULT_NEIGHBORS
from fastmanifold.quality.ranks import continuity, neighbor_preservation, trustworthiness
from fastmanifold.runtime.progress import stage

_SCORES = (trustworthiness, continuity, neighbor_preservation)
_COLUMNS = ("method", *(score.__name__ for score in _SCORES), "seconds")
_PANELS_ACROSS = 3


def run(options: Namespace) -> None:
    """Fit each method. One that fails is reported, and the others still count."""
    estimators = _estimators(options)
    path = options.plot or Path(f"{options.input.name.split('.')[0]}_compare.png")
    check_distinct_files([options.input], [options.output, path])
    if options.output and options.output.suffix.lower() == ".npy":
        raise ValueError(
            "An .npy file cannot name the methods. Write the scores as CSV or Parquet."
        )
    across = min(_PANELS_ACROSS, len(estimators))
    down = math.ceil(len(estimators) / across)
    with working(options), ExitStack() as outputs:
        write = options.output and outputs.enter_context(table_writer(options.output))
        figure = outputs.enter_context(picture(path, (4.5 * across + 1, 4 * down)))
        table = read_input(options, holds_distances=any(map(takes_pairs, estimators.values())))
        with sharing_searches(max(map(_neighbors_wanted, estimators.values()))):
            results = {name: _try(name, model, table) for name, model in estimators.items()}
        fitted = {name: result for name, result in results.items() if result}
        if not fitted:
            raise ValueError("No method could embed the table.")
        colors = colouring(table)
        for place, (name, (embedding, scores)) in enumerate(fitted.items(), 1):
            axes = figure.add_subplot(down, across, place)
            plot.embedding(embedding, ax=axes, legend=place == min(across, len(fitted)), **colors)
            axes.set(xlabel="", ylabel="", xticks=[], yticks=[])
            axes.set_aspect(axes.get_aspect(), adjustable="datalim")
            axes.set_title(f"{name}\ntrustworthiness {scores[0]:.3f}", parse_math=False)
        rows = np.array([result[1] if result else [np.nan] * 4 for result in results.values()])
        if write:
            write(_COLUMNS, [np.array(list(results))], rows)
    if options.output != STANDARD_OUTPUT:
        width = max(len(name) for name in (*results, _COLUMNS[0]))
        print("  ".join([_COLUMNS[0].ljust(width), *_COLUMNS[1:]]))
        for name, row in zip(results, rows, strict=True):
            cells = (f"{x:{len(title)}.3f}" for x, title in zip(row, _COLUMNS[1:], strict=True))
            print("  ".join([name.ljust(width), *cells]))
    tell(f"The picture is in {path}.")


def _estimators(options: Namespace) -> dict[str, Any]:
    """Each method, with those of the shared settings that it takes."""
    estimators, unused = {}, set(options.set)
    for method in options.method or COMPARED_BY_DEFAULT:
        known = build(method, [], {}).get_params()
        own = [text for text in options.set if text.split("=")[0].replace("-", "_") in known]
        estimators[method] = build(method, own, {"n_components": 2} | shorthands(options))
        unused -= set(own)
    for text in unused:
        raise ValueError(f"None of the methods has the parameter in --set {text}.")
    if options.n_neighbors and not any(takes(e, "n_neighbors") for e in estimators.values()):
        raise ValueError("None of the methods has a number of neighbours. Leave out -k.")
    return estimators


def _neighbors_wanted(estimator: Any) -> int:
    k = estimator.get_params().get("n_neighbors")
    return max(DEFAULT_NEIGHBORS, k if isinstance(k, int) else 0)


def _try(name: str, estimator: Any, table: Table) -> tuple[np.ndarray, list[float]] | None:
    start = time.perf_counter()
    try:
        with stage(name):
            embedding = fit(estimator, table)
    except (ValueError, MemoryError, ArithmeticError, RuntimeError) as error:
        tell(f"{name} failed: {error}")
        return None
    seconds, scoring = time.perf_counter() - start, scoring_options(estimator, table)
    with stage("scoring"):
        scores = [
            score(table.values, embedding, **scoring) if scoring else np.nan for score in _SCORES
        ]
    return embedding, [*scores, seconds]
