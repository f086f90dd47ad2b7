"""The routes under a random prior: weighted means, over its mode, of the results under a fuzzy prior."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from evsolve._util.arrays import Floats, Ints, row_blocks
from evsolve.belief.subsets import singletons, subset_sums
from evsolve.inference.predictive.draws import REPLICATES, SobolStreams, simplex_points
from evsolve.inference.predictive.estimates import Estimates, make_valid, set_count
from evsolve.inference.predictive.modes import Modes, ModeSampler, effective_size, uneven
from evsolve.inference.predictive.routes.base import Route
from evsolve.inference.predictive.row_solver import RowSolver
from evsolve.inference.predictive.tally import add_draws, new_tallies, replicates

_FIRST_MODES = 256
_FIRST_PROBABILITY_MODES = 1024
_MOST_MODES = 2**18
_LEAST_EFFECTIVE = 100  # modes, below which the replicates' scatter is no guide
_PLUG_IN_SHARE = 0.3  # of tol, for the probabilities: beliefs are held below them
_DRAWS = 32  # points of the simplex for each mode
_DRAW_STREAM = 3  # of a seed, for those points

# For some rows and modes, (rows, REPLICATES, quantities): sums of weights times quantities.
Sums = Callable[[Ints, Modes], Floats]
# For some rows and their raw means, the nearest valid ones.
Repair = Callable[[Ints, Floats], Floats]


class RandomPrior(Route):
    """Each mode gives a fit under a fuzzy prior, at which a few draws are solved."""

    @cached_property
    def _sampler(self) -> ModeSampler:
        solver = self.solver
        return ModeSampler(self.fit, solver.plug_in.prior, solver.solver.mode == "exact", solver.seed)

    def mean_probabilities(self, features: Floats) -> Estimates:
        """Return the mean plug-in probabilities: for a probability prior, the Bayesian prediction."""
        tol = self.solver.tol * _PLUG_IN_SHARE
        width = self.solver.n_classes * self.fit.likelihood.size * REPLICATES
        parts = []
        for block in row_blocks(len(features), width, fewest=16):
            maps = self.fit.logit_maps(features[block])
            sums = partial(self._probability_sums, maps)
            parts.append(self._average(sums, len(maps), _FIRST_PROBABILITY_MODES, tol))
        return Estimates.joined(parts)

    def estimate(self, features: Floats, centre: Floats, solved: Counter[str]) -> Estimates:
        queries = self.fit.queries(features)
        queries = queries.reshape(len(features), -1, queries.shape[1])
        streams = SobolStreams(self.fit.family.n_outcomes - 1, [self.solver.seed, _DRAW_STREAM])
        sums = partial(self._mass_sums, queries, streams, solved)

        def repair(rows: Ints, raw: Floats) -> Floats:
            return make_valid(raw, centre[rows])

        mean, stderr, n_modes = self._average(sums, len(features), _FIRST_MODES, self.solver.tol, repair)
        return Estimates(mean, stderr, n_modes * _DRAWS)

    def _probability_sums(self, maps: Floats, rows: Ints, modes: Modes) -> Floats:
        """The `Sums` of the class probabilities, at rows whose logits are `maps` @ coef."""
        n_classes = self.solver.n_classes
        sums = np.zeros((len(rows), REPLICATES, n_classes))
        for some in row_blocks(len(modes.weights), len(rows) * n_classes, REPLICATES, REPLICATES):
            logits = (maps[rows] @ modes.coef[some].T).transpose(0, 2, 1)
            probabilities = self.fit.family.probabilities_of(logits)
            probabilities = probabilities.reshape(len(rows), -1, REPLICATES, n_classes)
            # The normal approximation can cross thresholds, and the probabilities then sum to over 1.
            probabilities /= probabilities.sum(axis=3, keepdims=True)
            weights = modes.weights[some].reshape(-1, REPLICATES, 1)
            sums += (probabilities * weights).sum(axis=1)
        return sums

    def _mass_sums(
        self, queries: Floats, streams: SobolStreams, solved: Counter[str], rows: Ints, modes: Modes
    ) -> Floats:
        """The `Sums` of the masses, at rows with the queries (rows, queries, rank)."""
        family = self.fit.family
        queries = queries[rows].reshape(-1, queries.shape[2])
        tallies = new_tallies(len(rows), family.n_classes)
        for first in range(0, len(modes.weights), REPLICATES):
            one_of_each_replicate = modes.between(first, first + REPLICATES)
            points = simplex_points(streams.next(REPLICATES * _DRAWS).T).T
            posed = np.tile(family.posed(np.log(points)[None])[:1], (len(queries), 1, 1))
            if self.solver.solver.mode == "normal":
                found = self._approximate(queries, posed, one_of_each_replicate, solved)
            else:
                found = self._solve(queries, posed, one_of_each_replicate, solved)
            possibility = np.ascontiguousarray(family.of_classes(found))
            weights = np.tile(one_of_each_replicate.weights, (len(rows), _DRAWS))
            add_draws(tallies, np.arange(len(rows)), possibility, weights)
        return replicates(tallies, np.full(len(rows), REPLICATES * _DRAWS), family.n_classes)

    def _solve(self, queries: Floats, posed: Floats, modes: Modes, solved: Counter[str]) -> Floats:
        """Return the outcomes' possibilities, with draw i under mode i % REPLICATES."""
        found = np.empty_like(posed)
        for at in range(REPLICATES):
            chain = self.solver.solver.chain(self._sampler.fit_under(modes, at))
            own_draws = np.ascontiguousarray(posed[:, at::REPLICATES])
            solutions = chain.solve(queries, own_draws, self.solver.averaged_accuracy)
            found[:, at::REPLICATES] = solutions.possibility
            solved.update(solutions.answered_by)
        return found

    def _approximate(self, queries: Floats, posed: Floats, modes: Modes, solved: Counter[str]) -> Floats:
        """Do the same in normal mode, where a mode only moves the logits, so that one solver serves all."""
        likelihood = self._sampler.likelihood
        moves = [queries @ likelihood.by_class(coef - self.fit.coef).T for coef in modes.coef]
        moved = posed - np.tile(np.stack(moves, axis=1), (1, _DRAWS, 1))
        solutions = self._under_fuzzy_prior.chain().solve(queries, moved, self.solver.averaged_accuracy)
        solved.update(solutions.answered_by)
        return solutions.possibility

    @cached_property
    def _under_fuzzy_prior(self) -> RowSolver:
        fit = replace(self.fit, likelihood=self._sampler.likelihood)
        return replace(self.solver, plug_in=replace(self.solver.plug_in, fit=fit))

    def _average(
        self, sums_of: Sums, n_rows: int, first_count: int, tol: float, repair: Repair | None = None
    ) -> Estimates:
        """Double the modes until each row's standard errors are within `tol`."""
        active = np.arange(n_rows)
        start = 0
        stop = first_count
        sums: Floats = np.zeros((n_rows, 1, 1))
        weights = np.empty(0)
        finished_rows: list[Ints] = []
        finished: list[Estimates] = []
        while len(active):
            modes = self._sampler.between(start, stop)
            sums = sums + sums_of(active, modes)
            weights = np.append(weights, modes.weights)

            raw, variance = _ratio_of_sums(sums, weights)
            mean = raw if repair is None else repair(active, raw)
            stderr = np.sqrt(variance + (mean - raw) ** 2)
            enough_modes = effective_size(weights) >= _LEAST_EFFECTIVE
            done = (stderr.max(axis=1) <= tol) & enough_modes
            if stop >= _MOST_MODES and not done.all():
                raise uneven()

            finished_rows.append(active[done])
            finished.append(Estimates(mean[done], stderr[done], np.full(done.sum(), stop)))
            active = active[~done]
            sums = sums[~done]
            start = stop
            stop *= 2
        return Estimates.joined(finished).take(np.argsort(np.concatenate(finished_rows)))


class ProbabilityPrior(RandomPrior):
    """Under a probability prior all the mass is on single classes: it is the Bayesian prediction."""

    def estimate(self, features: Floats, centre: Floats, solved: Counter[str]) -> Estimates:
        probabilities, stderr, n_modes = self.mean_probabilities(features)
        errors = _on_single_classes(stderr)
        n_sets = set_count(self.solver.n_classes)
        if n_sets:
            # A set's belief is 1 less that of the other classes, so the smaller of their errors holds.
            of_beliefs = errors[:, -n_sets:]
            errors[:, -n_sets:] = np.minimum(of_beliefs, of_beliefs[:, ::-1])
        return Estimates(_on_single_classes(probabilities), errors, n_modes)


def _on_single_classes(masses: Floats) -> Floats:
    """Return the quantities of mass functions that have these masses (rows, K) on the single classes."""
    n_rows, n_classes = masses.shape
    ignorance = np.zeros((n_rows, 1))
    summary = [masses, masses, masses, ignorance]
    if not set_count(n_classes):
        return np.hstack(summary)
    of_sets = np.zeros((n_rows, set_count(n_classes)))
    of_sets[:, singletons(n_classes)] = masses
    return np.hstack([*summary, of_sets, subset_sums(of_sets)])


def _ratio_of_sums(sums: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the weighted means, and their variances from the scatter of the replicates."""
    of_replicates = weights.reshape(-1, REPLICATES).sum(axis=0)
    total = of_replicates.sum()
    mean = sums.sum(axis=1) / total
    residuals = sums - mean[:, None] * of_replicates[:, None]
    scatter = np.square(residuals).sum(axis=1) / total**2
    return mean, scatter * REPLICATES / (REPLICATES - 1)
