"""Where an estimator's calls part ways between arrays in memory and Dask arrays."""

from collections.abc import Callable
from functools import wraps
from inspect import isfunction
from typing import Any

from fastmanifold.validation import is_dask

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


def _lazy_on_dask(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    @wraps(method)
    def call(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if not is_dask(X):
            return method(self, X, *arguments, **options)
        from fastmanifold.distributed.lazy import map_blocks

        return map_blocks(self, name, X, *arguments, **options)

    return call
