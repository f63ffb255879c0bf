"""One thread pool that runs serial kernels over ranges."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from numbers import Integral
from typing import Any

from threadpoolctl import ThreadpoolController

from fastmanifold.runtime import progress

# OpenBLAS builds keep buffers for at most this many concurrent callers.
MAX_THREADS = 64

_threads: ContextVar[int | None] = ContextVar("threads", default=None)


class _Shared:
    """The pool, and a count of the callers that need BLAS held at one thread."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(MAX_THREADS, "fastmanifold")
        self.lock = threading.Lock()
        self.callers = 0
        self.libraries: list[Any] | None = None
        self.held: list[tuple[Any, int]] = []

    def enter(self) -> None:
        with self.lock:
            if self.libraries is None:
                import scipy.linalg  # noqa: F401  (the controller sees only loaded libraries)

                self.libraries = ThreadpoolController().select(user_api="blas").lib_controllers
            if self.callers == 0:
                self.held = [(library, library.get_num_threads()) for library in self.libraries]
                for library in self.libraries:
                    library.set_num_threads(1)
            self.callers += 1

    def leave(self) -> None:
        with self.lock:
            self.callers -= 1
            if self.callers == 0:
                self.release()

    def release(self) -> None:
        for library, threads in self.held:
            library.set_num_threads(threads)


_shared = _Shared()


def _restart_after_fork() -> None:
    global _shared
    if _shared.callers:
        _shared.release()
    _shared = _Shared()


if hasattr(os, "register_at_fork"):
    from numba.core.compiler_lock import global_compiler_lock

    # A child forked while another thread compiles would inherit a lock that nobody releases.
    os.register_at_fork(
        before=global_compiler_lock._lock.acquire,
        after_in_parent=global_compiler_lock._lock.release,
        after_in_child=global_compiler_lock._lock._at_fork_reinit,
    )
    os.register_at_fork(after_in_child=_restart_after_fork)


def _usable_cores() -> int:
    cores = os.process_cpu_count() or 1
    with suppress(ValueError):
        return max(1, min(cores, int(os.environ.get("OMP_NUM_THREADS", "").split(",")[0])))
    return cores


def thread_count(n_jobs: int | None = None) -> int:
    """Threads for `n_jobs`: None is the enclosing call's or all cores, -2 all cores but one."""
    if n_jobs is None:
        return _threads.get() or min(_usable_cores(), MAX_THREADS)
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(
            f"n_jobs must be a non-zero integer, or None for all cores; got {n_jobs!r}"
        )
    count = n_jobs if n_jobs > 0 else _usable_cores() + 1 + n_jobs
    return max(1, min(int(count), MAX_THREADS))


class running:
    """Wrap a public call: set its thread count and verbosity, and hold BLAS at one thread."""

    def __init__(self, n_jobs: int | None = None, verbose: bool | int = False) -> None:
        self._count = _threads.get() if n_jobs is None else thread_count(n_jobs)
        self._verbose, self._shared = bool(verbose) or progress.verbose.get(), _shared

    def __enter__(self) -> None:
        self._shared.enter()
        self._tokens = _threads.set(self._count), progress.verbose.set(self._verbose)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _threads.reset(self._tokens[0])
        progress.verbose.reset(self._tokens[1])
        self._shared.leave()
        # Numba reports Ctrl-C during a kernel that returns an array as a SystemError.
        while isinstance(error, SystemError):
            error = error.__cause__
            if isinstance(error, KeyboardInterrupt):
                raise error from None


def parallel_for[Result](task: Callable[[int, int], Result], size: int, chunk: int) -> list[Result]:
    """Call `task(start, stop)` over `range(size)` in chunks; return the results in order.

    Keep a chunk well under a second, because Ctrl-C is seen between chunks. Sums over the results
    are the same for every thread count as long as `chunk` does not depend on it.
    """
    if 0 < size <= chunk:
        return [task(0, size)]
    starts = range(0, size, chunk)
    return parallel_map(lambda start: task(start, min(start + chunk, size)), starts)


def parallel_map[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Call `task` on each item, starting them in order; return the results in order."""
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))
    failed = False

    def drain() -> None:
        nonlocal failed
        token = _threads.set(1)  # a task that asks for threads of its own runs serially
        try:
            for position in waiting:
                if failed:
                    break
                results[position] = task(items[position])
                tick()
        except BaseException:
            failed = True
            raise
        finally:
            _threads.reset(token)

    with progress.bar(len(items)) as tick:
        helpers = [_shared.pool.submit(drain) for _ in range(min(thread_count(), len(items)) - 1)]
        try:
            drain()
        finally:
            started = [helper for helper in helpers if not helper.cancel()]
        for helper in started:
            helper.result()
    return results


def rows_per_chunk(work_per_row: float, work_per_chunk: float = 2e6) -> int:
    """Rows that make a chunk of about a millisecond, from a row's count of operations."""
    return max(1, int(work_per_chunk / max(work_per_row, 1)))
