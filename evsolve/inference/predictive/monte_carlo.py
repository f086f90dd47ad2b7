"""The averages (36) over the simplex, by stratified quasi-Monte Carlo until `tol` is met."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints, row_blocks
from evsolve._util.wording import message, option
from evsolve.errors import SolverError
from evsolve.inference.predictive.draws import REPLICATES, draws_for
from evsolve.inference.predictive.estimates import Estimates, make_valid, quantity_count
from evsolve.inference.predictive.strata import Placed, Possibility, Strata
from evsolve.inference.predictive.tally import add_draws, mean_and_variance, new_tallies

MIN_TOL = 1e-5
MAX_DRAWS = 2**30
USUAL_DRAWS = 256
_USUAL_INFORMATIVE = 96  # draws at which more than one class is possible
FEWEST_DRAWS = 32  # fewer than usual are enough only where their error is smaller in proportion
_BATCH_ENTRIES = 2**17
_TRUSTED = 0.4  # times tol: a bound on the control's error that spares all exact draws
_RELATIVE_TOL = 5.0  # times tol: the standard error of a rare class's plausibility, as a share of it
_RARE_EFFORT = 8  # times the usual draws: what that aim is worth. The control may have its square
_RARE = 0.25  # of an equal share of the observations

# The three averages that are tallied: of the control, of the exact values less the control, of the rival.
_CONTROL, _DIFFERENCE, _RIVAL = range(3)


class _Signs(NamedTuple):
    """How each of the three averages enters a sum."""

    control: int = 0
    difference: int = 0
    rival: int = 0


_ESTIMATE = _Signs(control=1, difference=1)
_GAP = _Signs(control=1, difference=1, rival=-1)
_CONTROL_PART = _Signs(control=1, rival=-1)  # without a rival, the control alone
_EXACT_PART = _Signs(difference=1)


class ControlVariate(NamedTuple):
    """A cheap function of the draw that follows the exact possibilities."""

    possibility: Possibility
    cost_ratio: float  # of an exact draw to one of its own; never timed, so that results repeat
    smooth: bool = True  # whether its error is spread out, so that a few draws show it
    error: Floats | float = np.inf  # (rows,): a bound on the error of its masses


class _Plan(NamedTuple):
    """The rows that are not done, and how many draws of each kind they are to have in all."""

    rows: Ints
    control_draws: Ints
    exact_draws: Ints


class _Errors(NamedTuple):
    """The estimates of a plan's rows, and where their variance comes from. Each is (rows, quantities)."""

    mean: Floats
    variance: Floats
    aimed: Floats  # the variance that `tol` bounds: that of the gap, if there is a rival
    of_control: Floats  # the part that more control draws would lower
    of_exact: Floats  # the part that more exact draws would lower


class MonteCarlo:
    """The averages of some rows, which advance together; each row decides alone when to stop.

    A row's estimate is the mean of the control over many *control draws*, plus the mean of `possibility`
    less the control over the first few of them, the *exact draws*.

    Parameters
    ----------
    possibility : gives the exact possibilities.
    control : None to average `possibility` alone.
    centre : (rows, K) class probabilities that are fully possible.
    totals : (K,) the observations of each class.
    tol, seed : the bound on the standard errors, and the seed of the draws.
    rival : is averaged over the control draws too. `tol` then bounds the error of the gap to it.
    """

    def __init__(
        self,
        possibility: Possibility,
        control: ControlVariate | None,
        centre: Floats,
        totals: Floats,
        tol: float,
        seed: Any,
        rival: Possibility | None = None,
    ) -> None:
        n_rows, n_classes = centre.shape
        self._possibility = possibility
        self._control = control
        self._rival = rival
        self._centre = centre
        self._n_classes = n_classes
        self._tol = tol
        self._rare = (totals < _RARE * totals.mean()) & (rival is None)
        self._draws = draws_for(n_classes, seed)
        self._strata = Strata.of(centre, control.possibility if control else possibility)
        # Fewer draws could all miss a region that holds a few times `tol`, and report no error.
        self._enough = max(USUAL_DRAWS, 1 << int(np.ceil(np.log2(2 / tol)).clip(0)))

        n_averages = 2 if rival is None else 3
        tallies = new_tallies(n_averages * n_rows, n_classes)
        self._tallies = tallies.reshape(n_averages, n_rows, -1, REPLICATES)
        self._control_draws = np.zeros(n_rows, dtype=np.int64)
        self._exact_draws = np.zeros(n_rows, dtype=np.int64)
        self._informative = np.zeros(n_rows, dtype=np.int64)
        self._mean = np.empty((n_rows, quantity_count(n_classes)))
        self._stderr = np.empty_like(self._mean)

        error = np.full(n_rows, control.error if control else np.inf)
        trusted = error <= _TRUSTED * tol
        self._bias = np.where(trusted, error, 0.0)
        first_draws = FEWEST_DRAWS if control and control.smooth else USUAL_DRAWS
        self._plan = _Plan(
            np.arange(n_rows), np.full(n_rows, self._enough), np.where(trusted, 0, first_draws)
        )

    def run(self) -> Estimates:
        """Draw until every row is done, and return the estimates."""
        self.settles_within(np.inf)
        draws = np.where(self._exact_draws, self._exact_draws, self._control_draws)
        return Estimates(self._mean, self._stderr, draws)

    def gap(self) -> Estimates:
        """After `run`, return the quantities of `possibility` less those of the rival."""
        mean, variance = self._sum(np.arange(len(self._centre)), _GAP)
        return Estimates(mean, np.sqrt(variance), self._exact_draws)

    def settles_within(self, exact_draws: float) -> bool:
        """Draw until every row is done or one needs more exact draws than these, and tell which."""
        while len(self._plan.rows) and self._plan.exact_draws.max() <= exact_draws:
            plan = self._plan
            self._draw(plan)
            errors = self._errors(plan.rows)
            unfinished, needs_control = self._needs(plan, errors)
            unfinished |= self._record(plan.rows, errors, ~unfinished)
            self._plan = _next_plan(plan, unfinished, needs_control)
        return not len(self._plan.rows)

    def _errors(self, rows: Ints) -> _Errors:
        mean, variance = self._sum(rows, _ESTIMATE)
        if not np.isfinite(mean).all():
            raise SolverError("A possibility came out as NaN; try soft targets or an l2 penalty.")
        aimed = variance
        if self._rival:
            _, aimed = self._sum(rows, _GAP)
        _, of_control = self._sum(rows, _CONTROL_PART, beliefs=False)
        _, of_exact = self._sum(rows, _EXACT_PART, beliefs=False)
        return _Errors(mean, variance, aimed, of_control, of_exact)

    def _needs(self, plan: _Plan, errors: _Errors) -> tuple[Bools, Bools]:
        """Tell which rows need more draws, and which would gain more from control draws than exact ones."""
        of_control = errors.of_control.max(axis=1)
        of_exact = errors.of_exact.max(axis=1)
        noisy = errors.aimed.max(axis=1) > self._tol**2
        explored = self._explored(plan, of_exact)
        unfinished = noisy | ~explored

        # Double the kind of draw that lowers the variance most for its cost.
        cost_ratio = self._control.cost_ratio if self._control else 0.0
        control_pays = of_control * plan.exact_draws * cost_ratio > of_exact * plan.control_draws
        needs_control = explored & noisy & control_pays
        needs_control |= plan.exact_draws == 0

        rare_needs_control, rare_needs_exact = self._rare_class_needs(plan, errors)
        needs_control |= ~unfinished & rare_needs_control
        unfinished |= rare_needs_control | rare_needs_exact
        return unfinished, needs_control

    def _explored(self, plan: _Plan, of_exact: Floats) -> Bools:
        """Tell which rows have had enough exact draws for their scatter to be believed."""
        informative = self._informative[plan.rows]
        share_of_usual = np.minimum(plan.exact_draws / USUAL_DRAWS, informative / _USUAL_INFORMATIVE)
        has_fewest = share_of_usual >= FEWEST_DRAWS / USUAL_DRAWS
        error_in_proportion = of_exact <= (self._tol * share_of_usual) ** 2
        has_plenty = (share_of_usual >= 1) | (plan.exact_draws >= self._enough)
        needs_none = plan.exact_draws == 0
        return (has_fewest & error_in_proportion) | has_plenty | needs_none

    def _rare_class_needs(self, plan: _Plan, errors: _Errors) -> tuple[Bools, Bools]:
        """Tell whether more control draws, and more exact ones, are worth making for a rare class."""
        plausibility = slice(self._n_classes, 2 * self._n_classes)
        wanted = (_RELATIVE_TOL * self._tol * errors.mean[:, plausibility]) ** 2
        of_control = errors.of_control[:, plausibility]
        of_exact = errors.of_exact[:, plausibility]
        has_small_corner = self._strata.crowding[plan.rows] > 0
        too_rough = self._rare & has_small_corner & (of_control + of_exact > wanted)

        most_control_draws = _RARE_EFFORT**2 * self._enough
        most_exact_draws = self._enough  # a control does the further work
        if self._control is None:
            most_exact_draws *= _RARE_EFFORT
        control_is_rougher = of_control > of_exact
        needs_control = (too_rough & control_is_rougher).any(axis=1)
        needs_exact = (too_rough & ~control_is_rougher).any(axis=1)
        return (
            needs_control & (plan.control_draws < most_control_draws),
            needs_exact & (plan.exact_draws < most_exact_draws),
        )

    def _record(self, rows: Ints, errors: _Errors, done: Bools) -> Bools:
        """Store valid masses for the rows that are done. Return those that the repair takes past `tol`."""
        reopened = np.zeros_like(done)
        if not done.any():
            return reopened
        raw = errors.mean[done]
        mean = make_valid(raw, self._centre[rows[done]])
        stderr = np.sqrt(errors.variance[done] + (mean - raw) ** 2)  # the repair counts as an error
        self._mean[rows[done]] = mean
        self._stderr[rows[done]] = stderr
        if self._rival is None:
            reopened[done] = stderr.max(axis=1) > self._tol
        return reopened

    def _sum(self, rows: Ints, signs: _Signs, beliefs: bool = True) -> tuple[Floats, Floats]:
        """Return the mean and the variance of a signed sum of the averages."""
        control_draws = np.maximum(self._control_draws[rows], 1)
        exact_draws = np.maximum(self._exact_draws[rows], 1)
        factors = [signs.control / control_draws, signs.difference / exact_draws]
        if self._rival:
            factors.append(signs.rival / control_draws)
        mean, variance = mean_and_variance(self._tallies, rows, np.array(factors), self._n_classes, beliefs)

        if signs.control and signs.difference and self._bias.any():
            # The bound is on the part of a mass that is in doubt, so no mass is off by more than itself.
            most = 1.0 if signs.rival else np.abs(mean)
            variance += np.minimum(self._bias[rows, None], most) ** 2
        return mean, variance

    def _draw(self, plan: _Plan) -> None:
        """Make the draws that the plan's rows lack, and add them to the tallies."""
        if plan.control_draws.max() > MAX_DRAWS:
            failure = f"A standard error of {self._tol:g} was not reached in {MAX_DRAWS:,} draws"
            raise SolverError(message("{}; raise {}.", failure, option("tol")))
        shortfall = self._draw_exact(plan)
        if self._control is None:
            self._make_up_weights(self._tallies[_DIFFERENCE], plan.rows, shortfall)
            return
        shortfall = self._draw_control(plan, self._control.possibility)
        self._make_up_weights(self._tallies[_CONTROL], plan.rows, shortfall)
        if self._rival:
            self._make_up_weights(self._tallies[_RIVAL], plan.rows, shortfall)

    def _draw_exact(self, plan: _Plan) -> Floats:
        """Tally the exact possibilities less the control, and return the draws' `Placed.shortfall`."""
        tallies = self._tallies[_DIFFERENCE]
        shortfall = np.zeros((*self._centre.shape, REPLICATES))
        for rows, placed in self._batches(plan.rows, self._exact_draws, plan.exact_draws):
            exact = self._possibility(rows, placed.log_u)
            self._informative[rows] += add_draws(tallies, rows, exact, placed.weights)
            shortfall[rows] += placed.shortfall
            if self._control:
                add_draws(tallies, rows, self._control.possibility(rows, placed.log_u), -placed.weights)
        return shortfall

    def _draw_control(self, plan: _Plan, control: Possibility) -> Floats:
        """Tally the control and the rival, and return the draws' `Placed.shortfall`."""
        shortfall = np.zeros((*self._centre.shape, REPLICATES))
        for rows, placed in self._batches(plan.rows, self._control_draws, plan.control_draws):
            add_draws(self._tallies[_CONTROL], rows, control(rows, placed.log_u), placed.weights)
            shortfall[rows] += placed.shortfall
            if self._rival:
                add_draws(self._tallies[_RIVAL], rows, self._rival(rows, placed.log_u), placed.weights)
        return shortfall

    def _make_up_weights(self, tallies: Floats, rows: Ints, shortfall: Floats) -> None:
        """Give each subsimplex its exact weight: what its draws lack, 0 on average, goes to one point."""
        for strata in row_blocks(self._n_classes, len(rows) * self._n_classes * REPLICATES):
            weights = shortfall[rows, strata].reshape(len(rows), -1)
            if weights.any():
                typical = self._strata.typical[rows, strata].repeat(REPLICATES, axis=1)
                add_draws(tallies, rows, typical, weights)

    def _batches(self, rows: Ints, made: Ints, wanted: Ints) -> Iterator[tuple[Ints, Placed]]:
        """Yield rows with the draws that they lack, in pieces of bounded size, and update `made`."""
        starts = made[rows]
        made[rows] = wanted
        spans = set(zip(starts.tolist(), wanted.tolist(), strict=True))
        for start, stop in sorted(spans):
            if start == stop:
                continue
            alike = rows[(starts == start) & (wanted == stop)]
            for points in self._draws.between(start, stop):
                length = max(_BATCH_ENTRIES // points.size, 1)
                for first in range(0, len(alike), length):
                    some = alike[first : first + length]
                    yield some, self._strata.place(some, points)


def _next_plan(plan: _Plan, unfinished: Bools, needs_control: Bools) -> _Plan:
    """Double one kind of draw for each unfinished row. Every exact draw is a control draw too."""
    exact_draws = np.where(needs_control, plan.exact_draws, 2 * plan.exact_draws)
    control_draws = np.where(needs_control, 2 * plan.control_draws, plan.control_draws)
    control_draws = np.maximum(control_draws, exact_draws)
    return _Plan(plan.rows[unfinished], control_draws[unfinished], exact_draws[unfinished])
