"""The formula `y ~ 1`, whose model has no feature."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from evsolve import (
    EvidentialLogisticRegression,
    EvidentialOrdinalRegression,
    from_counts,
    likelihood_ratio_test,
    load,
)
from tests.command_line import evsolve as evsolve
from tests.samples import clinic, ordered_sample


@pytest.mark.quick
def test_it_believes_what_the_counts_do(tmp_path):
    table = clinic(40)
    EvidentialLogisticRegression(formula="y ~ 1").fit(table).save(tmp_path / "null.evsolve")
    belief = load(tmp_path / "null.evsolve").predict_belief(table[:3])
    expected = from_counts(np.bincount(table["y"]), method="likelihood")
    assert_allclose(belief.mass, np.tile(expected.mass, (3, 1)), atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "df"), [(EvidentialLogisticRegression, 4), (EvidentialOrdinalRegression, 2)]
)
@pytest.mark.parametrize("table_type", [np.asarray, pd.DataFrame])
def test_other_models_are_tested_against_it(kind, df, table_type):
    X, y = ordered_sample(0)
    null = kind(formula="~ 1").fit(table_type(X), y)
    counts = np.bincount(y)
    null_deviance = -2 * counts @ np.log(counts / counts.sum())
    assert null.summary().aic == pytest.approx(null_deviance + 4)
    larger = kind().fit(X, y)
    assert_allclose(likelihood_ratio_test(null, larger)[:2], [null_deviance - larger.summary().deviance, df])


def test_it_predicts_a_file(evsolve):
    outcome = evsolve("predict base.csv --formula y~1 --at base.csv --format json")
    assert_allclose(outcome.column("plug_in"), np.full((8, 2), 0.5))
    evsolve("plot masses base.csv --formula y~1 --out p.svg").assert_refused("only an intercept")
