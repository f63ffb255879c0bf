"""Stage times and progress bars on stderr, under `verbose`."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

lazy from tqdm import tqdm

verbose: ContextVar[bool] = ContextVar("verbose", default=False)
_stage: ContextVar[str | None] = ContextVar("stage", default=None)

# Loops that end sooner than this many seconds would only flicker.
_BAR_DELAY = 0.3


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Time a step. A step inside another counts toward the outer one."""
    if not verbose.get() or _stage.get() is not None:
        yield
        return
    token = _stage.set(name)
    start = time.perf_counter()
    try:
        yield
    finally:
        _stage.reset(token)
    print(f"{name:<16}{time.perf_counter() - start:9.3f} s", file=sys.stderr)


@contextmanager
def bar(total: int) -> Iterator[Callable[[], object]]:
    """Yield a function to call after each of `total` steps of the current stage."""
    name = _stage.get()
    if name is None:
        yield lambda: None
        return
    with tqdm(total=total, desc=name, leave=False, delay=_BAR_DELAY, disable=None) as meter:
        yield meter.update
