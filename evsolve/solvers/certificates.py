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

_CORRECTIONS, _NEGLIGIBLE = 2, 1e-8
_DAMPING = 1e-12  # relative to the Hessian, which may be singular
_WIDE = 1e-6  # bounds further apart are worth a second start, from the maximum
_IMBALANCE = 1e-8  # of the total weight: a dual point whose slope is further from balance proves nothing


class Bounds(NamedTuple):
    """Each bound is on the possibility, with the error of sup L included."""

    lower: Floats
    upper: Floats


class Certificate(NamedTuple):
    lower: float
    upper: float
    excess: float  # of the loss over its minimum, at least
    multipliers: Floats  # (K,), summing to zero: the slope of that bound in -ln u


def dual_bound(likelihood: Likelihood, kinks: Kinks, coef: Floats) -> tuple[float, Floats]:
    """A lower bound on the loss plus `kinks` from the probabilities at `coef`, and its multipliers.

    The linear function is written as the loss at `coef` less a divergence, so that no long sums cancel.
    Rounding leaves its slope slightly out of balance. That is charged at twice the length of `coef`.
    """
    evaluation = likelihood.new_evaluation()
    loss, slope = likelihood.loss_and_gradient(coef, evaluation)
    loss -= float(likelihood.l1_weights @ np.abs(coef))
    conjugate, root = likelihood.family.conjugate(likelihood, coef, evaluation), likelihood.root
    prior_change = np.zeros(len(root))  # of the prior's residuals
    reach, best = 2 * (1 + np.linalg.norm(coef)), (-np.inf, np.zeros_like(coef))
    for corrections in range(_CORRECTIONS + 1):
        multipliers = np.clip(-slope, kinks.left, kinks.right)
        imbalance = float(np.linalg.norm(slope + multipliers))
        if not np.isfinite(imbalance):
            break
        bound = loss - conjugate.divergence - prior_change @ prior_change / 2
        bound += multipliers @ (coef - kinks.at) - imbalance * reach
        if bound > best[0] and imbalance <= _IMBALANCE * (1 + likelihood.total_weight):
            best = float(bound), multipliers
        if imbalance * reach < _NEGLIGIBLE or corrections == _CORRECTIONS:
            break
        free = (coef != kinks.at) | (kinks.left == kinks.right) | (multipliers != -slope)
        held = np.where(np.isinf(kinks.right - kinks.left) & (coef != kinks.at), 0.0, multipliers)
        hessian, step = likelihood.hessian(coef)[np.ix_(free, free)], np.zeros_like(coef)
        damping = _DAMPING * (1 + hessian.diagonal().max(initial=0.0)) * np.eye(len(hessian))
        step[free] = -np.linalg.solve(hessian + damping, (slope + held)[free])
        slope, prior_change = slope + conjugate.move(step) + root @ step @ root, prior_change + root @ step
    return best


class Certifier:
    """Certificates for the problems of one fitted model."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit

    @cached_property
    def least_loss(self) -> tuple[float, float]:
        """Bounds on the infimum of the loss."""
        likelihood = self.fit.likelihood
        lower, _ = dual_bound(likelihood, Kinks.of(likelihood), self.fit.coef)
        return max(lower, -likelihood.anchor_loss), likelihood.loss_and_gradient(self.fit.coef)[0]

    def certify(self, problem: RowProblem, log_u: Floats, candidate: Floats | None = None) -> Certificate:
        """The lower bound is that of `candidate`, once made feasible; without one, of a Newton solution."""
        likelihood, kinks = problem.likelihood, problem.kinks(log_u)
        point = None if candidate is None else problem.to_local(candidate)
        bound = -np.inf
        for start in (point, likelihood.origin):
            if start is not None and bound == -np.inf:
                solution = find_minimum(likelihood, kinks, start).coef
                bound, slopes = dual_bound(likelihood, kinks, solution)
        attained, _ = likelihood.loss_and_gradient(kinks.nearest(solution if point is None else point))

        multipliers = np.zeros(likelihood.n_outcomes)
        multipliers[problem.order[1:]] = slopes[problem.bounded] / problem.length
        multipliers[problem.order[0]] = -multipliers.sum()
        least, greatest = self.least_loss
        lower = min(np.exp(least - attained), 1.0) if np.isfinite(attained) else 0.0
        upper = np.exp(min(greatest - bound, 0.0))
        return Certificate(lower, max(lower, upper), bound - greatest, multipliers)

    def bounds(self, x: Floats, log_u: Floats) -> Bounds:
        """(draws, K) for a row in internal coordinates."""
        lower, upper = np.empty((2, *log_u.shape))
        for k in range(log_u.shape[1]):
            problem = RowProblem(self.fit.likelihood, x, k)
            for draw, point in enumerate(log_u):
                found = [self.certify(problem, point)]
                if found[0].upper - found[0].lower > _WIDE:
                    found.append(self.certify(problem, point, self.fit.coef))
                lower[draw, k] = max(each.lower for each in found)
                upper[draw, k] = max(lower[draw, k], min(each.upper for each in found))
        return Bounds(lower, upper)
