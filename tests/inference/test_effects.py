"""Adjusted probabilities and their contrasts, against references, plain sums and SLSQP."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.special import expit, log_expit, logsumexp

from benchmarks.plain_effects import Cumulative, Multinomial, PlainEffect
from evsolve import EvidentialLogisticRegression, EvidentialOrdinalRegression, EvidentialProbitRegression
from evsolve.errors import InputError, LimitError
from evsolve.inference.effects import extremes, limits
from evsolve.inference.effects.means import CONTRASTS, Effect, MeanLogOdds
from evsolve.inference.profiles.proximal import Search
from evsolve.tables import matrices
from tests import known

pytestmark = pytest.mark.slow

ENDS = ["lower", "upper"]
NUMBERS = ["estimate", *ENDS]
ESTIMATORS = {
    "logit": EvidentialLogisticRegression,
    "probit": EvidentialProbitRegression,
    "ordinal": EvidentialOrdinalRegression,
}


def sample(n_rows=60, n_classes=2, seed=0):
    generator = np.random.default_rng(seed)
    X = pd.DataFrame({"arm": np.arange(n_rows) % 2, "age": generator.normal(size=n_rows)})
    score = X["arm"] + X["age"] + generator.logistic(size=n_rows)
    return X, pd.qcut(score, n_classes, labels=False).to_numpy()


def cells(counts):
    """Return X, y and weights for groups given as {level: (failures, successes)}."""
    X = pd.DataFrame({"arm": np.repeat(list(counts), 2)})
    return X, [0, 1] * len(counts), np.ravel(list(counts.values()))


@pytest.mark.parametrize("case", known.FILES["effects"], ids="{0[data]}-{0[column]}-{0[contrast]}".format)
def test_the_references(case):
    frame = known.table(f"{case['data']}.csv")
    model = ESTIMATORS[case["model"]](formula=case["formula"], classes=case["classes"])
    model.fit(frame, sample_weight=frame.get(case["weights"]))
    table = model.effects(case["column"], case["values"], contrast=case["contrast"])
    table = table[table["value"] == case["values"][-1]]
    expected = pd.DataFrame(case["lines"])
    assert table["class"].tolist() == expected["class"].tolist()
    assert_allclose(table[NUMBERS], expected[NUMBERS], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    "estimator",
    [
        EvidentialLogisticRegression(),
        EvidentialLogisticRegression(l1=1.0),
        EvidentialOrdinalRegression(),
        EvidentialOrdinalRegression(link="probit"),
    ],
    ids=["multinomial", "a block for every class", "ordinal", "ordinal probit"],
)
def test_the_compiled_mean_is_the_mean_of_the_familys_log_odds(estimator):
    """The rows fill two chunks, and the longest coefficients make probabilities underflow."""
    X, y = sample(250, 4)
    fit = estimator.fit(X, y).model_.fit
    queries = fit.queries(X.to_numpy())
    shares = np.arange(1, 251) / np.arange(1, 251).sum()
    points = np.outer([1, 30, 1000], fit.coef)
    points[2, 0] -= 1e4
    for k in range(4):
        expected = []
        for logits in (fit.logit_maps(X.to_numpy()) @ points.T).transpose(2, 0, 1):
            log_odds, _ = fit.family.log_odds(logits, np.full(250, k))
            expected.append(
                logsumexp(log_expit(log_odds), b=shares) - logsumexp(log_expit(-log_odds), b=shares)
            )
        assert_allclose(
            MeanLogOdds(fit.likelihood, queries, shares, k).derivatives(points).value, expected, 1e-11
        )


@pytest.mark.parametrize("contrast", CONTRASTS)
@pytest.mark.parametrize(("name", "n_classes"), [("logit", 2), ("logit", 3), ("probit", 2), ("ordinal", 3)])
def test_derivatives_match_finite_differences(name, n_classes, contrast):
    X, y = sample(20, n_classes)
    fit = ESTIMATORS[name]().fit(X, y).model_.fit
    shares = np.arange(1, 21) / 210
    means = [
        MeanLogOdds(fit.likelihood, fit.queries(X.assign(arm=arm).to_numpy()), shares, 1) for arm in (1, 0)
    ]
    effect = Effect(*means, CONTRASTS[contrast])
    _, gradient, hessian = effect.derivatives(fit.coef[None])
    assert_allclose(gradient[0], approx_fprime(fit.coef, effect.value_at), atol=1e-6)
    assert_allclose(
        hessian[0], approx_fprime(fit.coef, lambda at: effect.derivatives(at[None])[1][0]), atol=1e-5
    )


@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [
        (EvidentialLogisticRegression(), 3),
        (EvidentialLogisticRegression(l2=2.0), 2),
        (EvidentialLogisticRegression(soft_targets=True), 2),
        (EvidentialOrdinalRegression(link="probit"), 3),
    ],
    ids=["multinomial", "l2", "soft targets", "ordinal probit"],
)
def test_slsqp_finds_the_same_ends_in_a_small_sample(estimator, n_classes):
    X, y = sample(24, n_classes)
    model = estimator.fit(X, y)
    line = model.effects("arm", contrast="difference").set_index("class").loc[1]
    plain_model = Multinomial(n_classes, 2)
    if isinstance(model, EvidentialOrdinalRegression):
        plain_model = Cumulative(n_classes, 2, "probit")
    counts = np.eye(n_classes)[y]
    if model.soft_targets:
        counts = counts * 12 / 14 + 1 / 14

    def ridge(coef):
        slopes = np.append(0.0, coef[1:])
        return model.l2 * slopes @ slopes / 2, model.l2 * slopes

    rows = [X.assign(arm=arm).to_numpy() for arm in (1, 0)]
    plain = PlainEffect(plain_model, X.to_numpy(), counts, 1, *rows, "difference", ridge)
    coef, loss = plain.fit()
    ends = plain.ends(loss, plain.starts(coef, 4, np.random.default_rng(0)))
    assert_allclose(line[NUMBERS].to_numpy(float), [plain.effect(coef)[0], *ends], atol=2e-6)


@pytest.mark.parametrize("mode", ["exact", "normal"])
@pytest.mark.parametrize("name", ["logit", "ordinal"])
def test_newtons_shortcut_agrees_with_the_plain_search(name, mode, monkeypatch):
    X, y = sample(120, 2 if name == "logit" else 3)
    model = ESTIMATORS[name](formula="~ arm * age", mode=mode).fit(X, y)
    quick = model.effects("arm", contrast="ratio")
    monkeypatch.setattr(extremes, "_NEARLY_NORMAL", 0.0)
    plain = model.effects("arm", contrast="ratio")
    assert_allclose(quick[NUMBERS], plain[NUMBERS], rtol=1e-6)
    assert_allclose(quick["pl_zero"], plain["pl_zero"], rtol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_a_rugged_effect_holds_what_random_coefficients_reach(seed):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(14, 3))
    y = X @ [1.0, 1.0, -1.0] > 0
    model = EvidentialLogisticRegression().fit(X, y)
    table = model.effects(0, [-0.5, 0.5], contrast="difference")
    assert table["settled"].tolist() == [False]

    coef = generator.normal(size=(4, 200_000)) * np.geomspace(1, 1e4, 200_000)
    others = coef[0] + X[:, 1:] @ coef[2:]
    margins = np.where(y, 1, -1)[:, None] * (others + X[:, :1] * coef[1])
    is_possible = log_expit(margins).sum(axis=0) >= np.log(table.attrs["possibility"])
    reached = (expit(others + 0.5 * coef[1]) - expit(others - 0.5 * coef[1])).mean(axis=0)[is_possible]
    lower, upper = table.loc[0, ENDS]
    assert lower - 1e-6 <= reached.min() < lower + 0.1
    assert upper - 0.1 < reached.max() <= upper + 1e-6

    assert "settled" not in model.set_params(l2=1.0).fit(X, y).effects(0, contrast="difference")


@pytest.mark.parametrize(
    ("ends", "expected"),
    [
        ([[3.0, 900.0], [8.0, 800.0], [13.0, 750.0]], np.inf),
        ([[-2000.0, 900.0], [-30000.0, 800.0], [-1300.0, 750.0]], np.nan),
    ],
    ids=["rising", "unbounded on both sides"],
)
def test_where_a_search_stops_past_its_bound_is_no_sign_of_divergence(ends, expected):
    assert_allclose(limits._divergence(np.array(ends), bound=700.0), expected)


@pytest.mark.parametrize("name", ["logit", "probit"])
def test_paths_far_out_find_no_false_zero(name):
    """Two rows differ only in the arm and the class, so the effect vanishes only with its coefficient."""
    X = pd.DataFrame(
        {
            "arm": [0] * 14 + [1],
            "a": [4, 6, 12, 7, 8, 5, 6, 5, 11, 13, 3, 3, 5, 6, 3],
            "b": [15, 11, 5, 9, 8, 12, 7, 8, 4, 3, 14, 13, 10, 10, 14],
        }
    )
    model = ESTIMATORS[name]().fit(X, X.index.isin([0, 10, 11]))
    expected = model.summary().coefficients.set_index("term").loc["arm", "pl_zero"]
    for contrast in CONTRASTS:
        assert model.effects("arm", contrast=contrast)["pl_zero"].item() == pytest.approx(expected, rel=1e-4)


def test_a_kernel_on_a_formula_averages_sparse_rows():
    X, y = sample(30)
    rows = X.to_numpy()
    model = EvidentialLogisticRegression(kernel="rbf", formula="~ x0 * x1").fit(rows, y)
    of_dense, of_sparse = (model.effects(0, over=over) for over in (rows[:5], sparse.csr_array(rows[:5])))
    assert_allclose(of_sparse[NUMBERS], of_dense[NUMBERS], atol=1e-9)


def plain_search(region, effect, at_fit, *shortcuts, **more_shortcuts):
    return Search(region, effect, at_fit, may_join=False, is_hasty=False)


@pytest.mark.parametrize("contrast", ["difference", "ratio"])
@pytest.mark.parametrize("column", ["arm", "rare"])
def test_paths_that_join_lose_no_end(column, contrast, monkeypatch):
    X, y = sample(80)
    X["rare"] = (y == 1) & (X.index % 7 == 0)
    model = EvidentialLogisticRegression().fit(X, y)
    assert model.model_.fit.separation.free.shape[1] == 1
    quick = model.effects(column, contrast=contrast)
    monkeypatch.setattr(extremes, "Search", plain_search)
    plain = model.effects(column, contrast=contrast)
    assert_allclose(quick[[*NUMBERS, "pl_zero"]], plain[[*NUMBERS, "pl_zero"]], rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_the_ratio_of_an_empty_middle_class_is_that_of_a_very_rare_one(link):
    X, y = sample(60)
    model = EvidentialOrdinalRegression(link=link, classes=[0, 0.5, 1])
    empty = model.fit(X, y).effects("arm", contrast="ratio")
    with_one_more = pd.concat([X, X[:1]]), np.append(y, 0.5), np.append(np.ones(60), 1e-5)
    rare = model.fit(*with_one_more).effects("arm", contrast="ratio", possibility=empty.attrs["possibility"])
    assert_allclose(empty[NUMBERS], rare[NUMBERS], rtol=1e-3)


@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [
        (EvidentialLogisticRegression(mode="normal"), 3),
        (EvidentialLogisticRegression(l1=1.0), 3),
        (EvidentialProbitRegression(l1=1.0), 2),
        (EvidentialOrdinalRegression(mode="normal"), 3),
        (EvidentialOrdinalRegression(classes=[0, 0.5, 1]), 2),
    ],
    ids=["normal", "l1", "probit l1", "ordinal normal", "an empty class"],
)
def test_over_one_row_it_is_that_rows_interval(estimator, n_classes):
    model = estimator.fit(*sample(40, n_classes))
    table = model.effects("arm", [1], over={"age": 0.4})
    row = {"arm": 1, "age": 0.4}
    expected = np.vstack([model.predict_proba(row), *model.probability_interval(row)]).T
    assert_allclose(table[NUMBERS], expected[-len(table) :], atol=2e-6)


@pytest.mark.parametrize(("name", "n_classes"), [("logit", 2), ("logit", 3), ("ordinal", 3)])
def test_the_interval_reaches_no_effect_at_its_plausibility(name, n_classes):
    X, y = sample(50, n_classes, seed=2)
    model = ESTIMATORS[name](formula="~ arm * age").fit(X, y)
    for at, line in model.effects("arm", contrast="difference").iterrows():
        table = model.effects("arm", contrast="difference", possibility=min(line["pl_zero"], 0.99))
        assert line["pl_zero"] > 0.99 or np.abs(table.loc[at, ENDS]).min() < 1e-6


@pytest.mark.parametrize("mode", ["exact", "normal"])
def test_without_interactions_the_test_is_the_coefficients(mode):
    model = EvidentialLogisticRegression(mode=mode).fit(*sample())
    expected = model.summary().coefficients.set_index("term").loc["arm", ["pl_zero", "p_value"]]
    for contrast in CONTRASTS:
        line = model.effects("arm", contrast=contrast).iloc[0]
        assert_allclose(line[["pl_zero", "p_value"]].to_numpy(float), expected.to_numpy(float), rtol=1e-6)


def test_groups_other_rows_weights_and_trials_agree():
    X, y = sample()
    X["site"] = np.where(X["age"] > 0, "north", "south")
    weights = np.arange(60) % 3 + 1
    model = EvidentialLogisticRegression().fit(X, y, weights)
    grouped = model.effects("arm", by="site")
    assert grouped["site"].tolist() == ["north", "north", "south", "south"]
    repeated = X.loc[X.index.repeat(weights)].drop(columns="arm")
    north = model.effects("arm", over=repeated[repeated["site"] == "north"])
    assert_allclose(grouped[NUMBERS][:2], north[NUMBERS], atol=1e-7)
    by_other_column = model.effects("arm", by="place", over=repeated.assign(place=repeated["site"]))
    assert_allclose(by_other_column[NUMBERS], grouped[NUMBERS], atol=1e-7)

    with_trials = EvidentialLogisticRegression().fit(X, y * weights, trials=weights)
    assert_allclose(with_trials.effects("arm", by="site")[NUMBERS], grouped[NUMBERS], atol=1e-7)


def test_default_values():
    X, y = sample()
    X = X.assign(site=pd.Categorical(list("bca") * 20, list("cbad")), smoker=X.index % 5 == 0)
    model = EvidentialLogisticRegression(formula="~ arm + age + site + smoker").fit(X, y)
    assert model.effects("site")["value"].tolist() == ["c", "b", "a"]
    assert model.effects("smoker")["value"].tolist() == [False, True]
    assert model.effects("arm", contrast="ratio")[["value", "reference"]].values.tolist() == [[1, 0]]
    assert model.effects("age")["value"].tolist() == np.sort(X["age"])[[14, 29, 44]].tolist()


def test_a_cell_without_events_gives_infinite_ends():
    model = EvidentialLogisticRegression().fit(*cells({"a": (10, 0), "b": (5, 5)}))
    adjusted = model.effects("arm")
    assert_allclose(adjusted[NUMBERS].iloc[0], [0, 0, 1 - np.exp(-1.9207294 / 10)], atol=1e-7)
    lower = model.summary().coefficients["odds_ratio_lower"].iloc[1]
    assert_allclose(
        model.effects("arm", contrast="odds ratio")[NUMBERS].iloc[0], [np.inf, lower, np.inf], 1e-6
    )
    reversed_ratio = model.effects("arm", ["b", "a"], contrast="ratio").iloc[0]
    assert reversed_ratio["estimate"] == reversed_ratio["lower"] == 0 < reversed_ratio["upper"] < 1


def test_a_ratio_of_vanishing_probabilities_is_open_unless_other_rows_fix_it():
    empty = EvidentialLogisticRegression().fit(*cells({"a": (10, 0), "b": (10, 0), "c": (5, 5)}))
    line = empty.effects("arm", ["a", "b"], contrast="ratio").iloc[0]
    assert_allclose(line[[*NUMBERS, "pl_zero"]].to_numpy(float), [np.nan, 0, np.inf, 1])
    assert empty.effects("arm", ["a", "b"], contrast="difference")["estimate"].item() == 0

    # No one at the second site has the event, so its ratio tends to the odds ratio of the first.
    X = pd.DataFrame({"arm": [0, 1, 0, 1], "site": [0, 0, 1, 1]})
    model = EvidentialLogisticRegression().fit(X, [2, 6, 0, 0], trials=[10] * 4)
    assert_allclose(model.effects("arm", contrast="ratio", by="site")["estimate"], [3, 6], rtol=1e-6)

    # Now the first site also separates the arms, so the second's ratio diverges.
    model.fit(X, [0, 6, 0, 0], trials=[10] * 4)
    assert model.effects("arm", contrast="ratio", by="site")["estimate"].tolist() == [np.inf, np.inf]


def test_a_probability_inside_the_separating_gap_is_open():
    model = EvidentialLogisticRegression().fit({"x": [1, 2, 3, 6, 7, 8]}, [0, 0, 0, 1, 1, 1])
    assert_allclose(model.effects("x", [2, 4.5, 7])["estimate"], [0, np.nan, 1])
    assert_allclose(model.effects("x", [2, 4.5, 7], contrast="difference")["estimate"], [np.nan, 1])


@pytest.mark.parametrize("mode", ["exact", "normal"])
def test_an_empty_cell_leaves_open_only_its_own_share(mode):
    X = pd.DataFrame({"arm": list("aba"), "site": list("xxy")})
    model = EvidentialLogisticRegression(formula="~ arm * site", mode=mode).fit(X, [3, 6, 4], trials=[10] * 3)
    line = model.effects("arm", ["b"]).iloc[0]
    lower, upper = (end[0, 1] for end in model.probability_interval(X[1:2]))
    assert_allclose(line[NUMBERS].to_numpy(float), [np.nan, 2 / 3 * lower, 2 / 3 * upper + 1 / 3], atol=1e-6)


def test_a_wide_model_gives_the_effects_of_its_columns():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(16, 40)) * (generator.uniform(size=(16, 40)) < 0.5)
    model = EvidentialLogisticRegression(l2=3.0).fit(sparse.csr_array(X), X[:, 0] > 0)
    assert model.model_.evidence.span is not None
    in_columns = EvidentialLogisticRegression.of(model.model_.in_columns("A test"))
    ours, theirs = (each.effects(0, [-1, 1], contrast="difference") for each in (model, in_columns))
    assert_allclose(ours[[*NUMBERS, "pl_zero"]], theirs[[*NUMBERS, "pl_zero"]], atol=1e-6)
    with patch.object(matrices, "MAX_INDICATOR_CELLS", X.size - 1):  # so the table cannot be made dense
        over_sparse = model.effects(0, [-1, 1], contrast="difference", over=sparse.csr_array(X))
    assert_allclose(over_sparse[NUMBERS], theirs[NUMBERS], atol=1e-6)
    assert ours["estimate"].item() == pytest.approx(
        np.diff(
            [
                expit(X[:, 1:] @ model.coef_[0, 1:] + model.intercept_ + x * model.coef_[0, 0]).mean()
                for x in (-1, 1)
            ]
        )[0]
    )


def test_a_kernel_model_gives_the_effects_of_its_explicit_features():
    """Two training values span two of the cubic kernel's four directions, and the new values leave them."""
    X, y = sample(30)
    kernel = EvidentialLogisticRegression(kernel="poly", gamma=1.0, l2=2.0).fit(X[["arm"]], y)
    formula = "~ I(sqrt(3) * arm) + I(sqrt(3) * arm^2) + I(arm^3)"
    explicit = EvidentialLogisticRegression(formula=formula, l2=2.0).fit(X, y)
    ours, theirs = (each.effects("arm", [-0.5, 0.5], contrast="difference") for each in (kernel, explicit))
    assert_allclose(ours[[*NUMBERS, "pl_zero"]], theirs[[*NUMBERS, "pl_zero"]], atol=1e-6)
    with pytest.raises(InputError, match="kernel model"):
        kernel.effective_value("arm")


def test_levels_follow_the_weights_and_the_dispersion():
    X, y = sample()
    halved = EvidentialLogisticRegression().fit(X, y, np.full(60, 0.5))
    with pytest.warns(UserWarning, match="not whole numbers"):
        sampled = halved.effects("arm", contrast="difference", level=0.95)
    assert "p_value" not in sampled and sampled.attrs["level"] is None
    dispersed = EvidentialLogisticRegression().fit(X, y).effects("arm", contrast="difference", dispersion=2)
    assert_allclose(dispersed[[*NUMBERS, "pl_zero"]], sampled[[*NUMBERS, "pl_zero"]], atol=1e-6)
    assert "p_value" not in EvidentialLogisticRegression(l2=1.0).fit(X, y).effects("arm", contrast="ratio")


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"column": "weight"}, "no feature 'weight'"),
        ({"values": ["old"]}, "finite number"),
        ({"values": []}, "at least one value"),
        ({"values": [-9]}, "cannot be set to -9"),
        ({"values": [1], "contrast": "ratio"}, "two values"),
        ({"contrast": "sum"}, "'difference', 'ratio' or 'odds ratio'"),
        ({"by": "site"}, "over="),
        ({"over": {"site": 1}}, "no column 'arm'"),
        ({"level": 0.9, "possibility": 0.2}, "not both"),
    ],
)
def test_mistakes_are_named(arguments, text):
    model = EvidentialLogisticRegression(formula="~ arm + log(age + 5)").fit(*sample())
    with pytest.raises(InputError, match=text):
        model.effects(**{"column": "age"} | arguments)


def test_too_many_groups_are_refused():
    with pytest.raises(LimitError, match="group by a category"):
        EvidentialLogisticRegression().fit(*sample(200)).effects("arm", by="age")
