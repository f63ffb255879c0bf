"""Manifold learning on large data sets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastmanifold import datasets as datasets
    from fastmanifold import plot as plot
    from fastmanifold.embedding.classical_mds import ClassicalMDS as ClassicalMDS
    from fastmanifold.embedding.conformal_isomap import ConformalIsomap as ConformalIsomap
    from fastmanifold.embedding.diffusion_map import DiffusionMap as DiffusionMap
    from fastmanifold.embedding.gtm import GenerativeTopographicMap as GenerativeTopographicMap
    from fastmanifold.embedding.isomap import Isomap as Isomap
    from fastmanifold.embedding.kernel_pca import KernelPCA as KernelPCA
    from fastmanifold.embedding.lda import LinearDiscriminantAnalysis as LinearDiscriminantAnalysis
    from fastmanifold.embedding.lle import LocallyLinearEmbedding as LocallyLinearEmbedding
    from fastmanifold.embedding.logmap import Logmap as Logmap
    from fastmanifold.embedding.lpp import (
        LocalityPreservingProjection as LocalityPreservingProjection,
    )
    from fastmanifold.embedding.mds import MDS as MDS
    from fastmanifold.embedding.mvu import MaximumVarianceUnfolding as MaximumVarianceUnfolding
    from fastmanifold.embedding.parametric import ParametricEmbedding as ParametricEmbedding
    from fastmanifold.embedding.pca import PCA as PCA
    from fastmanifold.embedding.principal_curve import PrincipalCurve as PrincipalCurve
    from fastmanifold.embedding.som import SelfOrganizingMap as SelfOrganizingMap
    from fastmanifold.embedding.spectral import SpectralEmbedding as SpectralEmbedding
    from fastmanifold.embedding.supervised_isomap import SupervisedIsomap as SupervisedIsomap
    from fastmanifold.embedding.supervised_lle import SupervisedLLE as SupervisedLLE
    from fastmanifold.geodesic.paths import shortest_paths as shortest_paths
    from fastmanifold.learning.gradient_check import check_gradient as check_gradient
    from fastmanifold.learning.ica import FastICA as FastICA
    from fastmanifold.learning.kmeans import KMeans as KMeans
    from fastmanifold.learning.linear import LinearRegression as LinearRegression
    from fastmanifold.learning.logistic import LogisticRegression as LogisticRegression
    from fastmanifold.learning.network import MLPClassifier as MLPClassifier
    from fastmanifold.learning.network import MLPRegressor as MLPRegressor
    from fastmanifold.neighbors.search import nearest_neighbors as nearest_neighbors
    from fastmanifold.quality.dimension import intrinsic_dimension as intrinsic_dimension
    from fastmanifold.quality.ranks import continuity as continuity
    from fastmanifold.quality.ranks import neighbor_preservation as neighbor_preservation
    from fastmanifold.quality.ranks import trustworthiness as trustworthiness
    from fastmanifold.quality.residual import residual_variance as residual_variance
    from fastmanifold.quality.selection import select_n_neighbors as select_n_neighbors
    from fastmanifold.quality.stability import stability as stability
    from fastmanifold.storage import load as load
    from fastmanifold.storage import save as save

# Names load on first use, so a program pays only for the methods it runs.
_MODULES = {
    "ClassicalMDS": "embedding.classical_mds",
    "ConformalIsomap": "embedding.conformal_isomap",
    "DiffusionMap": "embedding.diffusion_map",
    "FastICA": "learning.ica",
    "GenerativeTopographicMap": "embedding.gtm",
    "Isomap": "embedding.isomap",
    "KMeans": "learning.kmeans",
    "KernelPCA": "embedding.kernel_pca",
    "LinearDiscriminantAnalysis": "embedding.lda",
    "LinearRegression": "learning.linear",
    "LocalityPreservingProjection": "embedding.lpp",
    "LocallyLinearEmbedding": "embedding.lle",
    "LogisticRegression": "learning.logistic",
    "Logmap": "embedding.logmap",
    "MDS": "embedding.mds",
    "MLPClassifier": "learning.network",
    "MLPRegressor": "learning.network",
    "MaximumVarianceUnfolding": "embedding.mvu",
    "PCA": "embedding.pca",
    "ParametricEmbedding": "embedding.parametric",
    "PrincipalCurve": "embedding.principal_curve",
    "SelfOrganizingMap": "embedding.som",
    "SpectralEmbedding": "embedding.spectral",
    "SupervisedIsomap": "embedding.supervised_isomap",
    "SupervisedLLE": "embedding.supervised_lle",
    "check_gradient": "learning.gradient_check",
    "continuity": "quality.ranks",
    "intrinsic_dimension": "quality.dimension",
    "load": "storage",
    "nearest_neighbors": "neighbors.search",
    "neighbor_preservation": "quality.ranks",
    "residual_variance": "quality.residual",
    "save": "storage",
    "select_n_neighbors": "quality.selection",
    "shortest_paths": "geodesic.paths",
    "stability": "quality.stability",
    "trustworthiness": "quality.ranks",
}
_SUBMODULES = ("datasets", "plot")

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
