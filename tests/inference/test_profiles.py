"""Profiles and the summary, against statsmodels, SciPy and the cvxpy programs."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import log_softmax, logit
from scipy.stats import chi2

from evsolve import EvidentialLogisticRegression as Model
from evsolve import InputError, SeparationError, SolverError
from evsolve.inference.profiles.cut import Cut
from evsolve.programs.profile import ProfileProgram
from evsolve.solvers.registry import registered
from evsolve.tables.readers.examples import load_example

BASE_X, BASE_Y = np.arange(1.0, 9.0)[:, None], np.array([0, 0, 1, 0, 1, 0, 1, 1])
POSSIBILITY_95 = Cut.of().possibility
NUMBERS = ["estimate", "lower", "upper", "pl_zero"]
CONIC = [name for name in ("ecos", "clarabel", "scs") if name in registered()]


@pytest.fixture(scope="module")
def mixed():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"age": random.normal(50, 10, 90), "lake": random.choice(["a", "b", "c"], 90)})
    score = (frame.age - 50) / 10 + (frame.lake == "b") + random.logistic(size=90)
    return frame.assign(two=(score > 0) * 1, three=np.digitize(score, [-0.7, 1.0]))


def fit(frame, target, **options):
    return Model(**options).fit(frame[["age", "lake"]], frame[target])


def offset_ratio(y, design, offset, best):
    """The likelihood ratio of statsmodels' fit with an offset."""
    return np.exp(sm.GLM(y, design, sm.families.Binomial(), offset=offset).fit(tol=1e-12).llf - best)


def test_summary_matches_statsmodels_fits_with_an_offset(mixed):
    reference = smf.logit("two ~ age + lake", mixed).fit(disp=0)
    design, summary = reference.model.exog, fit(mixed, "two").summary()
    table = summary.coefficients.set_index("term").loc[["(intercept)", "lake=b", "lake=c", "age"]]
    np.testing.assert_allclose(table.estimate, reference.params, rtol=1e-7)
    for j, row in enumerate(table.itertuples()):
        ratios = [
            offset_ratio(mixed.two, np.delete(design, j, axis=1), value * design[:, j], reference.llf)
            for value in (row.lower, row.upper, 0.0)
        ]
        np.testing.assert_allclose(ratios, [POSSIBILITY_95, POSSIBILITY_95, row.pl_zero], rtol=1e-7)
    without_lake = np.exp(smf.logit("two ~ age", mixed).fit(disp=0).llf - reference.llf)
    p_value = chi2.sf(-2 * np.log(without_lake), 2)
    assert summary.groups[["column", "df", "pl_zero", "p_value"]].to_numpy().tolist() == [
        ["lake", 2, pytest.approx(without_lake, rel=1e-7), pytest.approx(p_value, rel=1e-7)]
    ]


def test_groups_and_probabilities_match_fits_with_an_offset(mixed):
    reference, model = smf.logit("two ~ age + lake", mixed).fit(disp=0), fit(mixed, "two")
    design, values = reference.model.exog, np.array([[0.1, 0.5], [0.15, 2.0], [0.0, -1.0]])
    expected = [
        offset_ratio(mixed.two, design[:, [0, 2]], design[:, [3, 1]] @ z, reference.llf) for z in values
    ]
    np.testing.assert_allclose(model.coefficient_possibility(["age", "lake=b"], values), expected, rtol=1e-7)

    theta, moved = [0.3, 0.6, 0.9], design[:, 1:] - [0, 1, 58]
    expected = [offset_ratio(mixed.two, moved, np.full(90, logit(p)), reference.llf) for p in theta]
    computed = model.probability_possibility({"age": 58, "lake": "c"}, [*theta, 0, 1])
    np.testing.assert_allclose(computed, [*expected, 0, 0], rtol=1e-7)


@pytest.mark.parametrize("baseline, level", [(0, "a"), (2, "b")])
def test_normal_mode_gives_wald_intervals_in_treatment_coding(mixed, baseline, level):
    order = [baseline, *(k for k in range(3) if k != baseline)]
    recoded = mixed.assign(y=mixed.three.map(order.index))
    reference = smf.mnlogit(f"y ~ C(lake, Treatment('{level}')) + age", recoded).fit(disp=0)
    summary = fit(mixed, "three", mode="normal").summary(baseline=baseline, baseline_levels={"lake": level})
    table = summary.coefficients.iloc[[0, 2, 3, 1, 4, 6, 7, 5]]
    np.testing.assert_allclose(table[["lower", "upper"]], reference.conf_int(), rtol=1e-6)
    np.testing.assert_allclose(
        table.pl_zero, np.exp(-(reference.tvalues.T.to_numpy().ravel() ** 2) / 2), 1e-5
    )
    assert (summary.baseline, summary.baseline_levels) == (baseline, {"lake": level})


def test_columns_are_tested_over_all_classes(mixed):
    best = smf.mnlogit("three ~ age + lake", mixed).fit(disp=0).llf
    expected = [
        np.exp(smf.mnlogit(f"three ~ {rest}", mixed).fit(disp=0).llf - best) for rest in ("lake", "age")
    ]
    for baseline in 0, 1:
        groups = fit(mixed, "three").summary(baseline=baseline).groups
        assert groups.df.tolist() == [2, 4]
        np.testing.assert_allclose(groups.pl_zero, expected, rtol=1e-6)


def test_three_class_profiles_match_scipy(mixed):
    model = Model().fit(mixed[["age"]] / 10 - 5, mixed.three)
    design, theta = sm.add_constant(mixed.age.to_numpy() / 10 - 5), np.array([0.2, 0.35, 0.45])

    def ratio(matrix, values):
        def loss(beta):
            logits = np.pad(design @ beta.reshape(2, 2).T, [(0, 0), (1, 0)])
            return -log_softmax(logits, axis=1)[np.arange(90), mixed.three].sum()

        held = {"type": "eq", "fun": lambda beta: matrix @ beta - values}
        least = minimize(loss, np.zeros(4), method="SLSQP", constraints=held, tol=1e-13).fun
        return pytest.approx(np.exp(-least - model.max_log_likelihood_), rel=1e-6)

    logits = np.log(theta[1:] / theta[0])
    assert model.probability_possibility([0.3], theta) == ratio(np.kron(np.eye(2), [1, 0.3]), logits)
    different_terms = [(1, "(intercept)"), (2, "age")]
    assert model.coefficient_possibility(different_terms, [0.1, 1]) == ratio(np.eye(4)[[0, 3]], [0.1, 1])
    image = model.normal_approximation().linear_image(np.kron(np.eye(2), [1, 0.3]))
    assert model.probability_possibility([0.3], theta, mode="normal") == pytest.approx(
        image.membership(logits)
    )


@pytest.mark.parametrize("solver", CONIC)
@pytest.mark.parametrize(
    "target, options", [("two", {}), ("two", {"l1": 1.0}), ("three", {"l1": 0.5}), ("three", {"l2": 2.0})]
)
def test_fast_solver_matches_the_programs(mixed, solver, target, options):
    fast, outside = (fit(mixed[:45], target, solver=name, **options) for name in ("newton", solver))
    theta = [0.5] if target == "two" else [0.3, 0.4, 0.3]
    for ask in (
        lambda model: model.coefficient_possibility((1, "lake=b"), [-0.5, 1.5]),
        lambda model: model.coefficient_possibility([(1, "age"), (1, "(intercept)")], [0.05, -2.5]),
        lambda model: model.probability_possibility({"age": 50, "lake": "a"}, theta),
    ):
        expected = ask(fast)
        assert expected.min() > 1e-3 and expected.max() < 0.999
        np.testing.assert_allclose(ask(outside), expected, atol=1e-6)


def test_a_wrong_answer_from_an_outside_solver_is_refused(mixed, monkeypatch):
    model, pose = fit(mixed, "two", solver="clarabel"), ProfileProgram.pose
    monkeypatch.setattr(ProfileProgram, "pose", lambda self, matrix, values: pose(self, matrix, values + 3))
    with pytest.raises(SolverError, match="clarabel"):
        model.coefficient_possibility("age", 0.1)


def test_auto_falls_back_to_the_program(monkeypatch):
    from evsolve.inference.profiles.equalities import Substitution

    auto, newton = (Model(solver=name).fit(BASE_X, BASE_Y) for name in ("auto", "newton"))
    expected, minimise = auto.coefficient_possibility("x0", 0.1), Substitution.minimise

    def stalled(self, values, start):
        point = minimise(self, values, start)
        return point._replace(loss=point.loss + 1)

    monkeypatch.setattr(Substitution, "minimise", stalled)
    assert auto.coefficient_possibility("x0", 0.1) == pytest.approx(expected, abs=1e-6)
    with pytest.raises(SolverError, match="solver='auto'"):
        newton.coefficient_possibility("x0", 0.1)


def test_quasi_separation_leaves_the_slope_unbounded_above():
    x, y = np.array([0, 0, 0, 1, 1, 2, 2.0]), [0, 0, 0, 0, 1, 1, 1]
    model = Model().fit(x[:, None], y)
    intercept, slope = model.summary().coefficients.itertuples()
    assert slope.estimate == slope.upper == -intercept.estimate == -intercept.lower == np.inf
    assert offset_ratio(y, np.ones(7), slope.lower * x, 2 * np.log(0.5)) == pytest.approx(POSSIBILITY_95)
    assert model.coefficient_possibility("x0", [1e3, 1e300, -1e300]).tolist() == [1, 1, 0]
    assert model.probability_possibility([2.0], [0, 1]).tolist() == [0, 1]
    with pytest.raises(SeparationError):
        model.summary(mode="normal")


def test_separation_that_leaves_coefficients_open():
    iris = load_example("iris")
    model, rest = Model().fit(iris.iloc[:, :4], iris.species), iris[50:]
    table = model.summary(baseline="versicolor").coefficients.set_index("class")
    assert table.loc["setosa"].estimate.isna().all() and (table.loc["setosa"].pl_zero == 1).all()
    two = Model().fit(rest.iloc[:, :4], rest.species).summary().coefficients
    np.testing.assert_allclose(table.loc["virginica", NUMBERS], two[NUMBERS], rtol=1e-5)


@pytest.mark.parametrize("options", [{}, {"mode": "normal"}, {"l1": 0.5}])
@pytest.mark.parametrize("factor, shift", [(1e9, 0), (1e-9, 0), (1, 1e9)])
def test_extreme_units(options, factor, shift):
    base = Model(**options).fit(BASE_X, BASE_Y)
    scaled = {name: value * factor if name == "l1" else value for name, value in options.items()}
    model = Model(**scaled).fit(BASE_X * factor + shift, BASE_Y)
    slope, expected = (each.summary().coefficients[NUMBERS].to_numpy()[1] for each in (model, base))
    np.testing.assert_allclose(slope * [factor, factor, factor, 1], expected, rtol=1e-6)
    at_seven = model.probability_possibility([7 * factor + shift], 0.5)
    assert at_seven == pytest.approx(base.probability_possibility([7.0], 0.5), rel=1e-6)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_a_weak_penalty_alone_bounds_a_repeated_column(penalty):
    """The coefficients are then so large that rounding loosens the dual bound."""
    model = Model(solver="newton", **{penalty: 1e-3}).fit(np.hstack([BASE_X, BASE_X]) * 1e3, BASE_Y)
    cost = -np.log(POSSIBILITY_95)  # paid by two opposite coefficients
    reach = cost / 2e-3 if penalty == "l1" else np.sqrt(cost / 1e-3)
    ends = model.summary().coefficients[["lower", "upper"]][1:]
    np.testing.assert_allclose(ends, [[-reach, reach]] * 2, rtol=1e-4)


@pytest.mark.parametrize("mode", ["exact", "normal"])
def test_unidentified_directions_give_ignorance(mode):
    base = Model(mode=mode).fit(BASE_X, BASE_Y)
    model = Model(mode=mode).fit(np.hstack([BASE_X, BASE_X, 0 * BASE_X]), BASE_Y)
    table = model.summary().coefficients[NUMBERS].to_numpy()
    np.testing.assert_allclose(table[0], base.summary().coefficients[NUMBERS].to_numpy()[0], rtol=1e-7)
    np.testing.assert_array_equal(table[1:], [[np.nan, -np.inf, np.inf, 1]] * 3)
    assert model.probability_possibility([7, 6, 0], [0, 0.01, 0.5]).tolist() == [1, 1, 1]
    assert model.probability_possibility([7, 7, 0], 0.5) == pytest.approx(
        base.probability_possibility([7], 0.5)
    )
    only_the_sum = model.coefficient_possibility(["x0", "x1", "x2"], [5.0, -4.9, 3.0])
    assert only_the_sum == pytest.approx(base.coefficient_possibility("x0", 0.1))


def test_a_level_without_rows_is_open_and_left_out_of_its_group(mixed):
    wider = mixed.assign(lake=pd.Categorical(mixed.lake, ["_none", "a", "b", "c"]))
    summary, plain = fit(wider, "two").summary(), fit(mixed, "two").summary()
    assert summary.baseline_levels == {"lake": "a"} and np.isnan(summary.coefficients.estimate[2])
    np.testing.assert_allclose(summary.coefficients.drop(2)[NUMBERS], plain.coefficients[NUMBERS], rtol=1e-7)
    pd.testing.assert_frame_equal(summary.groups, plain.groups)


def test_more_features_than_rows():
    model = Model().fit(np.random.default_rng(0).normal(size=(12, 30)), np.arange(12) % 3)
    summary = model.summary()
    assert (summary.coefficients.upper == np.inf).all() and (summary.coefficients.lower == -np.inf).all()
    assert (summary.groups.pl_zero == 1).all() and not summary.groups.df.any()


@given(st.integers(0, 10**6), st.integers(2, 4), st.sampled_from([{}, {}, {"l1": 0.3}, {"l2": 0.1}]))
def test_intervals_end_at_the_cut_on_small_data(seed, n_classes, options):
    random = np.random.default_rng(seed)
    features, labels = random.normal(size=(10, 2)).round(), np.arange(10) % n_classes
    model = Model(solver="newton", **options).fit(features, labels)
    for k, term, estimate, *ends, _ in model.summary(possibility=0.3).coefficients.to_numpy()[:, :6]:
        assert np.isnan(estimate) or ends[0] <= estimate <= ends[1]
        for end in ends:
            value = model.coefficient_possibility((k, term), np.clip(end, -1e9, 1e9))
            assert value == pytest.approx(1 if np.isinf(end) else 0.3, abs=1e-5)


@pytest.mark.parametrize(
    "ask, message",
    [
        (lambda model: model.summary(possibility=1.5), "possibility must"),
        (lambda model: model.summary(baseline=7), "no class 7"),
        (lambda model: model.summary(mode="rough"), "mode must"),
        (lambda model: model.summary(baseline_levels={"age": 3}), "not a categorical"),
        (lambda model: model.summary(baseline_levels={"lake": "z"}), "choose from 'a', 'b', 'c'"),
        (lambda model: model.coefficient_possibility("age", 0), "name the class"),
        (lambda model: model.coefficient_possibility((0, "age"), 0), "is the baseline"),
        (lambda model: model.coefficient_possibility([(1, "age")] * 2, [0, 0]), "only once"),
        (lambda model: model.coefficient_possibility([(1, "age"), (2, "age")], [0, 0, 0]), "shape"),
        (lambda model: model.probability_possibility({"age": 1, "lake": "a"}, [0.5] * 3), "sum to 1"),
    ],
)
def test_mistakes_are_named(mixed, ask, message):
    with pytest.raises(InputError, match=message):
        ask(fit(mixed, "three"))
