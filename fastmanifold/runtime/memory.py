"""Refuse a job that cannot fit before anything is allocated for it."""

import math
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike
lazy import psutil

# Asking the system costs more than an allocation below this size can.
_ALWAYS_FITS = 32 * 2**20

_CGROUP = Path("/sys/fs/cgroup")


def available_bytes() -> int:
    """Memory this process can still take, under the machine's, container's and shell's limits."""
    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        used = psutil.Process().memory_info()
        address_limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0]
        if address_limit != psutil.RLIM_INFINITY:
            room.append(address_limit - used.vms)
        for name in ("memory.max", "memory/memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # absent, or "max"
                room.append(int((_CGROUP / name).read_text()) - (used.rss - used.shared))
    return max(0, min(room))


def fits(n_bytes: float) -> bool:
    """Whether this much more can be allocated."""
    return n_bytes <= _ALWAYS_FITS or n_bytes <= available_bytes()


def require(n_bytes: float, purpose: str, remedy: str) -> None:
    """Raise a MemoryError that names the size and the remedy unless `n_bytes` fit."""
    if not fits(n_bytes):
        raise MemoryError(
            f"{purpose} needs {n_bytes / 1e9:,.2f} GB of memory, and "
            f"{available_bytes() / 1e9:,.2f} GB is available. {remedy}"
        )


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An uninitialised array that starts on a cache line, so no vector load straddles two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(n_bytes + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:n_bytes].view(dtype).reshape(shape)
