"""`from_counts` and its choice of method."""

from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from evsolve._util.arrays import Floats
from evsolve._util.checks import checked_choice, checked_count, checked_number, checked_range
from evsolve._util.wording import message, option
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
DEFAULT_ALPHA = 0.05
MIN_ALPHA = 1e-15


class CountsBelief(MassFunctions):
    """The mass function of the next observation: the result of `from_counts`.

    It has all the methods of `MassFunctions`.

    Attributes
    ----------
    method : str
        The method that made it. Under "auto", this is the one that was chosen.
    """

    method: str

    def _remark(self) -> str:
        return f"Method: {self.method}"


def from_counts(
    counts: Any,
    alpha: float | None = None,
    ordered: bool = False,
    method: str = "auto",
    *,
    level: float | None = None,
    classes: Iterable[Any] | None = None,
    strength: float = 2.0,
    tol: float = 1e-3,
    random_state: int = 0,
) -> CountsBelief:
    """Predict the class of the next observation from how often each class has been seen.

    Parameters
    ----------
    counts : sequence, mapping or pandas.Series
        A whole number for each class. A mapping or a Series also gives the labels.
    alpha : float, optional
        One minus `level`. Give either, but not both.
    ordered : bool, default=False
        Whether the classes have an order. The interval methods then put mass only on runs of neighbouring
        classes. Numeric labels and ordered categories bring their own order, unless `classes` is given.
    method : {"auto", "goodman", "clopper-pearson", "likelihood", "idm", "dempster"}, default="auto"
        "goodman" and "clopper-pearson" build on simultaneous confidence intervals for the class
        probabilities. "auto" takes Goodman's if every count is at least 5, and otherwise Clopper-Pearson's.
        "likelihood" is evidential logistic regression with no feature, "idm" is the imprecise Dirichlet
        model, and "dempster" is Dempster's solution for two classes.
    level : float, optional
        For the interval methods, the confidence with which no set's belief exceeds its true probability.
        By default it is 0.95.
    classes : sequence, optional
        The labels, in order. By default they are those of `counts`, or 0, 1, and so on.
    strength : float, default=2.0
        For "idm", the number of imagined observations whose classes are unknown.
    tol : float, default=1e-3
        For "likelihood" with three or more classes, the bound on the Monte Carlo standard errors.
    random_state : int, default=0
        The seed of those draws.

    Returns
    -------
    CountsBelief
        A single mass function, with the methods of `MassFunctions`.

    Examples
    --------
    >>> from evsolve import from_counts
    >>> belief = from_counts({"a": 91, "b": 49, "c": 37, "d": 43}, level=0.95)
    >>> round(float(belief.belief(["a", "b"])), 3), round(float(belief.plausibility(["a", "b"])), 3)
    (0.495, 0.748)
    """
    checked_choice("method", method, METHODS)
    alpha = _checked_alpha(alpha, level)
    labels, values = read_counts(counts, classes, ordered)
    method = _resolved(method, values)

    if method in INTERVAL_METHODS:
        intervals = INTERVAL_METHODS[method](values, alpha)
        belief_from_intervals = ordered_belief if ordered else unordered_belief
        masses = belief_from_intervals(labels, intervals)
    elif method == "likelihood":
        masses = _likelihood(labels, values, tol, random_state)
    elif method == "dempster":
        masses = _dempster(labels, values)
    else:
        masses = _imprecise_dirichlet(labels, values, strength)

    belief = CountsBelief.like(masses)
    belief.method = method
    if ordered or classes is not None:
        belief.order = labels
    else:
        belief.order = declared_order(counts, labels)
    return belief


def count_intervals(
    counts: Any,
    alpha: float | None = None,
    ordered: bool = False,
    method: str = "auto",
    *,
    level: float | None = None,
    classes: Iterable[Any] | None = None,
) -> Intervals:
    """Compute the simultaneous confidence intervals on which `from_counts` builds.

    Parameters
    ----------
    counts : sequence, mapping or pandas.Series
        A whole number for each class. A mapping or a Series also gives the labels.
    alpha : float, optional
        One minus `level`. Give either, but not both.
    ordered : bool, default=False
        Whether to list labelled counts from the lowest class to the highest.
    method : {"auto", "goodman", "clopper-pearson"}, default="auto"
        "auto" takes Goodman's intervals if every count is at least 5, and otherwise Clopper-Pearson's.
    level : float, optional
        The confidence with which all the intervals hold at once. By default it is 0.95.
    classes : sequence, optional
        The labels, in order.

    Returns
    -------
    Intervals
        The `lower` and `upper` end for each class's probability, in the order that `from_counts` gives.
    """
    checked_choice("method", method, ("auto", *INTERVAL_METHODS))
    alpha = _checked_alpha(alpha, level)
    _, values = read_counts(counts, classes, ordered)
    return INTERVAL_METHODS[_resolved(method, values)](values, alpha)


def _checked_alpha(alpha: Any, level: Any) -> float:
    """Return the chance that the intervals may miss, from the user's `alpha`, `level` or neither."""
    if alpha is not None and level is not None:
        raise InputError(message("Give {} or {}, not both.", option("level", ...), option("alpha", ...)))
    if alpha is not None:
        return checked_range("alpha", alpha, MIN_ALPHA, 1, reached=False)
    if level is None:
        return DEFAULT_ALPHA

    if isinstance(level, Real):
        alpha = float(1 - Decimal(str(float(level))))  # in decimals, so that 0.95 gives 0.05 exactly
        if MIN_ALPHA <= alpha < 1:
            return alpha
    raise InputError(message("{} must lie between 0 and 1, not {}.", option("level"), repr(level)))


def _resolved(method: str, counts: Floats) -> str:
    """Return the method to use: the user's, or the one that "auto" takes for these counts."""
    if method != "auto":
        return method
    if counts.min() >= _GOODMAN_LEAST_COUNT:
        return "goodman"
    return "clopper-pearson"


def _likelihood(classes: Labels, counts: Floats, tol: float, random_state: int) -> MassFunctions:
    """Check the options of the likelihood method, and run it."""
    # These are slow to import, and no other method needs them.
    from evsolve.inference.counts.likelihood import likelihood_belief
    from evsolve.inference.predictive.monte_carlo import MIN_TOL

    checked_range("tol", tol, MIN_TOL, 1, reached=False)
    seed = checked_count("random_state", random_state, 0)
    return likelihood_belief(classes, counts, tol, seed)


def _dempster(classes: Labels, counts: Floats) -> MassFunctions:
    """Return Dempster's solution, which is the imprecise Dirichlet model with one imagined observation."""
    if len(classes) != 2:
        raise InputError(f"Dempster's solution is for two classes, not {len(classes)}; use the method 'idm'.")
    return _imprecise_dirichlet(classes, counts, strength=1.0)


def _imprecise_dirichlet(classes: Labels, counts: Floats, strength: float) -> MassFunctions:
    """Give each class its share of the observations, counting `strength` more that could be of any class."""
    checked_number("strength", strength, positive=True)
    each_class = np.eye(len(counts), dtype=bool)
    any_class = np.ones(len(counts), dtype=bool)
    masses = np.append(counts, strength) / (counts.sum() + strength)
    return MassFunctions.on_sets(classes, np.vstack([each_class, any_class]), masses)
