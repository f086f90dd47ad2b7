"""Penalties on standardised columns, and the choice of `l2`."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from evsolve import EvidentialLogisticRegression, load
from evsolve.inference.evidence import read_evidence
from evsolve.inference.fitted_model import FittedModel
from evsolve.inference.fitting import fit_model
from evsolve.inference.plug_in import PlugIn
from evsolve.inference.tuning import leave_one_out_score
from evsolve.model.families import MODELS
from evsolve.model.likelihood import build_likelihood
from evsolve.model.problems import Kinks
from evsolve.solvers.newton.full import find_minimum
from evsolve.solvers.registry import SolverChoice
from tests.samples import fit, ordered_sample, sample

pytestmark = pytest.mark.slow


def test_standardize_equals_a_scaler_before_the_penalty():
    X, y = sample(0, features=3)
    X = X * [1, 1000, 0.01] + 5
    theirs = make_pipeline(StandardScaler(), LogisticRegression(C=0.5, tol=1e-12)).fit(X, y)
    assert_allclose(fit(X, y, l2=2.0, standardize=True).predict_proba(X), theirs.predict_proba(X), atol=1e-6)


def test_noise_gets_a_stronger_penalty_than_signal():
    noise, signal = (fit(*sample(1, 200, 8, signal=strength), l2="auto") for strength in (0.0, 3.0))
    assert noise.l2_ >= 100 and signal.l2_ <= 1
    assert f"chose l2 = {signal.l2_:.3g}" in repr(signal.summary(mode="normal"))


def test_the_choice_ignores_units_and_order_and_counts_weights_as_rows():
    X, y = sample(2, 60, 5)
    weights = 1 + np.arange(60) % 2
    model, rows = fit(X, y, weights, l2="auto"), np.arange(60).repeat(weights)[::-1]
    assert fit(X[rows] * [1, 10, 100, 1, 1], y[rows], l2="auto").l2_ == pytest.approx(model.l2_)
    assert_allclose(model.coef_, fit(X, y, weights, l2=model.l2_, standardize=True).coef_)


def test_a_small_sample_keeps_beliefs_that_say_something():
    X, y = load_wine(return_X_y=True)
    for seed in range(6):
        inside, outside, labels, _ = train_test_split(X, y, train_size=30, stratify=y, random_state=seed)
        belief = fit(inside, labels, l2="auto", tol=0.01).predict_belief(outside[:40])
        assert 1 - belief.belief().sum(axis=1).mean() < 0.65


@pytest.mark.parametrize("options", [{}, {"soft_targets": True}, {"l1": 0.3}])
@pytest.mark.parametrize("model", MODELS)
def test_the_choice_ignores_the_order_and_signs_of_columns_and_the_labels(model, options):
    n_classes = 2 if model == "probit" else 3
    for seed in range(4):
        X, y = ordered_sample(seed, 25, 6, n_classes)
        variants = [(X, y), (X[:, ::-1], y), (-X, y), (X, n_classes - 1 - y)]
        if model == "logit":
            variants.append((X, (y + 1) % 3))
        models = [FittedModel.train(*data, model=model, l2="auto", **options) for data in variants]
        assert len({each.evidence.prior.l2 for each in models}) == 1


@pytest.mark.parametrize("model", ["logit", "ordinal"])
def test_classes_without_rows_leave_the_choice_alone(model):
    X, y = ordered_sample(0, 30, 4)
    plain = FittedModel.train(X, y, model=model, l2="auto")
    declared = FittedModel.train(X, 2 * y + 1, model=model, l2="auto", classes=range(7))
    assert declared.evidence.prior.l2 == plain.evidence.prior.l2
    assert FittedModel.train(X, 0 * y, model=model, l2="auto", classes=range(3)).evidence.prior.l2 == 1


@pytest.mark.parametrize("options", [{}, {"soft_targets": True}, {"l1": 0.05}])
@pytest.mark.parametrize("model", MODELS)
def test_one_newton_step_stands_in_for_leaving_a_row_out(model, options):
    X, y = ordered_sample(1, 60, 3, 2 if model == "probit" else 4)
    evidence = read_evidence(X, y, 1 + np.arange(60) % 2, model=model, l2=1.0, **options)
    rows, prior = evidence.training, evidence.prior
    solver = SolverChoice.of("newton", "exact")

    def log_probability(weights, row):
        kept = replace(rows, weights=weights).take(np.flatnonzero(weights))
        plug_in = PlugIn(fit_model(kept, prior, solver), kept, prior)
        return np.log(plug_in.point(rows.features[[row]])[0, rows.codes[row]])

    refitted = rows.weights @ [log_probability(rows.weights - np.eye(60)[row], row) for row in range(60)]
    in_sample = rows.weights @ [log_probability(rows.weights, row) for row in range(60)]
    likelihood, _ = build_likelihood(rows, prior)
    minimum = find_minimum(likelihood, Kinks.of(likelihood), likelihood.family.start(likelihood))
    score = leave_one_out_score(rows, likelihood, minimum, moderated=False)
    assert abs(score - refitted) < 0.05 * (in_sample - refitted)


@pytest.mark.parametrize("penalty", [{"l2": 1.0}, {"l1": 1.0}, {"l1": 1.0, "l2": 1.0}, {"l2": "auto"}])
def test_a_constant_column_has_no_units_that_matter(penalty):
    X, y = sample(0, classes=2)
    without = fit(X, y, standardize=True, **penalty).predict_belief(X[:1]).mass[0]
    model = fit(np.c_[X, np.zeros(len(X))], y, standardize=True, **penalty)
    mass = model.predict_belief([[*X[0], value] for value in (0, 3, 3000, 0.003)]).mass
    assert_allclose(mass[0], without, atol=1e-6)
    assert (mass[1:, -1] == 1).all()


@pytest.mark.parametrize("n_columns", [5, 60])
def test_in_the_users_units_the_choice_follows_their_scale(n_columns, tmp_path):
    X, y = sample(3, 40, n_columns, signal=2.0)
    X[:, 0] *= 3
    model = fit(X, y, l2="auto", standardize=False)
    assert_allclose(model.coef_, fit(X, y, l2=model.l2_).coef_, atol=1e-9)
    for scale in (1e-6, 1e5):
        assert fit(X * scale, y, l2="auto", standardize=False).l2_ == pytest.approx(model.l2_ * scale**2)
    model.save(tmp_path / "own.evsolve")
    again = load(tmp_path / "own.evsolve")
    assert again.standardize is False
    assert_allclose(again.coef_, model.coef_)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_texts_keep_their_units_so_that_an_unseen_word_is_not_total_ignorance(form, tmp_path):
    classes = np.arange(24) % 2
    own_words = np.eye(24)
    X = np.column_stack([classes, 1 - classes, own_words])
    chosen, own_units, standardised = (
        EvidentialLogisticRegression(l2="auto", standardize=standardize).fit(form(X[:20]), classes[:20])
        for standardize in (None, False, True)
    )
    ignorance = chosen.predict_belief(X[20:]).ignorance
    assert_allclose(ignorance, own_units.predict_belief(X[20:]).ignorance)
    assert ignorance.max() < 0.9
    assert_allclose(standardised.predict_belief(X[20:]).ignorance, 1.0)

    for model in chosen, standardised:
        model.save(tmp_path / "text.evsolve")
        loaded = load(tmp_path / "text.evsolve")
        refit = clone(loaded).fit(form(X[:20]), classes[:20])
        for again in loaded, refit:
            assert_allclose(again.predict_belief(X[20:]).mass, model.predict_belief(X[20:]).mass, atol=1e-9)
