"""Keep a worker's short-lived buffers cheap.

Dask starts its workers with glibc set to return freed memory at once. Every scratch buffer of a
kernel then has to be paged in again, which slows a search by a third.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# Buffers up to the second size are reused, and at most the first lies idle in a heap.
_WHILE_RUNNING = (2**24, 2**22)
_DEFAULT_MMAP_THRESHOLD = 2**17

_trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
_applies = _trim.isdecimal() and platform.libc_ver()[0] == "glibc"


def _set_thresholds(trim: int, mmap: int) -> None:
    library = ctypes.CDLL(None)
    library.mallopt(_M_TRIM_THRESHOLD, trim)
    library.mallopt(_M_MMAP_THRESHOLD, mmap)


@contextmanager
def reusing_buffers() -> Iterator[None]:
    """Relax that setting, if this process has it, and then put it back."""
    if not _applies:
        yield
        return
    _set_thresholds(*_WHILE_RUNNING)
    try:
        yield
    finally:
        _set_thresholds(int(_trim), _DEFAULT_MMAP_THRESHOLD)
