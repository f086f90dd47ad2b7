"""With two outcomes, an interval is where one profile falls to the level on either side."""

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve._util.roots import find_crossings
from evsolve.inference.predictive.predictor import Predictor
from evsolve.inference.predictive.quadrature import side_peaks, side_possibilities
from evsolve.inference.predictive.series import with_series

_CERTAIN = 1e-12  # a probability that counts as zero
_ACCURACY = 1e-7  # of a possibility, relative to the level
_FIRST_STEP = 4.0  # at most, where the spread is only a guess


def threshold_ends(predictor: Predictor, queries: Floats, radius: float) -> Floats:
    """(2, queries): the least and the greatest logit whose excess is at most radius² / 2."""
    fit, chain = predictor.fit, predictor.chain()
    edge, peak = -fit.family.link.quantile(_CERTAIN), side_peaks(fit, queries)
    origin, accuracy = np.clip(peak, -edge, edge), _ACCURACY * np.exp(-(radius**2) / 2)
    guess = radius * fit.logit_spread(queries).repeat(2)
    solve, _ = with_series(
        predictor, queries, lambda at, z: side_possibilities(chain, queries, at, z, accuracy)[0]
    )

    def reach(sides: Ints, distance: Floats) -> tuple[Floats, Bools]:
        z = (origin[sides] + distance)[:, None]
        possibility = solve(sides, z)[:, 0]
        value = np.sqrt(-2 * np.log(possibility.clip(accuracy, 1.0))) / radius
        return value, (value > 1) & (origin[sides] == -edge) & (distance < 1.0)

    distance = find_crossings(reach, np.minimum(guess, _FIRST_STEP), edge - origin)
    ends = np.where(distance >= edge - origin, np.inf, origin + distance)
    ends = np.where((origin == -edge) & (distance < 1.0), peak, ends)
    return np.stack([-ends[::2], ends[1::2]])
