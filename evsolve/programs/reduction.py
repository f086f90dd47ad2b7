"""What is left of a program on separated data once the terms that can vanish are taken out.

A conic solver needs an optimum that is attained. The directions along which a program's likelihood keeps
rising depend on the left-hand sides of its constraints alone, so one linear program finds them for every
right-hand side. The terms that vanish along them, and the inequalities that they slacken, are left out; a
long enough step in such a direction then turns a solution of the rest into one of the whole.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from evsolve._util.arrays import Bools, Floats, Ints, unit_rows
from evsolve.errors import SolverError
from evsolve.model.coordinates import RANK_TOLERANCE
from evsolve.model.fitted import Separation
from evsolve.model.likelihood import Likelihood
from evsolve.programs.separation import separating_direction

_LEFTOVER = 1e-11  # what the vanishing terms may still add to the loss after the step


@dataclass(frozen=True)
class Reduction:
    vanishing: Bools  # the margins whose terms that are left out
    slackened: Bools  # the inequalities that are left out
    unknowns: Ints  # the coefficients that the rest determines, once the others are held
    direction: Floats  # it takes every part left out towards its limit, and changes nothing else
    margins: Floats  # (vanishing terms, size)
    depth: float  # the margin at which those terms are negligible

    def completed(self, coef: Floats, matrix: Floats, bounds: Floats) -> Floats:
        """Step on until the terms left out are negligible, and `matrix @ coef <= bounds` where slackened."""
        rising = np.vstack([self.margins, -matrix[self.slackened]])
        goals = np.concatenate([np.full(len(self.margins), self.depth), -bounds[self.slackened]])
        step = ((goals - rising @ coef) / (rising @ self.direction)).max(initial=0.0)
        return coef + step * self.direction


def under_inequalities(likelihood: Likelihood, separation: Separation, matrix: Floats) -> Reduction | None:
    """For the constraints `matrix @ coef <= bounds`; None where their optimum is attained."""
    return _reduction(likelihood, separation.vanishing, separation.free, matrix)


def under_equalities(likelihood: Likelihood, separation: Separation, matrix: Floats) -> Reduction | None:
    """For the constraints `matrix @ coef == values`."""
    free = _keeping(unit_rows(matrix), separation.free, _rounding(likelihood))
    return _reduction(likelihood, separation.vanishing, free, matrix[:0])


def of_the_fit(likelihood: Likelihood) -> Reduction | None:
    """For the likelihood alone, when nothing is known of its separation yet."""
    margins, identity = likelihood.family.margins(likelihood), np.eye(likelihood.size)
    held = np.vstack([likelihood.penalised, *margins.blocks(margins.exists & ~margins.can_vanish)])
    free = _keeping(unit_rows(held), identity, _rounding(likelihood))
    return _reduction(likelihood, margins.can_vanish, free, identity[:0])


def _reduction(likelihood: Likelihood, candidates: Bools, free: Floats, matrix: Floats) -> Reduction | None:
    """Among the `free` directions, which move no terms but the `candidates`."""
    terms = likelihood.family.margins(likelihood).gradients(*np.nonzero(candidates))
    normals = unit_rows(np.vstack([terms, -matrix]))
    reduced, rounding = normals @ free, _rounding(likelihood)
    rising = np.linalg.norm(reduced, axis=1) > rounding
    if not rising.any():
        return None
    movable = unit_rows(reduced[rising])
    try:
        direction = separating_direction(np.unique(movable, axis=0), rounding)
    except SolverError:  # the whole program may still be solved, and its answer is checked
        return None
    rising[rising] = movable @ direction > 0.5
    flat = _keeping(normals[~rising], free, rounding)
    direction = flat @ (flat.T @ (free @ direction))  # a long step would magnify the program's tolerance
    if not rising.any() or (normals[rising] @ direction <= 0).any():
        return None
    vanishes, slackened = np.split(rising, [len(terms)])
    vanishing = np.zeros_like(candidates)
    vanishing[candidates] = vanishes
    # Holding single coefficients, unlike a change of basis, keeps the program sparse.
    unknowns = np.sort(qr(flat.T, mode="r", pivoting=True)[1][flat.shape[1] :])
    depth = np.log(max(likelihood.total_weight, 1.0) * likelihood.n_classes / _LEFTOVER)
    return Reduction(vanishing, slackened, unknowns, direction, terms[vanishes], depth)


def _rounding(likelihood: Likelihood) -> float:
    """The slope of a unit row that rounding could explain. Followed far enough, it would gain anything."""
    return max(10 * RANK_TOLERANCE, likelihood.packed.design_error)


def _keeping(normals: Floats, basis: Floats, rounding: float) -> Floats:
    """The part of an orthonormal basis's span that moves none of the unit rows `normals`."""
    if not len(normals) or not basis.size:
        return basis
    _, slopes, directions = np.linalg.svd(np.linalg.qr(normals @ basis, mode="r"))
    return basis @ directions[np.count_nonzero(slopes > rounding) :].T
