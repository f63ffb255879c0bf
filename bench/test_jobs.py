"""Times every selected job under pytest-benchmark."""

from typing import Any

from bench.harness import Job, Worker


def test_job(benchmark: Any, job: Job, measurements: dict[str, dict[str, Any]]) -> None:
    worker = Worker(job)
    try:
        worker.ask("start")
        benchmark.pedantic(worker.ask, args=("run",), rounds=job.rounds)
        benchmark.extra_info.update(worker.ask("report"))
    finally:
        worker.close()
    measurements[job.id] = {"seconds": benchmark.stats["min"], **benchmark.extra_info}
