"""Effective values and linear combinations, which rest on profiles of linear functions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from benchmarks.plain_effects import Cumulative, PlainEffect
from evsolve import EvidentialLogisticRegression, EvidentialOrdinalRegression, EvidentialProbitRegression
from evsolve.errors import InputError
from tests import known
from tests.inference.test_effects import NUMBERS, sample

pytestmark = pytest.mark.slow

DOSES = pd.DataFrame({"dose": np.arange(1.0, 9)})
TRIALS = [20, 25, 20, 30, 20, 25, 20, 20]
SUCCESSES = [1, 3, 5, 12, 11, 18, 17, 19]
CUT = 0.14650006


def line_of(doses, successes, trials=10, probability=0.5, **options):
    model = EvidentialLogisticRegression(**options).fit(
        {"dose": doses}, successes, trials=[trials] * len(doses)
    )
    return model, model.effective_value("dose", probability).iloc[0]


def test_rs_values():
    model = EvidentialLogisticRegression().fit(DOSES, SUCCESSES, trials=TRIALS)
    table = model.effective_value("dose", [0.5, 0.9])
    assert_allclose(
        table[NUMBERS], [[4.618466, 4.123792, 5.124275], [7.519326, 6.686168, 8.721912]], atol=1e-6
    )
    assert table["shape"].tolist() == ["interval"] * 2


@pytest.mark.parametrize("formula", ["~ dose", "~ log(dose)", "~ I(1 / dose)", "~ I(dose^2)"])
@pytest.mark.parametrize("options", [{}, {"mode": "normal"}, {"l1": 0.5}], ids=str)
def test_at_each_end_the_probability_is_just_possible(formula, options):
    model = EvidentialProbitRegression(formula=formula, **options).fit(DOSES, SUCCESSES, trials=TRIALS)
    line = model.effective_value("dose", 0.4).iloc[0]
    possibilities = [model.probability_possibility({"dose": line[name]}, 0.4) for name in NUMBERS]
    assert_allclose(possibilities, [1, CUT, CUT], atol=1e-6)
    assert line["lower"] < line["estimate"] < line["upper"]


def test_an_ordinal_model_has_a_value_for_each_threshold_at_the_held_columns():
    model = EvidentialOrdinalRegression(formula="~ arm * age").fit(*sample(150, 3))
    table = model.effective_value("age", hold={"arm": 1})
    assert table["class"].tolist() == [1, 2] and table.attrs["hold"] == {"arm": 1}
    for k, line in table.set_index("class").iterrows():
        lower, upper = model.probability_interval(
            {"arm": [1, 1], "age": line[["lower", "upper"]].tolist()}, at_least=True
        )
        assert_allclose([upper[0, k], lower[1, k]], 0.5, atol=1e-6)


def test_a_slope_that_may_be_zero_gives_unbounded_sets():
    _, line = line_of([1, 2, 3], [4, 5, 6])
    assert line["shape"] == "whole line"
    assert_allclose(line[NUMBERS].to_numpy(float), [2, -np.inf, np.inf])

    model, line = line_of([1, 2, 3], [1, 2, 2])
    assert line["shape"] == "two half-lines" and line["gap_lower"] < line["gap_upper"] < line["estimate"]
    assert (line["lower"], line["upper"]) == (-np.inf, np.inf)
    for end in "gap_lower", "gap_upper":
        assert model.probability_possibility({"dose": line[end]}, 0.5) == pytest.approx(CUT, abs=1e-6)

    _, line = line_of([1, 2, 3], [4, 5, 6], formula="~ log(dose)")
    assert (line["lower"], line["upper"]) == (0, np.inf)


def test_separated_doses():
    model, line = line_of([1, 2, 3, 4], [0, 0, 10, 10])
    assert np.isnan(line["estimate"]) and line["shape"] == "interval"
    assert_allclose([line["lower"], line["upper"]], [2, 3], atol=1e-5)

    model, line = line_of([1, 2, 3], [0, 3, 10], probability=0.6)
    assert line["estimate"] == pytest.approx(2)
    assert model.probability_possibility({"dose": line["upper"]}, 0.6) == pytest.approx(CUT, abs=1e-6)

    # One site has no events, so there the dose must be ever higher.
    X = pd.DataFrame({"dose": [1, 2, 3] * 2, "site": list("aaabbb")})
    model = EvidentialLogisticRegression().fit(X, [1, 5, 9, 0, 0, 0], trials=[10] * 6)
    line = model.effective_value("dose", hold={"site": "b"}).iloc[0]
    assert (line["estimate"], line["upper"], line["shape"]) == (np.inf, np.inf, "half-line")
    assert model.probability_possibility({"dose": line["lower"], "site": "b"}, 0.5) == pytest.approx(
        CUT, abs=1e-6
    )


def test_what_has_no_effective_value_is_refused():
    X, y = sample()
    X["site"] = list("abc") * 20
    model = EvidentialLogisticRegression(formula="~ poly(age, 2) + arm + site").fit(X, y)
    for arguments, text in [
        (["age"], "through a curve"),
        (["site"], "needs a number"),
        (["arm", 1.0], "probability must be"),
        (["arm", 0.5, {"arm": 1}], "cannot be held"),
        (["arm", 0.5, {"site": "z"}], "no 'site' level"),
        (["arm", 0.5, None, 0.9], "name the number"),
    ]:
        with pytest.raises(InputError, match=text):
            model.effective_value(*arguments)
    with pytest.raises(InputError, match="two classes or an ordinal"):
        EvidentialLogisticRegression().fit(*sample(60, 3)).effective_value("age")


def test_rs_sum_of_coefficients():
    model = EvidentialLogisticRegression(formula="case ~ age * vic + oc + vicl + vis").fit(
        known.table("sex2.csv")
    )
    line = model.linear_combination({"vic": 1, "age:vic": 1})
    assert_allclose(line[NUMBERS].iloc[0], [2.61513, 0.9739, 4.4219], atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"mode": "normal"}, {"l1": 0.5}], ids=str)
def test_a_difference_between_classes_is_a_coefficient_under_another_baseline(options):
    model = EvidentialLogisticRegression(**options).fit(*sample(60, 3))
    expected = model.summary(baseline=1).coefficients.set_index(["class", "term"]).loc[2, "age"]
    line = model.linear_combination({(2, "age"): -10, (1, "age"): 10}).iloc[0]
    assert_allclose(line[["estimate", "upper", "lower"]] / -10, expected[NUMBERS], atol=1e-5)
    assert line["pl_zero"] == pytest.approx(expected["pl_zero"], abs=1e-6)


def test_a_sum_can_be_finite_where_its_terms_are_not():
    model = EvidentialLogisticRegression().fit({"arm": [0, 1]}, [0, 4], trials=[10, 10])
    assert model.linear_combination({"arm": 2})["estimate"].item() == np.inf
    line = model.linear_combination({"(intercept)": 3, "arm": 3})
    assert line["estimate"].item() == pytest.approx(3 * np.log(4 / 6)) and "odds_ratio" not in line


def test_thresholds_combine():
    model = EvidentialOrdinalRegression().fit(*sample(60, 3))
    middle = model.linear_combination({"1|2": 0.5, "0|1": 0.5}).iloc[0]
    assert middle["estimate"] == pytest.approx(-model.intercept_.mean())
    assert middle["lower"] < middle["estimate"] < middle["upper"]


@pytest.mark.parametrize("weights", [[-1, 1, 0], [0.1, 0.2, -0.3], [1, -2, 1]])
@pytest.mark.parametrize("has_empty_class", [False, True])
def test_a_difference_of_thresholds_has_the_ends_that_slsqp_finds(weights, has_empty_class):
    X, y = sample(60, 4)
    if has_empty_class:
        y = np.where(y == 1, 2, y)
    model = EvidentialOrdinalRegression(classes=range(4)).fit(X, y)
    line = model.linear_combination(dict(zip(["0|1", "1|2", "2|3"], weights, strict=True))).iloc[0]

    plain = PlainEffect(Cumulative(4, 2, "logit"), X.to_numpy(), np.eye(4)[y], 0, at=None)
    of_gaps = np.append(np.cumsum(weights[::-1])[::-1], [0.0, 0.0])
    plain.effect = lambda coef: (of_gaps @ coef, of_gaps)
    coef, loss = plain.fit()
    expected = [of_gaps @ coef, *plain.ends(loss, [coef, plain.model.origin()])]
    assert_allclose(line[["estimate", "lower", "upper"]], expected, atol=1e-5)
    if weights == [-1, 1, 0]:  # the gap can close only if its class has no rows
        assert line["pl_zero"] == pytest.approx(float(has_empty_class), abs=1e-9)


@pytest.mark.parametrize(
    "weights", [{}, {"age": 0}, {"age": np.nan}, {"age": [1, 2]}, {"weight": 1}, ["age"]]
)
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError):
        EvidentialLogisticRegression().fit(*sample()).linear_combination(weights)
