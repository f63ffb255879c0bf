"""Every public embedder, so that the shared tests cover new ones as they arrive."""

from dataclasses import dataclass, field

import numpy as np
import pytest

import fastmanifold
from fastmanifold.embedding.base import Embedder
from fastmanifold.embedding.graph_base import GraphEmbedder
from tests import embedders_graph, embedders_other

SETTINGS = embedders_graph.SETTINGS | embedders_other.SETTINGS


@dataclass(frozen=True)
class Variant:
    """An estimator with some parameters.

    `recovers` counts the roll's true coordinates, long one first, that it finds on clean data.
    `exempt` maps the name of a shared test or scikit-learn check to the reason it cannot apply.
    """

    name: str
    parameters: dict = field(default_factory=dict)
    recovers: int = 0
    exempt: dict = field(default_factory=dict)

    def __call__(self, **parameters):
        return getattr(fastmanifold, self.name)(**self.parameters | parameters)

    def __str__(self):
        return "-".join([self.name, *(f"{key}={value}" for key, value in self.parameters.items())])

    def fit(self, X, **parameters):
        """Fit, giving a supervised method one class, so that the geometry alone decides."""
        model = self(**parameters)
        needs_labels = model.__sklearn_tags__().target_tags.required
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        n_classes = 1 if isinstance(model, GraphEmbedder) else 3
        return model.fit(X, np.arange(n_rows) % n_classes if needs_labels else None)


def variants(base):
    found = [getattr(fastmanifold, name) for name in fastmanifold.__all__]
    names = [kind.__name__ for kind in found if isinstance(kind, type) and issubclass(kind, base)]
    return [Variant(name, **settings) for name in names for settings in SETTINGS.get(name, [{}])]


def fixture_over(base):
    """A fixture that runs a test on each variant that is not exempt from it."""

    @pytest.fixture(params=variants(base), ids=str)
    def embedder(request):
        if reason := request.param.exempt.get(request.node.originalname):
            pytest.skip(reason)
        return request.param

    return embedder


any_embedder = fixture_over(Embedder)
graph_embedder = fixture_over(GraphEmbedder)
