"""Three or more classes: the averages (36) by randomised quasi-Monte Carlo, drawn until `tol` is met.

Unless the data are separated, the normal approximation gives a control variate: many cheap draws estimate
the control's average, and a few of the same draws estimate the difference that (37) makes.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from evsolve.arrays import Floats, Ints
from evsolve.belief.subsets import members, singletons, subset_sums
from evsolve.errors import SolverError
from evsolve.inference.control import Control
from evsolve.inference.draws import REPLICATES, Draws
from evsolve.inference.tally import add_draws, new_tallies, replicates, set_count, summary_size
from evsolve.model.fitted import Fit
from evsolve.solvers.base import Chain

MIN_TOL = 1e-5
MAX_DRAWS = 2**30
_BATCH_ENTRIES = 2**17
_FEWEST_DRAWS = 256
_FEWEST_INFORMATIVE = 96
_COST_RATIO = 200  # of an exact draw to one of the control; fixed, so that every solver sees the same draws
_ACCURACY = 0.5  # of each possibility, as a share of tol; the errors that result are far smaller


class Estimates(NamedTuple):
    """The quantities of `tally.replicates`, (rows, quantities)."""

    mean: Floats
    stderr: Floats
    draws: Ints
    answered_by: Counter[str]


def enough_draws(tol: float) -> int:
    """Fewer could all miss a region that holds a few times `tol`, and report no error."""
    return max(_FEWEST_DRAWS, 1 << int(np.ceil(np.log2(2 / tol)).clip(0)))


def check_draws(count: int, tol: float) -> None:
    if count > MAX_DRAWS:
        raise SolverError(f"A standard error of {tol:g} was not reached in {MAX_DRAWS:,} draws; raise tol.")


class MonteCarlo:
    """Rows advance together, which keeps the interpreter out of the way; each decides alone when to stop.

    A row's estimate is the control's average over `wide` draws, plus that of the solver less the control
    over the first `narrow` of them.
    """

    def __init__(
        self, fit: Fit, solver: Chain, draws: Draws, tol: float, rows: Floats, controlled: bool
    ) -> None:
        self.solver, self.draws, self.tol, self.rows = solver, draws, tol, rows
        self.control = Control(fit, rows) if controlled else None
        self.n_classes = fit.likelihood.n_classes
        self._of_control, self._of_difference = (new_tallies(len(rows), self.n_classes) for _ in range(2))
        self._wide, self._narrow, self._informative = np.zeros((3, len(rows)), dtype=np.int64)
        self._answered_by = Counter[str]()

    def run(self) -> Estimates:
        enough = enough_draws(self.tol)
        mean, stderr = np.empty(
            (2, len(self.rows), summary_size(self.n_classes) + 2 * set_count(self.n_classes))
        )
        active = np.arange(len(self.rows))
        wide = np.full(len(active), enough)
        narrow = np.full(len(active), _FEWEST_DRAWS if self.control else enough)
        while len(active):
            wide = np.maximum(wide, narrow)
            check_draws(int(wide.max()), self.tol)
            self._draw(active, wide, narrow)
            control = replicates(self._of_control[active], wide, self.n_classes)
            difference = replicates(self._of_difference[active], narrow, self.n_classes)
            raw, variance = (total := control + difference).mean(axis=1), _variance(total)
            if not np.isfinite(raw).all():
                raise SolverError("A possibility came out as NaN; try soft targets or an l2 penalty.")
            mean[active] = make_valid(raw, self.n_classes)
            stderr[active] = np.sqrt(variance + (mean[active] - raw) ** 2)  # the repair counts as error

            explored = (narrow >= enough) | (self._informative[active] >= _FEWEST_INFORMATIVE)
            widen = explored & (variance.max(axis=1) > self.tol**2)
            widen &= (
                _variance(control).max(axis=1) * narrow * _COST_RATIO
                > _variance(difference).max(axis=1) * wide
            )
            left = ~explored | (stderr[active].max(axis=1) > self.tol)
            active, wide, narrow = active[left], (wide * (1 + widen))[left], (narrow * (2 - widen))[left]
        return Estimates(mean, stderr, self._narrow, self._answered_by)

    def _draw(self, active: Ints, wide: Ints, narrow: Ints) -> None:
        for some, log_u in self._batches(active, self._narrow, narrow):
            repeated = np.repeat(log_u[None], len(some), axis=0)
            solutions = self.solver.solve(self.rows[some], repeated, _ACCURACY * min(self.tol, 1e-2))
            self._answered_by.update(solutions.answered_by)
            self._informative[some] += add_draws(self._of_difference, some, solutions.possibility)
            if self.control:
                add_draws(self._of_difference, some, self.control(some, log_u), -1.0)
        if self.control:
            for some, log_u in self._batches(active, self._wide, wide):
                add_draws(self._of_control, some, self.control(some, log_u))

    def _batches(self, active: Ints, made: Ints, wanted: Ints) -> Iterator[tuple[Ints, Floats]]:
        """Rows and the draws that they lack, in pieces of bounded size. `made` is brought up to date."""
        starts, made[active] = made[active], wanted
        for start, stop in sorted(set(zip(starts.tolist(), wanted.tolist(), strict=True))):
            rows = active[(starts == start) & (wanted == stop)]
            for log_u in self.draws.between(start, stop) if start < stop else ():
                length = max(_BATCH_ENTRIES // log_u.size, 1)
                for first in range(0, len(rows), length):
                    yield rows[first : first + length], log_u


def _variance(replicated: Floats) -> Floats:
    """Of the mean over the replicates; exactly zero where they agree."""
    deviations = replicated - replicated[:, :1]
    squares = np.einsum("irq,irq->iq", deviations, deviations) - deviations.sum(axis=1) ** 2 / REPLICATES
    return np.maximum(squares, 0.0) / (REPLICATES * (REPLICATES - 1))


def make_valid(mean: Floats, n_classes: int) -> Floats:
    """The quantities of true mass functions near estimates, which a control variate can leave negative."""
    first, n_sets = summary_size(n_classes), set_count(n_classes)
    if not n_sets:
        belief, plausibility, pignistic = np.split(mean[:, :-1].clip(0.0, 1.0), 3, axis=1)
        pignistic /= pignistic.sum(axis=1, keepdims=True)
        plausibility = np.maximum(plausibility, pignistic)
        ignorance = np.clip(mean[:, -1], 0.0, plausibility.min(axis=1))
        return np.column_stack([np.minimum(belief, pignistic), plausibility, pignistic, ignorance])
    mass = mean[:, first : first + n_sets]
    neighbours, summariser = _set_tables(n_classes)
    for _ in range(3):
        if mass.min() >= 0:
            break
        # Sets that differ by one class pay a deficit: that moves the fewest beliefs.
        deficit, mass = np.maximum(-mass, 0.0), np.maximum(mass, 0.0)
        supply = mass[:, neighbours].sum(axis=1)
        share = np.minimum(deficit / np.maximum(supply, 1e-300), 1.0)
        mass = mass * (1 - share[:, neighbours].sum(axis=1)) - (deficit - share * supply)
    mass = np.maximum(mass, 0.0)
    mass /= mass.sum(axis=1, keepdims=True)
    summary = np.einsum("is,qs->iq", mass, summariser)  # unlike BLAS, the same digits in any batch
    return np.hstack([np.minimum(summary, 1.0), mass, subset_sums(mass)])


@cache
def _set_tables(n_classes: int) -> tuple[Ints, Floats]:
    """Each set's neighbours (K, sets), and the map from masses to the summary."""
    held, alone = members(n_classes).T, singletons(n_classes)[:, None]
    sets = np.arange(held.shape[1])
    summariser = np.vstack([sets == alone, held, held / np.maximum(held.sum(axis=0), 1), held.all(axis=0)])
    return sets ^ alone, summariser
