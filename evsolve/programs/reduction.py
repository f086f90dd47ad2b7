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
_RISES = 0.5  # the linear program gives each row a slope of 0, or of 1 or more
_ROUNDING_MARGIN = 10  # times the tolerance by which the design's rank is decided


@dataclass(frozen=True)
class Reduction:
    """The parts of a program that are left out, and the direction that makes them negligible."""

    vanishing: Bools  # the margins whose terms are left out
    slackened: Bools  # the inequalities that are left out
    unknowns: Ints  # the coefficients that the rest determines, once the others are held
    direction: Floats  # it takes every part left out towards its limit, and changes nothing else
    margins: Floats  # (vanishing terms, size)
    depth: float  # the margin at which those terms are negligible

    def completed(self, coef: Floats, matrix: Floats, bounds: Floats) -> Floats:
        """Step on until the terms left out are negligible, and `matrix @ coef <= bounds` where slackened."""
        rising = np.vstack([self.margins, -matrix[self.slackened]])
        goals = np.concatenate([np.full(len(self.margins), self.depth), -bounds[self.slackened]])
        steps_needed = (goals - rising @ coef) / (rising @ self.direction)
        return coef + steps_needed.max(initial=0.0) * self.direction


def under_inequalities(likelihood: Likelihood, separation: Separation, matrix: Floats) -> Reduction | None:
    """Return the reduction under `matrix @ coef <= bounds`, or None where the optimum is attained."""
    return _reduction(likelihood, separation.vanishing, separation.free, matrix)


def under_equalities(likelihood: Likelihood, separation: Separation, matrix: Floats) -> Reduction | None:
    """Return the reduction under `matrix @ coef == values`, or None where the optimum is attained."""
    free = _null_space(unit_rows(matrix), separation.free, _rounding(likelihood))
    return _reduction(likelihood, separation.vanishing, free, matrix[:0])


def of_the_fit(likelihood: Likelihood) -> Reduction | None:
    """Return the reduction of a likelihood whose separation is not known yet, or None if it has a maximum."""
    margins = likelihood.family.margins(likelihood)
    identity = np.eye(likelihood.size)
    held = np.vstack([likelihood.penalised, *margins.blocks(margins.exists & ~margins.can_vanish)])
    free = _null_space(unit_rows(held), identity, _rounding(likelihood))
    return _reduction(likelihood, margins.can_vanish, free, identity[:0])


def _reduction(likelihood: Likelihood, candidates: Bools, free: Floats, matrix: Floats) -> Reduction | None:
    """Find which of the `candidates` can vanish, and which inequalities of `matrix` slacken as they do.

    The columns of `free` span the directions that move no terms but the candidates.
    """
    terms = likelihood.family.margins(likelihood).gradients(*np.nonzero(candidates))
    normals = unit_rows(np.vstack([terms, -matrix]))
    rounding = _rounding(likelihood)

    # 1. Find the direction that raises as many of the normals as possible, and lowers none.
    reduced = normals @ free
    movable = np.linalg.norm(reduced, axis=1) > rounding
    if not movable.any():
        return None
    movable_normals = unit_rows(reduced[movable])
    try:
        direction = separating_direction(np.unique(movable_normals, axis=0), rounding)
    except SolverError:  # the whole program may still be solved, and its answer is checked
        return None
    rising = np.zeros_like(movable)
    rising[movable] = movable_normals @ direction > _RISES

    # 2. Make it leave the others exactly alone: a long step would magnify the linear program's tolerance.
    flat = _null_space(normals[~rising], free, rounding)
    direction = flat @ (flat.T @ (free @ direction))
    if not rising.any() or (normals[rising] @ direction <= 0).any():
        return None

    # 3. Hold one coefficient for each flat direction. A change of basis would make the program dense.
    _, pivots = qr(flat.T, mode="r", pivoting=True)
    unknowns = np.sort(pivots[flat.shape[1] :])

    vanishes, slackened = np.split(rising, [len(terms)])
    vanishing = np.zeros_like(candidates)
    vanishing[candidates] = vanishes
    depth = np.log(max(likelihood.total_weight, 1.0) * likelihood.n_classes / _LEFTOVER)
    return Reduction(vanishing, slackened, unknowns, direction, terms[vanishes], depth)


def _rounding(likelihood: Likelihood) -> float:
    """Return the slope of a unit row that rounding could explain. Followed far, it would gain anything."""
    return max(_ROUNDING_MARGIN * RANK_TOLERANCE, likelihood.packed.design_error)


def _null_space(normals: Floats, basis: Floats, rounding: float) -> Floats:
    """Return a basis of the directions within orthonormal `basis` that move no unit row of `normals`."""
    if not len(normals) or not basis.size:
        return basis
    triangle = np.linalg.qr(normals @ basis, mode="r")
    _, slopes, directions = np.linalg.svd(triangle)
    rank = np.count_nonzero(slopes > rounding)
    return basis @ directions[rank:].T
