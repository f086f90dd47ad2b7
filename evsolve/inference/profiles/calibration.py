"""Calibrated possibility (Appendix B): the chance, under β, of data that make β no more plausible.

For the whole vector that is an exact p-value. For a part, samples come from the fit with that part held.
"""

from typing import Any

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints, row_blocks
from evsolve._util.checks import checked_count
from evsolve._util.roots import find_crossings
from evsolve.errors import InputError
from evsolve.inference.evidence import Evidence
from evsolve.inference.profiles.cut import Cut, weights_are_counts
from evsolve.inference.profiles.equalities import steepness
from evsolve.inference.profiles.profile import Profile
from evsolve.inference.simulation import draw_counts, row_probabilities
from evsolve.solvers.newton.refit import refit

MAX_SIMULATIONS = 10_000_000
_TIE = 1e-7
_STIFFNESS = 300.0  # the root of the penalty that holds values, against the loss's own steepness
_HOPELESS = 200.0  # an excess that no sample reaches, beyond a few for each coefficient
_NEAR_THE_END, _MOST_STEPS = 0.01, 8  # the simulated level is rougher than this


class Calibrated(np.ndarray):
    """Possibilities, with their Monte Carlo errors in `stderr`."""

    stderr: Any = None

    @classmethod
    def of(cls, values: Floats, simulations: int) -> "Calibrated":
        """An error never vanishes just because no sample, or every one, reached the value."""
        found, share = values.view(cls), (values * simulations + 1) / (simulations + 2)
        found.stderr = np.sqrt(share * (1 - share) / simulations)
        return found


class Calibration:
    def __init__(self, evidence: Evidence, simulations: Any, seed: int) -> None:
        training = evidence.training
        faults = {
            "soft targets": training.smoothing is not None,
            "a penalty or a prior": bool(evidence.prior),
            "fractional weights": not weights_are_counts(evidence),
        }
        for name in filter(faults.get, faults):
            raise InputError(
                f"Calibration simulates new labels, which a model with {name} does not describe."
            )
        self.simulations, self._seed = checked_count("simulations", simulations, 100, MAX_SIMULATIONS), seed

    def possibility(self, profile: Profile, values: Floats) -> Floats:
        """(points,) for values (points, count)."""
        found = np.zeros(len(values))
        for at, (point, excess) in enumerate(
            zip(profile.internal(values), profile.excess(values), strict=True)
        ):
            if excess <= _TIE:
                found[at] = 1.0
            elif excess < _HOPELESS + 3 * profile.rank:
                observed, simulated = self._excesses(profile, point)
                found[at] = np.mean(simulated >= observed - _TIE)
        return found

    def interval(self, profile: Profile, cut: Cut) -> tuple[float, float]:
        """For one function, at the level that this cut has in large samples."""
        ends = np.array(profile.interval(cut.possibility))
        inner, steps = np.array(profile.interval(np.sqrt(np.sqrt(0.99)))), np.zeros(2)
        finite = np.flatnonzero(np.isfinite(ends))

        def reach(some: Ints, share: Floats) -> tuple[Floats, Bools]:
            ratios, sides = [], finite[some]
            for point in profile.internal((inner[sides] + share * (ends - inner)[sides])[:, None]):
                observed, simulated = self._excesses(profile, point)
                ratios.append(
                    np.sqrt(observed / (np.quantile(simulated, 1 - cut.alpha, method="higher") + _TIE))
                )
            steps[sides] += 1
            values = np.minimum(ratios, 10.0)
            return values, (np.abs(values - 1) <= _NEAR_THE_END) | (steps[sides] == _MOST_STEPS)

        if len(finite):
            with np.errstate(invalid="ignore"):
                shares = find_crossings(reach, np.ones(len(finite)), np.full(len(finite), np.inf))
                ends[finite] = inner[finite] + shares * (ends - inner)[finite]
        return float(ends[0]), float(ends[1])

    def _excesses(self, profile: Profile, point: Floats) -> tuple[float, Floats]:
        """-ln of the relative likelihood of the point: in the data, and in each simulated sample."""
        fit, free = profile.fit, profile.fit.likelihood.plain()
        root = _STIFFNESS * steepness(free, profile.functionals)
        held = free.with_penalty(root * profile.functionals, root * point)

        def held_loss(start: Floats, counts: Floats) -> tuple[Floats, Floats]:
            """The penalty gives way by as much again as it costs."""
            coef, loss, _ = refit(held, np.tile(start, (len(counts), 1)), counts=counts, polish=True).checked(
                "the calibration"
            )
            return coef, loss + np.square(root * (coef @ profile.functionals.T - point)).sum(axis=1) / 2

        # A rounded proportion stands for the nearest whole counts, which a simulated sample can tie with.
        own = np.rint(free.counts.T)[None]
        trials = own[0].sum(axis=0)
        least = -fit.log_likelihood
        if (own != free.counts.T).any():
            least = refit(free, fit.coef[None].copy(), counts=own).checked("the calibration").loss[0]
        (truth,), (observed,) = held_loss(fit.coef, own)
        truth = truth + (point - profile.functionals @ truth) @ profile.functionals
        probabilities, random = row_probabilities(free, truth), np.random.default_rng(self._seed)
        simulated = np.empty(self.simulations)
        for block in row_blocks(self.simulations, probabilities.size // 32, fewest=1):
            counts = draw_counts(probabilities, trials, len(simulated[block]), random)
            if profile.rank == free.size:
                at_truth = -np.tensordot(counts, np.log(np.maximum(probabilities.T, 1e-300)))
            else:
                at_truth = held_loss(truth, counts)[1]
            best = refit(free, np.tile(truth, (len(counts), 1)), counts=counts).checked("the calibration")
            simulated[block] = at_truth - best.loss
        return max(observed - least, 0.0), simulated
