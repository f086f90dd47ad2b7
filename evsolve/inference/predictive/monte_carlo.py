"""The averages (36) over the simplex: stratified quasi-Monte Carlo until `tol` is met, or plain draws."""

from collections.abc import Iterator

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints, row_blocks
from evsolve._util.wording import option
from evsolve.errors import SolverError
from evsolve.inference.predictive.draws import REPLICATES, draws_for, independent_draws
from evsolve.inference.predictive.estimates import Estimates, make_valid, quantity_count
from evsolve.inference.predictive.strata import Placed, Possibility, Strata
from evsolve.inference.predictive.tally import add_draws, new_tallies, replicates
from evsolve.model.families.base import Family

MIN_TOL = 1e-5
MAX_DRAWS = 2**30
_BATCH_ENTRIES = 2**17
_FEWEST_DRAWS = 256
_FEWEST_INFORMATIVE = 96
_COST_RATIO = 200  # of an exact draw to one of the control; fixed, so that every solver sees the same draws
_RELATIVE_TOL = 5.0  # times tol: the standard error of a rare class's plausibility, as a share of it
_RARE_EFFORT = 8  # times the usual draws: what that aim is worth. The control may have its square
_RARE = 0.25  # of an equal share of the observations


class MonteCarlo:
    """Rows advance together, which keeps the interpreter out of the way; each decides alone when to stop.

    A row's estimate is the average of the cheap `control` over *wide* draws, plus that of `possibility` less
    the control over the first *narrow* of them. `centre` (rows, K) holds fully possible probabilities,
    and `totals` (K,) the observations of each class. A `rival` is averaged over the wide draws too, and its
    gap from the estimate also meets `tol`.
    """

    def __init__(
        self,
        possibility: Possibility,
        control: Possibility | None,
        centre: Floats,
        totals: Floats,
        tol: float,
        seed: int,
        rival: Possibility | None = None,
    ) -> None:
        self._possibility, self._control, self._tol = possibility, control, tol
        n_rows, self._n_classes = centre.shape
        self._centre, self._rare = centre, totals < _RARE * totals.mean()
        self._draws = draws_for(self._n_classes, seed)
        self._strata = Strata.of(centre, control or possibility)
        self._of_control, self._of_difference = (new_tallies(n_rows, self._n_classes) for _ in range(2))
        self._rival, self._of_rival = rival, new_tallies(n_rows if rival else 0, self._n_classes)
        self._wide, self._narrow, self._informative = np.zeros((3, n_rows), dtype=np.int64)
        # Fewer could all miss a region that holds a few times `tol`, and report no error.
        self._enough = max(_FEWEST_DRAWS, 1 << int(np.ceil(np.log2(2 / tol)).clip(0)))

    def run(self) -> Estimates:
        centre = self._centre
        mean, stderr = np.empty((2, len(centre), quantity_count(self._n_classes)))
        active = np.arange(len(centre))
        wide, narrow = np.full(len(active), self._enough), np.full(len(active), _FEWEST_DRAWS)
        while len(active):
            wide = np.maximum(wide, narrow)
            self._draw(active, wide, narrow)
            control = replicates(self._of_control[active], wide, self._n_classes)
            difference = replicates(self._of_difference[active], narrow, self._n_classes)
            raw, variance = (total := control + difference).mean(axis=1), _variance(total)
            if not np.isfinite(raw).all():
                raise SolverError("A possibility came out as NaN; try soft targets or an l2 penalty.")
            mean[active] = make_valid(raw, centre[active])
            stderr[active] = np.sqrt(variance + (mean[active] - raw) ** 2)  # the repair counts as error

            worst = stderr[active].max(axis=1)
            if self._rival:
                gap = total - replicates(self._of_rival[active], wide, self._n_classes)
                variance = np.maximum(variance, _variance(gap))
                worst = np.maximum(worst, np.sqrt(variance.max(axis=1)))

            explored = (narrow >= self._enough) | (self._informative[active] >= _FEWEST_INFORMATIVE)
            parts = _variance(control), _variance(difference)
            widen = explored & (variance.max(axis=1) > self._tol**2)
            widen &= parts[0].max(axis=1) * narrow * _COST_RATIO > parts[1].max(axis=1) * wide
            left = ~explored | (worst > self._tol)
            for_rare = self._serves_rare(active, mean[active], parts, wide, narrow)
            widen |= ~left & for_rare[0]
            left |= for_rare[0] | for_rare[1]
            active, wide, narrow = active[left], (wide * (1 + widen))[left], (narrow * (2 - widen))[left]
        return Estimates(mean, stderr, self._narrow)

    def gap(self) -> Estimates:
        """After `run`: the quantities of `possibility` less those of the rival."""
        replicated = replicates(self._of_difference, self._narrow, self._n_classes)
        replicated += replicates(self._of_control - self._of_rival, self._wide, self._n_classes)
        return Estimates(replicated.mean(axis=1), np.sqrt(_variance(replicated)), self._narrow)

    def _serves_rare(
        self, active: Ints, mean: Floats, variances: tuple[Floats, Floats], wide: Ints, narrow: Ints
    ) -> tuple[Bools, Bools]:
        """Whether more wide draws, and more narrow ones, are worth making for a rare class."""
        plausibility = slice(self._n_classes, 2 * self._n_classes)
        wanted = (_RELATIVE_TOL * self._tol * mean[:, plausibility]) ** 2
        control, difference = (part[:, plausibility] for part in variances)
        short = self._rare & (self._strata.crowding[active] > 0) & (control + difference > wanted)
        return (
            (short & (control > difference)).any(axis=1) & (wide < _RARE_EFFORT**2 * self._enough),
            (short & (control <= difference)).any(axis=1) & (narrow < _RARE_EFFORT * self._enough),
        )

    def _draw(self, active: Ints, wide: Ints, narrow: Ints) -> None:
        if wide.max() > MAX_DRAWS:
            raise SolverError(
                f"A standard error of {self._tol:g} was not reached in {MAX_DRAWS:,} draws; "
                f"raise {option('tol')}."
            )
        shortfall = np.zeros((*self._centre.shape, REPLICATES))
        for some, placed in self._batches(active, self._narrow, narrow):
            found = self._possibility(some, placed.log_u)
            self._informative[some] += add_draws(self._of_difference, some, found, placed.weights)
            if self._control:
                add_draws(self._of_difference, some, self._control(some, placed.log_u), -placed.weights)
            else:
                shortfall[some] += placed.shortfall
        if self._control:
            for some, placed in self._batches(active, self._wide, wide):
                add_draws(self._of_control, some, self._control(some, placed.log_u), placed.weights)
                shortfall[some] += placed.shortfall
                if self._rival:
                    add_draws(self._of_rival, some, self._rival(some, placed.log_u), placed.weights)
        if self._rival:
            self._make_up_weights(self._of_rival, active, shortfall)
        self._make_up_weights(self._of_control if self._control else self._of_difference, active, shortfall)

    def _make_up_weights(self, tallies: Floats, active: Ints, shortfall: Floats) -> None:
        """Give each subsimplex its exact weight: what its draws lack, 0 on average, goes to one point."""
        for strata in row_blocks(self._n_classes, len(active) * self._n_classes * REPLICATES):
            weights = shortfall[active, strata].reshape(len(active), -1)
            if weights.any():
                add_draws(
                    tallies, active, self._strata.typical[active, strata].repeat(REPLICATES, 1), weights
                )

    def _batches(self, active: Ints, made: Ints, wanted: Ints) -> Iterator[tuple[Ints, Placed]]:
        """Rows and the draws that they lack, in pieces of bounded size. `made` is brought up to date."""
        starts, made[active] = made[active], wanted
        for start, stop in sorted(set(zip(starts.tolist(), wanted.tolist(), strict=True))):
            rows = active[(starts == start) & (wanted == stop)]
            for points in self._draws.between(start, stop) if start < stop else ():
                length = max(_BATCH_ENTRIES // points.size, 1)
                for some in np.split(rows, range(length, len(rows), length)):
                    yield some, self._strata.place(some, points)


def plain_average(possibility: Possibility, n_rows: int, family: Family, count: int, seed: int) -> Estimates:
    """(36) as the paper has it: the mean over `count` independent draws, and nothing else."""
    tallies, n_classes = new_tallies(n_rows, family.n_classes), family.n_classes
    for log_u in independent_draws(family.n_outcomes, seed, count):
        padding = 0, -len(log_u) % REPLICATES
        weights = np.pad(np.ones(len(log_u)), padding)[None]
        for row in np.arange(n_rows)[:, None]:
            add_draws(tallies, row, np.pad(possibility(row, log_u[None]), [(0, 0), padding, (0, 0)]), weights)
    sizes = (count + np.arange(REPLICATES)[::-1]) // REPLICATES
    sums = replicates(tallies, np.full(n_rows, REPLICATES), n_classes)[:, sizes > 0]
    sizes, mean = sizes[sizes > 0, None], sums.sum(axis=1) / count
    squares = (sizes * (sums / sizes - mean[:, None]) ** 2).sum(axis=1)
    return Estimates(
        mean.clip(0.0, 1.0), np.sqrt(squares / (count * (len(sizes) - 1))), np.full(n_rows, count)
    )


def _variance(replicated: Floats) -> Floats:
    """Of the mean over the replicates; exactly zero where they agree."""
    deviations = replicated - replicated[:, :1]
    squares = np.einsum("irq,irq->iq", deviations, deviations) - deviations.sum(axis=1) ** 2 / REPLICATES
    return np.maximum(squares, 0.0) / (REPLICATES * (REPLICATES - 1))
