"""The program of a profile far from the fit, where only a weak penalty resists a separating direction."""

import cvxpy as cp
import numpy as np

from evsolve._util.arrays import Floats
from evsolve.model.likelihood import Likelihood
from evsolve.programs.running import solve


def cheapest_move(likelihood: Likelihood, functionals: Floats, offset: Floats) -> Floats | None:
    """The move of least penalty that changes the functionals by `offset` and raises no row's loss.

    None if the data allow no such move.
    """
    distance = float(np.linalg.norm(offset))
    l1_weights = distance * likelihood.l1_weights
    root = distance * likelihood.root
    basis = _scaled_basis(l1_weights, root)
    scaled = cp.Variable(likelihood.size)

    margins = likelihood.family.margins(likelihood)
    may_rise = margins.normals(*np.nonzero(margins.exists & margins.can_vanish))
    must_stay = margins.normals(*np.nonzero(margins.exists & ~margins.can_vanish))
    constraints = [(functionals @ basis) @ scaled == offset / distance]
    if len(may_rise):
        constraints.append((may_rise @ basis) @ scaled >= 0)
    if len(must_stay):
        constraints.append((must_stay @ basis) @ scaled == 0)

    penalty = cp.norm1((l1_weights[:, None] * basis) @ scaled)
    if len(root):
        penalty += cp.sum_squares((root @ basis) @ scaled) / 2
    status = solve(cp.Problem(cp.Minimize(penalty), constraints), cp.CLARABEL, {})
    if status != cp.OPTIMAL:
        return None
    return distance * basis @ np.asarray(scaled.value, float)


def _scaled_basis(l1_weights: Floats, root: Floats) -> Floats:
    """Directions shortened to cost at most about 1, since the columns' units can differ by any factor."""
    directions = np.eye(len(l1_weights))
    if not l1_weights.any():
        directions = np.linalg.svd(root)[2].T
    costs = l1_weights + np.linalg.norm(root @ directions, axis=0)
    return directions / np.maximum(costs, 1.0)
