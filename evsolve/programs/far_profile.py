"""The program of a profile far from the fit, where only a weak penalty resists a separating direction."""

import cvxpy as cp
import numpy as np

from evsolve._util.arrays import Floats
from evsolve.model.likelihood import Likelihood
from evsolve.programs.running import solve


def cheapest_move(likelihood: Likelihood, functionals: Floats, offset: Floats) -> Floats | None:
    """Return the move of least penalty that changes the functionals by `offset` and raises no row's loss.

    Return None if the data allow no such move.
    """
    # The variable is the move divided by the distance, in a basis that evens out the costs.
    distance = float(np.linalg.norm(offset))
    l1_weights = distance * likelihood.l1_weights
    root = distance * likelihood.root
    basis = _scaled_basis(l1_weights, root)
    scaled = cp.Variable(likelihood.size)

    # A row's loss falls as its margins rise. Those whose terms cannot vanish must not change at all.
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
    """Return directions that each cost at most about 1, since the columns' units can differ by any factor."""
    if l1_weights.any():  # the l1 penalty is simple only along the axes
        directions = np.eye(len(l1_weights))
    else:
        directions = np.linalg.svd(root)[2].T
    costs = l1_weights + np.linalg.norm(root @ directions, axis=0)
    return directions / np.maximum(costs, 1.0)
