"""The error-reject curve of one rule on one test set, and intervals over repetitions."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from evsolve._util.arrays import Floats, Ints
from evsolve.belief.decisions import TIE

REJECTION_RATES = np.arange(101) / 100
LEVEL = 0.95
PLUG_IN = "plug-in"
DEFINITIONS = (
    "The error rate is the share of errors among the accepted test rows; the least confident are rejected "
    "first. The area is that rate averaged over all rejection rates, so lower is better.",
    f"Intervals are {LEVEL:.0%} intervals for the mean over random training sets from this table, "
    "and differences are paired by training set.",
)
_TIED_WITHIN = 2.0  # standard errors: closer scores would be ordered by the noise of their estimates


def error_reject_curve(
    scores: Floats, stderr: Floats, codes: Ints, weights: Floats, preference: Floats | None = None
) -> Floats:
    """The share of errors among the accepted observations, at each of `REJECTION_RATES`.

    A row gets the class of the highest of its `scores` (rows, K), and rows are accepted from the highest
    such score down. Ties between classes go to the greater `preference`. Other ties are broken at random,
    and this is the expected result.
    At the rate 1 it is the limit: the error rate of the most confident rows.
    """
    rows, confidence = np.arange(len(scores)), scores.max(axis=1)
    best_stderr = np.where(scores == confidence[:, None], stderr, 0.0).max(axis=1)
    tied = scores >= confidence[:, None] - TIE - _TIED_WITHIN * np.maximum(stderr, best_stderr[:, None])
    if preference is not None:
        tied &= preference >= np.where(tied, preference, -np.inf).max(axis=1, keepdims=True) - TIE
    wrong = 1 - tied[rows, codes] / tied.sum(axis=1)

    groups = _tied_groups(confidence, TIE + _TIED_WITHIN * best_stderr)
    sizes, errors = np.bincount(groups, weights), np.bincount(groups, weights * wrong)
    # Within a group, the expected errors grow in proportion to the observations accepted.
    accepted = (1 - REJECTION_RATES[:-1]) * sizes.sum()
    expected = np.interp(accepted, np.append(0.0, sizes.cumsum()), np.append(0.0, errors.cumsum()))
    return np.append(expected / accepted, errors[0] / sizes[0]).clip(0.0, 1.0)


def _tied_groups(confidence: Floats, resolution: Floats) -> Ints:
    """Number the rows from the most confident, tied rows alike.

    A row is compared with the first of a group, not the last: close neighbours would chain into one group.
    """
    order = np.lexsort((-resolution, -confidence))
    numbers, group, floor = [], -1, np.inf
    for value, margin in zip(confidence[order].tolist(), resolution[order].tolist(), strict=True):
        if value < floor:
            group, floor = group + 1, value - margin
        numbers.append(group)
    return np.array(numbers)[order.argsort()]


def area_under(curves: Floats) -> Floats:
    """Along the last axis, by the trapezoid rule: the error rate averaged over all rejection rates."""
    return np.asarray(np.trapezoid(curves, REJECTION_RATES))


class Interval(NamedTuple):
    """A mean over repetitions and its Student interval at `LEVEL`."""

    mean: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, samples: Floats, limits: tuple[float, float] = (-np.inf, np.inf)) -> "Interval":
        """Repetitions lie along the first axis."""
        count, mean = len(samples), samples.mean(axis=0)
        half = stdtrit(count - 1, (1 + LEVEL) / 2) * samples.std(axis=0, ddof=1) / np.sqrt(count)
        return cls(mean, np.clip(mean - half, *limits), np.clip(mean + half, *limits))

    @property
    def sign(self) -> int:
        """1 or -1 where a single interval lies wholly above or below zero, rounding aside; otherwise 0."""
        return int(self.lower > TIE) - int(self.upper < -TIE)
