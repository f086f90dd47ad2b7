import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from evsolve import EvidentialLogisticRegression as Model
from evsolve import GaussianFuzzyVector, InputError

pytestmark = pytest.mark.quick

X, Y = np.arange(1.0, 9.0)[:, None], np.array([0, 0, 1, 0, 1, 0, 1, 1])
MASS_AT_7 = [[0, 0.043864, 0.498525, 0.457611]]


@parametrize_with_checks([Model(), Model(l2=1.0)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_pipeline():
    pipeline = make_pipeline(StandardScaler(), Model()).fit(X, Y)
    assert_allclose(pipeline[-1].predict_belief(pipeline[0].transform([[7]])).mass, MASS_AT_7, atol=1e-5)


def test_a_clone_has_the_settings_and_not_the_fit():
    model = Model(prior=GaussianFuzzyVector([0, 0], np.eye(2)), classes=[1, 0]).fit(X, Y)
    assert clone(model).get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        clone(model).predict_belief(X)


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_pickling_after_predicting(solver):
    model, u = Model(solver=solver).fit(X, Y), [[0.7, 0.3]]
    before = model.class_possibility([7], u)
    assert_allclose(pickle.loads(pickle.dumps(model)).class_possibility([7], u), before, atol=1e-10)


def test_inputs_are_neither_changed_nor_kept():
    given = X.copy(), Y.copy(), np.ones(8)
    model = Model().fit(*given)
    model.predict_belief(given[0])
    for array, original in zip(given, (X, Y, np.ones(8)), strict=True):
        assert_array_equal(array, original)
        array[:] = 0
    assert model.combine(model).max_log_likelihood_ == pytest.approx(2 * model.max_log_likelihood_)


@pytest.mark.parametrize(
    "row", [{"x": 7, "site": "a"}, pd.Series({"site": "a", "x": 7}), pd.DataFrame({"x": [7], "site": "a"})]
)
def test_one_row_by_name(row):
    model = Model().fit(pd.DataFrame({"x": X[:, 0], "site": "a"}), Y)
    assert_allclose(model.predict_belief(row).mass, MASS_AT_7, atol=1e-5)
    assert_array_equal(
        model.class_possibility(row, [0.5, 0.5]), model.class_possibility([7, "a"], [0.5, 0.5])
    )


def test_records_and_columns_by_name():
    records = [{"x": x, "site": "a"} for x in X[:, 0]]
    model = Model().fit(records, Y)
    assert_allclose(model.predict_belief({"site": ["a"], "x": [7]}).mass, MASS_AT_7, atol=1e-5)
    with pytest.raises(InputError, match="no column 'x'"):
        model.predict([{"site": "a", "z": 7}])
