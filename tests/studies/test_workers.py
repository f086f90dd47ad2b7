import socket
import sys
import time

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from evsolve.errors import InputError
from evsolve.studies.jobs import workers
from evsolve.studies.jobs.workers import map_tasks


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_results_come_in_order_from_one_thread_and_writable_arrays(n_jobs):
    def describe(array):
        return array[0], array.flags.writeable, {pool["num_threads"] for pool in threadpool_info()}

    tasks = [np.full(300_000, float(at)) for at in range(4)]
    assert list(map_tasks(describe, tasks, n_jobs)) == [(at, True, {1}) for at in range(4)]


def test_threads_of_a_dask_worker_take_turns_and_errors_come_back():
    distributed = pytest.importorskip("distributed")

    def span(task):
        start = time.monotonic()
        time.sleep(0.05)
        return task, start, time.monotonic()

    def refuse(task):
        raise InputError("Refused.")

    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=3,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        tasks = [(len, "abc"), "text", "text", 4]
        results = list(map_tasks(span, tasks, scheduler=cluster.scheduler_address))
        with pytest.raises(InputError, match="Refused"):
            list(map_tasks(refuse, [1], scheduler=cluster.scheduler_address))
    assert [task for task, *_ in results] == tasks
    moments = [moment for times in sorted(times for _, *times in results) for moment in times]
    assert moments == sorted(moments)


@pytest.mark.parametrize("listening", [False, True])
def test_a_silent_scheduler_is_a_clear_error(monkeypatch, listening):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.3)
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        if listening:
            own.listen()
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            list(map_tasks(abs, [1], scheduler=f"tcp://127.0.0.1:{own.getsockname()[1]}"))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"evsolve\[dask\]"):
        list(map_tasks(abs, [1], scheduler=""))


def test_zero_workers_are_refused():
    with pytest.raises(InputError, match="n_jobs"):
        map_tasks(abs, [1], n_jobs=0)
