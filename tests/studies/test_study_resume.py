import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

from evsolve import study
from evsolve.studies.jobs import checkpoints
from evsolve.tables.readers.examples import simulate

X = simulate(60, 2, 2).to_numpy()
DATA = {"X": X[:, :2], "y": X[:, 2], "sample_weight": np.ones(60)}
SMALL = {"training_sizes": 20, "repetitions": 3, "mode": "normal", "rivals": "laplace"}
LONG = {"training_sizes": 30, "repetitions": 20, "test_rows": 150, "variants": []}


@pytest.fixture(scope="module")
def uninterrupted():
    return study("example:simul2", **LONG)


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.repetitions, second.repetitions, check_exact=True)


@pytest.mark.slow
def test_a_killed_study_resumes(tmp_path, uninterrupted):
    flags = ["--training-sizes=30", "--repetitions=20", "--test-rows=150", "--variant=none"]
    command = [sys.executable, "-m", "evsolve", "study", "example:simul2", *flags, f"--out={tmp_path}"]
    with subprocess.Popen(command) as process:
        while process.poll() is None and len(list(tmp_path.glob("checkpoints/*/n30-*"))) < 8:
            time.sleep(0.002)
        process.kill()
    resumed = study("example:simul2", checkpoints=tmp_path, **LONG)
    assert 8 <= resumed.resumed < 20
    assert_same(resumed, uninterrupted)


@pytest.mark.slow
def test_a_killed_dask_worker_changes_nothing(uninterrupted):
    distributed = pytest.importorskip("distributed")
    dask = pytest.importorskip("dask")
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "3s"}),  # how long it calls the dead worker
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        processes, killed = client.run(os.getpid), []

        def kill_a_busy_worker(done, total):
            busy = [address for address, tasks in client.processing().items() if tasks]
            if done >= 6 and busy and not killed:
                killed.append(processes[busy[0]])
                os.kill(killed[0], getattr(signal, "SIGKILL", signal.SIGTERM))

        address = cluster.scheduler_address
        result = study("example:simul2", scheduler=address, progress=kill_a_busy_worker, **LONG)
        assert killed[0] not in client.run(os.getpid).values()
    assert_same(result, uninterrupted)


def test_more_repetitions_and_sizes_keep_the_finished_ones(tmp_path):
    study(**DATA, **SMALL, checkpoints=tmp_path)
    larger = SMALL | {"training_sizes": [10, 20], "repetitions": 5}
    resumed = study(**DATA, **larger, checkpoints=tmp_path)
    assert resumed.resumed == 3
    assert_same(resumed, study(**DATA, **larger))


@pytest.mark.parametrize(
    "change",
    [
        {"X": np.nextafter(X[:, :2], 9)},
        {"y": X[::-1, 2]},
        {"sample_weight": np.full(60, 2.0)},
        {"classes": [1, 2, 3]},
        {"training_sizes": 21},
        {"test_rows": 30},
        {"components": 1},
        {"mode": "exact"},
        {"solver": "newton"},
        {"soft_targets": False},
        {"l2": 0.5},
        {"tol": 0.01},
        {"random_state": 1},
        {"conformal_level": 0.8},
        {"variants": "tuned"},
    ],
    ids=lambda change: next(iter(change)),
)
@pytest.mark.slow
def test_other_data_or_settings_start_afresh(tmp_path, change):
    study(**DATA, **SMALL, checkpoints=tmp_path)
    assert study(**DATA | SMALL | change, checkpoints=tmp_path).resumed == 0
    assert study(**DATA, **SMALL, checkpoints=tmp_path).resumed == 3


def test_another_version_starts_afresh(tmp_path, monkeypatch):
    study(**DATA, **SMALL, checkpoints=tmp_path)
    monkeypatch.setattr(checkpoints, "__version__", "99")
    assert study(**DATA, **SMALL, checkpoints=tmp_path).resumed == 0


def test_damaged_and_misplaced_checkpoints_are_recomputed(tmp_path):
    options = DATA | SMALL | {"repetitions": 5, "checkpoints": tmp_path}
    first = study(**options)
    cut, altered, empty, misplaced, sound = sorted(tmp_path.glob("checkpoints/*/*"))
    cut.write_bytes(cut.read_bytes()[:500])
    altered.write_bytes(altered.read_bytes().replace(b"[[[0.", b"[[[1."))
    empty.write_bytes(b"")
    misplaced.write_bytes(sound.read_bytes())
    second = study(**options)
    assert second.resumed == 1
    assert_same(first, second)
    assert study(**options).resumed == 5
