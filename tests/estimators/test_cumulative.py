"""The probit and ordinal models, against independent answers and their own symmetries."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import parametrize_with_checks
from statsmodels.miscmodels.ordinal_model import OrderedModel

from evsolve import EvidentialLogisticRegression as Logistic
from evsolve import EvidentialOrdinalRegression as Ordinal
from evsolve import EvidentialProbitRegression as Probit
from evsolve import InputError, SeparationError, validate
from tests.known import FILES, table
from tests.samples import ordered_sample

LINKS = ["logit", "probit"]
LEVELS = ["Low", "Medium", "High"]
OPTIONS = [{}, {"soft_targets": True}, {"l2": 0.5}, {"l1": 0.5}]


def housing(**options):
    frame = table("housing.csv")
    return Ordinal(classes=LEVELS, **options).fit(frame.iloc[:, :3], frame["Sat"], frame["Freq"])


@pytest.mark.parametrize("mode", ["exact", "normal"])
@pytest.mark.parametrize("case", FILES["cumulative"], ids=lambda case: f"{case['data']}-{case['link']}")
def test_reference_masses(case, mode):
    rows = pd.DataFrame([row["x"] for row in case["rows"]])
    if case["data"] == "housing":
        model = housing(link=case["link"], mode=mode)
    else:
        frame = table(f"{case['data']}.csv")
        model = Probit(mode=mode).fit(frame[list(rows)], frame.iloc[:, -1])
    belief = model.predict_belief(rows).reordered(case["classes"])
    assert model.max_log_likelihood_ == pytest.approx(case["max_log_likelihood"], abs=1e-6)
    assert_allclose(belief.mass, [row["mass"][mode] for row in case["rows"]], atol=2e-6, rtol=0)
    assert_allclose(belief.plug_in, [row["plug_in"] for row in case["rows"]], atol=1e-6, rtol=0)


def test_profile_intervals_equal_those_of_r():
    found = housing().summary().coefficients.set_index("term")[["estimate", "lower", "upper"]]
    expected = [[-1.28882, -1.53958, -1.04097], [0.57235, 0.33940, 0.80696], [-0.36028, -0.54793, -0.17336]]
    assert_allclose(found.loc[["Infl=Low", "Type=Tower", "Cont=Low"]], expected, atol=1e-4, rtol=0)


@pytest.mark.quick
@pytest.mark.parametrize("link", LINKS)
def test_the_fit_equals_statsmodels(link):
    X, y = ordered_sample(0, 200, 3, 5)
    theirs = OrderedModel(y, X, distr=link).fit(method="newton", disp=False)
    model = Ordinal(link).fit(X, y)
    assert model.max_log_likelihood_ == pytest.approx(theirs.llf, abs=1e-7)
    assert_allclose(model.coef_[0], theirs.params[:3], atol=1e-5)
    assert_allclose(
        model.thresholds_, theirs.model.transform_threshold_params(theirs.params)[1:-1], atol=1e-5
    )


@given(st.integers(0, 10**6), st.sampled_from(OPTIONS), st.sampled_from([8, 40]))
def test_two_classes_give_the_logistic_model(seed, options, rows):
    X, y = ordered_sample(seed, rows, classes=2)
    weights = 1 + np.arange(rows) % 3
    ordinal, logistic = (
        kind(**options).fit(X, y, weights).predict_belief(X[:3] + 0.1) for kind in (Ordinal, Logistic)
    )
    assert_allclose(ordinal.mass, logistic.mass, atol=2e-6, rtol=0)


@given(st.integers(0, 10**6), st.sampled_from(OPTIONS), st.sampled_from(LINKS), st.sampled_from([6, 40]))
@pytest.mark.slow
def test_reversing_the_order_mirrors_the_masses(seed, options, link, rows):
    X, y = ordered_sample(seed, rows, classes=4)
    rising, falling = (
        Ordinal(link, classes=order, **options).fit(X, y) for order in ([0, 1, 2, 3], [3, 2, 1, 0])
    )
    first, second = (model.predict_belief(X[:2] + 0.1) for model in (rising, falling))
    assert_allclose(first.mass, second.mass, atol=4e-6, rtol=0)
    assert_allclose(first.at_least(2), second.at_most(2), atol=4e-6, rtol=0)
    assert (first.belief() <= first.plug_in)[first.plug_in_unique].all()


@pytest.mark.parametrize("rows", [7, 60])
@pytest.mark.parametrize(("link", "solver"), [("logit", "clarabel"), ("logit", "slsqp"), ("probit", "slsqp")])
def test_other_solvers_and_certificates_agree(link, solver, rows):
    X, y = ordered_sample(3, rows, classes=4)
    model, u = Ordinal(link).fit(X, y), [0.1, 0.45, 0.8]
    ours, (lower, upper) = model.class_possibility(X[5] + 0.2, u), model.certify(X[5] + 0.2, u)
    assert (lower - 1e-7 <= ours).all() and (ours <= upper + 1e-7).all() and (upper - lower).max() < 1e-5
    assert_allclose(Ordinal(link, solver=solver).fit(X, y).class_possibility(X[5] + 0.2, u), ours, atol=1e-6)


@pytest.mark.parametrize("mode", ["exact", "normal"])
def test_quadrature_equals_the_mean_of_consonant_masses(mode):
    X, y = ordered_sample(1, 15, classes=5)
    model = Ordinal(mode=mode, soft_targets=True).fit(X, y)
    possibility = model.class_possibility(X[0], (np.arange(4000) + 0.5) / 4000)
    order, ranked = np.argsort(-possibility, axis=1), -np.sort(-possibility, axis=1)
    expected = np.bincount((1 << order).cumsum(axis=1).ravel(), -np.diff(ranked, append=0).ravel(), 32) / 4000
    assert_allclose(model.predict_belief(X[:1]).mass[0], expected, atol=2e-5)


def test_sixty_four_classes_have_masses_on_runs():
    X, y = ordered_sample(2, 400, classes=64)
    belief = Ordinal().fit(X, y).predict_belief(X[:1])
    (lower, upper), probability = belief.at_least(30), belief.plug_in[:, 30:].sum(axis=1)
    assert lower < probability < upper < lower + 0.2
    assert_allclose(belief.at_most(29)[0], 1 - upper)


def test_separated_data_and_classes_without_rows():
    X, y = np.arange(1.0, 10)[:, None], np.repeat([0, 1, 3], 3)
    model = Ordinal(classes=range(4)).fit(X, y)
    assert model.separated_ and model.max_log_likelihood_ == pytest.approx(0, abs=1e-8)
    assert_allclose(model.predict_belief([[3.5]]).plausibility()[0, :2], 1)
    with pytest.raises(SeparationError):
        Ordinal(mode="normal").fit(X, y)


def test_combining_samples_gives_the_pooled_fit():
    X, y = ordered_sample(4, 80, classes=4)
    combined = Ordinal("probit").fit(X[:40], y[:40]).combine(Ordinal("probit").fit(X[40:], y[40:]))
    assert_allclose(
        combined.predict_belief(X[:3]).mass, Ordinal("probit").fit(X, y).predict_belief(X[:3]).mass, atol=1e-6
    )
    with pytest.raises(InputError, match="model"):
        combined.combine(Ordinal().fit(X, y))


@pytest.mark.parametrize("link", LINKS)
def test_validate_measures_the_gap_between_the_modes(link):
    X, y = ordered_sample(5, 30, classes=4)
    exact, normal = (Ordinal(link, mode).fit(X, y) for mode in ("exact", "normal"))
    result = validate(exact, X[:4], certify=2)
    gaps = normal.predict_belief(X[:4]).mass - exact.predict_belief(X[:4]).mass
    assert_allclose(result.sets["mass_gap"], gaps[:, 1:].ravel(), atol=1e-6)
    assert result.certificates[["confirmed", "cvxpy_agrees"]].all(axis=None)


@pytest.mark.parametrize(
    ("model", "labels", "message"),
    [
        (Probit(), [0, 1, 2], "there are 3 classes"),
        (Ordinal(), LEVELS, "text, which has no order"),
        (Ordinal("cauchit"), [0, 1, 2], "link"),
        (Probit(solver="clarabel"), [0, 1, 1], "no conic form"),
    ],
)
def test_refusals(model, labels, message):
    with pytest.raises(InputError, match=message):
        model.fit(np.arange(6.0)[:, None], labels * 2)


def unordered_text(estimator):
    return (
        {"check_classifiers_classes": "text labels have no order"} if isinstance(estimator, Ordinal) else {}
    )


@parametrize_with_checks([Probit(), Ordinal()], expected_failed_checks=unordered_text)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
