import multiprocessing
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fastmanifold import LocallyLinearEmbedding, datasets
from fastmanifold.runtime import memory
from fastmanifold.runtime.threads import parallel_for, parallel_map, running, thread_count

X = datasets.make_swiss_roll(5000)[0]


def embed(_=None):
    return LocallyLinearEmbedding(n_jobs=3).fit_transform(X)


def test_chunks_cover_the_range_in_order():
    with running(4):
        assert parallel_for(lambda a, b: (a, b), 10, 4) == [(0, 4), (4, 8), (8, 10)]
        assert parallel_for(lambda a, b: (a, b), 0, 4) == []


def test_tasks_really_run_side_by_side_and_nested_ones_serially():
    barrier = threading.Barrier(3, timeout=30)
    with running(3):
        assert parallel_map(lambda _: (barrier.wait(), thread_count())[1], range(3)) == [1, 1, 1]


def test_a_failure_reaches_the_caller_and_stops_the_rest():
    started = []

    def task(item):
        started.append(item)
        time.sleep(0.001)
        return 1 / (item - 3)

    with running(2), pytest.raises(ZeroDivisionError):
        parallel_map(task, range(10_000))
    assert len(started) < 5000


def test_the_default_thread_count_honours_openmp(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(), thread_count(-1), thread_count(3), thread_count(999)) == (1, 1, 3, 64)


def test_blas_is_held_at_one_thread_and_then_released():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    embed()
    with threadpool_limits(2, "blas"):
        with running():
            with running():
                pass
            assert counts() == {1}
        assert counts() == {2}


def test_concurrent_callers_get_the_same_result():
    with ThreadPoolExecutor(4) as pool:
        for embedding in pool.map(embed, range(4)):
            np.testing.assert_allclose(embedding, embed(), atol=1e-12)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_after_first_use_works():
    expected = embed()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_allclose(pool.apply_async(embed).get(120), expected, atol=1e-12)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_stops_a_long_search():
    program = (
        "import signal, numpy as np, fastmanifold as fm\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # background jobs ignore it
        "X = np.random.default_rng(0).random((400_000, 64))\n"
        "fm.nearest_neighbors(X[:5000], 5)\n"
        "print(flush=True)\n"
        "fm.nearest_neighbors(X, 5, neighbors_algorithm='exact')\n"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        try:
            process.stdout.readline()
            time.sleep(2)
            process.send_signal(signal.SIGINT)
            # The search would take minutes; how fast it stops is measured in the benchmarks.
            assert b"KeyboardInterrupt" in process.communicate(timeout=20)[1]
        finally:
            process.kill()


def test_verbose_reports_each_stage_on_stderr_and_silence_is_the_default(capsys):
    embed()
    assert capsys.readouterr() == ("", "")
    LocallyLinearEmbedding(verbose=True).fit(X)
    out, err = capsys.readouterr()
    assert out == ""
    assert all(stage in err for stage in ("neighbours", "local weights", "eigenvectors"))


def test_a_refusal_names_the_size_and_the_remedy():
    memory.require(1e8, "A small thing", "Never shown.")
    with pytest.raises(MemoryError, match=r"A huge thing needs 1,000,000\.00 GB .* Shrink it\."):
        memory.require(1e15, "A huge thing", "Shrink it.")


def test_an_interrupt_that_numba_wrapped_comes_out_as_itself():
    with pytest.raises(KeyboardInterrupt), running():
        raise SystemError from KeyboardInterrupt()
