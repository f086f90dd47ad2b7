"""The most committed belief function under a lower probability: the lecture's LP and its tie-break.

    maximise  J = Σ_A Bel(A)   subject to   Bel(A) ≤ P⁻(A),  m ≥ 0,  Σ m = 1,

and among the optima minimise Σ_A (P⁻(A) - Bel(A))². Three facts keep the programs small.

- The answer is unique, so it treats classes with the same interval alike. Sets that differ only by such
  classes form one orbit, with one variable (their total mass) and one constraint.
- The map from m to Bel is a Kronecker product with at most 3**K entries, not 4**K.
- By complementary slackness the LP's multipliers describe all its optima: some masses are zero and some
  constraints are equalities. The QP runs on the other masses only, and needs no tolerance on J.

The variable is x = (m - m₀) / spare, where m₀ puts each lower bound on its class and spare = 1 - Σ m₀.
It stays of order 1 however narrow the intervals are.
"""

import warnings
from functools import reduce
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.special import comb

from evsolve.arrays import Bools, Floats, Ints
from evsolve.belief.subsets import orbits, singletons
from evsolve.errors import SolverError

ZERO_MULTIPLIER = 1e-7
FEASIBILITY = 1e-7
NO_MASS = 1e-10
# Clarabel calls a solution "inaccurate" when it meets only the reduced tolerances, which are enough here.
QP_OPTIONS = {
    "direct_solve_method": "faer",  # supernodal: the Hessian is dense
    "max_threads": 1,
    **{f"tol_{name}": 1e-12 for name in ("gap_abs", "gap_rel", "feas")},
    **{f"reduced_tol_{name}": 1e-9 for name in ("gap_abs", "gap_rel", "feas")},
}


class Commitment(NamedTuple):
    """The data of both programs. Rows leave out the empty set and the frame, columns the empty set."""

    belief: sparse.csr_array  # from x to Bel of one set of each orbit
    ceiling: Floats  # P⁻ of those sets
    multiplicity: Floats  # the number of sets in each row's orbit
    floor: Floats  # the x at which a mass is zero
    gain: Floats  # the coefficients of J


def most_committed(lower: Floats, upper: Floats) -> Floats:
    """(2**K,) masses for the probability intervals [lower, upper] of K classes."""
    intervals, group, sizes = np.unique(
        np.column_stack([lower, upper]), axis=0, return_inverse=True, return_counts=True
    )
    data = _commitment(intervals[:, 0], intervals[:, 1], sizes)
    x = _closest_optimum(data, *_optimal_face(data))
    x = np.where(x < data.floor + NO_MASS, data.floor, x)

    orbit = orbits(group.ravel())
    mass = (1 - lower.sum()) * (np.append(0.0, x) / np.bincount(orbit))[orbit]
    mass[singletons(len(lower))] += lower
    mass = np.maximum(mass, 0.0)
    return mass / mass.sum()


def _commitment(lower: Floats, upper: Floats, sizes: Ints) -> Commitment:
    """For groups of `sizes` classes that share an interval. An orbit is how many it takes of each group."""
    taken = np.indices(tuple(sizes + 1)).reshape(len(sizes), -1).T
    n_classes, size, spare = int(sizes.sum()), taken.sum(axis=1), 1 - sizes @ lower
    belief = reduce(lambda left, right: sparse.kron(left, right, "csr"), map(_share_inside, sizes))
    ceiling = np.maximum(0.0, 1 - (sizes - taken) @ (upper - lower) / spare)
    # At an optimum Σ_A (P⁻ - Bel) ≤ 2**K in these units, so a deeper floor would only spoil the scaling.
    depth = np.minimum(lower / spare, 2.0 ** (n_classes + 1))
    floor = np.where(size == 1, -taken @ (sizes * depth), 0.0)
    return Commitment(
        belief[1:-1, 1:],
        ceiling[1:-1],
        comb(sizes, taken).prod(axis=1)[1:-1],
        floor[1:],
        2.0 ** (n_classes - size[1:]),
    )


def _share_inside(size: int) -> sparse.csr_array:
    """[a, b]: the share of a group's subsets of b classes that lie in a given subset of a classes."""
    count = np.arange(size + 1)
    return sparse.csr_array(comb(count[:, None], count) / comb(size, count))


def _optimal_face(data: Commitment) -> tuple[Bools, Bools]:
    """Solve the LP. Return which masses an optimum may use, and which constraints it must meet exactly."""
    x = cp.Variable(len(data.floor), bounds=[data.floor, None])
    below, total = data.belief @ x <= data.ceiling, cp.sum(x) == 1
    program = cp.Problem(cp.Maximize(data.gain @ x), [below, total])
    # The simplex method stalls on this degenerate LP; crossover still gives exact multipliers.
    _solve(program, [cp.OPTIMAL], solver=cp.HIGHS, highs_options={"solver": "ipm"})
    reduced_cost = data.belief.T @ below.dual_value + total.dual_value - data.gain
    return reduced_cost < ZERO_MULTIPLIER, below.dual_value > ZERO_MULTIPLIER


def _closest_optimum(data: Commitment, free: Bools, tight: Bools) -> Floats:
    """The tie-break, on the LP's optimal face."""
    x = np.where(free, 0.0, data.floor)
    belief, room = data.belief[:, free], data.ceiling - data.belief @ x
    weighted = sparse.diags_array(data.multiplicity / np.sqrt(data.multiplicity.sum())) @ belief
    y = cp.Variable(int(free.sum()))
    # The sum of squares, expanded: there are far fewer free masses than sets.
    distance = cp.quad_form(y, (weighted.T @ belief).toarray(), assume_PSD=True) - 2 * (room @ weighted) @ y
    constraints = [y >= data.floor[free], cp.sum(y) == 1 - x.sum()]
    if tight.any():
        constraints.append(belief[tight] @ y == room[tight])
    if not tight.all():
        constraints.append(belief[~tight] @ y <= room[~tight])
    program = cp.Problem(cp.Minimize(distance), constraints)
    _solve(program, [cp.OPTIMAL, cp.OPTIMAL_INACCURATE], solver=cp.CLARABEL, **QP_OPTIONS)
    if max(np.max(constraint.violation()) for constraint in constraints) > FEASIBILITY:
        raise _failure("broke its constraints")
    x[free] = y.value
    return x


def _solve(program: cp.Problem, accepted: list[str], **options: Any) -> None:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            program.solve(**options)
    except cp.SolverError as error:
        raise _failure("failed") from error
    if program.status not in accepted:
        raise _failure(f"ended with status {program.status}")


def _failure(what: str) -> SolverError:
    return SolverError(f"The program for these counts {what}; use ordered classes or the likelihood method.")
