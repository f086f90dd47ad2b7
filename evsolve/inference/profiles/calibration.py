"""Calibrated possibility (Appendix B): the chance, under β, of data that make β no more plausible.

For the whole vector that is an exact p-value. For a part, samples come from the fit with that part held.
"""

from typing import Any

import numpy as np

from evsolve._util.arrays import Floats, Ints, row_blocks
from evsolve._util.checks import checked_count
from evsolve.errors import InputError
from evsolve.inference.checks.plain_fit import weights_are_counts
from evsolve.inference.evidence import Evidence
from evsolve.inference.profiles.cut import Cut
from evsolve.inference.profiles.equalities import steepness
from evsolve.inference.profiles.level import Excess, find_level
from evsolve.inference.profiles.profile import Profile
from evsolve.inference.simulation import draw_counts, row_probabilities
from evsolve.solvers.newton.refit import refit

MAX_SIMULATIONS = 10_000_000
_MIN_SIMULATIONS = 100
_TIE = 1e-7  # excesses that differ by less are equal
_STIFFNESS = 300.0  # the root of the penalty that holds values, against the loss's own steepness
# No sample reaches an excess of this much, plus a few for each coefficient.
_UNREACHABLE = 200.0
_UNREACHABLE_PER_COEFFICIENT = 3
_LEAST_PROBABILITY = 1e-300  # keeps logarithms finite
_BLOCK_FACTOR = 32  # blocks of samples are this much larger than the cache asks, to share each refit's set-up

# The search for the end of an interval. The simulated level is rougher than its tolerance.
_INNER_POSSIBILITY = np.sqrt(np.sqrt(0.99))  # it starts from the ends of this narrow interval
_END_TOLERANCE = 0.01
_MAX_STEPS = 8
_MAX_RATIO = 100.0  # of the observed excess to the simulated level, which can be zero


class Calibrated(np.ndarray):
    """An array of calibrated possibilities, which come from simulation.

    Attributes
    ----------
    stderr : ndarray
        The Monte Carlo standard error of each value. A slice or a copy of the array has None here.
    """

    stderr: Any = None

    @classmethod
    def of(cls, values: Floats, simulations: int) -> "Calibrated":
        """Return shares of so many simulations, with their standard errors."""
        calibrated = values.view(cls)
        # An error must not vanish just because no sample, or every one, reached the value.
        share = (values * simulations + 1) / (simulations + 2)
        calibrated.stderr = np.sqrt(share * (1 - share) / simulations)
        return calibrated


class Calibration:
    """Calibrates the profiles of one model. Every value uses the same random numbers."""

    def __init__(self, evidence: Evidence, simulations: Any, seed: int) -> None:
        obstacle = _obstacle_to_simulation(evidence)
        if obstacle:
            raise InputError(
                f"Calibration simulates new labels, which a model with {obstacle} does not describe."
            )
        self.simulations = checked_count("simulations", simulations, _MIN_SIMULATIONS, MAX_SIMULATIONS)
        self._seed = seed

    def possibility(self, profile: Profile, values: Floats) -> Floats:
        """Return the calibrated possibility of each row of `values` (points, count)."""
        points = profile.internal(values)
        unreachable = _UNREACHABLE + _UNREACHABLE_PER_COEFFICIENT * profile.rank
        possibility = np.zeros(len(values))
        for at, excess in enumerate(profile.excess(values)):
            if excess <= _TIE:
                possibility[at] = 1.0
            elif excess < unreachable:
                observed, simulated = self._excesses(profile, points[at])
                possibility[at] = np.mean(simulated >= observed - _TIE)
        return possibility

    def interval(self, profile: Profile, cut: Cut) -> tuple[float, float]:
        """Return a single function's calibrated interval, at the confidence level of the cut.

        Each end is sought on a path that is at 0 near the estimate and at 1 at the uncalibrated end.
        """
        ends = np.array(profile.interval(cut.possibility))
        finite = np.flatnonzero(np.isfinite(ends))
        if not len(finite):
            return float(ends[0]), float(ends[1])
        origin = np.array(profile.interval(_INNER_POSSIBILITY))[finite]
        length = ends[finite] - origin
        steps = np.zeros(len(finite), int)

        def excess_at(sides: Ints, distance: Floats) -> Excess:
            values = origin[sides] + distance * length[sides]
            points = profile.internal(values[:, None])
            ratio = np.array([self._excess_over_level(profile, point, cut.alpha) for point in points])
            steps[sides] += 1
            near_enough = np.abs(np.sqrt(ratio) - 1) <= _END_TOLERANCE
            return Excess(ratio, stop=near_enough | (steps[sides] == _MAX_STEPS))

        with np.errstate(invalid="ignore"):
            distance = find_level(excess_at, level=1.0, start=np.ones(len(finite)))
        ends[finite] = origin + distance * length
        return float(ends[0]), float(ends[1])

    def _excess_over_level(self, profile: Profile, point: Floats, alpha: float) -> float:
        """Return the point's excess, divided by the one that a share `alpha` of the samples exceed."""
        observed, simulated = self._excesses(profile, point)
        level = np.quantile(simulated, 1 - alpha, method="higher")
        return float(min(observed / (level + _TIE), _MAX_RATIO))

    def _excesses(self, profile: Profile, point: Floats) -> tuple[float, Floats]:
        """Return the excess of a point of the profile in the data, and in each simulated sample."""
        fit = profile.fit
        free = fit.likelihood.plain()
        functionals = profile.functionals
        root = _STIFFNESS * steepness(free, functionals)
        held = free.with_penalty(root * functionals, root * point)

        def fit_held(start: Floats, counts: Floats) -> tuple[Floats, Floats]:
            """Return the coefficients and the loss of each sample, with the functionals held at the point."""
            starts = np.tile(start, (len(counts), 1))
            fits = refit(held, starts, counts=counts, polish=True).checked("the calibration")
            penalty = np.square(root * (fits.coef @ functionals.T - point)).sum(axis=1) / 2
            # By giving way, the penalty saves as much again as it costs.
            return fits.coef, fits.loss + penalty

        # A rounded proportion stands for the nearest whole counts, which a simulated sample can tie with.
        own_counts = np.rint(free.counts.T)[None]
        least_loss = -fit.log_likelihood
        if (own_counts != free.counts.T).any():
            rounded = refit(free, fit.coef[None].copy(), counts=own_counts).checked("the calibration")
            least_loss = rounded.loss[0]
        held_coef, held_loss = fit_held(fit.coef, own_counts)
        observed = max(held_loss[0] - least_loss, 0.0)

        truth = held_coef[0] + (point - functionals @ held_coef[0]) @ functionals
        probabilities = row_probabilities(free, truth)
        trials = own_counts[0].sum(axis=0)
        random = np.random.default_rng(self._seed)
        simulated = np.empty(self.simulations)
        for block in row_blocks(self.simulations, probabilities.size // _BLOCK_FACTOR, fewest=1):
            counts = draw_counts(probabilities, trials, len(simulated[block]), random)
            if profile.rank == free.size:  # every coefficient is held, so nothing is left to fit
                log_probabilities = np.log(np.maximum(probabilities.T, _LEAST_PROBABILITY))
                loss_when_held = -np.tensordot(counts, log_probabilities)
            else:
                _, loss_when_held = fit_held(truth, counts)
            best = refit(free, np.tile(truth, (len(counts), 1)), counts=counts).checked("the calibration")
            simulated[block] = loss_when_held - best.loss
        return observed, simulated


def _obstacle_to_simulation(evidence: Evidence) -> str | None:
    """Return what keeps the model from describing how its labels arose, or None."""
    if evidence.training.smoothing is not None:
        return "soft targets"
    if evidence.prior:
        return "a penalty or a prior"
    if not weights_are_counts(evidence):
        return "fractional weights"
    return None
