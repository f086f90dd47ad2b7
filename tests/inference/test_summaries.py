"""What a summary tests, the level that it states, and the digits that it shows."""

import pickle
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.datasets import load_iris

from evsolve import (
    EvidentialLogisticRegression,
    EvidentialOrdinalRegression,
    EvidentialProbitRegression,
    InputError,
    SolverError,
    coverage,
    load,
)
from evsolve.inference.profiles.digits import estimate_texts, odds_ratio_text, probability_text
from evsolve.reports import plots
from tests.samples import fit, sample

X, Y = np.arange(1.0, 9.0)[:, None], np.array([0, 0, 1, 0, 1, 0, 1, 1])
SAMPLING = np.linspace(3412.7, 5000.2, 8)

CELLS = pd.DataFrame(product(range(4), "abc", range(3)), columns=["x", "g", "y"])
CELLS["n"] = np.arange(1, 37) ** 2 % 11 + 1
CELLS["top"] = CELLS["y"] == 2
# R's deviances of `~ x`, `~ g` and `~ g + x`, less that of `~ g * x`: from glm for two classes, from a
# Poisson glm of `n ~ g * factor(x) + y * (...)` for three, and from nlminb on the ordinal likelihood.
IN_R = {
    "logit": (EvidentialLogisticRegression, "top", [4.310830495, 3.577049857, 3.393346400], [4, 3, 2]),
    "probit": (EvidentialProbitRegression, "top", [4.273831834, 3.536053947, 3.346150363], [4, 3, 2]),
    "multinomial": (EvidentialLogisticRegression, "y", [4.431224202, 4.212667866, 3.376980506], [8, 6, 4]),
    "ordinal": (EvidentialOrdinalRegression, "y", [3.332854348, 2.719753567, 2.719665321], [4, 3, 2]),
}


def fit_cells(name, cells=CELLS, **options):
    kind, target, *_ = IN_R[name]
    return kind(formula="~ g * x", **options).fit(cells[["g", "x"]], cells[target], cells["n"])


@pytest.mark.parametrize("name", IN_R)
@pytest.mark.parametrize("options", [{}, {"l2": 1e-7}, {"l1": 1e-7}])
def test_a_term_is_tested_with_those_that_contain_it(name, options):
    statistics, df = IN_R[name][2:]
    for baseline in "ac":
        groups = fit_cells(name, **options).summary(baseline_levels={"g": baseline}).groups
        assert_allclose(groups["statistic"], statistics, atol=1e-5)
        assert groups["df"].tolist() == df
        assert groups["tested_with"].tolist() == ["g:x", "g:x", ""]


@pytest.mark.parametrize("options", [{"l2": 2.0}, {"l1": 1.0}, {"mode": "normal"}, {"soft_targets": True}])
def test_no_test_of_a_term_depends_on_the_names_of_levels(options):
    renamed = CELLS.assign(g=CELLS["g"].replace({"a": "z"}))
    one, other = (fit_cells("multinomial", cells, **options).summary().groups for cells in (CELLS, renamed))
    assert_allclose(one["statistic"], other["statistic"], atol=1e-5)


def test_the_interaction_in_sex2(data_folder):
    table = pd.read_csv(data_folder / "sex2.csv")
    for age in table["age"], table["age"].map({0: "young", 1: "old"}):
        model = EvidentialLogisticRegression(formula="case ~ age * vic + oc + vicl + vis")
        summary = model.fit(table.assign(age=age)).summary()
        assert re.search(r"^vic \+ age:vic +2 +24\.0911 ", repr(summary), re.MULTILINE)


@pytest.mark.parametrize("level", [0.5, 0.9, 0.999])
def test_a_level_gives_walds_interval_in_normal_mode(level):
    model = fit(X, Y, mode="normal")
    error = np.sqrt(np.linalg.inv(model.normal_approximation().precision)[1, 1])
    summary = model.summary(level=level)
    slope = summary.coefficients.iloc[1]
    assert_allclose([slope.lower, slope.upper], norm.interval(level, slope.estimate, error))
    assert model.summary(possibility=summary.possibility).level == pytest.approx(level)
    for shown in repr(summary), summary._repr_html_(), repr(model.probability_interval(X, level=level)):
        assert f"the {100 * level:g}% level" in shown


def test_the_default_level_is_95_per_cent():
    model = fit(X, Y)
    assert repr(model.summary()) == repr(model.summary(level=0.95))
    intervals = pickle.loads(pickle.dumps(model.probability_interval(X)))
    assert intervals.level == 0.95
    assert_allclose(intervals, model.probability_interval(X, possibility=0.1465), atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.summary(0.95), "level=0.95 or possibility="),
        (lambda model: model.probability_interval(X, 0.95), "level=0.95 or possibility="),
        (lambda model: model.summary(level=0.95, possibility=0.1), "not both"),
        (lambda model: plots.plot_probability(model, level=0.95, possibility=0.1), "not both"),
        (lambda model: coverage(model, level=0.95, possibility=0.1), "not both"),
        (lambda model: model.summary(level=95), "level must be"),
        (lambda model: model.summary(level=0.05), "level must be"),
    ],
)
def test_an_unclear_cut_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(fit(X, Y))


@pytest.mark.parametrize("plot", [plots.plot_probability, plots.plot_coefficients])
def test_a_plot_marks_its_cut(plot):
    def cuts(model, **options):
        ax = np.ravel(plot(model, points=5, **options))[0]
        return {line.get_label(): line.get_ydata()[0] for line in ax.lines}

    assert cuts(fit(X, Y), level=0.9)["90% level"] == pytest.approx(np.exp(-(norm.ppf(0.95) ** 2) / 2))
    weighted = cuts(fit(X, Y, SAMPLING))
    assert "cut 0.1465" in weighted and "95% level" not in weighted


def test_sampling_weights_give_no_p_value_and_no_level(tmp_path):
    fit(X, Y, SAMPLING).save(tmp_path / "survey.evsolve")
    model = load(tmp_path / "survey.evsolve")
    summary, intervals = model.summary(), model.probability_interval(X)
    assert "p_value" not in summary.coefficients and "p_value" not in summary.groups
    for result in summary, intervals:
        assert result.level is None
        assert "% level" not in repr(result) and "not whole numbers" in repr(result)
    with pytest.warns(UserWarning, match="not whole numbers"):
        model.probability_interval(X, level=0.9)
    with pytest.raises(InputError, match="fractional weights"):
        model.summary(calibrated=True)


def test_coverage_under_sampling_weights_simulates_as_many_rows():
    result = coverage(fit(X, Y, SAMPLING), repetitions=2, test_rows=1, mode="exact")
    assert result.level is None and "not whole numbers" in result.description
    assert (result.summary["training_size"] == len(X)).all()


def test_rounded_proportions_of_whole_trials_are_counts(tmp_path):
    trials = np.array([3, 7, 9])
    EvidentialLogisticRegression().fit(X[:3], [0.333, 0.429, 0.889], trials=trials).save(
        tmp_path / "m.evsolve"
    )
    rounded = load(tmp_path / "m.evsolve")
    whole = EvidentialLogisticRegression().fit(X[:3], [1, 3, 8], trials=trials)
    assert rounded.summary().level == 0.95
    assert_allclose(rounded.summary().coefficients.p_value, whole.summary().coefficients.p_value, rtol=0.01)
    calibrated = [
        model.coefficient_possibility("x0", 0.0, calibrated=True, simulations=500)
        for model in (rounded, whole)
    ]
    assert_allclose(*calibrated, atol=1e-12)


def test_digits_tell_the_ends_apart():
    features, labels = sample(0, rows=200, features=1, classes=2, signal=3)
    summary = fit(features * 1e6, labels, np.full(200, 2000)).summary()
    shown = re.search(r"(\S+) \[(\S+), (\S+)\]", repr(summary)).groups()
    ratios = summary.coefficients.iloc[1][["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"]].to_numpy(
        float
    )
    assert_allclose(np.array(shown, float), ratios, rtol=0, atol=np.ptp(ratios) / 20)
    assert re.search("<1e-300 +<1e-300", repr(summary))
    assert (summary.coefficients["p_value"] > 0).all()


def test_numbers_at_the_edges_of_floats():
    assert odds_ratio_text(4e-6, 2e-6, 6e-6) == "1.000004 [1.000002, 1.000006]"
    assert odds_ratio_text(0.5, 4e-4, 1.0) == "1.6487 [1.0004, 2.7183]"
    assert odds_ratio_text(4e-20, 2e-20, 6e-20) == "exp(4e-20 [2e-20, 6e-20])"
    assert odds_ratio_text(-900, -1000, -800) == "exp(-900 [-1e+03, -800])"
    assert odds_ratio_text(np.inf, 1.0, np.inf) == "inf [2.72, inf]"
    assert estimate_texts([2000.002, 2000.001, 2000.003]) == ["2000.002", "2000.001", "2000.003"]
    assert probability_text(2e-4, 1e-4, 4e-4) == "0.0002 [0.0001, 0.0004]"
    assert probability_text(1.0, 1 - 1e-9, 1.0) == ">0.999999"


@pytest.mark.parametrize(
    ("penalty", "scaled"),
    [
        ({"l1": 1.0}, [1, 1, 1, 1]),
        ({"l1": 1.0}, [0, 0, 1, 0]),
        ({"l2": 1.0}, [1, 1, 1, 1]),
        pytest.param({"l1": 1.0, "l2": 1.0}, [1, 1, 1, 1], marks=pytest.mark.slow),
    ],
)
def test_intervals_under_a_penalty_in_huge_units(penalty, scaled):
    """The penalty alone bounds the separated class's slopes, so they are alike in any large unit."""
    features, labels = load_iris(return_X_y=True)
    by_newton, huge = (fit(features * np.where(scaled, unit, 1), labels, **penalty) for unit in (1e5, 1e12))
    found, expected = (
        each.summary().coefficients.query("term != '(intercept)'") for each in (huge, by_newton)
    )
    assert_allclose(found[["lower", "upper"]], expected[["lower", "upper"]], atol=5e-4)
    ends = [found["lower"].iloc[0], found["upper"].iloc[0]]
    assert_allclose(huge.coefficient_possibility((1, "x0"), ends), 0.1465, atol=1e-5)


def test_a_penalty_that_rounding_hides_is_an_error():
    features, labels = load_iris(return_X_y=True)
    with pytest.raises(SolverError, match="units differ"):
        fit(features * [1, 1, 1e20, 1], labels, l2=1.0).summary()
