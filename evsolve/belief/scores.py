"""How good decisions were: error-reject curves, and scores of sets of classes."""

from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.belief.decisions import TIE

REJECTION_RATES = np.arange(101) / 100
_TIED_WITHIN = 2.0  # standard errors: closer scores would be ordered by the noise of their estimates
_DISCOUNTS = {"u65": (1.6, 0.6), "u80": (2.2, 1.2)}  # a right set of s classes scores a / s - b / s²


def error_reject_curve(
    scores: Floats, stderr: Floats, codes: Ints, weights: Floats, preference: Floats | None = None
) -> Floats:
    """Return the share of errors among the accepted observations, at each of `REJECTION_RATES`.

    A row gets the class of the highest of its `scores` (n_rows, n_classes), and rows are accepted from the
    highest such score down. `codes` are the true classes. Ties between classes go to the greater
    `preference`. Other ties are broken at random, and this is the expected result.
    """
    confidence = scores.max(axis=1)
    best_stderr = np.where(scores == confidence[:, None], stderr, 0.0).max(axis=1)
    noise = _TIED_WITHIN * np.maximum(stderr, best_stderr[:, None])
    tied = scores >= confidence[:, None] - TIE - noise
    if preference is not None:
        best_preference = np.where(tied, preference, -np.inf).max(axis=1, keepdims=True)
        tied &= preference >= best_preference - TIE

    truth_is_tied = tied[np.arange(len(scores)), codes]
    chance_right = np.where(truth_is_tied, 1 / tied.sum(axis=1), 0.0)
    resolution = TIE + _TIED_WITHIN * best_stderr
    return curve_of(1 - chance_right, confidence, weights, resolution)


def curve_of(wrong: Floats, confidence: Floats, weights: Floats, resolution: Floats) -> Floats:
    """Return the error rate at each of `REJECTION_RATES`, from each row's chance of error and confidence.

    Confidences within `resolution` are tied. At the rate 1, where no row is left, the result is the limit:
    the error rate of the most confident rows.
    """
    groups = _tied_groups(confidence, resolution)
    group_sizes = np.bincount(groups, weights)
    group_errors = np.bincount(groups, weights * wrong)
    cumulative_sizes = np.append(0.0, group_sizes.cumsum())
    cumulative_errors = np.append(0.0, group_errors.cumsum())

    # Within a group, the expected errors grow in proportion to the observations accepted.
    accepted = (1 - REJECTION_RATES[:-1]) * group_sizes.sum()
    expected_errors = np.interp(accepted, cumulative_sizes, cumulative_errors)
    limit = group_errors[0] / group_sizes[0]
    return np.append(expected_errors / accepted, limit).clip(0.0, 1.0)


def _tied_groups(confidence: Floats, resolution: Floats) -> Ints:
    """Number the rows from the most confident, tied rows alike.

    A row is compared with the first of a group, not the last: close neighbours would chain into one group.
    """
    order = np.lexsort((-resolution, -confidence))
    numbers = []
    group = -1
    least_in_group = np.inf
    for value, margin in zip(confidence[order].tolist(), resolution[order].tolist(), strict=True):
        if value < least_in_group:
            group += 1
            least_in_group = value - margin
        numbers.append(group)
    return np.array(numbers)[order.argsort()]


def area_under(curves: Floats) -> Floats:
    """Return the error rate averaged over all rejection rates, by the trapezoid rule along the last axis."""
    return np.asarray(np.trapezoid(curves, REJECTION_RATES))


def discounted_accuracy(score: str, size: Ints) -> Floats:
    """Return what a set of each size is worth under "u65" or "u80", if it holds the true class."""
    linear, quadratic = _DISCOUNTS[score]
    chance_right = 1 / np.maximum(size, 1)  # of a guess from within the set
    return linear * chance_right - quadratic * chance_right**2


class SetScores(NamedTuple):
    """The scores of predictions that are sets of classes.

    The discounted accuracies (Zaffalon, Corani and Mauá, 2012) give 1 to the true class alone, less to a
    larger set that holds it, and 0 to a set that does not.

    Attributes
    ----------
    coverage : float
        The share of sets that hold the true class.
    size : float
        The mean number of classes in a set.
    u65 : float
        The discounted accuracy in which a right pair of classes is worth 0.65.
    u80 : float
        The discounted accuracy in which a right pair of classes is worth 0.8.
    """

    coverage: float
    size: float
    u65: float
    u80: float

    @classmethod
    def of(cls, kept: Bools, codes: Ints, weights: Floats | None = None) -> "SetScores":
        """Score sets that are given as flags. `evsolve.metrics.set_scores` takes labels instead.

        Parameters
        ----------
        kept : ndarray of bool, of shape (n_rows, n_classes)
            The classes in each row's set.
        codes : ndarray of shape (n_rows,)
            The position of each true class, or -1 for a class that no set can hold.
        weights : ndarray of shape (n_rows,), optional
            How much each row counts.

        Returns
        -------
        SetScores
            The weighted means over the rows.
        """
        size = kept.sum(axis=1)
        right = kept[np.arange(len(codes)), codes] & (codes >= 0)
        u65 = right * discounted_accuracy("u65", size)
        u80 = right * discounted_accuracy("u80", size)
        return cls(*(float(np.average(score, weights=weights)) for score in (right, size, u65, u80)))
