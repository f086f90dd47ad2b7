"""Small seeded data sets."""

import numpy as np

from evsolve import EvidentialLogisticRegression


def sample(seed, rows=40, features=2, classes=3, signal=1.0):
    """Logistic data in which every class occurs; a strong signal or few rows make them separated."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    y = (signal * X @ rng.normal(size=(features, classes)) + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    y[:classes] = np.arange(classes)
    return X, y


def simplex(seed, draws, classes):
    return np.random.default_rng(seed).dirichlet(np.ones(classes), draws)


def fit(X, y, sample_weight=None, **options):
    return EvidentialLogisticRegression(**options).fit(X, y, sample_weight)
