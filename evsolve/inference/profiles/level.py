"""The profile engine: move a held value away from the fit until its excess reaches the level.

Coefficients, thresholds, probabilities and calibrated intervals all find their ends here. Each supplies the
excess along its own *paths*, which start at the fit and on which the excess never falls.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve._util.roots import RESOLUTION, Evaluation, find_crossings


class Excess(NamedTuple):
    """The excess at one distance along each of some paths."""

    value: Floats  # not negative
    slope: Floats | None = None  # in the distance: the Lagrange multiplier, where the solver gives one
    stop: Bools | None = None  # where this distance is good enough, or the caller has its answer


def level_of(possibility: float) -> float:
    """Return the excess at which the possibility falls to the one given."""
    return float(-np.log(possibility))


def radius_of(level: float) -> float:
    """Return the number of standard errors at which a normal excess reaches the level."""
    return float(np.sqrt(2 * level))


def share_of_radius(excess: Floats, level: float) -> Floats:
    """Return √(excess / level), which is 1 on the level and, for a normal excess, linear in the distance."""
    return np.sqrt(excess / level)


def find_level(
    excess_at: Callable[[Ints, Floats], Excess],
    level: float,
    start: Floats,
    limit: Floats | float = np.inf,
    resolution: float = RESOLUTION,
) -> Floats:
    """Return the distance along each path at which the excess reaches the level.

    Parameters
    ----------
    excess_at : callable
        Takes the positions of the unfinished paths and a distance for each, so that it can solve them
        together.
    level : float
        The excess to reach.
    start : array of shape (paths,)
        A positive guess of each distance.
    limit : float or array of shape (paths,)
        The greatest distance to try, which is returned where the excess stays below the level.
    resolution : float
        The relative accuracy of a distance at which the excess jumps over the level.
    """

    def evaluate(paths: Ints, distance: Floats) -> Evaluation:
        excess = excess_at(paths, distance)
        share = share_of_radius(excess.value, level)
        if excess.slope is None:
            return Evaluation(share, stop=excess.stop)
        # The square root has no slope where the excess is zero.
        slope = excess.slope / (2 * level * np.where(share > 0, share, np.nan))
        return Evaluation(share, slope, excess.stop)

    return find_crossings(evaluate, start, limit, resolution)
