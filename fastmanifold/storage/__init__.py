"""Fitted estimators in files of arrays and JSON. Loading runs no code from the file."""

import copy
import os
from typing import Any, BinaryIO

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fastmanifold.runtime.threads import running
from fastmanifold.storage.archive import damaged, read_archive, write_archive
from fastmanifold.storage.atomic import replacing
from fastmanifold.storage.decoding import decode
from fastmanifold.storage.encoding import encode
from fastmanifold.validation import is_dask


def save(model: Any, path: str | os.PathLike | BinaryIO) -> None:
    """Write a fitted estimator to one file, which every later release can load.

    The file appears whole or not at all. It holds the training rows if the method needs them to
    place new ones.

    Parameters
    ----------
    model : a fitted estimator of this package
    path : path, or a binary file open for writing
        The name is used as given; ".fmf" is the usual suffix.

    Examples
    --------
    >>> import io
    >>> from fastmanifold import Isomap, datasets, load
    >>> X, _ = datasets.make_swiss_roll(300)
    >>> model, file = Isomap().fit(X), io.BytesIO()
    >>> save(model, file)
    >>> bool((load(file).transform(X + 0.1) == model.transform(X + 0.1)).all())
    True
    """
    if not isinstance(model, BaseEstimator):
        raise TypeError(
            f"save takes a fitted estimator and then a path; got {type(model).__name__}."
        )
    check_is_fitted(model)
    contents, arrays = encode(_without_dask(model))
    if isinstance(path, str | os.PathLike):
        with replacing(path) as file:
            write_archive(file, contents, arrays)
    else:
        write_archive(path, contents, arrays)


def _without_dask(model: Any) -> Any:
    """The model less a lazy embedding, which it does not need to place new rows."""
    if getattr(model, "_searches_cluster", False):
        raise ValueError(
            f"Cannot save this {type(model).__name__}: it was fitted on a Dask array, and needs "
            "all of its rows to place new ones. Fit it on a sample from "
            "fastmanifold.distributed.sampling.sample_rows, or fit a ParametricEmbedding on one."
        )
    if is_dask(getattr(model, "embedding_", None)):
        model = copy.copy(model)
        model.embedding_ = np.empty((0, model.embedding_.shape[1]), model.embedding_.dtype)
    return model


def load(path: str | os.PathLike | BinaryIO) -> Any:
    """Read an estimator that `save` wrote, with this release or an earlier one.

    Raises
    ------
    ValueError
        If the file is damaged, is of another kind, or is from a newer release.

    Examples
    --------
    >>> import io
    >>> from fastmanifold import PCA, save
    >>> file = io.BytesIO()
    >>> save(PCA(1).fit([[0, 0], [3, 4], [6, 8]]), file)
    >>> load(file).components_.round(6)
    array([[0.6, 0.8]])
    """
    contents, arrays = read_archive(path)
    try:
        with running():
            model = decode(contents, arrays)
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RecursionError,
        OverflowError,
    ) as error:
        raise damaged(path, error) from error
    if not isinstance(model, BaseEstimator):
        raise damaged(path, "it holds no estimator")
    return model
