"""A fit either finishes or changes nothing."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


def all_or_nothing(fit: Method) -> Method:
    """If the method raises, or is interrupted, put the estimator's attributes back."""

    @wraps(fit)
    def guarded(self: Any, *arguments: Any, **options: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *arguments, **options)
        except BaseException as error:
            self.__dict__ = before
            # Numba reports Ctrl-C during a kernel that returns an array as a SystemError.
            cause = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            if cause is not error and isinstance(cause, KeyboardInterrupt):
                raise cause from None
            raise

    return cast(Method, guarded)
