"""Intervals for class probabilities: the cuts of (24) and (29), projected on each class."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from evsolve._util.arrays import Floats, distinct_rows, row_blocks
from evsolve.errors import InputError
from evsolve.inference.intervals.extremes import Extremes
from evsolve.inference.intervals.thresholds import threshold_ends
from evsolve.inference.predictive.predictor import Predictor
from evsolve.inference.profiles.cut import SAMPLING_WEIGHTS, Cut


class Ends(NamedTuple):
    lower: Floats  # (rows, K)
    upper: Floats


class ProbabilityIntervals(Ends):
    """The pair `lower`, `upper`, and their cut: `possibility`, and `level` if the weights are counts."""

    level: float | None = None
    possibility: float | None = None

    @classmethod
    def at(cls, cut: Cut, lower: Floats, upper: Floats) -> Self:
        intervals = cls(lower, upper)
        intervals.level = cut.level
        intervals.possibility = cut.possibility
        return intervals

    def __repr__(self) -> str:
        if self.possibility is None:
            return super().__repr__()
        lines = [f"Likelihood intervals at {Cut(self.possibility, self.level)}."]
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
    """For each class at encoded rows; or with `side` "at least" or "at most", for the run that it ends."""
    fit, n_classes = predictor.fit, predictor.n_classes
    radius = float(np.sqrt(-2 * np.log(cut.possibility)))
    if side and fit.family.n_outcomes > 2:
        raise InputError(f'Intervals for "{side}" a class need an ordinal model.')
    first, copy_of, copies = distinct_rows(features)
    ends = np.zeros((2, len(first), n_classes))
    ends[1] = 1.0
    width = 1 if n_classes == 2 else n_classes**2 * fit.likelihood.size
    for block in row_blocks(len(first), width, fewest=1 if n_classes > 8 else 64):
        rows = features[first[block]]
        known = fit.coordinates.identified(rows)
        # With more classes the ends come from refits, which gain nothing from the overlap's solver.
        shares = predictor.shared_out(rows, known) if n_classes == 2 else [(predictor, known)]
        for each, some in shares:
            if some.any():
                ends[:, block][:, some] = _ends(each, rows[some], radius, side)
        if progress:
            progress(int(copies[block].sum()))
    if side:
        ends[0, :, 0 if side == "at least" else -1] = 1.0
    return ProbabilityIntervals.at(cut, ends[0, copy_of], ends[1, copy_of])


def _ends(predictor: Predictor, features: Floats, radius: float, side: str | None) -> Floats:
    fit, n_classes = predictor.fit, predictor.n_classes
    ends, inner = np.ones((2, len(features), n_classes)), np.arange(n_classes)
    if fit.family.n_outcomes == 2:
        logits = threshold_ends(predictor, fit.queries(features), radius).reshape(2, len(features), -1)
        ends[..., 1:] = fit.family.link.cdf(logits)
        if side == "at least":
            return ends
        at_most = np.ones_like(ends)
        at_most[..., :-1] = fit.family.link.cdf(-logits[::-1])
        if side:
            return at_most
        ends[..., 0], inner = at_most[..., 0], inner[1:-1]
    if len(inner):
        ends[..., inner] = Extremes(fit, features, radius, predictor.solver.mode).of(inner)
    return ends
