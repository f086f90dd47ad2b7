"""The fit against statsmodels and scikit-learn."""

import warnings

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from benchmarks.timing import duration, figure, seconds

SHAPES = (
    (200, 2, 2),
    (200, 10, 2),
    (200, 5, 4),
    (10_000, 20, 2),
    (10_000, 100, 2),
    (10_000, 20, 6),
    (1_000_000, 2, 2),
    (1_000_000, 10, 2),
    (1_000_000, 10, 4),
)


def fit_against_peers(case):
    """Time three libraries on one case, and check that they reach the same likelihood."""
    X = case.features
    y = case.codes
    design = sm.add_constant(X)
    model = sm.Logit if case.n_classes == 2 else sm.MNLogit
    fitted = {}
    calls = {
        "evsolve": case.fit,
        "statsmodels": lambda: model(y, design, check_rank=False).fit(disp=False),
        "scikit-learn": lambda: LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8).fit(X, y),
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        taken = {name: seconds(lambda: fitted.update({name: call()})) for name, call in calls.items()}  # noqa: B023
    peers = fitted["statsmodels"].llf, -log_loss(y, fitted["scikit-learn"].predict_proba(X), normalize=False)
    gap = np.abs(np.array(peers) - fitted["evsolve"].max_log_likelihood_).max()
    return {
        "case": case.label,
        **{name: duration(value) for name, value in taken.items()},
        "largest difference in ln L": f"{gap:.0e}",
        "× statsmodels": figure(taken["statsmodels"] / taken["evsolve"]),
        "× scikit-learn": figure(taken["scikit-learn"] / taken["evsolve"]),
    }
