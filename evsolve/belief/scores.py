"""How good decisions were: error-reject curves, and scores of sets of classes."""

from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.belief.decisions import TIE

REJECTION_RATES = np.arange(101) / 100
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
    return curve_of(wrong, confidence, weights, TIE + _TIED_WITHIN * best_stderr)


def curve_of(wrong: Floats, confidence: Floats, weights: Floats, resolution: Floats) -> Floats:
    """The same from each row's error and confidence. Confidences within `resolution` are tied."""
    groups = _tied_groups(confidence, resolution)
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


class SetScores(NamedTuple):
    """u65 and u80 (Zaffalon, Corani and Mauá, 2012) give a right pair of classes 0.65 and 0.80."""

    coverage: float
    size: float
    u65: float
    u80: float

    @classmethod
    def of(cls, kept: Bools, codes: Ints, weights: Floats | None = None) -> "SetScores":
        """For (rows, K) flags. The code -1 is a class that no set can hold."""
        size, right = kept.sum(axis=1), kept[np.arange(len(codes)), codes] & (codes >= 0)
        share = right / np.maximum(size, 1)
        parts = right, size, 1.6 * share - 0.6 * share**2, 2.2 * share - 1.2 * share**2
        return cls(*(float(np.average(part, weights=weights)) for part in parts))
