"""With two outcomes, an interval is where the profile of one logit falls to the cut on either side.

As in `predictive.quadrature`, side 2i + k is outcome k at query i, and its logit is that outcome's.
"""

import numpy as np

from evsolve._util.arrays import Floats, Ints
from evsolve.inference.predictive.predictor import Predictor
from evsolve.inference.predictive.quadrature import Solve, side_peaks, side_possibilities
from evsolve.inference.predictive.series import with_series
from evsolve.inference.profiles.level import Excess, find_level, radius_of

_NEGLIGIBLE = 1e-12  # a probability that counts as zero
_ACCURACY = 1e-7  # of a possibility, relative to the cut
_FIRST_DISTANCE = 4.0  # in logits, at most, since the spread may be only a guess
_SERIES_LEVEL = 4.0  # a long table's series is accurate only for a few standard errors from the fit
_NEAR_THE_EDGE = 1.0  # in logits


def threshold_ends(predictor: Predictor, queries: Floats, level: float) -> Floats:
    """Return the least and the greatest logit, (2, queries), whose excess is at most the level."""
    fit = predictor.fit
    chain = predictor.chain()
    accuracy = _ACCURACY * np.exp(-level)

    # Beyond the edges a probability counts as 0 or 1, so the search stays between them.
    edge = -fit.family.link.quantile(_NEGLIGIBLE)
    peak = side_peaks(fit, queries)
    origin = np.clip(peak, -edge, edge)
    starts_at_edge = origin == -edge
    limit = edge - origin

    def solve_exactly(sides: Ints, logits: Floats) -> Floats:
        return side_possibilities(chain, queries, sides, logits, accuracy)[0]

    solve: Solve = solve_exactly
    if level <= _SERIES_LEVEL:
        solve, _ = with_series(predictor, queries, solve_exactly)

    def excess_at(sides: Ints, distance: Floats) -> Excess:
        logits = origin[sides] + distance
        possibility = solve(sides, logits[:, None])[:, 0]
        excess = -np.log(possibility.clip(accuracy, 1.0))
        stays_negligible = (excess > level) & starts_at_edge[sides] & (distance < _NEAR_THE_EDGE)
        return Excess(excess, stop=stays_negligible)

    guess = radius_of(level) * fit.logit_spread(queries).repeat(2)
    distance = find_level(excess_at, level, np.minimum(guess, _FIRST_DISTANCE), limit)

    greatest = np.where(distance >= limit, np.inf, origin + distance)
    greatest = np.where(starts_at_edge & (distance < _NEAR_THE_EDGE), peak, greatest)
    # The first outcome's greatest logit is minus the second's least.
    return np.stack([-greatest[::2], greatest[1::2]])
