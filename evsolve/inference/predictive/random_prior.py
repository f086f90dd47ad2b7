"""Predictions under a random prior: weighted means, over its mode, of those under a fuzzy prior."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from evsolve._util.arrays import Floats, Ints, row_blocks
from evsolve._util.wording import option
from evsolve.belief.subsets import singletons, subset_sums
from evsolve.errors import InputError, LimitError
from evsolve.inference.plug_in import Limit
from evsolve.inference.predictive.draws import REPLICATES, SobolStreams, simplex_points
from evsolve.inference.predictive.estimates import Estimates, make_valid, quantity_count, set_count
from evsolve.inference.predictive.modes import Modes, ModeSampler, effective_size, uneven
from evsolve.inference.predictive.monte_carlo import MIN_TOL
from evsolve.inference.predictive.predictor import Predictor
from evsolve.inference.predictive.tally import add_draws, new_tallies, replicates
from evsolve.model.fitted import Fit

_FIRST_MODES, _FIRST_PROBABILITY_MODES, _MOST_MODES = 256, 1024, 2**18
_LEAST_EFFECTIVE = 100  # modes, below which the replicates' scatter is no guide
_PLUG_IN_SHARE = 0.3  # of tol, for the probabilities: beliefs are held below them
_DRAWS = 32  # points of the simplex for each mode

# For some rows and modes, (rows, REPLICATES, quantities): sums of weights times quantities.
Sums = Callable[[Ints, Modes], Floats]


class RandomPriorPredictor(Predictor):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.draws:
            raise InputError(
                f"A random prior is sampled until {option('tol')} is met; drop {option('draws')}."
            )
        if self.tol < MIN_TOL:
            raise LimitError(
                f"{option('tol', self.tol)} is below the limit of {MIN_TOL:g} for a random prior."
            )

    @property
    def on_runs(self) -> bool:
        return False

    @cached_property
    def _sampler(self) -> ModeSampler:
        return ModeSampler(self.fit, self.plug_in.prior, self.solver.mode == "exact", self.seed)

    def limit(self, features: Floats) -> Limit:
        """The mean of the plug-in probabilities: for a probability prior, the Bayesian prediction."""
        return Limit(self._mean_probabilities(features).mean, self.plug_in.limit(features).unique)

    def best(self, features: Floats, order: Ints) -> Ints:
        return self.point(features)[:, order].argmax(axis=1)

    def block_length(self) -> float:
        return min(
            256, 2**18 / quantity_count(self.n_classes)
        )  # each mode's solver is built once for a block

    def _mean_probabilities(self, features: Floats) -> Estimates:
        blocks = row_blocks(len(features), self.n_classes * self.fit.likelihood.size * 16, fewest=16)
        parts = [
            self._average(
                partial(self._probability_sums, self.fit.logit_maps(rows)),
                len(rows),
                _FIRST_PROBABILITY_MODES,
            )
            for rows in (features[block] for block in blocks)
        ]
        return Estimates.joined(parts)

    def _probability_sums(self, maps: Floats, rows: Ints, modes: Modes) -> Floats:
        sums = np.zeros((len(rows), REPLICATES, self.n_classes))
        for some in row_blocks(len(modes.weights), len(rows) * self.n_classes, REPLICATES, REPLICATES):
            logits = (maps[rows] @ modes.coef[some].T).transpose(0, 2, 1)
            found = self.fit.family.probabilities_of(logits).reshape(
                len(rows), -1, REPLICATES, self.n_classes
            )
            found /= found.sum(axis=3, keepdims=True)  # the normal approximation can cross thresholds
            sums += (found * modes.weights[some].reshape(-1, REPLICATES, 1)).sum(axis=1)
        return sums

    def _estimate(self, features: Floats, centre: Floats, solved: Counter[str]) -> Estimates:
        if self._sampler.is_probability:
            return self._on_single_classes(self._mean_probabilities(features))
        streams = SobolStreams(self.fit.family.n_outcomes - 1, [self.seed, 3])
        sums = partial(self._mass_sums, self.fit.queries(features), streams, solved)
        raw, stderr, modes = self._average(
            sums, len(features), _FIRST_MODES, lambda rows, raw: make_valid(raw, centre[rows])
        )
        return Estimates(raw, stderr, modes * _DRAWS)

    def _on_single_classes(self, found: Estimates) -> Estimates:
        """The error of a set's belief is bounded by those of its classes, or of the others."""
        (mean, stderr, modes), zero = found, np.zeros((len(found.mean), 1))
        whole = [[np.tile(part, 3), zero] for part in (mean, stderr)]
        if n_sets := set_count(self.n_classes):
            for parts, part in zip(whole, (mean, stderr), strict=True):
                mass = np.zeros((len(part), n_sets))
                mass[:, singletons(self.n_classes)] = part
                parts += [mass, subset_sums(mass)]
            whole[1][-1] = np.minimum(whole[1][-1], whole[1][-1][:, ::-1])
        return Estimates(np.hstack(whole[0]), np.hstack(whole[1]), modes)

    def _mass_sums(
        self, queries: Floats, streams: SobolStreams, solved: Counter[str], rows: Ints, modes: Modes
    ) -> Floats:
        family, tallies = self.fit.family, new_tallies(len(rows), self.n_classes)
        queries = queries.reshape(-1, family.n_queries, queries.shape[1])[rows].reshape(-1, queries.shape[1])
        for first in range(0, len(modes.weights), REPLICATES):  # one mode of each replicate at a time
            log_u = np.log(simplex_points(streams.next(REPLICATES * _DRAWS).T).T)
            posed = np.tile(family.posed(log_u[None])[:1], (len(queries), 1, 1))
            found = self._possibilities(
                queries, posed, Modes(*(part[first : first + REPLICATES] for part in modes)), solved
            )
            weights = np.tile(modes.weights[first : first + REPLICATES], (len(rows), _DRAWS))
            add_draws(tallies, np.arange(len(rows)), np.ascontiguousarray(family.of_classes(found)), weights)
        return replicates(tallies, np.full(len(rows), REPLICATES * _DRAWS), self.n_classes)

    def _possibilities(self, queries: Floats, posed: Floats, modes: Modes, solved: Counter[str]) -> Floats:
        """Draw i is under mode i % REPLICATES."""
        sampler, accuracy = self._sampler, self.averaged_accuracy
        if self.solver.mode == "normal":  # a mode only moves the logits
            moves = [queries @ sampler.likelihood.by_class(coef - self.fit.coef).T for coef in modes.coef]
            solutions = self.chain().solve(
                queries, posed - np.tile(np.stack(moves, axis=1), (1, _DRAWS, 1)), accuracy
            )
            solved.update(solutions.answered_by)
            return solutions.possibility
        found = np.empty_like(posed)
        for at in range(REPLICATES):
            own = np.ascontiguousarray(posed[:, at::REPLICATES])
            solutions = self.solver.chain(sampler.fit_under(modes, at)).solve(queries, own, accuracy)
            found[:, at::REPLICATES] = solutions.possibility
            solved.update(solutions.answered_by)
        return found

    def _chain_fit(self) -> Fit:
        return replace(self.fit, likelihood=self._sampler.likelihood)

    def _average(
        self, sums_of: Sums, n_rows: int, stop: int, repair: Callable[[Ints, Floats], Floats] | None = None
    ) -> Estimates:
        """Double the modes until each row meets `tol`. The error is that of a ratio of sums."""
        active, start, weights, found = np.arange(n_rows), 0, np.empty(0), []
        sums: Any = 0.0
        while len(active):
            modes = self._sampler.between(start, stop)
            sums, weights = sums + sums_of(active, modes), np.append(weights, modes.weights)
            totals = weights.reshape(-1, REPLICATES).sum(axis=0)
            raw = sums.sum(axis=1) / totals.sum()
            scatter = np.square(sums - raw[:, None] * totals[:, None]).sum(axis=1) / totals.sum() ** 2
            mean = raw if repair is None else repair(active, raw)
            stderr = np.sqrt(scatter * REPLICATES / (REPLICATES - 1) + (mean - raw) ** 2)
            done = (stderr.max(axis=1) <= self.tol * (1.0 if repair else _PLUG_IN_SHARE)) & (
                effective_size(weights) >= _LEAST_EFFECTIVE
            )
            found.append((active[done], mean[done], stderr[done], np.full(done.sum(), stop)))
            if stop >= _MOST_MODES and not done.all():
                raise uneven()
            active, sums, start, stop = active[~done], sums[~done], stop, 2 * stop
        rows, *parts = map(np.concatenate, zip(*found, strict=True))
        return Estimates(*(part[np.argsort(rows)] for part in parts))
