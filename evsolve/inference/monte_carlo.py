"""Three or more classes: the averages (36) by randomised quasi-Monte Carlo, drawn until `tol` is met.

Where the normal approximation exists it is a control variate for the exact answer: many cheap draws of (38)
estimate its average, and a few of the same draws estimate the difference that (37) makes.
"""

from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np

from evsolve.arrays import Floats, Ints
from evsolve.belief.subsets import members, singletons, subset_sums
from evsolve.errors import SolverError
from evsolve.inference.draws import Draws
from evsolve.inference.tally import add_draws, estimate, new_tallies, set_count, summary_size
from evsolve.model.fitted import Fit
from evsolve.simd.lanes import PADDING
from evsolve.solvers.base import Chain
from evsolve.solvers.normal import NormalNewton

MIN_TOL = 1e-5
MAX_DRAWS = 2**30
_FEWEST_DRAWS = 256
_FEWEST_INFORMATIVE = 96
_ACCURACY = 0.1  # of each possibility, as a share of tol; the errors that result are far smaller


class RowEstimate(NamedTuple):
    """The quantities of a tally."""

    mean: Floats
    stderr: Floats
    draws: int
    answered_by: Counter[str]


class MonteCarlo:
    def __init__(self, fit: Fit, solver: Chain, draws: Draws, tol: float, controlled: bool) -> None:
        self.solver, self.draws, self.tol = solver, draws, tol
        self.control = Chain([NormalNewton(fit)]) if controlled else None
        likelihood = fit.likelihood
        self.n_classes = likelihood.n_classes
        self._work = np.zeros((self.n_classes + 2, PADDING))
        # Fewer draws could all miss a region that holds a few times tol, and report no error.
        self._enough = max(_FEWEST_DRAWS, 1 << int(np.ceil(np.log2(2 / tol))))
        # The same for every solver, so that all of them see the same draws.
        self._cost_ratio = 30 + likelihood.n_rows * (likelihood.rank + 10) / 60

    def row(self, x: Floats) -> RowEstimate:
        """Tally 0 holds the control on `wide` draws, tally 1 the solver less the control on `narrow` draws."""
        tallies, answered_by = new_tallies(2, self.n_classes), Counter[str]()
        mean, variance = np.empty((2, tallies.shape[1]))
        parts = np.empty(2)
        wide = narrow = informative = 0
        next_wide, next_narrow = (self._enough, _FEWEST_DRAWS) if self.control else (0, self._enough)
        while next_narrow <= MAX_DRAWS and next_wide <= MAX_DRAWS:
            if self.control:
                next_wide = max(next_wide, next_narrow)
                self._tally(self.control, x, wide, next_wide, tallies[0], 1.0)
                self._tally(self.control, x, narrow, next_narrow, tallies[1], -1.0, resume=True)
            informative += self._tally(
                self.solver, x, narrow, next_narrow, tallies[1], 1.0, answered_by=answered_by
            )
            wide, narrow = next_wide, next_narrow
            if narrow < self._enough and informative < _FEWEST_INFORMATIVE:
                next_narrow *= 2
                continue
            worst = estimate(
                tallies, np.array([max(wide, 1), narrow], float), self.n_classes, mean, variance, parts
            )
            if worst <= self.tol**2:
                # The repair moves the estimate, and that counts as error.
                variance += (mean - (mean := make_valid(mean, self.n_classes))) ** 2
                if variance.max() <= self.tol**2:
                    return RowEstimate(mean, np.sqrt(variance), narrow, answered_by)
                next_narrow *= 2
            elif self.control and parts[0] * narrow * self._cost_ratio > parts[1] * wide and wide > narrow:
                next_wide *= 2
            else:
                next_narrow *= 2
        raise SolverError(
            f"A standard error of {self.tol:g} was not reached in {MAX_DRAWS:,} draws; raise tol."
        )

    def _tally(
        self,
        solver: Chain,
        x: Floats,
        start: int,
        stop: int,
        tally: Floats,
        sign: float,
        resume: bool = False,
        answered_by: Counter[str] | None = None,
    ) -> int:
        informative, resume = 0, resume or start > 0
        for log_u in self.draws.between(start, stop):
            solutions = solver.solve(x[None], log_u[None], _ACCURACY * self.tol, resume)
            informative += add_draws(tally, solutions.possibility[0], sign, self._work)
            if answered_by is not None:
                answered_by += solutions.answered_by
            resume = True
        return informative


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
