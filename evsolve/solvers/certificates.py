"""Bounds on the answer to (37) that rest on no solver's status.

A feasible point bounds the least loss from above. For the bound from below, the family's conjugate gives a
linear function under the loss; where its slope is balanced by multipliers of the right sign, its value holds
for every feasible β. Newton steps only propose that function.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import Likelihood
from evsolve.model.problems import Kinks, RowProblem
from evsolve.solvers.newton.full import find_minimum
from evsolve.solvers.precise import PreciseNewton

_CORRECTIONS = 5  # Newton steps that bring the dual point's slope into balance
_NEGLIGIBLE = 1e-8  # a smaller charge for the imbalance is not worth a correction
_DAMPING = (1e-12, 1e-12, 1e-14, 1e-15, 1e-15)  # of each, relative to the Hessian, which may be singular
_WIDE = 1e-6  # bounds further apart are worth another attempt
_FINEST = 1e-13  # the tolerance of the Newton steps
_ROUGHER = 1e-11  # with which they stop before following the rounding of the rows
_LARGEST_LOGIT_ERROR = 1e-3
_HUGE = 1e7  # the length of a solution
_FURTHER = 3.0
_IMBALANCE = 1e-8  # of the total weight: a dual point whose slope is further from balance proves nothing


class Bounds(NamedTuple):
    """Certified bounds on possibilities. They allow for the error in the likelihood's maximum.

    Attributes
    ----------
    lower : ndarray of shape (n_draws, n_classes)
        The relative likelihood at a feasible point, which the possibility cannot be below.
    upper : ndarray of shape (n_draws, n_classes)
        A bound from the dual problem, which the possibility cannot be above.
    """

    lower: Floats
    upper: Floats


class Certificate(NamedTuple):
    """Bounds on the possibility of one problem, and the plane under its loss that gives the upper one."""

    lower: float
    upper: float
    excess: float  # of the loss over its minimum, at least
    multipliers: Floats  # (K,), summing to zero: the slope of that bound in -ln u


def dual_bound(likelihood: Likelihood, kinks: Kinks, coef: Floats) -> tuple[float, Floats]:
    """Return a lower bound on the loss plus `kinks` from the probabilities at `coef`, and its multipliers.

    The linear function is written as the loss at `coef` less a divergence, so that no long sums cancel.
    Rounding leaves its slope slightly out of balance. That is charged at twice the length of `coef`.
    """
    evaluation = likelihood.new_evaluation()
    loss, slope = likelihood.loss_and_gradient(coef, evaluation)
    loss -= float(likelihood.l1_weights @ np.abs(coef))
    conjugate = likelihood.family.conjugate(likelihood, coef, evaluation)
    root = likelihood.root
    prior_change = np.zeros(len(root))  # of the prior's residuals
    radius = 2 * (1 + np.linalg.norm(coef))
    allowed_imbalance = _IMBALANCE * (1 + likelihood.total_weight)
    best_bound = -np.inf
    best_multipliers = np.zeros_like(coef)

    for corrections in range(_CORRECTIONS + 1):
        multipliers = np.clip(-slope, kinks.left, kinks.right)
        with np.errstate(invalid="ignore"):  # a correction can overflow
            imbalance = float(np.linalg.norm(slope + multipliers))
        if not np.isfinite(imbalance):
            break
        bound = loss - conjugate.divergence - prior_change @ prior_change / 2
        bound += multipliers @ (coef - kinks.at) - imbalance * radius
        if bound > best_bound and imbalance <= allowed_imbalance:
            best_bound = float(bound)
            best_multipliers = multipliers
        if imbalance * radius < _NEGLIGIBLE or corrections == _CORRECTIONS:
            break

        step = _balancing_step(likelihood, kinks, coef, slope, multipliers, _DAMPING[corrections])
        slope = slope + conjugate.move(step) + root @ step @ root
        prior_change = prior_change + root @ step
    return best_bound, best_multipliers


def _balancing_step(
    likelihood: Likelihood, kinks: Kinks, coef: Floats, slope: Floats, multipliers: Floats, damping: float
) -> Floats:
    """Return the Newton step that cancels the part of `slope` which no kink can balance."""
    off_kink = coef != kinks.at
    has_no_kink = kinks.left == kinks.right
    unbalanced = multipliers != -slope
    free = off_kink | has_no_kink | unbalanced
    is_bound = np.isinf(kinks.right - kinks.left)
    kink_slope = np.where(is_bound & off_kink, 0.0, multipliers)  # an inactive bound has no multiplier

    hessian = likelihood.hessian(coef)[np.ix_(free, free)]
    shift = damping * (1 + hessian.diagonal().max(initial=0.0)) * np.eye(len(hessian))
    step = np.zeros_like(coef)
    step[free] = -np.linalg.solve(hessian + shift, (slope + kink_slope)[free])
    return step


def _greatest_loss(likelihood: Likelihood, point: Floats) -> float:
    """Return the loss at a point, plus what the rounding of its logits can hide.

    Steps can run off along a direction that only the rounding of the rows opens. Such a point proves nothing.
    """
    length = float(np.linalg.norm(point))
    if length * likelihood.packed.design_error > _LARGEST_LOGIT_ERROR:
        return np.inf
    loss, _ = likelihood.loss_and_gradient(point)
    return loss + float(np.finfo(float).eps) * length * likelihood.n_rows**0.5


class Certifier:
    """Certificates for the problems of one fitted model."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit

    @cached_property
    def least_loss(self) -> tuple[float, float]:
        """Bounds on the infimum of the loss."""
        likelihood = self.fit.likelihood
        lower, _ = dual_bound(likelihood, Kinks.of(likelihood), self.fit.coef)
        attained, _ = likelihood.loss_and_gradient(self.fit.coef)
        return max(lower, -likelihood.anchor_loss), attained

    def certify(
        self, problem: RowProblem, log_u: Floats, candidate: Floats | None = None, tolerance: float = _FINEST
    ) -> Certificate:
        """Return bounds on the possibility of one draw.

        The lower bound is that of `candidate`, once made feasible; without one, that of a Newton solution.
        """
        likelihood = problem.likelihood
        kinks = problem.kinks(log_u)
        starts = [likelihood.origin]
        if candidate is not None:
            starts.insert(0, problem.to_local(candidate))
        for start in starts:
            solution = find_minimum(likelihood, kinks, start, tolerance).coef
            loss_bound, kink_multipliers = dual_bound(likelihood, kinks, solution)
            if loss_bound > -np.inf:
                break
        if np.linalg.norm(solution) > _HUGE:
            # Rounding hides the curvature of so narrow a gap, and the steps stop before its terms vanish.
            further = find_minimum(likelihood, kinks, kinks.nearest(_FURTHER * solution), tolerance).coef
            further_bound, further_multipliers = dual_bound(likelihood, kinks, further)
            if further_bound > loss_bound:
                loss_bound = further_bound
                kink_multipliers = further_multipliers
        point = solution if candidate is None else starts[0]
        attained = _greatest_loss(likelihood, kinks.nearest(point))

        multipliers = np.zeros(likelihood.n_outcomes)
        multipliers[problem.order[1:]] = kink_multipliers[problem.bounded] / problem.length
        multipliers[problem.order[0]] = -multipliers.sum()

        infimum_lower, infimum_upper = self.least_loss
        lower = 0.0
        if np.isfinite(attained):
            lower = min(np.exp(infimum_lower - attained), 1.0)
        upper = np.exp(min(infimum_upper - loss_bound, 0.0))
        return Certificate(lower, max(lower, upper), loss_bound - infimum_upper, multipliers)

    def bounds(self, x: Floats, log_u: Floats) -> Bounds:
        """Return bounds (draws, K) on the possibilities of a row in internal coordinates."""
        lower = np.empty(log_u.shape)
        upper = np.empty(log_u.shape)
        for k in range(log_u.shape[1]):
            problem = RowProblem(self.fit.likelihood, x, k)
            for draw, draw_log_u in enumerate(log_u):
                lower[draw, k], upper[draw, k] = self._narrowest(problem, draw_log_u)
        return Bounds(lower, upper)

    def row_bounds(self, row: Floats, log_u: Floats) -> Bounds:
        """Return bounds (draws, K) on the classes' possibilities at an encoded row (1, features)."""
        family = self.fit.family
        by_query = map(self.bounds, self.fit.queries(row), family.posed(log_u[None]))
        of_outcomes = np.array(list(by_query)).swapaxes(0, 1)
        lower, upper = (family.of_classes(each)[0] for each in of_outcomes)

        precise = PreciseNewton.of(self.fit)
        if precise is None:
            return Bounds(lower, upper)
        for draw, k in np.argwhere(upper - lower > _WIDE).tolist():
            _, precise_lower, precise_upper = precise.solve(row[0], k, log_u[draw])
            if precise_upper - precise_lower < upper[draw, k] - lower[draw, k]:
                lower[draw, k] = precise_lower
                upper[draw, k] = precise_upper
        return Bounds(lower, upper)

    def _narrowest(self, problem: RowProblem, log_u: Floats) -> tuple[float, float]:
        """Return the bounds from the origin, narrowed by further attempts for as long as they are wide."""
        lower = 0.0
        upper = 1.0
        for candidate, tolerance in [(None, _FINEST), (self.fit.coef, _FINEST), (None, _ROUGHER)]:
            found = self.certify(problem, log_u, candidate, tolerance)
            lower = max(lower, found.lower)
            upper = min(upper, found.upper)
            if not upper - lower > _WIDE:
                break
        return lower, max(lower, upper)
