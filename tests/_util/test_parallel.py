"""How many workers a job takes when a command leaves that open."""

import os
import threading
import time

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from evsolve._util import cores, parallel
from evsolve._util.cores import affordable_workers, all_cores_by_default, is_automatic
from evsolve._util.parallel import in_order
from evsolve.studies.jobs.workers import map_tasks


@pytest.fixture
def shared(monkeypatch):
    """Eight cores, a clock on which task t takes t seconds, and a record of the tasks given to workers."""
    calls = []
    clock = [0.0]

    def record(function, tasks, workers, prefer):
        calls.append((len(tasks), workers))
        return map(function, tasks)

    def task(seconds):
        clock[0] += seconds
        return seconds

    def run(tasks, n_jobs=None):
        calls.clear()
        assert list(in_order(task, tasks, n_jobs)) == tasks
        return calls

    monkeypatch.setattr(joblib, "effective_n_jobs", lambda n_jobs: 8)
    monkeypatch.setattr(cores, "memory_limit", lambda: 2**50)
    monkeypatch.setattr(parallel, "_shared", record)
    monkeypatch.setattr(parallel, "perf_counter", lambda: clock[0])
    return run


@pytest.mark.parametrize(
    ("tasks", "expected"),
    [
        ([], []),
        ([0.125] * 20, []),
        ([3.0] + [0.01] * 50, [(50, 8)]),
        ([1.0] + [0.01] * 150, []),  # the first task's imports
        ([1.0] * 8, [(6, 3)]),
        ([60.0] * 2, []),
        ([60.0] * 4, [(3, 3)]),
        ([0.125] * 10 + [5.0] * 30, [(29, 8)]),
    ],
)
def test_processes_start_only_for_the_work_that_is_worth_them(shared, tasks, expected):
    with all_cores_by_default():
        assert shared(tasks) == expected


def test_python_keeps_one_worker_and_a_given_number_decides(shared):
    assert shared([60.0] * 9) == []
    with all_cores_by_default():
        assert shared([60.0] * 9, n_jobs=1) == []
        assert shared([0.0] * 9, n_jobs=3) == [(9, 3)]


@pytest.mark.parametrize("n_jobs", [None, 1])
def test_a_repetition_starts_no_workers_of_its_own(n_jobs):
    with all_cores_by_default():
        assert list(map_tasks(is_automatic, [None], n_jobs)) == [False]
        assert is_automatic(None)


def test_compiling_does_not_count_as_work():
    from numba.core.compiler_lock import global_compiler_lock

    def compile_for(seconds):
        with global_compiler_lock:
            time.sleep(seconds)

    start = time.perf_counter()
    _, counted = parallel._timed(compile_for, 0.05)
    assert counted <= time.perf_counter() - start - 0.049


def test_workers_are_limited_by_the_allowed_cores_and_the_memory(monkeypatch):
    assert affordable_workers(1000, bytes_each=1) == joblib.cpu_count()
    assert affordable_workers(1000, bytes_each=cores.memory_limit() / 3) == 1
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert affordable_workers(1000, bytes_each=1) == 1


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such limits")
def test_a_container_limits_the_memory(monkeypatch, tmp_path):
    (tmp_path / "none").write_text("max\n")
    (tmp_path / "some").write_text("1000000\n")
    monkeypatch.setattr(cores, "_CONTAINER_LIMITS", [tmp_path / name for name in ("absent", "none", "some")])
    assert cores.memory_limit() == 1_000_000 < cores.peak_memory()


def test_threads_share_the_cores_with_blas(monkeypatch):
    def blas_threads(_=None):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def in_worker(task):
        assert threading.current_thread() is not threading.main_thread()
        return blas_threads()

    monkeypatch.setattr(parallel, "cpu_count", lambda: 2)
    with threadpool_limits(2):
        before = blas_threads()
        assert list(in_order(in_worker, [0, 1], 2, threads=True)) == [{1}, {1}]
        assert blas_threads() == before
