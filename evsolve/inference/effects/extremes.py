"""The range of an effect over the coefficients that are possible enough, and the excess of no effect.

An effect is not convex, so what matters here is where the search starts. Where the likelihood is nearly
normal, its ellipsoid shows each local extreme at no cost. Elsewhere the starts are random, with a fixed seed.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from evsolve._util.arrays import Floats, Ints, unit_rows
from evsolve.inference.effects.means import ODDS_RATIO, Effect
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
_FIRST_NOISE = (0.1, 3.0)  # relative to the length of the coefficients
_LATER_NOISE = (0.02, 1.0)
_LEAST_SHRINKAGE = 0.05
_TYPICAL_LENGTH = 30.0  # of coefficients: a separated fit is longer only because it was followed so far


class Extremes:
    """The searches for one effect of one fit."""

    def __init__(self, fit: Fit, mode: str, effect: Effect, level: float) -> None:
        self.fit = fit
        self.effect = effect
        self.region = Region.of_coefficients(fit, level, mode)
        self._random = np.random.default_rng(0)
        self._nearly_normal = self._is_nearly_normal()
        self._n_free = 0 if fit.separation is None else fit.separation.free.shape[1]
        # With more classes or free directions, paths that seem to have met can part again.
        self._may_join = self._n_free == 1 and fit.family.n_classes == 2
        self._search = Search(self.region, effect, effect.value_at(fit.coef), self._may_join)

    @property
    def at_fit(self) -> float:
        """The effect at the fitted coefficients."""
        return self._search.at_fit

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
            starts = np.vstack([starts, self._scattered(end_towards_zero, _FEWEST_STARTS, _LATER_NOISE)])
        search = Search(self.region, log_odds_ratio, value.item(), self._may_join)
        search.follow(np.full(len(starts), ZERO), starts)
        return float(min(search.best[ZERO], self._search.best[ZERO]))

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
        on_sphere = unit_rows(self._random.normal(size=(len(goals), len(axes))))
        on_sphere[2::2] = -on_sphere[1:-1:2]
        on_sphere[::_NORMAL_STARTS] = 0.0
        for _ in range(_NORMAL_TURNS):
            points = self._in_domain(fit.coef + on_sphere @ axes.T)
            gradient = self.effect.derivatives(points, with_hessian=False).gradient
            on_sphere = unit_rows(downhill * gradient @ axes)

        is_near = np.linalg.norm(on_sphere[:, None] - on_sphere, axis=2) < _SAME_POINT
        repeats_earlier = np.tril(is_near & (goals[:, None] == goals), -1).any(axis=1)
        distinct = ~repeats_earlier
        return goals[distinct], self._in_domain(fit.coef + on_sphere[distinct] @ axes.T)

    def _explore(self, thorough: bool) -> None:
        """Search from starts around the fit, and go on with each goal on which they disagree."""
        goals = np.array([LEAST, GREATEST])
        count = self._affordable_starts() if thorough else _FEWEST_STARTS
        starts = np.vstack([self._fresh_starts(count) for _ in goals])
        # From coefficients without slopes a path enters the region where the effect is smoothest.
        starts[::count] = self.fit.family.start(self.fit.likelihood)
        starts[1::count] = self.fit.coef
        results = self._search.follow(goals.repeat(count), starts).reshape(len(goals), count)
        if thorough:
            for goal in goals[self._share_at_best(goals, results) < _CONSENSUS]:
                self._explore_further(goal, count)

    def _explore_further(self, goal: int, count: int) -> None:
        """Search afresh and around the best point, until fresh starts confirm it or nothing improves it."""
        search = self._search
        idle_generations = 0
        for _ in range(_GENERATIONS):
            before = search.best[goal]
            nearby = self._scattered(search.best_coef[goal], count, _LATER_NOISE)
            starts = np.vstack([self._fresh_starts(count), nearby])
            results = search.follow(np.full(len(starts), goal), starts)
            if search.best[goal] < before - _SAME_RESULT:
                idle_generations = 0
                continue
            idle_generations += 1
            confirming = self._share_at_best(np.array([goal]), results[None, :count]).item()
            if confirming >= _CONFIRMATION or idle_generations == _IDLE_GENERATIONS:
                return

    def _fresh_starts(self, count: int) -> Floats:
        length = min(float(np.linalg.norm(self.fit.coef)), _TYPICAL_LENGTH)
        return self._scattered(length * unit_rows(self.fit.coef), count, _FIRST_NOISE)

    def _share_at_best(self, goals: Ints, results: Floats) -> Floats:
        """Return the share of each goal's paths that reached its best result, or 1 at the scale's end."""
        best = self._search.best[goals]
        shares = (results <= best[:, None] + _SAME_RESULT).mean(axis=1)
        return np.where(best <= -self.effect.bound, 1.0, shares)

    def _affordable_starts(self) -> int:
        """Return fewer starts for larger models, so that the time grows no faster than the rows."""
        size = self.fit.likelihood.size
        n_rows = self.fit.likelihood.n_rows + len(self.effect.mean.queries)
        work = (n_rows + size) * (size + 10) ** 2
        has_many_extremes = self._n_free >= _MANY_FREE or self.fit.family.n_classes > 2
        most = 2 * _MOST_STARTS if has_many_extremes else _MOST_STARTS
        return int(np.clip(_WORK / work, _FEWEST_STARTS, most))

    def _scattered(self, centre: Floats, count: int, noise: tuple[float, float]) -> Floats:
        """Return points around `centre`, shrunk towards zero, where probabilities change gradually."""
        length = 1 + np.linalg.norm(centre)
        distances = length * np.geomspace(*noise, count)
        moved = centre + distances[:, None] * unit_rows(self._random.normal(size=(count, len(centre))))
        least = min(_LEAST_SHRINKAGE, _TYPICAL_LENGTH / length)
        shrinkage = least ** self._random.uniform(size=(count, 1))
        return self._in_domain(shrinkage * moved)

    def _in_domain(self, points: Floats) -> Floats:
        layout = self.fit.likelihood.layout
        if not layout.has_bounds:
            return points
        inner = np.minimum(self.fit.coef, layout.origin())
        return np.array([layout.pulled_inside(point, inner) for point in points])
