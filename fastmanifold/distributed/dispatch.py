"""Where an estimator's calls part ways between arrays in memory and Dask arrays."""

from collections.abc import Callable
from functools import wraps
from inspect import isfunction
from typing import Any

from fastmanifold.validation import is_dask
lazy from fastmanifold.distributed.lazy import map_blocks

_ROW_METHODS = (
    "transform",
    "inverse_transform",
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "score_samples",
)


class Blockwise:
    """Makes each method of a subclass that maps rows to rows lazy on a Dask array."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in _ROW_METHODS:
            if isfunction(method := vars(cls).get(name)):
                setattr(cls, name, _lazy_on_dask(method, name))
        score = getattr(cls, "score", None)  # usually scikit-learn's, which would collect
        if isfunction(score) and not hasattr(score, "refuses_dask"):
            setattr(cls, "score", _in_memory_only(score))  # noqa: B010


def _in_memory_only(score: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(score)
    def call(self: Any, *arguments: Any, **options: Any) -> Any:
        if any(map(is_dask, (*arguments, *options.values()))):
            raise ValueError(
                "score cannot run on a Dask array, and will not collect one. Score a sample in "
                "memory, or compare the lazy result of predict(X) with y in Dask."
            )
        return score(self, *arguments, **options)

    vars(call)["refuses_dask"] = True
    return call


def _lazy_on_dask(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    @wraps(method)
    def call(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if not is_dask(X):
            return method(self, X, *arguments, **options)
        return map_blocks(self, name, X, *arguments, **options)

    return call
