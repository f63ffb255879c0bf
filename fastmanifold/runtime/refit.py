"""A fit either finishes or changes nothing."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast


def all_or_nothing[Method: Callable[..., Any]](fit: Method) -> Method:
    """If the method raises, or is interrupted, put the estimator's attributes back."""

    @wraps(fit)
    def guarded(self: Any, *arguments: Any, **options: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *arguments, **options)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, guarded)
