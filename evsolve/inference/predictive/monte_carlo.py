"""The averages (36) over the simplex: stratified quasi-Monte Carlo until `tol` is met, or plain draws."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints, row_blocks
from evsolve._util.wording import option
from evsolve.errors import SolverError
from evsolve.inference.predictive.draws import REPLICATES, draws_for, independent_draws
from evsolve.inference.predictive.estimates import Estimates, make_valid, quantity_count
from evsolve.inference.predictive.strata import Placed, Possibility, Strata
from evsolve.inference.predictive.tally import add_draws, mean_and_variance, new_tallies, replicates
from evsolve.model.families.base import Family

MIN_TOL = 1e-5
MAX_DRAWS = 2**30
_BATCH_ENTRIES = 2**17
USUAL_DRAWS, _USUAL_INFORMATIVE = 256, 96
_FEWEST_DRAWS = 32  # fewer than usual are enough only where their error is smaller in proportion
_TRUSTED = 0.4  # times tol: a bound on the control's error that spares all exact draws
_RELATIVE_TOL = 5.0  # times tol: the standard error of a rare class's plausibility, as a share of it
_RARE_EFFORT = 8  # times the usual draws: what that aim is worth. The control may have its square
_RARE = 0.25  # of an equal share of the observations
_CONTROL, _DIFFERENCE, _RIVAL = range(3)


class Guide(NamedTuple):
    """A control variate."""

    possibility: Possibility
    cost_ratio: float  # of an exact draw to one of its own; never timed, so that results repeat
    smooth: bool = True  # whether its error is spread out, so that a few draws show it
    error: Floats | float = np.inf  # (rows,): a bound on that of its masses


class MonteCarlo:
    """Rows advance together, which keeps the interpreter out of the way; each decides alone when to stop.

    A row's estimate is the average of the cheap control over *wide* draws, plus that of `possibility` less
    the control over the first *narrow* of them. `centre` (rows, K) holds fully possible probabilities,
    and `totals` (K,) the observations of each class. A `rival` is averaged over the wide draws too, and
    `tol` then bounds the error of the gap between them.
    """

    def __init__(
        self,
        possibility: Possibility,
        guide: Guide | None,
        centre: Floats,
        totals: Floats,
        tol: float,
        seed: Any,
        rival: Possibility | None = None,
    ) -> None:
        self._possibility, self._rival, self._tol = possibility, rival, tol
        self._control = guide.possibility if guide else None
        self._cost_ratio, smooth, error = guide[1:] if guide else (0.0, False, np.inf)
        n_rows, self._n_classes = centre.shape
        self._centre, self._rare = centre, (totals < _RARE * totals.mean()) & (not rival)
        self._draws = draws_for(self._n_classes, seed)
        self._strata = Strata.of(centre, self._control or possibility)
        self._tallies = new_tallies((2 + bool(rival)) * n_rows, self._n_classes).reshape(
            2 + bool(rival), n_rows, -1, REPLICATES
        )
        self._wide, self._narrow, self._informative = np.zeros((3, n_rows), dtype=np.int64)
        # Fewer could all miss a region that holds a few times `tol`, and report no error.
        self._enough = max(USUAL_DRAWS, 1 << int(np.ceil(np.log2(2 / tol)).clip(0)))
        trusted = np.full(n_rows, error) <= _TRUSTED * tol
        self._bias = np.where(trusted, error, 0.0)
        self._found = np.empty((2, n_rows, quantity_count(self._n_classes)))
        narrow = ~trusted * (_FEWEST_DRAWS if smooth else USUAL_DRAWS)
        self._next = np.arange(n_rows), np.full(n_rows, self._enough), narrow

    def run(self) -> Estimates:
        self.settles_within(np.inf)
        return Estimates(self._found[0], self._found[1], np.where(self._narrow, self._narrow, self._wide))

    def settles_within(self, narrow_draws: float) -> bool:
        """Draw until every row is done, or one needs more exact draws than these."""
        while len(self._next[0]) and self._next[2].max() <= narrow_draws:
            active, wide, narrow = self._next
            self._draw(active, wide := np.maximum(wide, narrow), narrow)
            left, widen = self._judge(active, wide, narrow)
            self._next = active[left], (wide * (1 + widen))[left], (narrow * (2 - widen))[left]
        return not len(self._next[0])

    def _judge(self, active: Ints, wide: Ints, narrow: Ints) -> tuple[Bools, Bools]:
        """Keep the estimates that are good enough. Return which rows are left, and which need wide draws."""
        raw, variance = self._estimate(active, control=1, difference=1)
        if not np.isfinite(raw).all():
            raise SolverError("A possibility came out as NaN; try soft targets or an l2 penalty.")
        aimed = self._estimate(active, 1, 1, -1)[1] if self._rival else variance
        noisy, rival = aimed.max(axis=1) > self._tol**2, -bool(self._rival)
        parts = (
            self._estimate(active, 1, 0, rival, beliefs=False)[1],
            self._estimate(active, 0, 1, beliefs=False)[1],
        )
        of_control, of_difference = (part.max(axis=1) for part in parts)

        seen = np.minimum(narrow / USUAL_DRAWS, self._informative[active] / _USUAL_INFORMATIVE)
        explored = (seen >= _FEWEST_DRAWS / USUAL_DRAWS) & (of_difference <= (self._tol * seen) ** 2)
        explored |= (seen >= 1) | (narrow >= self._enough) | (narrow == 0)
        widen = explored & noisy & (of_control * narrow * self._cost_ratio > of_difference * wide)
        left = noisy | ~explored
        for_rare = self._serves_rare(active, raw, parts, wide, narrow)
        widen |= (~left & for_rare[0]) | (narrow == 0)
        left |= for_rare[0] | for_rare[1]
        if len(rows := active[~left]):
            mean = make_valid(raw[~left], self._centre[rows])
            self._found[:, rows] = (
                mean,
                np.sqrt(variance[~left] + (mean - raw[~left]) ** 2),
            )  # the repair is an error
            left[~left] = (self._found[1, rows].max(axis=1) > self._tol) & (not rival)
        return left, widen

    def gap(self) -> Estimates:
        """After `run`: the quantities of `possibility` less those of the rival."""
        mean, variance = self._estimate(np.arange(len(self._centre)), 1, 1, -1)
        return Estimates(mean, np.sqrt(variance), self._narrow)

    def _estimate(
        self, rows: Ints, control: int, difference: int, rival: int = 0, beliefs: bool = True
    ) -> tuple[Floats, Floats]:
        """The mean and the variance of a signed sum of the three averages."""
        wide, narrow = np.maximum(self._wide[rows], 1), np.maximum(self._narrow[rows], 1)
        factors = np.array([control / wide, difference / narrow, rival / wide])[: len(self._tallies)]
        mean, variance = mean_and_variance(self._tallies, rows, factors, self._n_classes, beliefs)
        if control and difference and self._bias.any():  # the bound is on the part of a mass that is in doubt
            variance += np.minimum(self._bias[rows, None], 1.0 if rival else np.abs(mean)) ** 2
        return mean, variance

    def _serves_rare(
        self, active: Ints, mean: Floats, variances: tuple[Floats, Floats], wide: Ints, narrow: Ints
    ) -> tuple[Bools, Bools]:
        """Whether more wide draws, and more narrow ones, are worth making for a rare class."""
        plausibility = slice(self._n_classes, 2 * self._n_classes)
        wanted = (_RELATIVE_TOL * self._tol * mean[:, plausibility]) ** 2
        control, difference = (part[:, plausibility] for part in variances)
        short = self._rare & (self._strata.crowding[active] > 0) & (control + difference > wanted)
        most = self._enough * (1 if self._control else _RARE_EFFORT)  # a control spares that share of draws
        return (
            (short & (control > difference)).any(axis=1) & (wide < _RARE_EFFORT**2 * self._enough),
            (short & (control <= difference)).any(axis=1) & (narrow < most),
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
            self._informative[some] += add_draws(self._tallies[_DIFFERENCE], some, found, placed.weights)
            if self._control:
                add_draws(
                    self._tallies[_DIFFERENCE], some, self._control(some, placed.log_u), -placed.weights
                )
            else:
                shortfall[some] += placed.shortfall
        if self._control:
            for some, placed in self._batches(active, self._wide, wide):
                add_draws(self._tallies[_CONTROL], some, self._control(some, placed.log_u), placed.weights)
                shortfall[some] += placed.shortfall
                if self._rival:
                    add_draws(self._tallies[_RIVAL], some, self._rival(some, placed.log_u), placed.weights)
        if self._rival:
            self._make_up_weights(self._tallies[_RIVAL], active, shortfall)
        self._make_up_weights(
            self._tallies[_CONTROL] if self._control else self._tallies[_DIFFERENCE], active, shortfall
        )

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
