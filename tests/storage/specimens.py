"""Small fitted models that between them hold every class and field that can be saved."""

import ast
import inspect
import warnings
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator

import fastmanifold
from fastmanifold.storage.encoding import is_rebuilt
from fastmanifold.storage.fields import DERIVED, fields_of

ESTIMATORS = [name for name in fastmanifold.__all__ if name[0].isupper()]
_ANSWERS = ("transform", "predict", "decision_function", "predict_proba")


class Specimen(NamedTuple):
    estimator: str
    parameters: dict
    data: str = "dense"


def _others():
    network = {"hidden_layer_sizes": (4,), "max_iter": 20}
    return {
        "Isomap-landmarks": Specimen("Isomap", {"n_landmarks": 8}),
        "Isomap-islands": Specimen("Isomap", {"n_neighbors": 5, "n_landmarks": 8}, "islands"),
        "Isomap-pruned": Specimen("Isomap", {"n_neighbors": 10, "n_landmarks": 32}, "roll"),
        "Isomap-precomputed": Specimen("Isomap", {"metric": "precomputed"}, "distances"),
        "LocallyLinearEmbedding-sparse": Specimen(
            "LocallyLinearEmbedding", {"metric": "cosine"}, "sparse"
        ),
        "LocallyLinearEmbedding-approximate": Specimen(
            "LocallyLinearEmbedding", {"neighbors_algorithm": "approximate"}, "wide"
        ),
        "SpectralEmbedding-radius": Specimen("SpectralEmbedding", {"radius": 2.0}),
        "ClassicalMDS-manhattan": Specimen("ClassicalMDS", {"metric": "manhattan"}),
        "KernelPCA-rbf": Specimen("KernelPCA", {"kernel": "rbf", "n_components": 2}),
        "KernelPCA-sparse": Specimen("KernelPCA", {"kernel": "rbf", "n_components": 2}, "sparse"),
        "PrincipalCurve-mixture": Specimen("PrincipalCurve", {"method": "mixture"}),
        "LinearRegression-polynomial": Specimen("LinearRegression", {"degree": 2}),
        "LogisticRegression-polynomial": Specimen("LogisticRegression", {"degree": 2}),
        "MLPClassifier": Specimen("MLPClassifier", network),
        "MLPRegressor": Specimen("MLPRegressor", network),
        "ParametricEmbedding": Specimen(
            "ParametricEmbedding",
            {"embedder": fastmanifold.PCA(2), "regressor": fastmanifold.MLPRegressor(**network)},
            "islands",
        ),
    }


SPECIMENS = {name: Specimen(name, {}) for name in ESTIMATORS} | _others()


def rows(kind):
    """Training rows, their classes, and new rows."""
    rng = np.random.default_rng(0)
    if kind == "roll":
        X = fastmanifold.datasets.make_swiss_roll(450)[0].astype(np.float32)
    else:
        X = fastmanifold.datasets.make_s_curve(40)[0]
    y = (X[:, 2] > 0).astype(int) + (X[:, 2] > 1)
    if kind == "islands":
        X[20:] += 100
        X[0], X[1] = X[2], 30
    if kind in ("wide", "sparse"):
        X = X @ rng.normal(size=(3, 12))
    new = X[:6] + rng.normal(0, 0.05, X[:6].shape).astype(X.dtype)
    if kind == "sparse":
        X, new = (sparse.csr_array(np.pad(part, ((0, 0), (0, 30)))) for part in (X, new))
    return (cdist(X, X), y, cdist(new, X)) if kind == "distances" else (X, y, new)


@cache
def fitted(name):
    """A specimen's model, and new rows for it."""
    estimator, parameters, data = SPECIMENS[name]
    X, y, new = rows(data)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the networks are stopped early
        return getattr(fastmanifold, estimator)(**parameters).fit(X, y), new


def answers(model, new):
    """All that a model says of new rows."""
    found = {name: getattr(model, name)(new) for name in _ANSWERS if hasattr(model, name)}
    if hasattr(model, "inverse_transform") and getattr(model, "metric", "") != "precomputed":
        found["inverse_transform"] = model.inverse_transform(found["transform"])
    return found


def instances_in(value):
    """Every instance of this package's classes that saving the value would store."""
    if is_rebuilt(value):
        yield from instances_in(value.space)
    elif type(value).__module__.startswith("fastmanifold."):
        yield value
        yield from instances_in(fields_of(value))
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from instances_in(item)


def present_classes():
    """What `storage/classes.json` must hold for today's estimators to be saved.

    Fields are also read from the source, since a specimen need not set them all.
    """
    found = {}
    for instance in (part for name in SPECIMENS for part in instances_in(fitted(name)[0])):
        found.setdefault(type(instance), set()).update(fields_of(instance))
    classes = {}
    for kind, fields in sorted(found.items(), key=lambda item: item[0].__name__):
        assert kind.__name__ not in classes, f"Two stored classes are named {kind.__name__}"
        fields |= _assigned_attributes(kind)
        if issubclass(kind, BaseEstimator):
            fields |= {"n_features_in_", "feature_names_in_"}
        classes[kind.__name__] = {
            "module": kind.__module__.removeprefix("fastmanifold."),
            "fields": sorted(fields - set(DERIVED.get(kind.__name__, ()))),
        }
    return classes


def _assigned_attributes(kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("fastmanifold.")]
    return {
        node.attr
        for base in own
        for node in ast.walk(ast.parse(inspect.getsource(base)))
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and getattr(node.value, "id", "") == "self"
    }
