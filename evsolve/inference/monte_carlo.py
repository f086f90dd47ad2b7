"""Three or more classes: the averages (36) by randomised quasi-Monte Carlo, drawn until `tol` is met.

Unless the data are separated, the normal approximation gives a control variate: many cheap draws estimate
the control's average, and a few of the same draws estimate the difference that (37) makes.
"""

from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np

from evsolve.arrays import Floats, Ints
from evsolve.belief.subsets import members, singletons, subset_sums
from evsolve.errors import SolverError
from evsolve.inference.control import Control
from evsolve.inference.draws import Draws
from evsolve.inference.tally import add_draws, estimate, new_tallies, set_count, summary_size
from evsolve.model.fitted import Fit
from evsolve.simd.lanes import PADDING
from evsolve.simd.products import aligned_zeros
from evsolve.solvers.base import Chain

MIN_TOL = 1e-5
MAX_DRAWS = 2**30
_FEWEST_DRAWS = 256
_FEWEST_INFORMATIVE = 96
_COST_RATIO = 200  # of an exact draw to one of the control; fixed, so that every solver sees the same draws
_ACCURACY = 0.5  # of each possibility, as a share of tol; the errors that result are far smaller


class RowEstimate(NamedTuple):
    """The quantities of a tally."""

    mean: Floats
    stderr: Floats
    draws: int
    answered_by: Counter[str]


class MonteCarlo:
    def __init__(self, fit: Fit, solver: Chain, draws: Draws, tol: float, controlled: bool) -> None:
        self.solver, self.draws, self.tol = solver, draws, tol
        self.control = Control(fit) if controlled else None
        self.n_classes = fit.likelihood.n_classes
        self._work = aligned_zeros(self.n_classes + 2, PADDING)
        # Fewer draws could all miss a region that holds a few times tol, and report no error.
        self._enough = max(_FEWEST_DRAWS, 1 << int(np.ceil(np.log2(2 / tol))))

    def row(self, x: Floats) -> RowEstimate:
        """Tally 0 holds the control on `wide` draws, tally 1 the solver less the control on `narrow`."""
        tallies, answered_by = new_tallies(2, self.n_classes), Counter[str]()
        mean, variance = np.empty((2, tallies.shape[1]))
        parts = np.empty(2)
        control = self.control.at(x) if self.control else None
        wide = narrow = informative = 0
        next_wide, next_narrow = (self._enough, _FEWEST_DRAWS) if control else (0, self._enough)
        while max(next_narrow, next_wide) <= MAX_DRAWS:
            for log_u in self.draws.between(narrow, next_narrow):
                solutions = self.solver.solve(x[None], log_u[None], _ACCURACY * self.tol, resume=narrow > 0)
                informative += add_draws(tallies[1], solutions.possibility[0], 1.0, self._work)
                answered_by.update(solutions.answered_by)
                narrow += len(log_u)
                if control:
                    add_draws(tallies[1], control(log_u), -1.0, self._work)
            if control:
                for log_u in self.draws.between(wide, max(next_wide, narrow)):
                    add_draws(tallies[0], control(log_u), 1.0, self._work)
                wide = next_wide = max(next_wide, narrow)
            if narrow < self._enough and informative < _FEWEST_INFORMATIVE:
                next_narrow *= 2
                continue
            counts = np.array([max(wide, 1), narrow], float)
            if estimate(tallies, counts, self.n_classes, mean, variance, parts) <= self.tol**2:
                valid = make_valid(mean, self.n_classes)
                if not np.isfinite(valid).all():
                    raise SolverError("A possibility came out as NaN; try soft targets or an l2 penalty.")
                stderr = np.sqrt(variance + (valid - mean) ** 2)  # the repair counts as error
                if stderr.max() <= self.tol:
                    return RowEstimate(valid, stderr, narrow, answered_by)
                next_narrow *= 2
            elif wide > narrow and parts[0] * narrow * _COST_RATIO > parts[1] * wide:
                next_wide *= 2
            else:
                next_narrow *= 2
        raise SolverError(
            f"A standard error of {self.tol:g} was not reached in {MAX_DRAWS:,} draws; raise tol."
        )


def make_valid(mean: Floats, n_classes: int) -> Floats:
    """The quantities of a true mass function near an estimate, which a control variate can leave negative."""
    first, n_sets = summary_size(n_classes), set_count(n_classes)
    if not n_sets:
        belief, plausibility, pignistic = mean[:-1].reshape(3, -1).clip(0.0, 1.0)
        pignistic /= pignistic.sum()
        plausibility = np.maximum(plausibility, pignistic)
        ignorance = np.clip(mean[-1], 0.0, plausibility.min())
        return np.concatenate([np.minimum(belief, pignistic), plausibility, pignistic, [ignorance]])
    mass = mean[first : first + n_sets]
    neighbours, summariser = _set_tables(n_classes)
    for _ in range(3):
        if mass.min() > -1e-12:
            break
        # Sets that differ by one class pay a deficit: that moves the fewest beliefs.
        deficit, mass = np.maximum(-mass, 0.0), np.maximum(mass, 0.0)
        supply = mass[neighbours].sum(axis=0)
        share = np.minimum(deficit / np.maximum(supply, 1e-300), 1.0)
        mass = mass * (1 - share[neighbours].sum(axis=0)) - (deficit - share * supply)
    mass = np.maximum(mass, 0.0)
    mass /= mass.sum()
    return np.concatenate([np.minimum(summariser @ mass, 1.0), mass, subset_sums(mass)])


@cache
def _set_tables(n_classes: int) -> tuple[Ints, Floats]:
    """Each set's neighbours (K, sets), and the map from masses to the summary."""
    held, alone = members(n_classes).T, singletons(n_classes)[:, None]
    sets = np.arange(held.shape[1])
    summariser = np.vstack([sets == alone, held, held / np.maximum(held.sum(axis=0), 1), held.all(axis=0)])
    return sets ^ alone, summariser
