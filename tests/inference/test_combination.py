import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import root
from scipy.special import expit

import evsolve
from evsolve import EvidentialLogisticRegression as Model
from evsolve import GaussianFuzzyVector, InputError


def sample(seed, n=60, classes="ab", centre=0.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(centre, [1, 30], size=(n, 2)), columns=["u", "v"])
    scores = np.outer(X.u - centre, np.arange(len(classes))) + rng.gumbel(size=(n, len(classes)))
    return X, np.array(list(classes))[scores.argmax(axis=1)]


def pooled(*samples):
    return pd.concat([X for X, _ in samples]), np.concatenate([y for _, y in samples])


def masses(model, X):
    return model.predict_belief(X).mass


def in_user_units(model):
    """The normal approximation on the paper's β."""
    fit = model.model_.fit
    return fit.normal.linear_image(np.kron(np.eye(fit.likelihood.blocks), fit.coordinates.to_user))


@pytest.mark.parametrize("options", [{}, {"l2": 2.0}, {"l1": 0.5}])
def test_exact_mode_gives_the_pooled_fit(options):
    (X, y), second = sample(0), sample(1, centre=2.0)
    first = X.assign(site=np.resize(["north", "west"], len(X))), y
    second = second[0].assign(site=np.resize(["east", "north"], len(X)))[["site", "v", "u"]], second[1]
    combined = Model(**options).fit(*first).combine(Model(**options).fit(*second))
    whole = Model(**options).fit(*pooled(first, second))
    assert combined.encoder_ == whole.encoder_
    assert_allclose(masses(combined, second[0][:4]), masses(whole, second[0][:4]), atol=1e-8)


def test_exact_mode_unites_classes_by_label():
    first, second = sample(0, classes="bc"), sample(1, classes="ab")
    combined, whole = Model().fit(*first).combine(Model().fit(*second)), Model().fit(*pooled(first, second))
    assert combined.classes_.tolist() == ["a", "b", "c"]
    assert_allclose(masses(combined, first[0][:2]), masses(whole, first[0][:2]), atol=1e-8)


def test_each_sample_keeps_its_own_soft_targets():
    first, second = sample(0, n=12), sample(1, n=40)
    targets = np.concatenate(
        [
            np.where(y == "b", 1 - 1 / ((y == "b").sum() + 2), 1 / ((y == "a").sum() + 2))
            for _, y in (first, second)
        ]
    )
    X = pooled(first, second)[0]
    expected = sm.GLM(targets, sm.add_constant(X.to_numpy()), sm.families.Binomial()).fit(tol=1e-12)
    combined = Model(soft_targets=True).fit(*first).combine(Model(soft_targets=True).fit(*second))
    assert_allclose(combined.predict_proba(X)[:, 1], expected.fittedvalues, atol=1e-8)


def test_normal_mode_multiplies_the_approximations_of_statsmodels():
    samples = sample(0, 90, "abc"), sample(1, 120, "abc", centre=3.0)
    fits = [sm.MNLogit(y, sm.add_constant(X.to_numpy())).fit(disp=0, tol=1e-12) for X, y in samples]
    precisions = [np.linalg.inv(fit.cov_params()) for fit in fits]
    pull = sum(H @ fit.params.T.ravel() for H, fit in zip(precisions, fits, strict=True))
    first = Model(mode="normal").fit(*samples[0])
    second = Model(mode="normal", classes=["c", "a", "b"]).fit(samples[1][0][["v", "u"]], samples[1][1])
    product = in_user_units(first.combine(second))
    assert_allclose(product.precision, sum(precisions), rtol=1e-6)
    assert_allclose(product.mode, np.linalg.solve(sum(precisions), pull), rtol=1e-6)


@pytest.mark.parametrize("kind", ["l2", "prior"])
def test_a_shared_prior_counts_once(kind):
    centre, held = (np.zeros(3), np.diag([0, 5.0, 5.0])) if kind == "l2" else (np.full(3, 0.1), np.eye(3) + 1)
    options = {"l2": 5.0} if kind == "l2" else {"prior": GaussianFuzzyVector(centre, held)}
    samples, precision, pull = (sample(0), sample(1, centre=1.0)), -held, -held @ centre
    for X, y in samples:
        design = sm.add_constant(X.to_numpy())

        def gradient(b, design=design, y=y):
            return design.T @ (expit(design @ b) - (y == "b")) + held @ (b - centre)

        mode = root(gradient, np.zeros(3), tol=1e-13).x
        p = expit(design @ mode)
        own = design.T * (p * (1 - p)) @ design + held
        precision, pull = precision + own, pull + own @ mode
    first, second = (Model(mode="normal", **options).fit(*each) for each in samples)
    product = in_user_units(first.combine(second))
    assert_allclose(product.precision, precision, rtol=1e-6)
    assert_allclose(product.mode, np.linalg.solve(precision, pull), rtol=1e-6)


def test_normal_mode_knows_only_what_some_sample_identifies():
    (X, y), (Z, z) = sample(0), sample(1)
    first = Model(mode="normal").fit(X.assign(w=2 * X.u, site="north"), y)
    second = Model(mode="normal").fit(Z.assign(w=2 * Z.u, site="south"), z)
    at = pd.DataFrame({"u": 1.0, "v": 5.0, "w": [2.0, 3.0], "site": "south"})
    combined = first.combine(second)
    assert combined.predict_belief(at).ignorance[1] == 1
    # Each site has its own intercept, so only the slopes are shared.
    slopes = [in_user_units(Model(mode="normal").fit(*each)).marginal([1, 2]) for each in ((X, y), (Z, z))]
    u, v, w = combined.coef_[0, :3]
    assert_allclose([u + 2 * w, v], slopes[0].intersect(slopes[1]).mode, rtol=1e-7)
    assert_allclose(masses(combined, at), masses(second.combine(first), at), atol=1e-8)


@pytest.mark.parametrize("mode", ["exact", "normal"])
@pytest.mark.parametrize("options", [{}, {"l2": 1.0}, {"soft_targets": True}])
def test_combined_models_save_pickle_and_combine_again(tmp_path, mode, options):
    samples = [sample(seed, centre=seed) for seed in range(3)]
    samples = [
        (X.assign(site=np.resize(["x", own], len(X))), y) for (X, y), own in zip(samples, "pqr", strict=True)
    ]
    a, b, c = (Model(mode=mode, **options).fit(*each) for each in samples)
    a.combine(b).save(tmp_path / "ab")
    at, expected = samples[1][0][:4], a.combine(b.combine(c))
    expected.save(tmp_path / "abc")
    for model in evsolve.load(tmp_path / "ab").combine(c), evsolve.load(tmp_path / "abc"):
        assert_allclose(masses(pickle.loads(pickle.dumps(model)), at), masses(expected, at), atol=1e-8)


def test_a_product_of_approximations_gives_no_exact_answer(tmp_path):
    first, second = sample(0), sample(1)
    combined = Model(mode="normal").fit(*first).combine(Model(mode="normal").fit(*second))
    combined.save(tmp_path / "model")
    with pytest.raises(InputError, match="combine exact models"):
        combined.set_params(mode="exact").predict_belief(first[0])
    exact = evsolve.load(tmp_path / "model", mode="exact")
    assert_allclose(exact.coef_, Model().fit(*pooled(first, second)).coef_)


@pytest.mark.parametrize(
    ("options", "other_options", "change", "message"),
    [
        ({"l2": 1}, {"l2": 2}, None, "different priors"),
        ({}, {"mode": "normal"}, None, "exact mode cannot be combined"),
        ({}, {}, lambda X, y: (X[["u"]], y), "only one has 'v'"),
        ({}, {}, lambda X, y: (X.assign(v=np.resize(["p", "q"], len(X))), y), "Column 'v' holds numbers"),
        ({}, {}, lambda X, y: (X, (y == "a").astype(int)), "text in one model"),
        ({"soft_targets": True}, None, lambda X, y: sample(1, classes="abc"), "soft targets depend"),
        ({"mode": "normal"}, None, lambda X, y: sample(1, classes="abc"), "approximation depends"),
        (
            {"prior": GaussianFuzzyVector(np.zeros(3), np.eye(3))},
            None,
            lambda X, y: (X[["v", "u"]], y),
            "order",
        ),
    ],
)
def test_what_has_no_clear_meaning_is_refused(options, other_options, change, message):
    other = Model(**(other_options or options)).fit(*(change(*sample(1)) if change else sample(1)))
    with pytest.raises(InputError, match=message):
        Model(**options).fit(*sample(0)).combine(other)
