"""The three decorators through which all code is compiled.

Kernels are serial and release the GIL; `threads.parallel_for` runs them side by side.
"""

from collections.abc import Callable
from typing import Any

from numba import njit

from fastmanifold.runtime.cache import KernelCache

type Compiled = Callable[..., Any]

# The other fastmath flags assume no infinity, and unreached distances are infinite.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Compiled:
    """Compile an entry point that Python calls, on first use, and keep it on disk."""
    dispatcher = njit(nogil=True, **_OPTIONS)(function)
    if dispatcher is not function:  # NUMBA_DISABLE_JIT returns the function itself
        dispatcher._cache = KernelCache(function)
    return dispatcher


def subroutine(function: Callable[..., Any]) -> Compiled:
    """Compile a function that only kernels call. It may allocate and return arrays."""
    return njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Compiled:
    """Compile a piece of a hot loop that only kernels call.

    It keeps no reference counts, which threads would contend for, so it must neither allocate
    nor return an array.
    """
    return njit(no_cpython_wrapper=True, forceinline=True, _nrt=False, **_OPTIONS)(function)
