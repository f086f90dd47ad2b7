"""The range of an effect over the coefficients that are possible enough, and the excess of no effect.

An effect is not convex, so what matters here is where the search starts. Where the likelihood is nearly
normal, its ellipsoid shows each local extreme at no cost. Elsewhere the starts are random, and on a
*rugged* effect there are hundreds.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from evsolve._util.arrays import Floats, Ints, unit_rows
from evsolve.inference.effects.means import ODDS_RATIO, Effect
from evsolve.inference.effects.ruggedness import is_rugged
from evsolve.inference.effects.starts import Starts
from evsolve.inference.profiles.level import radius_of
from evsolve.inference.profiles.paths import GREATEST, LEAST, ZERO
from evsolve.inference.profiles.proximal import Search
from evsolve.inference.profiles.region import Region
from evsolve.inference.profiles.stationary import Stationary, stationary_points
from evsolve.model.fitted import Fit

_NEARLY_NORMAL = 2.0  # in logits: the most that the rows' intervals may reach to one side, on average
_SAMPLED_ROWS = 1000  # from which that average is taken
_NORMAL_STARTS = 4  # for each end
_NORMAL_TURNS = 3
_SAME_POINT = 0.3  # in radii of the ellipsoid

_MOST_STARTS = 16  # for each goal, in each generation
_MANY_FREE = 5  # directions of separated data. With so many, or over two classes, the starts are doubled.
_FEWEST_STARTS = 3
_WORK = 2e7  # about the multiplications that one round of a goal's starts may take
_GENERATIONS = 16
_IDLE_GENERATIONS = 4
_SAME_RESULT = 1e-6
_CONSENSUS = 0.75  # the share of the first starts that must reach the best result, for no more to be tried
_CONFIRMATION = 0.25  # the same, of later ones that owe nothing to that result

# On a rugged effect.
_RUGGED_WORK = 8 * _WORK  # of one round of all a goal's generations
_RUGGED_GENERATIONS = (4, 40)  # the fewest and the most that this work may allow
_RUGGED_IDLE_GENERATIONS = (3, 16)  # the fewest and the most
_SHARED_IDLE_GENERATIONS = 64  # of all the values of a curve
_CLEAR_GAIN = 1e-4  # a smaller one only refines an extreme that is known


@dataclass
class Curve:
    """The rugged effects of one fit at several values. The ends of one are good starts for the next."""

    n_values: int
    known_ends: list[Floats] = field(default_factory=list)  # as coefficients

    @property
    def idle_generations(self) -> int:
        """How many may improve nothing before one search stops."""
        return int(np.clip(_SHARED_IDLE_GENERATIONS // self.n_values, *_RUGGED_IDLE_GENERATIONS))


class Extremes:
    """The searches for one effect of one fit."""

    def __init__(self, fit: Fit, mode: str, effect: Effect, level: float, curve: Curve) -> None:
        self.fit = fit
        self.effect = effect
        self._curve = curve
        self.region = Region.of_coefficients(fit, level, mode)
        self._starts = Starts(fit)
        self._nearly_normal = self._is_nearly_normal()
        self.is_rugged = not self._nearly_normal and is_rugged(fit, effect.queries)
        self._n_free = 0 if fit.separation is None else fit.separation.free.shape[1]
        self._search = self._new_search(effect, effect.value_at(fit.coef))

    @property
    def at_fit(self) -> float:
        """The effect at the fitted coefficients."""
        return self._search.at_fit

    @property
    def is_settled(self) -> bool:
        """Whether the ends found can be trusted. On a rugged effect even starts that agree prove nothing."""
        fills_scale = self._search.is_at_floor(LEAST) and self._search.is_at_floor(GREATEST)
        return fills_scale or not self.is_rugged

    def ends(self, thorough: bool = True) -> Floats:
        """Return the least and the greatest value of the effect, on the scale of the search."""
        search = self._search
        if self._nearly_normal:
            goals, starts = self._normal_starts()
            found = self._by_newton(self.effect, np.where(goals == LEAST, 1.0, -1.0), starts)
            if found is None:
                search.follow(goals, starts)
            else:
                search.admit(found.coef, found.value, found.excess)
        else:
            self._explore(thorough)
        return np.array([search.best[LEAST], -search.best[GREATEST]])

    def excess_of_zero(self) -> float:
        """Return the least excess at which the two probabilities are equal. Call `ends` first."""
        # All contrasts are zero together, and the logarithm of the odds ratio is the most nearly linear.
        log_odds_ratio = replace(self.effect, scale=ODDS_RATIO)
        fit = self.fit
        value, gradient, _ = log_odds_ratio.derivatives(fit.coef[None], with_hessian=False)
        if self._nearly_normal and fit.family.n_classes == 2 and gradient.any():
            response = gradient @ fit.covariance
            start = fit.coef - value * response / np.vdot(response, gradient)
            found = self._by_newton(log_odds_ratio, np.sign(value), start, at_zero=True)
            if found is not None:
                return max(found.excess.item(), 0.0)

        # Without slopes there is no effect, and that zero can be nearer than the one beyond the end.
        end_towards_zero = self._search.best_coef[LEAST if self.at_fit > 0 else GREATEST]
        starts = np.array([end_towards_zero, fit.coef, fit.family.start(fit.likelihood)])
        if not self._nearly_normal:
            starts = np.vstack([starts, self._starts.near(end_towards_zero, _FEWEST_STARTS)])
        search = self._new_search(log_odds_ratio, value.item())
        search.follow(np.full(len(starts), ZERO), starts)
        if self.is_rugged and not self._search.is_at_floor(ZERO):
            self._explore_widely(search, ZERO)
        return float(min(search.best[ZERO], self._search.best[ZERO]))

    def _new_search(self, effect: Effect, at_fit: float) -> Search:
        # With more classes or free directions, paths that seem to have met can part again.
        may_join = self._n_free == 1 and self.fit.family.n_classes == 2
        return Search(self.region, effect, at_fit, may_join, is_hasty=self.is_rugged)

    def _by_newton(
        self, effect: Effect, signs: Floats, starts: Floats, at_zero: bool = False
    ) -> Stationary | None:
        """Return the optima near the starts, or None where Newton's method breaks down."""
        with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
            return stationary_points(self.region, effect, signs, starts, at_zero)
        return None

    def _is_nearly_normal(self) -> bool:
        if not self.fit.regular:
            return False
        variances = []
        for mean in self.effect.means:
            queries = mean.queries[:: len(mean.queries) // _SAMPLED_ROWS + 1]
            blocks = self.fit.likelihood.blocks
            covariance = self.fit.covariance.reshape(blocks, queries.shape[1], blocks, -1)
            for block in range(blocks):
                variances.append(np.vdot(queries @ covariance[block, :, block], queries) / len(queries))
        return bool(radius_of(self.region.level) * np.sqrt(max(variances)) <= _NEARLY_NORMAL)

    def _normal_starts(self) -> tuple[Ints, Floats]:
        """Return goals and starts: the distinct points to which some turns lead on the normal ellipsoid."""
        fit = self.fit
        axes = radius_of(self.region.level) * np.linalg.cholesky(fit.covariance)
        goals = np.array([LEAST, GREATEST]).repeat(_NORMAL_STARTS)
        downhill = np.where(goals == LEAST, -1.0, 1.0)[:, None]

        # The first path for each end sets out from the fit, and the others in opposite pairs where they can.
        on_sphere = self._starts.directions(len(goals))
        on_sphere[2::2] = -on_sphere[1:-1:2]
        on_sphere[::_NORMAL_STARTS] = 0.0
        for _ in range(_NORMAL_TURNS):
            points = self._starts.in_domain(fit.coef + on_sphere @ axes.T)
            gradient = self.effect.derivatives(points, with_hessian=False).gradient
            on_sphere = unit_rows(downhill * gradient @ axes)

        is_near = np.linalg.norm(on_sphere[:, None] - on_sphere, axis=2) < _SAME_POINT
        repeats_earlier = np.tril(is_near & (goals[:, None] == goals), -1).any(axis=1)
        distinct = ~repeats_earlier
        return goals[distinct], self._starts.in_domain(fit.coef + on_sphere[distinct] @ axes.T)

    def _explore(self, thorough: bool) -> None:
        """Search from starts around the fit, and go on with each goal on which they disagree."""
        goals = np.array([LEAST, GREATEST])
        count = self._affordable_starts() if thorough else _FEWEST_STARTS
        starts = np.vstack([self._starts.around_fit(count) for _ in goals])
        # From coefficients without slopes a path enters the region where the effect is smoothest.
        starts[::count] = self.fit.family.start(self.fit.likelihood)
        starts[1::count] = self.fit.coef
        results = self._search.follow(goals.repeat(count), starts).reshape(len(goals), count)
        if self.is_rugged and self._curve.known_ends:
            self._follow_known_ends(goals, count)
        if not thorough:
            return
        for goal, results_of_goal in zip(goals.tolist(), results, strict=True):
            if self.is_rugged:
                self._explore_widely(self._search, goal)
                self._curve.known_ends.append(self._search.best_coef[goal].copy())
            elif self._share_at_best(goal, results_of_goal) < _CONSENSUS:
                self._explore_further(goal, count)

    def _explore_further(self, goal: int, count: int) -> None:
        """Search afresh and around the best point, until fresh starts confirm it or nothing improves it."""
        search = self._search
        idle_generations = 0
        for _ in range(_GENERATIONS):
            before = search.best[goal]
            nearby = self._starts.near(search.best_coef[goal], count)
            starts = np.vstack([self._starts.around_fit(count), nearby])
            results = search.follow(np.full(len(starts), goal), starts)
            if search.best[goal] < before - _SAME_RESULT:
                idle_generations = 0
                continue
            idle_generations += 1
            confirming = self._share_at_best(goal, results[:count])
            if confirming >= _CONFIRMATION or idle_generations == _IDLE_GENERATIONS:
                return

    def _follow_known_ends(self, goals: Ints, count: int) -> None:
        """Search from those ends of the curve's other effects at which this one is least and greatest."""
        points = np.array(self._curve.known_ends)
        values = self.effect.derivatives(points, with_hessian=False).value
        rising = points[np.argsort(values)]
        starts = np.vstack([rising[:count], rising[-count:]])
        self._search.follow(goals.repeat(len(starts) // 2), starts)

    def _explore_widely(self, search: Search, goal: int) -> None:
        """Search far out and around the best point, until many generations in a row improve nothing.

        Agreement is no reason to stop here: nine paths in ten can end at the second best extreme.
        """
        count = self._affordable_starts()
        half = (count + 1) // 2
        n_generations = int(np.clip(_RUGGED_WORK / (count * self._step_work()), *_RUGGED_GENERATIONS))
        queries = self.effect.queries
        idle_generations = 0
        for _ in range(n_generations):
            if search.is_at_floor(goal) or idle_generations == self._curve.idle_generations:
                break
            before = search.best[goal]
            far_out = self._starts.far_out(half)
            nearby = self._starts.near(search.best_coef[goal], half)
            undecided = self._starts.with_rows_undecided(search.best_coef[goal], queries, count)
            starts = np.vstack([far_out, nearby, undecided])
            search.follow(np.full(len(starts), goal), starts)
            idle_generations += 1
            if search.best[goal] < before - _CLEAR_GAIN:
                idle_generations = 0

    def _share_at_best(self, goal: int, results: Floats) -> float:
        """Return the share of a goal's paths that reached its best result, or 1 at the scale's end."""
        if self._search.is_at_floor(goal):
            return 1.0
        return float(np.mean(results <= self._search.best[goal] + _SAME_RESULT))

    def _step_work(self) -> float:
        """Return about how many multiplications one step of one path takes."""
        size = self.fit.likelihood.size
        n_rows = self.fit.likelihood.n_rows + len(self.effect.mean.queries)
        return (n_rows + size) * (size + 10) ** 2

    def _affordable_starts(self) -> int:
        """Return fewer starts for larger models, so that the time grows no faster than the rows."""
        has_many_extremes = self.is_rugged or self._n_free >= _MANY_FREE or self.fit.family.n_classes > 2
        most = 2 * _MOST_STARTS if has_many_extremes else _MOST_STARTS
        return int(np.clip(_WORK / self._step_work(), _FEWEST_STARTS, most))
