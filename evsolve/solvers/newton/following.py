"""A better warm start under l1: the slopes follow the intercepts to their new bounds.

An intercept that moves alone shifts the logit of every training row, and a whole Newton step goes on undoing
that. The Hessian that the last solve left tells, at no further pass over the rows, how to avoid it.
"""

from typing import Any

from evsolve._simd.cholesky import factorise, substitute
from evsolve._simd.jit import by_type, inlined, routine
from evsolve._simd.products import add_scaled, clear
from evsolve._util.arrays import Floats
from evsolve.model.kernels import Packed, evaluate
from evsolve.model.problems import Kinks
from evsolve.solvers.newton.step import StepWorkspace, gather_free
from evsolve.solvers.newton.working_set import (
    AllCoefficients,
    WorkingSet,
    choose,
    form_chosen_hessian,
    formed_product,
    is_l1_term,
)

_SHIFT = 1e-6  # of the Hessian's largest diagonal entry, which keeps the move short along level directions


@by_type
def follow(
    chosen: Any, data: Packed, work: StepWorkspace, kinks: Kinks, move: Floats, has_hessian: bool
) -> None:
    """Improve `work.point`, whose bounded coefficients are to make this `move`.

    `has_hessian` says whether a solve of the same class and row has left one in the workspace.
    """


@follow.register(AllCoefficients)
@inlined
def _stay(
    chosen: AllCoefficients, data: Packed, work: StepWorkspace, kinks: Kinks, move: Floats, has_hessian: bool
) -> None:
    pass


@follow.register(WorkingSet)
@routine
def _follow_bounds(
    chosen: WorkingSet, data: Packed, work: StepWorkspace, kinks: Kinks, move: Floats, has_hessian: bool
) -> None:
    """Make the move, and with it the one that keeps the gradient of the other free coefficients as it is."""
    if not has_hessian:
        evaluate(data, work.point, work.gradient, work.evaluation)
        choose(chosen, kinks, work.point, work.gradient)
        form_chosen_hessian(chosen, data, work.evaluation, work.curvature)
    hessian = work.curvature.hessian
    formed_product(chosen, hessian, move, work.image)
    clear(work.compact)
    n_free = 0
    diagonal = 0.0
    for slot in range(chosen.n_members[0]):
        j = chosen.members[slot]
        if move[j] == 0.0 and work.point[j] != kinks.at[j]:
            work.positions[n_free] = j
            work.compact[n_free] = -work.image[j]
            diagonal = max(diagonal, hessian[slot, slot])
            n_free += 1

    shift = _SHIFT * diagonal
    gather_free(work, n_free, shift)
    if not (shift > 0.0 and factorise(work.factor, n_free, shift / 2, work.lapack)):
        return
    substitute(work.factor, n_free, work.compact)
    add_scaled(work.point, work.point, 1.0, move)
    for a in range(n_free):
        j = work.positions[a]
        moved = work.point[j] + work.compact[a]
        if is_l1_term(kinks, j) and moved * work.point[j] < 0.0:  # a slope stops at zero
            moved = 0.0
        work.point[j] = moved
