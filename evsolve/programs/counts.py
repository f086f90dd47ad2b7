"""The most committed belief function under a lower probability: the lecture's LP and its tie-break.

    maximise  J = Σ_A Bel(A)   subject to   Bel(A) ≤ P⁻(A),  m ≥ 0,  Σ m = 1,

and among the optima minimise Σ_A (P⁻(A) - Bel(A))². Four facts keep the programs small.

- The answer is unique, so it treats classes with the same interval alike. Sets that differ only by such
  classes form one orbit, with one variable (their total mass) and one constraint.
- The map from m to Bel is a Kronecker product with at most 3**K entries, not 4**K.
- By complementary slackness the LP's multipliers describe all its optima: some masses are zero and some
  constraints are equalities. The QP runs on the other masses only, and needs no tolerance on J.
- Large sets seldom carry mass or bind, so both programs take them in only when a check asks for them.

The variable is x = (m - m₀) / spare, where m₀ puts each lower bound on its class and spare = 1 - Σ m₀.
It stays of order 1 however narrow the intervals are.
"""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.special import comb

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.belief.subsets import orbits, singletons
from evsolve.errors import SolverError
from evsolve.programs.running import if_known, solve

ZERO_MULTIPLIER = 1e-7  # a smaller multiplier or reduced cost counts as zero
FEASIBILITY = 1e-7  # the most by which an accepted answer may break a constraint
NEGLIGIBLE = 1e-10  # a smaller mass is zero, and a smaller violation brings in no further set
NEAR = 0.05  # the slack below which a constraint is in the QP from the start
SIMPLEX_ROWS = 1024  # past this the simplex method stalls on degeneracy

# Each program goes down its list until an answer passes the check. With crossover, the interior-point
# method gives exact multipliers, as the simplex method does.
_LP = {"solver": cp.HIGHS, "presolve": "off", "primal_feasibility_tolerance": NEGLIGIBLE}
LP_ATTEMPTS: list[dict[str, Any]] = [
    {**_LP, "highs_options": {"solver": method}} for method in ("simplex", "ipm")
]
_QP = {
    "solver": cp.CLARABEL,
    **if_known(cp.CLARABEL, direct_solve_method="faer", max_threads=1),  # supernodal, for the dense Hessian
    # Clarabel calls an answer inaccurate when it meets only the reduced tolerances, which are enough here.
    "tol_gap_abs": 1e-12,
    "tol_gap_rel": 1e-12,
    "tol_feas": 1e-12,
    "reduced_tol_gap_abs": 1e-9,
    "reduced_tol_gap_rel": 1e-9,
    "reduced_tol_feas": 1e-9,
}
QP_ATTEMPTS: list[dict[str, Any]] = [
    {**_QP, "iterative_refinement_enable": False},
    _QP,
    # A face with no interior can defeat an interior-point method.
    {"solver": cp.OSQP, "eps_abs": 1e-9, "eps_rel": 1e-9, "max_iter": 100_000, "polishing": False},
    {"solver": cp.HIGHS, "qp_iteration_limit": 20_000},
]


class Commitment(NamedTuple):
    """The data of both programs. Rows leave out the empty set and the frame, columns the empty set."""

    belief: sparse.csr_array  # from x to Bel of one set of each orbit
    ceiling: Floats  # P⁻ of those sets
    multiplicity: Floats  # the number of sets in each row's orbit
    floor: Floats  # the x at which a mass is zero
    gain: Floats  # the coefficients of J
    small: Bools  # columns whose P⁻ is at most one interval's width above their lower bounds' sum


class Face(NamedTuple):
    """All the optima of the LP."""

    x: Floats  # one of them
    free: Bools  # the masses that need not be zero
    tight: Bools  # the constraints that must be equalities


def most_committed(lower: Floats, upper: Floats) -> Floats:
    """Return the 2**K masses of the most committed belief function for K probability intervals."""
    intervals, group, sizes = np.unique(
        np.column_stack([lower, upper]), axis=0, return_inverse=True, return_counts=True
    )
    data = _commitment(intervals[:, 0], intervals[:, 1], sizes)
    x = _closest_optimum(data, _optimal_face(data))
    x = np.where(x < data.floor + NEGLIGIBLE, data.floor, x)

    orbit = orbits(group.ravel())
    share_of_each_set = np.append(0.0, x) / np.bincount(orbit)  # the empty set comes first
    spare = 1 - lower.sum()
    mass = spare * share_of_each_set[orbit]
    mass[singletons(len(lower))] += lower
    mass = np.maximum(mass, 0.0)
    return mass / mass.sum()


def _commitment(lower: Floats, upper: Floats, sizes: Ints) -> Commitment:
    """Return the programs' data, for groups of `sizes` classes that share an interval.

    An orbit is described by how many classes its sets take from each group.
    """
    taken = np.indices(tuple(sizes + 1)).reshape(len(sizes), -1).T  # (orbits, groups)
    set_size = taken.sum(axis=1)
    n_classes = int(sizes.sum())
    spare = 1 - sizes @ lower
    widths = upper - lower

    belief = _share_inside(sizes[0])
    for size in sizes[1:]:
        belief = sparse.kron(belief, _share_inside(size), "csr")
    ceiling = np.maximum(0.0, 1 - (sizes - taken) @ widths / spare)
    multiplicity = comb(sizes, taken).prod(axis=1)
    # At an optimum Σ_A (P⁻ - Bel) ≤ 2**K in these units, so a deeper floor would only spoil the scaling.
    depth = np.minimum(lower / spare, 2.0 ** (n_classes + 1))
    floor = np.where(set_size == 1, -taken @ (sizes * depth), 0.0)
    small = (ceiling <= widths.max() / spare) | (set_size == 1)
    return Commitment(
        belief=belief[1:-1, 1:],
        ceiling=ceiling[1:-1],
        multiplicity=multiplicity[1:-1],
        floor=floor[1:],
        gain=2.0 ** (n_classes - set_size[1:]),  # a mass counts once for each superset
        small=small[1:],
    )


def _share_inside(size: int) -> sparse.csr_array:
    """Return at [a, b] the share of a group's subsets of b classes that lie in a given one of a classes."""
    count = np.arange(size + 1)
    return sparse.csr_array(comb(count[:, None], count) / comb(size, count))


def _optimal_face(data: Commitment) -> Face:
    """Solve the LP on the small sets, adding others while one is violated or would improve J."""
    rows = data.small[:-1].copy()
    columns = data.small.copy()
    columns[-1] = True  # mass on the frame is always feasible
    while True:
        x, multipliers, price = _restricted_lp(data, rows, columns)
        reduced_cost = data.belief.T @ multipliers + price - data.gain
        violated = ~rows & (data.belief @ x > data.ceiling + NEGLIGIBLE)
        improving = ~columns & (reduced_cost < -NEGLIGIBLE)
        if not (violated.any() or improving.any()):
            return Face(x, reduced_cost < ZERO_MULTIPLIER, multipliers > ZERO_MULTIPLIER)
        rows = rows | violated
        columns = columns | improving


def _restricted_lp(data: Commitment, rows: Bools, columns: Bools) -> tuple[Floats, Floats, float]:
    """Solve the LP on some rows and columns. Return x, and the multipliers of Bel ≤ P⁻ and of Σ m = 1."""
    y = cp.Variable(int(columns.sum()), bounds=[data.floor[columns], None])
    below_ceiling = data.belief[rows][:, columns] @ y <= data.ceiling[rows]
    sums_to_one = cp.sum(y) == 1
    program = cp.Problem(cp.Maximize(data.gain[columns] @ y), [below_ceiling, sums_to_one])
    attempts = LP_ATTEMPTS if rows.sum() <= SIMPLEX_ROWS else LP_ATTEMPTS[::-1]
    _solve(program, attempts)

    x = np.zeros(len(columns))
    x[columns] = y.value
    multipliers = np.zeros(len(rows))
    multipliers[rows] = below_ceiling.dual_value
    return x, multipliers, float(sums_to_one.dual_value)


def _closest_optimum(data: Commitment, face: Face) -> Floats:
    """Return the LP's optimum whose beliefs are nearest to P⁻.

    The variable is a step from the LP's solution, so that rounding cannot make the program infeasible.
    """
    belief = data.belief[:, face.free]
    slack = np.maximum(data.ceiling - data.belief @ face.x, 0.0)
    weighted = sparse.diags_array(data.multiplicity / np.sqrt(data.multiplicity.sum())) @ belief
    step = cp.Variable(int(face.free.sum()))
    # The sum of squares, expanded: there are far fewer free masses than sets.
    gram = (weighted.T @ belief).toarray()
    distance = cp.quad_form(step, gram, assume_PSD=True) - 2 * (slack @ weighted) @ step
    on_face = [step >= np.minimum(data.floor - face.x, 0.0)[face.free], cp.sum(step) == 0]
    if face.tight.any():
        on_face.append(belief[face.tight] @ step == 0)
    rows = ~face.tight & (slack < NEAR)
    while True:
        constraints = list(on_face)
        if rows.any():
            constraints.append(belief[rows] @ step <= slack[rows])
        _solve(cp.Problem(cp.Minimize(distance), constraints), QP_ATTEMPTS)
        violated = ~rows & ~face.tight & (belief @ step.value > slack + NEGLIGIBLE)
        if not violated.any():
            break
        rows = rows | violated
    x = face.x.copy()
    x[face.free] += np.asarray(step.value)
    return x


def _solve(program: cp.Problem, attempts: list[dict[str, Any]]) -> None:
    """Solve with one solver's options after another, until an optimal answer meets the constraints."""
    for attempt in attempts:
        options = dict(attempt)
        solver = options.pop("solver")
        status = solve(program, solver, options)
        close_enough = status == cp.OPTIMAL_INACCURATE and solver == cp.CLARABEL
        if status != cp.OPTIMAL and not close_enough:
            continue
        if all(np.max(constraint.violation()) <= FEASIBILITY for constraint in program.constraints):
            return
    raise SolverError("No solver finished the program for these counts; use the method 'likelihood' instead.")
