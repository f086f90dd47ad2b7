"""Commands share long jobs among the cores by default, with the results of one core."""

import joblib
import numpy as np
import pytest

from evsolve import EvidentialLogisticRegression
from evsolve._util import parallel
from evsolve.inference.predictive import predictor
from tests import command_line

pytestmark = pytest.mark.slow


evsolve = command_line.evsolve
WINE = "example:wine --target cultivar --features alcohol,malic_acid"


@pytest.fixture
def started(monkeypatch):
    """Two cores, and the kind of every group of workers that is started on them."""
    kinds = []
    shared = parallel._shared

    def record(function, tasks, workers, prefer):
        kinds.append(prefer)
        return shared(function, tasks, workers, prefer)

    monkeypatch.setattr(joblib, "effective_n_jobs", lambda n_jobs: 2)
    monkeypatch.setattr(parallel, "_shared", record)
    return kinds


@pytest.fixture
def all_jobs_are_long(monkeypatch):
    monkeypatch.setattr(predictor, "_THREAD_WORK", 1.0)
    monkeypatch.setattr(parallel, "_START_SECONDS", 1e-9)


def leaves(document):
    """The numbers and texts of a JSON document, in order."""
    if isinstance(document, dict):
        document = list(document.values())
    if not isinstance(document, list):
        return [document]
    return [leaf for part in document for leaf in leaves(part)]


def test_a_short_job_starts_no_worker(evsolve, started):
    evsolve("predict base.csv --target y --id name --interval")
    assert not started


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        (f"predict {WINE} --interval --tol 0.01", "threads"),
        *(
            pytest.param(command, "processes", marks=pytest.mark.slow)
            for command in (
                f"validate {WINE} --max-rows 20 --certify 0",
                f"coverage {WINE} --training-sizes 30,40 --repetitions 4 --test-rows 2",
                f"study {WINE} --training-sizes 30 --repetitions 4 --test-rows 10 --rivals laplace",
            )
        ),
    ],
)
def test_a_long_job_is_shared_and_gives_the_same_results(evsolve, started, all_jobs_are_long, command, kind):
    alone = leaves(evsolve(f"{command} --format json --n-jobs 1").json)
    assert not started
    shared = leaves(evsolve(f"{command} --format json").json)
    assert set(started) == {kind}
    for one, other in zip(alone, shared, strict=True):
        assert one == other or abs(one - other) < 1e-10


def test_a_map_is_shared(evsolve, started, all_jobs_are_long):
    evsolve(f"plot mass-maps {WINE} --points 8 --out map.png")
    assert set(started) == {"threads"}


def test_python_stays_on_one_core_after_a_command(evsolve, started, all_jobs_are_long):
    evsolve("predict base.csv --target y --id name")
    started.clear()
    X = np.arange(8.0)[:, None]
    EvidentialLogisticRegression().fit(X, [0, 1] * 4).predict_belief(X)
    assert not started
