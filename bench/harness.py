"""What a benchmark is, and the process that each job runs in."""

import importlib
import multiprocessing
import pkgutil
import resource
import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

import bench.cases


@dataclass(frozen=True)
class Data:
    """A named input. `load()` returns `(X, truth)`."""

    name: str
    load: Callable[[], tuple[Any, Any]] = field(compare=False)


@dataclass(frozen=True)
class Job:
    """One library on one input: `run(X, truth)` is timed, `score(result, X, truth)` is not.

    It first runs untimed on `warm_up` rows (0 for none), which pays for imports and compilation.
    `prepare`, if given, turns X into what `run` takes, also untimed. The best round counts.
    """

    name: str
    data: Data
    run: Callable[[Any, Any], Any]
    score: Callable[[Any, Any, Any], dict[str, float]] | None = None
    rounds: int = 1
    warm_up: int = 600
    prepare: Callable[[Any], Any] | None = None

    @property
    def id(self) -> str:
        return f"{self.name}, {self.data.name}"


@dataclass(frozen=True)
class Case:
    """Our job against the fastest of `peers`, which it should beat `target` times over.

    Cases may share a job, which then runs once. `at_least` holds floors for our scores, and
    `memory_ratio` caps our memory as a multiple of that peer's.
    """

    name: str
    ours: Job
    peers: tuple[Job, ...] = ()
    target: float | None = None
    max_bytes: float | None = None
    memory_ratio: float | None = None
    at_least: dict[str, float] | None = None
    max_seconds: float | None = None


def all_cases() -> dict[str, list[Case]]:
    """The cases of every module under `bench/cases`."""
    names = [module.name for module in pkgutil.iter_modules(bench.cases.__path__)]
    return {name: importlib.import_module(f"bench.cases.{name}").CASES for name in names}


def all_jobs() -> dict[str, Job]:
    """Every job once, by id."""
    cases = [case for group in all_cases().values() for case in group]
    return {job.id: job for case in cases for job in (case.ours, *case.peers)}


class Worker:
    """A fresh process holding one job, so that no job inherits another's memory or threads."""

    def __init__(self, job: Job) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(job.id, far_end))
        self._process.start()
        far_end.close()

    def ask(self, request: str) -> Any:
        """Carry out "start", "run" or "report" and return the answer."""
        self._pipe.send(request)
        failure, answer = self._pipe.recv()
        if failure:
            raise RuntimeError(failure)
        return answer

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def _serve(job_id: str, pipe: Connection) -> None:
    warnings.simplefilter("ignore")
    try:
        pipe.recv()
        job = all_jobs()[job_id]
        prepare = job.prepare or (lambda X: X)
        X, truth = job.data.load()
        if job.warm_up:
            job.run(prepare(X[: job.warm_up]), None if truth is None else truth[: job.warm_up])
        prepared = prepare(X)
        with suppress(OSError):  # Linux can forget the peak that loading left
            Path("/proc/self/clear_refs").write_text("5")
        resting = psutil.Process().memory_info().rss
        pipe.send((None, None))
        while pipe.recv() == "run":
            result = None  # the last round's result must not count toward this round's peak
            result = job.run(prepared, truth)
            pipe.send((None, None))
        peak = max(0, _peak_bytes() - resting)
        scores = job.score(result, X, truth) if job.score else {}
        pipe.send((None, {"peak_bytes": peak, "scores": {k: float(v) for k, v in scores.items()}}))
    except Exception:
        pipe.send((traceback.format_exc(), None))


def _peak_bytes() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # getrusage would also count the parent's size at the time of the fork.
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
