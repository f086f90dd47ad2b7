"""Which columns of X are features, the target and the trials."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from evsolve import EvidentialLogisticRegression as Model
from evsolve import InputError, study
from tests.samples import clinic

pytestmark = pytest.mark.quick
TABLE = clinic()
DOSES = pd.DataFrame({"dose": [1, 2, 3], "n": 20, "k": [2, 8, 15]})


def slope(model):
    assert model.coef_names_ == ["dose"]
    return model.coef_.item()


@pytest.mark.parametrize("formula", [None, "~ .", "~ age + y"])
@pytest.mark.parametrize("y", [TABLE["y"], TABLE["y"].map({0: "no", 1: "yes"})], ids=["itself", "relabelled"])
def test_the_target_among_the_features_is_refused(formula, y):
    with pytest.raises(InputError, match="target 'y'"):
        Model(formula=formula).fit(TABLE, y)


def test_so_it_is_as_an_array_and_in_polars():
    with pytest.raises(InputError, match="target 'y'"):
        Model().fit(TABLE, TABLE["y"].to_numpy())
    table = pl.from_pandas(TABLE)
    with pytest.raises(InputError, match="target 'y'"):
        Model().fit(table, table["y"])


@pytest.mark.parametrize("formula", ["y ~ .", "~ . - y"])
def test_a_formula_may_leave_the_target_out(formula):
    table = TABLE[["age", "y"]]
    for X in table, table[["age"]]:
        assert Model(formula=formula).fit(X, table["y"]).coef_names_ == ["age"]


def test_removed_columns_are_never_read():
    table = TABLE[["age", "dose", "y"]].rename(columns={"age": "Age"})
    table = table.assign(id=[f"p{row}" for row in table.index], date=pd.Timestamp("2020-01-31"), empty=np.nan)
    model = Model(formula="y ~ . - age - id - date - empty").fit(table)
    assert model.coef_names_ == ["dose"] and model.predict_proba({"dose": 2}).shape == (1, 2)
    with pytest.raises(InputError, match="'Agee'"):
        Model(formula="y ~ . - Agee").fit(table)
    with pytest.raises(InputError, match="out of the formula"):
        Model(formula="y ~ dose + date").fit(table)


@pytest.mark.parametrize(
    "formula", ["cbind(k, n - k) ~ dose", "k | trials(n) ~ .", "k / n | trials(n) ~ dose"]
)
def test_trials_in_the_formula(formula):
    assert slope(Model(formula=formula).fit(DOSES)) == pytest.approx(1.6247, abs=1e-4)
    with pytest.raises(InputError, match="leave out trials"):
        Model(formula=formula).fit(DOSES, trials=DOSES["n"])


def test_a_given_target_stands_for_the_successes():
    model = Model(formula="cbind(k, n - k) ~ dose").fit(DOSES[["dose", "n"]], DOSES["k"])
    assert slope(model) == pytest.approx(1.6247, abs=1e-4)


@pytest.mark.parametrize("formula", [None, "~ ."])
@pytest.mark.parametrize("y", [DOSES["k"], DOSES["k"] / 20, ["10%", "40%", "75%"]])
def test_trials_may_name_a_column_which_is_then_no_feature(formula, y):
    model = Model(formula=formula).fit(DOSES[["dose", "n"]], y, trials="n")
    assert slope(model) == pytest.approx(1.6247, abs=1e-4)
    assert_allclose(model.predict_proba(DOSES), model.predict_proba(DOSES[["dose"]]))


def test_all_or_none_is_refused_with_advice_that_works():
    X, y, trials = pd.DataFrame({"dose": [1, 2, 3, 4]}), np.array([0.0, 0.0, 1.0, 1.0]), 10
    with pytest.raises(InputError, match=r"counts .* or proportions .* y.astype\(int\).*\(y \* trials\)"):
        Model().fit(X, y, trials=trials)
    for chosen, successes in (y.astype(int), 2), ((y * trials).astype(int), 20):
        assert Model().fit(X, chosen, trials=trials).model_.evidence.training.totals[1] == successes
    assert Model().fit(X, y, trials=1).model_.evidence.training.totals[1] == 2  # both readings agree


@pytest.mark.parametrize("formula", ["y ~ . - site - sex", "cbind(y, 2 - y) ~ age"])
def test_a_study_needs_only_the_columns_of_the_terms(formula, tmp_path):
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    options = {"formula": formula, "training_sizes": 60, "repetitions": 2, "mode": "normal", "rivals": []}
    from_frame, from_file = (study(source, **options) for source in (TABLE, tmp_path / "t.csv"))
    pd.testing.assert_frame_equal(from_frame.areas, from_file.areas)
