import pandas as pd
import pytest

from evsolve import EvidentialOrdinalRegression, SeparationError, coverage
from tests.samples import fit, ordered_sample, sample


@pytest.mark.parametrize("ordinal", [False, True])
@pytest.mark.slow
def test_large_samples_reach_the_nominal_level(ordinal):
    truth = EvidentialOrdinalRegression().fit(*ordered_sample(0)) if ordinal else fit(*sample(0, classes=2))
    summary = coverage(truth, training_sizes=400, repetitions=150, test_rows=3).summary.set_index("interval")
    intervals, beliefs = summary.loc["probability interval"], summary.loc["[belief, plausibility]"]
    assert intervals["coverage"].between(0.92, 0.98).all()
    assert beliefs["coverage"].between(0.7, 0.92).all() and beliefs["width"].max() < intervals["width"].min()


@pytest.mark.slow
def test_workers_and_checkpoints_change_nothing(tmp_path):
    truth, options = fit(*sample(1), tol=0.02), {"training_sizes": 12, "test_rows": 2}
    serial = coverage(truth, repetitions=15, **options)
    coverage(truth, repetitions=10, checkpoints=tmp_path, n_jobs=2, **options)
    resumed = coverage(truth, repetitions=15, checkpoints=tmp_path, **options)
    assert resumed.resumed == 2
    pd.testing.assert_frame_equal(resumed.repetitions, serial.repetitions, check_exact=True)
    normal = serial.summary.query("mode == 'normal'").iloc[0]
    assert 0 < normal["separated"] == pytest.approx(1 - normal["available"])


def test_a_separated_fit_is_no_truth():
    with pytest.raises(SeparationError):
        coverage(fit([[1], [2], [3], [4]], [0, 0, 1, 1]))
