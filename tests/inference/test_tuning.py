"""Penalties on standardised columns, and the choice of `l2`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.samples import fit, sample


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
