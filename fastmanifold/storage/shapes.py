"""Kernels check no bounds, so the arrays that reach them are checked against each other on loading.

A class's rule is a list of terms, each naming a field or a dotted way to one:

    rows[m]<n     a vector of m integers from 0 to below n; `-1<` allows -1 too
    table[n,f]    a matrix; a letter is the same length wherever it appears, and `_` is any
    count=f       an integer that equals f

A field that is absent or None is passed over: the code that uses it fails in Python.
"""

import re
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fastmanifold.geodesic.table import LANES

_TERM = re.compile(r"(?P<way>[\w.]+)(\[(?P<shape>.*)\](?P<gap>-1)?(<(?P<bound>\w))?|=(?P<same>\w))")

# A rule also holds for the subclasses of its class.
_RULES = {
    "Space": "table[n,f] rows[m]<n",
    "GivenDistances": "table[n,n] identity[n]-1<n",
    "SparsePoints": "table[n,f] arrays.means[n] arrays.n_columns=f",
    "SparseRows": "n_columns=f indices[e]<f values[e]",
    "SymmetricMatrix": "diagonal[n] indices[e]<n values[e]",
    "Sketcher": "centre[f] axes[f,_]",
    "CellIndex": "space.table[_,f] sketcher.centre[f] space.rows[m] centres[c,_] cell_of[m]<c",
    "HeatKernel": "index.space.rows[m] discounts[m]",
    "LocalMap": "source.table[n,_] targets[n,_] groups[n]",
    "DistanceTable": "tiles[_,v,_] sources[s]<v",
    "LocalChart": "coordinates[v,d] space.rows[v]",
    "GeodesicChart": "coordinates[v,d] table.tiles[_,v,_] axes[d,_] origin[d]",
    "ConformalChart": "coordinates[v,d] roots[v] paths.coordinates[v,d]",
    "SupervisedChart": "coordinates[v,d] paths.coordinates[v,d]",
    "LogmapChart": "coordinates[v,d] table.tiles[_,v,_]",
    "SpectralChart": "coordinates[v,d] affinity.radii[v] weights.diagonal[v] eigenvalues[d]",
    "DiffusionChart": "coordinates[v,d] kernel.discounts[v] eigenvalues[d]",
    "Atlas": "coordinates[v,d] scales[c,d] shifts[c,d] index.space.table[n,_] rows[v]<n "
    "index.space.rows[i] vertex_of_id[i]<v chart_of_vertex[v]<c",
    "Embedder": "embedding_[n,d] n_features_in_=f _inverse.source.table[_,d] _inverse.targets[_,f]",
    "GraphEmbedder": "embedding_[n,d] n_features_in_=f _atlas.coordinates[v,d] "
    "_atlas.index.space.table[n,f] _vertex_of_row[n]-1<v",
    "MDS": "embedding_[n,d] n_features_in_=f _space.table[n,f] _space.rows[n] _coordinates[d,n] "
    "_hashes[h] _hashed_rows[h]<n",
    "ClassicalMDS": "n_features_in_=f _table[_,f] _anchors.table[_,f]",
    "KernelPCA": "n_features_in_=f _fitted.rows[m,f] _fitted.halves[m]",
    "Mixture": "centres[c,f] frame.mean[f] priors[c]",
    "Polyline": "vertices[v,_] arcs[v]",
    "GenerativeTopographicMap": "n_features_in_=f _mixture.centres[c,f] nodes_[c,_]",
    "PrincipalCurve": "n_features_in_=f _frame.mean[f] _curve.vertices[_,f] _mixture.centres[_,f]",
    "PCA": "n_features_in_=f mean_[f] components_[d,f] _projection[f,d] _units[d]",
    "FastICA": "n_features_in_=f mean_[f] components_[d,f] mixing_[f,d]",
    "KMeans": "n_features_in_=f cluster_centers_[c,f]",
    "LinearDiscriminantAnalysis": "n_features_in_=f xbar_[f] scalings_[f,_] coef_[_,f]",
    "LocalityPreservingProjection": "n_features_in_=f mean_[f] components_[_,f]",
}


def check_shapes(instance: Any) -> None:
    """Raise a ValueError unless the instance's arrays fit together."""
    for kind in type(instance).__mro__:
        lengths: dict[str, int] = {}
        for term in _RULES.get(kind.__name__, "").split():
            if not _holds(instance, term, lengths):
                way = re.split(r"[\[=]", term)[0]
                raise ValueError(f"{kind.__name__}.{way} does not fit the arrays beside it")
        if not _CONDITIONS.get(kind.__name__, lambda _: True)(instance):
            raise ValueError(f"the parts of its {kind.__name__} do not fit together")


def _follow(instance: Any, way: str) -> Any:
    return reduce(lambda owner, name: getattr(owner, name, None), way.split("."), instance)


def _holds(instance: Any, term: str, lengths: dict[str, int]) -> bool:
    parts: Any = _TERM.fullmatch(term)
    value = _follow(instance, parts["way"])
    if value is None:
        return True
    if parts["same"]:
        return lengths.setdefault(parts["same"], value) == value
    letters = parts["shape"].split(",")
    if not (isinstance(value, np.ndarray) or sparse.issparse(value)) or value.ndim != len(letters):
        return False
    for letter, length in zip(letters, value.shape, strict=True):
        if letter != "_" and lengths.setdefault(letter, length) != length:
            return False
    if not parts["bound"]:
        return value.dtype.kind in "biuf"
    least, bound = -1 if parts["gap"] else 0, lengths[parts["bound"]]
    return value.dtype.kind == "i" and bool(((least <= value) & (value < bound)).all())


def _are_offsets(indptr: np.ndarray, n_runs: int, total: int) -> bool:
    is_vector = indptr.shape == (n_runs + 1,) and indptr.dtype.kind == "i"
    return is_vector and (indptr[0], indptr[-1]) == (0, total) and np.diff(indptr).min() >= 0


def _atlas_holds(atlas: Any) -> bool:
    shapes = [chart.coordinates.shape for chart in atlas.charts]
    sizes, width = np.diff(atlas.bounds), atlas.coordinates.shape[1]
    return (
        _are_offsets(atlas.bounds, len(atlas.scales), len(atlas.coordinates))
        and shapes == [(size, width) for size in sizes]
        and np.array_equal(atlas.chart_of_vertex, np.repeat(np.arange(len(sizes)), sizes))
        and atlas.n_neighbors > 0
    )


def _table_holds(table: Any) -> bool:
    tiles = table.tiles
    is_tiled = (len(tiles), tiles.shape[2]) == (-(-len(table.sources) // LANES), LANES)
    return is_tiled and tiles.dtype == np.float32 and tiles.flags.c_contiguous


def _axes_span_table(chart: Any) -> bool:
    return (
        chart.axes.shape[1:] == (len(chart.table.tiles) * LANES,) and chart.axes.flags.c_contiguous
    )


def _layers_chain(network: Any) -> bool:
    if not hasattr(network, "coefs_"):  # an unfitted one, as another's parameter
        return True
    widths = [len(network.coefs_[0]), *map(len, network.intercepts_)]
    return [layer.shape for layer in network.coefs_] == list(pairwise(widths))


def _cells_hold(index: Any) -> bool:
    axes = index.sketcher.axes
    width = len(index.sketcher.centre) if axes is None else axes.shape[1] + 1
    return index.centres.shape[1] == width and 0 < index.n_probes <= len(index.centres)


# What the terms cannot say.
_CONDITIONS: dict[str, Callable[[Any], Any]] = {
    "Space": lambda space: len(space.rows) > 0 and space.table.shape[1] > 0,
    "SparseRows": lambda rows: (
        _are_offsets(rows.indptr, len(rows.means), len(rows.values))
        and rows.longest == np.diff(rows.indptr).max()
    ),
    "SymmetricMatrix": lambda m: _are_offsets(m.indptr, len(m.diagonal), len(m.values)),
    "CellIndex": _cells_hold,
    "DistanceTable": _table_holds,
    "GeodesicChart": _axes_span_table,
    "LogmapChart": _axes_span_table,
    "Atlas": _atlas_holds,
    "SelfOrganizingMap": lambda som: (
        not hasattr(som, "prototypes_")
        or som.prototypes_.shape == (*som.distance_map_.shape, som.n_features_in_)
    ),
    "MLPClassifier": _layers_chain,
    "MLPRegressor": _layers_chain,
}
