"""The least and the greatest probability of a class over the coefficients that are possible enough.

ln θ_k is concave, so its maximum is a convex problem: the fit with one more observation of class k at the
row, whose weight is raised until the excess meets the level. Its minimum can have several local optima. From
each rival class, the search goes as far as the level allows in one direction, turns to where θ_k falls
fastest there, and repeats.
"""

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints, unit_rows
from evsolve._util.roots import find_crossings
from evsolve.errors import SolverError
from evsolve.model.families.links import LOGIT
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import Likelihood
from evsolve.model.problems import SOLVED
from evsolve.solvers.newton.refit import Refits, refit

_ACCURACY = 1e-8  # of a probability
_HEAVIEST = 1e7  # an added observation: the bound is then within 1e-6 at any level
_VANISHED = -25.0  # log-odds that count as a probability of zero
_STIFFNESS = 1e3  # of the penalty that holds a direction's value, against the loss's own curvature
_FIRST_STEP = 4.0  # in logits, at most
_CLOSED_GAP = 2e-6  # twice its floor, at most
_ROUGH = 0.1  # relative to the radius: how near the level a search must come before its first turn
_ON_THE_LEVEL = 1e-3  # likewise before it ends; Newton's step then completes the estimate
_FAR_OUT = 1e9
_PLAIN_TURNS = 4
_SAME_DIRECTION = 0.05  # relative, in standard errors
_NEARLY_NORMAL = 0.5  # a standard error of the logits, under which that approximation can start the search
_MAX_ROUNDS = 400


class Extremes:
    """For some rows of a fit. In normal mode each row gets a likelihood of its own logits alone."""

    def __init__(self, fit: Fit, features: Floats, radius: float, mode: str) -> None:
        self.family, self.radius, self.level = fit.family, radius, radius**2 / 2
        maps, count = fit.logit_maps(features), len(features)
        self.logits = maps @ fit.coef
        self.covariance = maps @ fit.covariance @ maps.transpose(0, 2, 1) if fit.regular else None
        if mode == "exact":
            self.likelihood, self.maps = fit.likelihood.plain(), maps
            self.least_loss = fit.loss + fit.likelihood.anchor_loss
            self.rows = fit.queries(features)[:: fit.family.n_queries]
            self.coef, self.root = np.tile(fit.coef, (count, 1)), np.empty((count, 0, len(fit.coef)))
        else:
            self.likelihood, self.least_loss = Likelihood.of_nothing(fit.family), 0.0
            queries = fit.family.queries(np.ones((1, 1)))
            own = np.kron(np.eye(self.likelihood.blocks), queries)
            self.maps, self.rows = np.tile(own, (count, 1, 1)), np.tile(queries[0], (count, 1))
            self.coef = self.logits @ np.linalg.inv(own).T
            factor = np.linalg.cholesky(np.asarray(self.covariance))
            self.root = np.asarray(np.linalg.solve(factor, self.maps), float)
        self.shift = (self.root @ self.coef[:, :, None])[:, :, 0]

    def of(self, classes: Ints) -> Floats:
        """(2, rows, classes): the lower and the upper ends."""
        rows, k = np.arange(len(self.logits)).repeat(len(classes)), np.tile(classes, len(self.logits))
        return np.stack([self._least_of(rows, k), self._greatest_of(rows, k)]).reshape(2, -1, len(classes))

    def logits_of(self, rows: Ints, found: Refits) -> Floats:
        return (self.maps[rows] @ found.coef[:, :, None])[:, :, 0]

    def variance(self, rows: Ints, direction: Floats) -> Floats:
        """Of the logits along a direction; without a normal approximation, a value that is too small."""
        if self.covariance is not None:
            return np.einsum("pi,pij,pj->p", direction, self.covariance[rows], direction)
        likelihood, functionals = self.likelihood, (direction[:, None] @ self.maps[rows])[:, 0]
        unit = unit_rows(functionals)
        penalties = np.square(unit @ likelihood.root.T).sum(axis=1) + unit**2 @ likelihood.l1_weights**2
        return (functionals**2).sum(axis=1) / (likelihood.total_weight / 4 + penalties)

    def _greatest_of(self, rows: Ints, k: Ints) -> Floats:
        """Each weight λ bounds ln θ_k by its value at that fit, plus the unused excess over λ."""
        coef, bound = self.coef[rows], np.zeros(len(k))
        odds, gradient = self.family.log_odds(self.logits[rows], k)

        def reach(some: Ints, weight: Floats) -> tuple[Floats, Bools]:
            at, counts = rows[some], weight[:, None] * np.eye(self.family.n_classes)[k[some]]
            root, shift = (self.root[at], self.shift[at]) if self.root.size else (None, None)
            found = refit(self.likelihood, coef[some], added=(self.rows[at], counts), root=root, shift=shift)
            coef[some] = found.coef
            log = LOGIT.log_cdf(self.family.log_odds(self.logits_of(at, found), k[some])[0])
            excess = np.maximum(found.loss + weight * log - self.least_loss, 0.0)
            if ((found.status != SOLVED) & ((excess > self.level) | (log < -_ACCURACY))).any():
                found.checked("the probability intervals")
            bound[some] = np.minimum(bound[some], log + (self.level - excess) / weight)
            return np.sqrt(excess / self.level), (excess <= self.level) & (bound[some] - log <= _ACCURACY)

        spread = LOGIT.cdf(-odds) * np.sqrt(self.variance(rows, unit_rows(gradient)))
        guess = self.radius / np.maximum(spread * np.linalg.norm(gradient, axis=1), 1e-4)
        guess = guess.clip(0.1, None) if self.covariance is not None else np.ones(len(k))
        find_crossings(reach, guess, np.full(len(k), _HEAVIEST))
        return np.exp(bound)

    def _least_of(self, rows: Ints, k: Ints) -> Floats:
        rivals = np.array([unit_rows(self.family.rivals(each)) for each in range(k.min(), k.max() + 1)])
        least = self.family.log_odds(self.logits[rows], k)[0]
        end = np.flatnonzero(least > _VANISHED).repeat(rivals.shape[1])  # the end that each search is for
        rival = np.arange(len(end)) % rivals.shape[1]
        search = _Search(self, end, rows[end], k[end], rivals[k[end] - k.min(), rival])
        for _ in range(_MAX_ROUNDS):
            if not len(search.end):
                return np.where(least > _VANISHED, LOGIT.cdf(least), 0.0)
            search.advance(least)
        raise SolverError(
            "The end of a probability interval was not found; try soft targets or an l2 penalty."
        )


class _Search:
    """Descents of θ_k that are under way. Every array has an entry for each."""

    def __init__(self, owner: Extremes, end: Ints, rows: Ints, k: Ints, direction: Floats) -> None:
        self._owner, self.end, self.rows, self.k, self.direction = owner, end, rows, k, direction
        self.coef, self.logits, self.estimate = owner.coef[rows], owner.logits[rows], np.full(len(k), np.inf)
        self.slack, self.streak, self.move = np.zeros(len(k)), np.zeros(len(k)), np.full(len(k), _ROUGH)
        self.distance = np.ones(len(k))
        if owner.covariance is None:
            return
        # A narrow gap is far from normal at any standard error.
        normal = np.einsum("pii->pi", owner.covariance[rows]).max(axis=1) < _NEARLY_NORMAL**2
        for _ in range(3 if normal.any() and not owner.family.n_gaps else 0):
            pull = (owner.covariance[rows] @ self.direction[:, :, None])[:, :, 0]
            reached = (
                self.logits + owner.radius * pull / np.sqrt(owner.variance(rows, self.direction))[:, None]
            )
            self.direction[normal] = -unit_rows(owner.family.log_odds(reached, k)[1])[normal]
        self.distance = np.minimum(owner.radius * np.sqrt(owner.variance(rows, self.direction)), _FIRST_STEP)
        self._keep(~self._repeated())

    def advance(self, least: Floats) -> None:
        """Go as far as the level allows, then turn. `least` gathers the log-odds of those that finish."""
        owner, before = self._owner, self.logits.copy()
        excess, short = self._reach_the_level()
        odds, gradient = owner.family.log_odds(self.logits, self.k)
        estimate = odds + (gradient * self.direction).sum(axis=1) * short
        change = np.abs(LOGIT.cdf(estimate) - LOGIT.cdf(self.estimate))
        on_level = np.abs(np.sqrt(excess / owner.level) - 1) <= _ON_THE_LEVEL
        settled = (change <= _ACCURACY * LOGIT.cdf(estimate) ** 0.25) & (
            on_level | (self.move <= _ON_THE_LEVEL)
        )
        done = settled | (self._vanished(self.logits, self.k) & (excess <= owner.level))
        np.minimum.at(least, self.end[done], np.where(on_level, estimate, odds)[done])

        # Where the level and θ_k curve alike, plain turns would creep; momentum carries them on.
        self.streak = (self.streak + 1) * (estimate < self.estimate)
        momentum = np.maximum(self.streak - _PLAIN_TURNS, 0.0) / (self.streak + 1)
        if momentum.any():
            ahead = owner.family.log_odds(self.logits + momentum[:, None] * (self.logits - before), self.k)
            usable = np.abs(ahead[0] - odds) < 1.0
            gradient[usable] = ahead[1][usable]
        turned = np.where(gradient.any(axis=1, keepdims=True), -unit_rows(gradient), self.direction)
        self.move = np.minimum(np.abs(estimate - self.estimate) / 10, self.move / 2).clip(_ON_THE_LEVEL / 2)
        self.direction, self.estimate = turned, estimate
        self.distance = np.maximum(
            (turned * self.logits).sum(axis=1) + short + self.slack - self._origin(), 1e-9
        )
        self._keep(~(done | (least[self.end] <= _VANISHED) | self._repeated()))

    def _origin(self) -> Floats:
        """The direction's value at the fit; on separated data that may be far from mattering."""
        return np.maximum((self.direction * self._owner.logits[self.rows]).sum(axis=1), 2 * _VANISHED)

    def _vanished(self, logits: Floats, k: Ints) -> Bools:
        family, closed = self._owner.family, np.zeros(len(k), bool)
        if family.n_gaps:
            closed = logits[np.arange(len(k)), k - 1] - logits[np.arange(len(k)), k] < _CLOSED_GAP
        return closed | (family.log_odds(logits, k)[0] <= _VANISHED)

    def _reach_the_level(self) -> tuple[Floats, Floats]:
        """A penalty pulls the direction's value towards a target. Return the excess, and the way left."""
        owner, origin, excess = self._owner, self._origin(), np.zeros(len(self.k))
        scale = np.sqrt(
            (1.0 if owner.covariance is None else _STIFFNESS) / owner.variance(self.rows, self.direction)
        )
        held = (scale[:, None] * self.direction)[:, None] @ owner.maps[self.rows]

        def reach(some: Ints, distance: Floats) -> tuple[Floats, Bools]:
            rows, target = self.rows[some], origin[some] + distance
            root = np.concatenate([owner.root[rows], held[some]], axis=1)
            shift = np.column_stack([owner.shift[rows], scale[some] * target])
            found = refit(owner.likelihood, self.coef[some], root=root, shift=shift)
            self.coef[some], self.logits[some] = found.coef, owner.logits_of(rows, found)
            self.slack[some] = target - (self.direction[some] * self.logits[some]).sum(axis=1)
            excess[some] = np.maximum(
                found.loss - (scale * self.slack)[some] ** 2 / 2 - owner.least_loss, 0.0
            )
            # Rounding can stall a fit that loses nothing, or one so far out that only its side matters.
            telling = (excess[some] > _ACCURACY) & (excess[some] < _FAR_OUT)
            if (telling & (found.status != SOLVED)).any():
                found.checked("the probability intervals")
            value = np.sqrt(excess[some] / owner.level)
            vanished = (value <= 1) & self._vanished(self.logits[some], self.k[some])
            certain = (value > 1) & (origin[some] == 2 * _VANISHED) & (distance < 1.0)
            return value, vanished | certain | (np.abs(value - 1) <= self.move[some])

        distance = find_crossings(reach, self.distance, np.full(len(origin), np.inf))
        slope, rise = scale**2 * self.slack, 2 * (np.sqrt(owner.level * excess) - excess)
        near = (slope * distance > np.abs(rise)) & (np.abs(np.sqrt(excess / owner.level) - 1) <= _ROUGH)
        return excess, np.divide(rise, slope, out=np.zeros_like(rise), where=near)

    def _repeated(self) -> Bools:
        """Those that have come to the direction of an earlier search for the same end."""
        owner, repeated = self._owner, np.zeros(len(self.end), bool)
        near = (_SAME_DIRECTION if owner.covariance is not None else _SAME_DIRECTION / 50) ** 2
        for lag in range(1, owner.family.n_classes):
            if len(at := np.flatnonzero(self.end[lag:] == self.end[:-lag])):
                apart = owner.variance(self.rows[at], self.direction[at + lag] - self.direction[at])
                repeated[at + lag] |= apart < near * owner.variance(self.rows[at], self.direction[at])
        return repeated

    def _keep(self, kept: Bools) -> None:
        vars(self).update({name: each[kept] for name, each in vars(self).items() if name != "_owner"})
