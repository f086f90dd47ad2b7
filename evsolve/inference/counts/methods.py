"""`from_counts` and its choice of method."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from evsolve.arrays import Floats
from evsolve.belief import FocalMasses, MassFunctions
from evsolve.belief.labels import Labels
from evsolve.errors import InputError
from evsolve.inference.counts.intervals import (
    Intervals,
    clopper_pearson,
    goodman,
    ordered_belief,
    unordered_belief,
)
from evsolve.inference.counts.tally import read_counts

INTERVAL_METHODS = {"goodman": goodman, "clopper-pearson": clopper_pearson}
METHODS = (*INTERVAL_METHODS, "likelihood", "idm", "dempster")
MIN_TOL = 1e-5
MIN_ALPHA = 1e-15


def from_counts(
    counts: Any,
    alpha: float = 0.05,
    ordered: bool = False,
    method: str = "goodman",
    *,
    classes: Iterable[Any] | None = None,
    strength: float = 2.0,
    tol: float = 1e-3,
    random_state: int = 0,
) -> MassFunctions:
    """One mass function for the next observation, given how often each class has been seen.

    Parameters
    ----------
    counts : whole numbers, as a sequence or labelled by a mapping or a Series.
    alpha : with the interval methods, Bel ≤ the true probability for all sets at confidence 1 - alpha.
    ordered : whether the classes rise in order. The interval methods then put mass on runs of classes
        only. Numeric labels and ordered categories bring their own order, unless `classes` is given.
    method : "goodman" or "clopper-pearson" (simultaneous intervals), "likelihood", "idm" (the imprecise
        Dirichlet model) or "dempster" (two classes).
    classes : the labels, by default those of `counts` or 0 to K - 1.
    strength : s of the imprecise Dirichlet model, a number of unseen observations.
    tol, random_state : the bound on the standard errors and the seed, for "likelihood" above two classes.
    """
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}; choose one of {', '.join(METHODS)}.")
    _check_alpha(alpha)
    labels, values = read_counts(counts, classes, ordered)
    if method in INTERVAL_METHODS:
        intervals = INTERVAL_METHODS[method](values, alpha)
        return (ordered_belief if ordered else unordered_belief)(labels, intervals)
    if method == "likelihood":
        from evsolve.inference.counts.likelihood import likelihood_belief

        _check_range("tol", tol, MIN_TOL, 1)
        if not isinstance(random_state, Integral) or random_state < 0:
            raise InputError(f"random_state must be a whole number from 0 up, not {random_state!r}.")
        return likelihood_belief(labels, values, tol, random_state)
    if method == "dempster" and len(labels) != 2:
        raise InputError(f"Dempster's solution is for two classes, not {len(labels)}; use the method 'idm'.")
    return _imprecise_dirichlet(labels, values, 1.0 if method == "dempster" else strength)


def count_intervals(
    counts: Any,
    alpha: float = 0.05,
    ordered: bool = False,
    method: str = "goodman",
    *,
    classes: Iterable[Any] | None = None,
) -> Intervals:
    """The confidence intervals behind `from_counts` with the same arguments, in the order of its classes."""
    if method not in INTERVAL_METHODS:
        raise InputError(f"Intervals come from the methods {' and '.join(INTERVAL_METHODS)}, not {method!r}.")
    _check_alpha(alpha)
    return INTERVAL_METHODS[method](read_counts(counts, classes, ordered)[1], alpha)


def _imprecise_dirichlet(classes: Labels, counts: Floats, strength: float) -> MassFunctions:
    """n_k / (n + s) on each class and s / (n + s) on the frame."""
    if not isinstance(strength, Real) or not 0 < strength < np.inf:
        raise InputError(f"strength must be a positive number, not {strength!r}.")
    sets = np.vstack([np.eye(len(counts), dtype=bool), np.ones(len(counts), dtype=bool)])
    return FocalMasses(classes, sets, np.append(counts, strength) / (counts.sum() + strength))


def _check_alpha(alpha: float) -> None:
    _check_range("alpha", alpha, MIN_ALPHA, 1)


def _check_range(name: str, value: Any, least: float, bound: float) -> None:
    if not isinstance(value, Real) or not least <= float(value) < bound:
        raise InputError(f"{name} must be a number from {least:g} to below {bound:g}, not {value!r}.")
