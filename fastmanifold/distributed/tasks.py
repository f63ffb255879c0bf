"""Graphs of tasks for Dask to schedule.

A task's inputs are other tasks' results or part of the graph, never scattered data, so Dask can
compute again whatever a dying worker takes with it.
"""

import io
import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from operator import getitem
from pkgutil import resolve_name
from typing import Any

import cloudpickle
import dask
import distributed
from dask.base import get_scheduler
from dask.task_spec import DataNode, Task, TaskRef
from dask.utils import funcname
from numba.extending import is_jitted

from fastmanifold.runtime import progress
from fastmanifold.runtime.threads import running

# A task combines at most this many results.
_FAN_IN = 8


class _Pickler(cloudpickle.Pickler):
    """Sends a kernel by name, so that a worker loads it from its cache instead of compiling it."""

    def reducer_override(self, value: Any) -> Any:
        if is_jitted(value) and value.__module__.startswith("fastmanifold."):
            return resolve_name, (f"{value.__module__}:{value.__name__}",)
        return super().reducer_override(value)


class Sealed:
    """A value as it is now. It travels as bytes, and is unpacked once wherever it is used."""

    def __init__(self, value: Any) -> None:
        _Pickler(file := io.BytesIO(), protocol=5).dump(value)
        self.content = file.getvalue()

    @cached_property
    def value(self) -> Any:
        return pickle.loads(self.content)

    def __call__(self, *inputs: Any) -> Any:
        with running(1):  # Dask already runs a task on each of a worker's threads
            return pickle.loads(self.content)(*inputs)

    def __getstate__(self) -> dict[str, Any]:
        return {"content": self.content}

    def __sizeof__(self) -> int:
        return len(self.content)


class Plan:
    """A graph under construction. Plans with the same name and steps have the same keys."""

    def __init__(self, graph: Any = (), name: str | None = None) -> None:
        self.graph, self.name = dict(graph), name or uuid.uuid4().hex

    def add(self, function: Callable[..., Any], *inputs: TaskRef, like: Any = None) -> TaskRef:
        """Call a function on other tasks' results. Dask times tasks by their name, or `like`'s."""
        key = self._key(funcname(like or function))
        self.graph[key] = Task(key, Sealed(function), *inputs)
        return TaskRef(key)

    def share(self, value: Any) -> TaskRef:
        """A `Sealed` value that each worker receives once, however many tasks use it."""
        key = self._key("shared")
        self.graph[key] = DataNode(key, Sealed(value))
        return TaskRef(key)

    def items(self, sequence: TaskRef, count: int) -> list[TaskRef]:
        """A result's items as results of their own, so that each can move alone."""
        keys = []
        for position in range(count):
            keys.append(key := self._key("item"))
            self.graph[key] = Task(key, getitem, sequence, position)
        return [TaskRef(key) for key in keys]

    def fold(self, combine: Callable[[Any, Any], Any], parts: Sequence[TaskRef]) -> TaskRef:
        """Combine results in a fixed order, whichever finishes first."""

        def fold(total: Any, *others: Any) -> Any:
            for other in others:
                total = combine(total, other)
            return total

        while len(parts) > 1:
            starts = range(0, len(parts), _FAN_IN)
            parts = [self.add(fold, *parts[start : start + _FAN_IN]) for start in starts]
        return parts[0]

    def compute(self, *results: TaskRef) -> Sequence[Any]:
        """Run on the cluster if there is one, and otherwise on Dask's threads."""
        get = get_scheduler() or dask.threaded.get
        return get(self.graph, [result.key for result in results])

    def start(self, results: Sequence[TaskRef]) -> list[distributed.Future]:
        """Run on the cluster, and keep these results there while their futures live."""
        return cluster().get(self.graph, [result.key for result in results], sync=False)

    def _key(self, step: str) -> tuple[str, int]:
        return f"{step.strip('_')}-{self.name}", len(self.graph)


def collect(futures: list[distributed.Future]) -> Iterator[Any]:
    """The results in order. The list is emptied, so that the workers can drop each in turn."""
    futures.reverse()
    try:
        with progress.bar(len(futures)) as tick:
            while futures:
                yield futures.pop().result()
                tick()
    finally:
        futures.clear()  # after an error or Ctrl-C, this stops the rest


def has_cluster() -> bool:
    try:
        distributed.get_client()
    except ValueError:
        return False
    return True


def cluster() -> distributed.Client:
    """The current client."""
    if not has_cluster():
        raise ValueError(
            "This needs a Dask cluster to hold the rows, or they would all gather in this process. "
            "Call distributed.Client() to start a local one, or pass X.compute() if it fits."
        )
    return distributed.get_client()


def capacity() -> tuple[int, float]:
    """The cluster's threads, and the memory that each has."""
    client = cluster()
    client.wait_for_workers(1)
    threads = client.nthreads()
    workers = client.scheduler_info()["workers"].values()  # a large cluster lists only a few
    shares = [w["memory_limit"] / w["nthreads"] for w in workers if w["memory_limit"]]
    return sum(threads.values()) or 1, min(shares, default=float("inf"))
