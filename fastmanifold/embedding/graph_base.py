"""The base of the embedders that solve on a neighbour graph."""

from abc import abstractmethod
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from fastmanifold.embedding.atlas import Atlas
from fastmanifold.embedding.base import Embedder, retained
from fastmanifold.embedding.charts import Chart, island_chart
from fastmanifold.linalg.lowest import DegenerateError
from fastmanifold.neighbors.index import Space
from fastmanifold.neighbors.metrics import resolve_metric
from fastmanifold.neighbors.search import make_space
from fastmanifold.neighbors.survey import GraphRule, Piece, Survey, survey
from fastmanifold.runtime.progress import stage
from fastmanifold.validation import (
    Seed,
    check_choice,
    check_integer,
    check_number,
    is_remote,
    random_generator,
    refuse_dask,
)
lazy from fastmanifold.distributed.space import RemoteSpace

# With more components than this, `verbose` reports them together.
_REPORTED_PIECES = 3
# "auto" doubles the neighbours, up to this many, while they leave the embedding undetermined.
_MAX_AUTO_NEIGHBORS = 100
# The methods that need the rows only for their neighbours and local weights.
_DISTRIBUTED = ("Isomap", "LocallyLinearEmbedding", "SpectralEmbedding", "DiffusionMap")

_SHARED_DOCS = {
    "graph parameters": """n_neighbors : int or "auto"
        Neighbours of each point, not counting itself. "auto" is 12, fewer on tiny inputs and more
        where the method needs it.
    radius : float, optional
        Join all points within this distance, instead of using `n_neighbors`.
    n_components : int
        Dimensions of the embedding.
    metric : str
        "minkowski", "euclidean", "manhattan", "chebyshev", "cosine", "correlation", or
        "precomputed" for a matrix or sparse graph of distances.
    p : float
        The power of the Minkowski metric; 2 is Euclidean.
    outliers : {"place", "keep"}
        Whether far outliers and tiny islands are placed after the fit, or take part in it.
    neighbors_algorithm : {"auto", "exact", "approximate"}
        See `nearest_neighbors`.
    n_jobs : int, optional
        Threads; all cores by default.
    random_state : int, Generator or RandomState, optional
        Seeds any sampling. The default gives the same result on every run.
    verbose : bool
        Show progress and each stage's time on stderr.""",
    "symmetrize": """symmetrize : {"either", "mutual"}
        Join two points if either is among the other's neighbours, or only if both are.""",
    "graph attributes": """embedding_ : ndarray of shape (n_samples, n_components)
    n_neighbors_ : int
        The number of neighbours used.
    n_connected_components_ : int
        Each is embedded in its own right; distances between them mean nothing.
    component_labels_ : ndarray of shape (n_samples,)
        0 for the largest component, and -1 for outliers.
    outlier_mask_ : ndarray of shape (n_samples,)
        The rows that were placed after the fit.""",
}


class GraphEmbedder(Embedder):
    """Merges duplicates, sets outliers aside and lays out components around a subclass's `_embed`.

    A subclass's docstring may name the entries of `_SHARED_DOCS` in braces.
    """

    n_neighbors: int | str | None
    radius: float | None
    n_components: int
    metric: str
    p: float
    outliers: str
    neighbors_algorithm: str
    random_state: Seed
    symmetrize: str = "either"
    # Whether coordinates are lengths in the data's units, so that components keep their size.
    _has_units: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, text in _SHARED_DOCS.items():
            cls.__doc__ = cls.__doc__ and cls.__doc__.replace(f"{{{name}}}", text)

    @abstractmethod
    def _embed(self, piece: Piece, rng: np.random.Generator) -> Chart:
        """Embed one connected piece of distinct points."""

    def _check_parameters(self) -> None:
        """Refuse bad values of the method's own parameters, before any work is done."""

    def _needs(self) -> tuple[int, int]:
        """The fewest neighbours, and the fewest rows in a piece, that the method can work with."""
        return 1, self.n_components + 2

    def _survey(self, space: Space, y: Any, rule: GraphRule, rng: np.random.Generator) -> Survey:
        """Find the pieces to embed."""
        return survey(space, rule, rng)

    def _check_distributed(self) -> None:
        ours = next(c for c in type(self).__mro__ if c.__module__.startswith("fastmanifold."))
        if ours.__name__ not in _DISTRIBUTED:
            super()._check_distributed()
        if getattr(self, "n_farthest", 0):
            refuse_dask("A fit with n_farthest")

    def _space(self, table: Any) -> Space:
        metric = resolve_metric(self.metric, self.p)
        if not is_remote(table):
            return make_space(table, metric)
        return RemoteSpace(table, metric)

    @property
    def _searches_cluster(self) -> bool:
        """Whether the training rows are on Dask's workers."""
        return hasattr(self, "_atlas") and is_remote(self._atlas.index.space.table)

    def _fit(self, table: Any, y: Any) -> np.ndarray:
        rule, rng = self._graph_rule(), random_generator(self.random_state)
        table = retained(table)
        space = self._space(table)
        while True:
            try:
                found, charts = self._chart(space, y, rule, rng)
                break
            except DegenerateError:
                k = 2 * rule.neighbors_for(len(space))
                is_automatic = self.n_neighbors in ("auto", None) and self.radius is None
                if not is_automatic or k > min(_MAX_AUTO_NEIGHBORS, len(space) // 2):
                    raise
                rule = replace(rule, min_neighbors=k)
        atlas = self._atlas = Atlas(space, found, charts, self._has_units)

        vertex = np.full(len(space), -1)
        vertex[atlas.rows] = np.arange(len(atlas.rows))
        embedding = atlas.coordinates.take(vertex[found.first_like], axis=0)
        # Near copies go through the rule too, so that `transform` agrees with the fit on them.
        to_place = np.flatnonzero(vertex < 0 if space.knows_all_pairs else found.is_outlier)
        if len(to_place):
            embedding[to_place] = atlas.place_queries(space.subset(to_place))

        self.n_neighbors_, self.n_connected_components_ = found.n_neighbors, len(charts)
        self.outlier_mask_ = found.is_outlier
        self.component_labels_ = np.where(
            found.is_outlier, -1, atlas.chart_of_vertex[vertex[found.first_like]]
        )
        self._vertex_of_row = vertex[found.first_like]
        if self.metric != "precomputed":
            self._learn_inverse(table, embedding, self.component_labels_)
        return embedding

    def _chart(
        self, space: Space, y: Any, rule: GraphRule, rng: np.random.Generator
    ) -> tuple[Survey, list[Chart]]:
        found = self._survey(space, y, rule, rng.spawn(1)[0])  # what it draws varies by search
        least = rule.min_rows
        if len(found.pieces) > 1 and not rule.radius and not self._has_units:
            # Where everyone is everyone's neighbour, only the edges' lengths tell points apart.
            least = max(least, min(found.n_neighbors + 2, len(found.pieces[0])))
        with stage("components") if len(found.pieces) > _REPORTED_PIECES else nullcontext():
            return found, [
                self._embed(piece, rng)
                if len(piece) >= least
                else island_chart(piece, self.n_components)
                for piece in found.pieces
            ]

    def _transform(self, table: Any) -> np.ndarray:
        return self._atlas.place(table)

    def _graph_rule(self) -> GraphRule:
        check_integer("n_components", self.n_components)
        self._check_parameters()
        min_neighbors, min_rows = self._needs()
        rule = graph_rule(self.n_neighbors, self.radius, self.symmetrize, self.neighbors_algorithm)
        if rule.n_neighbors is not None and rule.n_neighbors < min_neighbors:
            raise ValueError(
                f"n_neighbors={rule.n_neighbors} is too few for n_components={self.n_components} "
                f"with this method. Use at least {min_neighbors}."
            )
        keep = check_choice("outliers", self.outliers, ("place", "keep")) == "keep"
        return replace(rule, keep_outliers=keep, min_neighbors=min_neighbors, min_rows=min_rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags


def graph_rule(n_neighbors: Any, radius: Any, symmetrize: str, algorithm: str) -> GraphRule:
    """The rule that users mean by these parameters."""
    k = None if n_neighbors in ("auto", None) else check_integer("n_neighbors", n_neighbors)
    if k is not None and radius is not None:
        raise ValueError("Give either n_neighbors or radius, not both.")
    return GraphRule(
        k,
        None if radius is None else check_number("radius", radius, strict=True),
        check_choice("symmetrize", symmetrize, ("either", "mutual")),
        algorithm,
    )
