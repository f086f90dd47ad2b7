"""The least and the greatest probability of a class over the coefficients that are possible enough.

ln θ_k is concave, so its maximum is a convex problem: the fit with one more observation of class k at the
row, whose weight is raised until the excess meets the level. Its minimum can have several local optima, and
is sought by a descent towards each rival class.
"""

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints, unit_rows
from evsolve.inference.profiles.descent import Objective, least_values
from evsolve.inference.profiles.level import Excess, find_level, radius_of
from evsolve.inference.profiles.region import Region
from evsolve.model.families.base import Family
from evsolve.model.families.links import LOGIT
from evsolve.model.fitted import Fit
from evsolve.model.layout import Layout
from evsolve.model.likelihood import Likelihood
from evsolve.model.problems import SOLVED
from evsolve.solvers.newton.refit import Refits, refit

_ACCURACY = 1e-8  # of a probability
_VANISHED = -25.0  # log-odds that count as a probability of zero
_NO_ROOM = 2e-6  # between the thresholds of a class: at most twice the least that the solver allows
_MAX_WEIGHT = 1e7  # of an added observation: the bound is then within 1e-6 at any level
_MIN_FIRST_WEIGHT = 0.1
_MIN_SPREAD = 1e-4  # of ln θ_k, for the guess of that weight


def extreme_probabilities(fit: Fit, features: Floats, classes: Ints, level: float, mode: str) -> Floats:
    """Return the lower and the upper ends, (2, rows, classes), for some classes at some encoded rows."""
    region = Region.exact(fit, fit.logit_maps(features), level)
    if mode == "exact":
        design = fit.queries(features)[:: fit.family.n_queries]
    else:
        region, design = _normal_region(region, fit.family)

    # One problem for each row and class.
    rows = np.arange(len(features)).repeat(len(classes))
    k = np.tile(classes, len(features))
    lower = _least_probabilities(region, fit.family, rows, k)
    upper = _greatest_probabilities(region, fit.family, design, rows, k)
    return np.stack([lower, upper]).reshape(2, len(features), len(classes))


def _normal_region(exact: Region, family: Family) -> tuple[Region, Floats]:
    """Return the normal approximation of a region of logits, and each row's design in it.

    Each row gets a model of intercepts alone, without data, whose Gaussian prior is that of its logits.
    """
    assert exact.covariance is not None
    n_rows = len(exact.centre)
    likelihood = Likelihood.of_nothing(family)
    queries = family.queries(np.ones((1, 1)))
    to_logits = np.kron(np.eye(likelihood.blocks), queries)
    maps = np.tile(to_logits, (n_rows, 1, 1))
    coef = exact.centre @ np.linalg.inv(to_logits).T
    root = np.asarray(np.linalg.solve(np.linalg.cholesky(exact.covariance), maps), float)
    region = Region(
        likelihood=likelihood,
        least_loss=0.0,
        level=exact.level,
        maps=maps,
        coef=coef,
        centre=exact.centre,
        covariance=exact.covariance,
        root=root,
        shift=(root @ coef[:, :, None])[:, :, 0],
    )
    return region, np.tile(queries[0], (n_rows, 1))


class _ClassLogOdds(Objective):
    """The functions ln(θ_k / (1 - θ_k)) of a row's logits, one for each entry of `k`."""

    floor = _VANISHED
    least_origin = 2 * _VANISHED

    def __init__(self, family: Family, layout: Layout, k: Ints) -> None:
        self._family = family
        self._k = k
        # Near its bound, a coefficient is far from normal at any standard error.
        self.suits_normal = not layout.has_bounds

    def evaluate(self, functions: Ints, point: Floats) -> tuple[Floats, Floats]:
        return self._family.log_odds(point, self._k[functions])

    def at_floor(self, functions: Ints, point: Floats) -> Bools:
        vanished = super().at_floor(functions, point)
        return vanished | self._family.squeezed_out(point, self._k[functions], _NO_ROOM)

    def agree(self, estimate: Floats, previous: Floats) -> Bools:
        """Compare the probabilities, and ask a little more of small ones."""
        probability = LOGIT.cdf(estimate)
        change = np.abs(probability - LOGIT.cdf(previous))
        return change <= _ACCURACY * probability**0.25


def _least_probabilities(region: Region, family: Family, rows: Ints, k: Ints) -> Floats:
    """Return the least probability of each class `k` at its row."""
    classes, position = np.unique(k, return_inverse=True)
    towards_rivals = np.array([unit_rows(family.rivals(each)) for each in classes])
    objective = _ClassLogOdds(family, region.likelihood.layout, k)
    log_odds = least_values(region, objective, rows, towards_rivals[position])
    return np.where(log_odds > _VANISHED, LOGIT.cdf(log_odds), 0.0)


def _greatest_probabilities(region: Region, family: Family, design: Floats, rows: Ints, k: Ints) -> Floats:
    """Return the greatest probability of each class `k` at its row.

    The fit with an added observation of weight λ bounds ln θ_k from above: by its value at that fit, plus
    the unused excess divided by λ. The bound is tight where the excess meets the level.
    """
    level = region.level
    coef = region.coef[rows]
    log_bound = np.zeros(len(k))
    indicators = np.eye(family.n_classes)[k]

    def excess_at(some: Ints, weight: Floats) -> Excess:
        counts = weight[:, None] * indicators[some]
        fits = _refit_with_observation(region, rows[some], design, counts, coef[some])
        coef[some] = fits.coef
        log_odds, _ = family.log_odds(region.points(rows[some], fits.coef), k[some])
        log_probability = LOGIT.log_cdf(log_odds)
        excess = np.maximum(fits.loss + weight * log_probability - region.least_loss, 0.0)

        # A fit need not converge once it has shown that a probability of 1 is possible.
        must_converge = (excess > level) | (log_probability < -_ACCURACY)
        if (must_converge & (fits.status != SOLVED)).any():
            fits.checked("the probability intervals")

        log_bound[some] = np.minimum(log_bound[some], log_probability + (level - excess) / weight)
        bound_is_reached = (excess <= level) & (log_bound[some] - log_probability <= _ACCURACY)
        return Excess(excess, stop=bound_is_reached)

    find_level(excess_at, level, _first_weights(region, family, rows, k), _MAX_WEIGHT)
    return np.exp(log_bound)


def _refit_with_observation(
    region: Region, rows: Ints, design: Floats, counts: Floats, start: Floats
) -> Refits:
    """Return the fit with `counts` (problems, K) more observations at each of the rows."""
    added = (design[rows], counts)
    if not region.root.size:
        return refit(region.likelihood, start, added=added)
    return refit(region.likelihood, start, added=added, root=region.root[rows], shift=region.shift[rows])


def _first_weights(region: Region, family: Family, rows: Ints, k: Ints) -> Floats:
    """Guess the weight that reaches the level: the radius over the standard error of ln θ_k."""
    if region.covariance is None:
        return np.ones(len(k))
    log_odds, gradient = family.log_odds(region.centre[rows], k)
    spread_along_gradient = np.sqrt(region.variance(rows, unit_rows(gradient)))
    spread = LOGIT.cdf(-log_odds) * spread_along_gradient * np.linalg.norm(gradient, axis=1)
    weight = radius_of(region.level) / np.maximum(spread, _MIN_SPREAD)
    return np.maximum(weight, _MIN_FIRST_WEIGHT)
