"""Intervals for class probabilities: the cuts of (24) and (29), projected on each class."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from evsolve._util.arrays import Floats, distinct_rows, row_blocks
from evsolve.errors import InputError, LimitError
from evsolve.inference.intervals.extremes import extreme_probabilities
from evsolve.inference.intervals.thresholds import threshold_ends
from evsolve.inference.predictive.predictor import Predictor
from evsolve.inference.predictive.reductions import Share
from evsolve.inference.profiles.cut import SAMPLING_WEIGHTS, Cut

_LARGEST_LEVEL = 600.0  # beyond it, the possibility at an interval's end nears the smallest float
_MANY_CLASSES = 8  # with more, a single row is enough work for a block
_BLOCK_ROWS = 64  # at least, otherwise


class Ends(NamedTuple):
    """The ends of an interval for each row and class."""

    lower: Floats  # (rows, K)
    upper: Floats


class ProbabilityIntervals(Ends):
    """Likelihood intervals for the probability of each class at each row.

    It unpacks as the pair `lower, upper`.

    Attributes
    ----------
    lower : ndarray of shape (n_rows, n_classes)
        The least probability among the coefficients whose possibility reaches the cut.
    upper : ndarray of shape (n_rows, n_classes)
        The greatest such probability.
    level : float or None
        The confidence level of each interval in large samples. It is None where the weights are not whole
        numbers, and so do not count observations.
    possibility : float
        The cut: the possibility at the ends of each interval.
    dispersion : float
        The dispersion that the intervals assume.

    Examples
    --------
    >>> from evsolve import EvidentialLogisticRegression
    >>> model = EvidentialLogisticRegression().fit([[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1])
    >>> intervals = model.probability_interval([[2.5]], level=0.9)
    >>> lower, upper = intervals
    >>> lower.shape, intervals.level
    ((1, 2), 0.9)
    """

    level: float | None = None
    possibility: float | None = None
    dispersion: float = 1.0

    @classmethod
    def at(cls, cut: Cut, lower: Floats, upper: Floats) -> Self:
        """Return the intervals with these ends, labelled with their cut."""
        intervals = cls(lower, upper)
        intervals.level = cut.level
        intervals.possibility = cut.possibility
        intervals.dispersion = cut.dispersion
        return intervals

    def __repr__(self) -> str:
        if self.possibility is None:
            return super().__repr__()
        lines = [f"Likelihood intervals at {Cut(self.possibility, self.level, self.dispersion)}."]
        if self.level is None:
            lines.append(SAMPLING_WEIGHTS)
        return "\n".join([*lines, "lower:", str(self.lower), "upper:", str(self.upper)])


def probability_intervals(
    predictor: Predictor,
    features: Floats,
    cut: Cut,
    side: str | None = None,
    progress: Callable[[int], Any] | None = None,
) -> ProbabilityIntervals:
    """Return the interval of each class's probability at encoded rows.

    With `side` "at least" or "at most", it is the probability of that class or a higher, or a lower, one.
    `progress` is told the number of rows that each block finishes.
    """
    fit = predictor.fit
    if side and fit.family.n_outcomes > 2:
        raise InputError(f'Intervals for "{side}" a class need an ordinal model.')
    level = cut.excess
    if level > _LARGEST_LEVEL:
        largest = cut.dispersion * _LARGEST_LEVEL / level
        raise LimitError(
            f"At this level, intervals for probabilities take a dispersion of at most {largest:.0f}, "
            f"not {cut.dispersion:.0f}."
        )
    distinct, copy_of, copies = distinct_rows(features)

    ends = np.empty((2, len(distinct), predictor.n_classes))
    blocks = list(_blocks(predictor, len(distinct)))
    tasks = [features[distinct[block]] for block in blocks]
    found = predictor.in_workers(partial(_block_ends, predictor, level, side), tasks, len(distinct))
    for block, block_ends in zip(blocks, found, strict=True):
        ends[:, block] = block_ends
        if progress:
            progress(int(copies[block].sum()))

    lower, upper = ends
    if side == "at least":
        lower[:, 0] = 1.0
    elif side:
        lower[:, -1] = 1.0
    return ProbabilityIntervals.at(cut, lower[copy_of], upper[copy_of])


def _blocks(predictor: Predictor, n_rows: int) -> Iterator[slice]:
    """Return slices of rows whose searches fit in the processor's cache together."""
    n_classes = predictor.n_classes
    numbers_per_row = 1
    if n_classes > 2:
        numbers_per_row = n_classes**2 * predictor.fit.likelihood.size
    fewest = 1 if n_classes > _MANY_CLASSES else _BLOCK_ROWS
    return row_blocks(n_rows, numbers_per_row, fewest=fewest)


def _block_ends(predictor: Predictor, level: float, side: str | None, features: Floats) -> Floats:
    """Return the ends (2, rows, K) at some rows. One that the data do not identify gets [0, 1]."""
    ends = np.zeros((2, len(features), predictor.n_classes))
    ends[1] = 1.0
    for share in _shared_out(predictor, features):
        if len(share.rows):
            ends[:, share.rows] = _ends(share.solver, share.features, level, side)
    return ends


def _shared_out(predictor: Predictor, features: Floats) -> Iterable[Share[Predictor]]:
    """Return the predictors that answer the identified rows, each with its rows."""
    identified = predictor.fit.coordinates.identified(features)
    if predictor.n_classes == 2:
        return predictor.shared_out(features, identified, exactly=True)
    # With more classes the ends come from refits, which gain nothing from the overlap's solver.
    return [Share(predictor, np.flatnonzero(identified), features[identified])]


def _ends(predictor: Predictor, features: Floats, level: float, side: str | None) -> Floats:
    """Return the lower and the upper ends, (2, rows, K), at rows that the data identify."""
    fit = predictor.fit
    mode = predictor.solver.mode
    classes = np.arange(predictor.n_classes)
    if fit.family.n_outcomes > 2:
        return extreme_probabilities(fit, features, classes, level, mode)

    logits = threshold_ends(predictor, fit.queries(features), level).reshape(2, len(features), -1)
    at_least = np.ones((2, len(features), len(classes)))
    at_least[..., 1:] = fit.family.link.cdf(logits)
    if side == "at least":
        return at_least
    at_most = np.ones_like(at_least)
    at_most[..., :-1] = fit.family.link.cdf(-logits[::-1])
    if side:
        return at_most

    # The first and the last class each depend on one threshold. Those between depend on two.
    ends = np.empty_like(at_least)
    ends[..., 0] = at_most[..., 0]
    ends[..., -1] = at_least[..., -1]
    middle = classes[1:-1]
    if len(middle):
        ends[..., middle] = extreme_probabilities(fit, features, middle, level, mode)
    return ends
