"""Small seeded data sets."""

import numpy as np
import pandas as pd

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


def ordered_sample(seed, rows=40, features=2, classes=3):
    """Proportional odds, with about as many rows in each class."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    latent = X @ rng.normal(size=features) + rng.logistic(size=rows)
    return X, latent.argsort().argsort() * classes // rows


def clinic(rows=300):
    """A table with numbers, categories, awkward names and a binary outcome y."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": rng.uniform(20, 70, rows),
            "sex": rng.choice(["F", "M"], rows),
            "site": rng.choice(list("abc"), rows),
            "dose": rng.integers(1, 5, rows),
            "body mass": rng.normal(25, 3, rows),
        }
    )
    return frame.assign(y=1 * (rng.logistic(size=rows) < (frame["age"] - 45) / 15 * (frame["sex"] == "M")))
