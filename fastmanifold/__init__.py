"""Manifold learning on large data sets."""

lazy from importlib import metadata as _metadata

lazy from fastmanifold import datasets as datasets
lazy from fastmanifold import plot as plot
lazy from fastmanifold.embedding.classical_mds import ClassicalMDS as ClassicalMDS
lazy from fastmanifold.embedding.conformal_isomap import ConformalIsomap as ConformalIsomap
lazy from fastmanifold.embedding.diffusion_map import DiffusionMap as DiffusionMap
lazy from fastmanifold.embedding.gtm import GenerativeTopographicMap as GenerativeTopographicMap
lazy from fastmanifold.embedding.isomap import Isomap as Isomap
lazy from fastmanifold.embedding.kernel_pca import KernelPCA as KernelPCA
lazy from fastmanifold.embedding.lda import LinearDiscriminantAnalysis as LinearDiscriminantAnalysis
lazy from fastmanifold.embedding.lle import LocallyLinearEmbedding as LocallyLinearEmbedding
lazy from fastmanifold.embedding.logmap import Logmap as Logmap
lazy from fastmanifold.embedding.lpp import (
    LocalityPreservingProjection as LocalityPreservingProjection,
)
lazy from fastmanifold.embedding.mds import MDS as MDS
lazy from fastmanifold.embedding.mvu import MaximumVarianceUnfolding as MaximumVarianceUnfolding
lazy from fastmanifold.embedding.parametric import ParametricEmbedding as ParametricEmbedding
lazy from fastmanifold.embedding.pca import PCA as PCA
lazy from fastmanifold.embedding.principal_curve import PrincipalCurve as PrincipalCurve
lazy from fastmanifold.embedding.som import SelfOrganizingMap as SelfOrganizingMap
lazy from fastmanifold.embedding.spectral import SpectralEmbedding as SpectralEmbedding
lazy from fastmanifold.embedding.supervised_isomap import SupervisedIsomap as SupervisedIsomap
lazy from fastmanifold.embedding.supervised_lle import SupervisedLLE as SupervisedLLE
lazy from fastmanifold.geodesic.paths import shortest_paths as shortest_paths
lazy from fastmanifold.learning.gradient_check import check_gradient as check_gradient
lazy from fastmanifold.learning.ica import FastICA as FastICA
lazy from fastmanifold.learning.kmeans import KMeans as KMeans
lazy from fastmanifold.learning.linear import LinearRegression as LinearRegression
lazy from fastmanifold.learning.logistic import LogisticRegression as LogisticRegression
lazy from fastmanifold.learning.network import MLPClassifier as MLPClassifier
lazy from fastmanifold.learning.network import MLPRegressor as MLPRegressor
lazy from fastmanifold.neighbors.search import nearest_neighbors as nearest_neighbors
lazy from fastmanifold.quality.dimension import intrinsic_dimension as intrinsic_dimension
lazy from fastmanifold.quality.ranks import continuity as continuity
lazy from fastmanifold.quality.ranks import neighbor_preservation as neighbor_preservation
lazy from fastmanifold.quality.ranks import trustworthiness as trustworthiness
lazy from fastmanifold.quality.residual import residual_variance as residual_variance
lazy from fastmanifold.quality.selection import select_n_neighbors as select_n_neighbors
lazy from fastmanifold.quality.stability import stability as stability
lazy from fastmanifold.storage import load as load
lazy from fastmanifold.storage import save as save

# A star import must not need the plot extra.
__all__ = sorted({name for name in dir() if not name.startswith("_")} - {"datasets", "plot"})


def __getattr__(name: str) -> str:
    if name == "__version__":
        return _metadata.version("fastmanifold")
    raise AttributeError(f"module 'fastmanifold' has no attribute {name!r}")
