"""`from_counts` and its choice of method."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from evsolve._util.arrays import Floats
from evsolve._util.checks import checked_choice, checked_count, checked_number, checked_range
from evsolve.belief import MassFunctions
from evsolve.belief.labels import Labels
from evsolve.errors import InputError
from evsolve.inference.counts.intervals import (
    Intervals,
    clopper_pearson,
    goodman,
    ordered_belief,
    unordered_belief,
)
from evsolve.inference.counts.tally import declared_order, read_counts

INTERVAL_METHODS = {"goodman": goodman, "clopper-pearson": clopper_pearson}
METHODS = ("auto", *INTERVAL_METHODS, "likelihood", "idm", "dempster")
_GOODMAN_LEAST_COUNT = 5  # below it his asymptotic intervals lose their coverage
MIN_ALPHA = 1e-15


class CountsBelief(MassFunctions):
    """One mass function for the next observation. `method` names the method that made it."""

    method: str

    def _remark(self) -> str:
        return f"Method: {self.method}"


def from_counts(
    counts: Any,
    alpha: float = 0.05,
    ordered: bool = False,
    method: str = "auto",
    *,
    classes: Iterable[Any] | None = None,
    strength: float = 2.0,
    tol: float = 1e-3,
    random_state: int = 0,
) -> CountsBelief:
    """One mass function for the next observation, given how often each class has been seen.

    Parameters
    ----------
    counts : whole numbers, as a sequence or labelled by a mapping or a Series.
    alpha : with the interval methods, Bel ≤ the true probability for all sets at confidence 1 - alpha.
    ordered : whether the classes rise in order. The interval methods then put mass on runs of classes
        only. Numeric labels and ordered categories bring their own order, unless `classes` is given.
    method : "goodman" or "clopper-pearson" (simultaneous intervals), "likelihood", "idm" (the imprecise
        Dirichlet model) or "dempster" (two classes). "auto" takes Goodman's intervals where every count is
        at least 5, and otherwise Clopper-Pearson's.
    classes : the labels, by default those of `counts` or 0 to K - 1.
    strength : s of the imprecise Dirichlet model, a number of unseen observations.
    tol, random_state : the bound on the standard errors and the seed, for "likelihood" above two classes.
    """
    checked_choice("method", method, METHODS)
    checked_range("alpha", alpha, MIN_ALPHA, 1, reached=False)
    labels, values = read_counts(counts, classes, ordered)
    method = _resolved(method, values)
    if method in INTERVAL_METHODS:
        intervals = INTERVAL_METHODS[method](values, alpha)
        found = (ordered_belief if ordered else unordered_belief)(labels, intervals)
    elif method == "likelihood":
        from evsolve.inference.counts.likelihood import likelihood_belief
        from evsolve.inference.predictive.monte_carlo import MIN_TOL

        checked_range("tol", tol, MIN_TOL, 1, reached=False)
        found = likelihood_belief(labels, values, tol, checked_count("random_state", random_state, 0))
    elif method == "dempster" and len(labels) != 2:
        raise InputError(f"Dempster's solution is for two classes, not {len(labels)}; use the method 'idm'.")
    else:
        found = _imprecise_dirichlet(labels, values, 1.0 if method == "dempster" else strength)
    belief = CountsBelief.like(found)
    belief.method = method
    belief.order = labels if ordered or classes is not None else declared_order(counts, labels)
    return belief


def _resolved(method: str, counts: Floats) -> str:
    if method != "auto":
        return method
    return "goodman" if counts.min() >= _GOODMAN_LEAST_COUNT else "clopper-pearson"


def count_intervals(
    counts: Any,
    alpha: float = 0.05,
    ordered: bool = False,
    method: str = "auto",
    *,
    classes: Iterable[Any] | None = None,
) -> Intervals:
    """The confidence intervals behind `from_counts` with the same arguments, in the order of its classes."""
    checked_choice("method", method, ("auto", *INTERVAL_METHODS))
    checked_range("alpha", alpha, MIN_ALPHA, 1, reached=False)
    values = read_counts(counts, classes, ordered)[1]
    return INTERVAL_METHODS[_resolved(method, values)](values, alpha)


def _imprecise_dirichlet(classes: Labels, counts: Floats, strength: float) -> MassFunctions:
    """n_k / (n + s) on each class and s / (n + s) on the frame."""
    checked_number("strength", strength, positive=True)
    sets = np.vstack([np.eye(len(counts), dtype=bool), np.ones(len(counts), dtype=bool)])
    return MassFunctions.on_sets(classes, sets, np.append(counts, strength) / (counts.sum() + strength))
