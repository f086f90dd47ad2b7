"""Easier fits that give some rows the same answers as the whole one."""

from evsolve.inference.predictive.reductions.base import Reduction, Solver
from evsolve.inference.predictive.reductions.base import Share as Share
from evsolve.inference.predictive.reductions.overlap import Overlap
from evsolve.inference.predictive.reductions.own_group import OwnGroup
from evsolve.inference.predictive.reductions.separated_subspace import SeparatedSubspace
from evsolve.inference.predictive.reductions.subspace import RowSubspace

# Each is offered the rows that those before it have left.
REDUCTIONS: tuple[type[Reduction], ...] = (OwnGroup, SeparatedSubspace, Overlap, RowSubspace)


def reductions_for(solver: Solver) -> list[Reduction[Solver]]:
    """Return the reductions that suit this fit and its settings."""
    if not solver.may_take_shortcuts or solver.plug_in.prior.random:
        return []
    return [reduction(solver) for reduction in REDUCTIONS if reduction.suits(solver)]
