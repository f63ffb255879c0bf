"""Manifold learning on large data sets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastmanifold import datasets as datasets
    from fastmanifold.embedding.isomap import Isomap as Isomap
    from fastmanifold.embedding.lle import LocallyLinearEmbedding as LocallyLinearEmbedding
    from fastmanifold.embedding.spectral import SpectralEmbedding as SpectralEmbedding
    from fastmanifold.geodesic.paths import shortest_paths as shortest_paths
    from fastmanifold.neighbors.search import nearest_neighbors as nearest_neighbors

# Names load on first use, so a program pays only for the methods it runs.
_MODULES = {
    "Isomap": "embedding.isomap",
    "LocallyLinearEmbedding": "embedding.lle",
    "SpectralEmbedding": "embedding.spectral",
    "nearest_neighbors": "neighbors.search",
    "shortest_paths": "geodesic.paths",
}
_SUBMODULES = ("datasets",)

__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"fastmanifold.{_MODULES[name]}"), name)
    if name in _SUBMODULES:
        return import_module(f"fastmanifold.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("fastmanifold")
    raise AttributeError(f"module 'fastmanifold' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_MODULES, *_SUBMODULES])
