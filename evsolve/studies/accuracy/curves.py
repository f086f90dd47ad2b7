"""What the curves mean, and intervals over repetitions."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from evsolve._util.arrays import Floats
from evsolve.belief.decisions import TIE

LEVEL = 0.95
PLUG_IN = "plug-in"

# The column `mode` of the results holds these two, besides the main model's modes and the variants' names.
LATENT = "latent"
RIVAL = "rival"
LATENT_RULES = ("pessimistic", "optimistic", "pignistic")  # its normalised plausibilities are the plug-in

DEFINITIONS = (
    "The error rate is the share of errors among the accepted test rows; the least confident are rejected "
    "first. The area is that rate averaged over all rejection rates, so lower is better.",
    f"Intervals are {LEVEL:.0%} intervals for the mean over random training sets from this table, "
    "and differences are paired by training set.",
)


class Interval(NamedTuple):
    """A mean over repetitions and its Student interval at `LEVEL`."""

    mean: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, samples: Floats, limits: tuple[float, float] = (-np.inf, np.inf)) -> "Interval":
        """Summarise samples whose first axis is the repetitions. The interval is clipped to `limits`."""
        count = len(samples)
        mean = samples.mean(axis=0)
        quantile = stdtrit(count - 1, (1 + LEVEL) / 2)
        half_width = quantile * samples.std(axis=0, ddof=1) / np.sqrt(count)
        return cls(mean, np.clip(mean - half_width, *limits), np.clip(mean + half_width, *limits))

    @property
    def sign(self) -> int:
        """1 or -1 where a single interval lies wholly above or below zero, rounding aside; otherwise 0."""
        if self.lower > TIE:
            return 1
        if self.upper < -TIE:
            return -1
        return 0
