"""A control variate where the normal approximation is no guide, as on separated data.

Each solved problem gives a plane below the loss of all the others of its class, and the highest plane
approximates that loss. The planes come from other draws than the estimate's, which leaves it unbiased.
"""

from functools import lru_cache

import numpy as np

from evsolve._simd.elementary import exp
from evsolve._simd.jit import kernel
from evsolve._simd.lanes import WIDTH, if_less, item, load, maximum, put, splat, store
from evsolve._simd.products import multiply
from evsolve._util.arrays import Floats, Ints
from evsolve.inference.predictive.draws import SobolStreams, simplex_points
from evsolve.inference.predictive.strata import corner_points
from evsolve.model.problems import BOUNDED, Solutions
from evsolve.solvers.newton.batched import FullNewton
from evsolve.solvers.newton.normal import gather_margins

_FIRST_DRAWS = 32
_STREAM = 4  # of a seed, for those draws
_DEPTH = 1e-3  # of the rarest class's share: how far into each corner the first planes go
_LEVEL = 1e-6  # a lower plane is the solver's own error, which must not break a tie
_BREAK_EVEN = 5e4  # planes of a class, at which they cost as much as an exact draw


def solve_first(solver: FullNewton, query: Floats, centre: Floats, accuracy: float, seed: int) -> None:
    """Make the first planes of one row, by solving problems spread over the simplex and into its corners."""
    n_classes = centre.shape[1]
    totals = solver.fit.likelihood.totals
    least_excess = _DEPTH * totals[totals > 0].min() / totals.sum()
    corners, corner_class = corner_points(centre, least_excess)
    log_u = np.hstack([corners, _first_draws(n_classes, seed)[None]])
    out = Solutions.pending(log_u.shape)
    # In a corner only its own class is solved, so the others are marked as answered.
    other_classes = corner_class[:, None] != np.arange(n_classes)
    out.status[0, : len(corner_class)][other_classes] = BOUNDED
    solver.complete(query, log_u, accuracy, out)


class Planes:
    """Approximate possibilities at one row, from the planes that a solver holds when this is made."""

    def __init__(self, solver: FullNewton) -> None:
        self._planes, self._counts = solver.planes()
        self.cost_ratio = _BREAK_EVEN / max(self._counts.mean(), _FIRST_DRAWS)

    def __call__(self, positions: Ints, log_u: Floats) -> Floats:
        n_classes, slots, _ = self._planes.shape
        possibility = np.empty(log_u.shape)
        lanes = np.ones((n_classes + 1, WIDTH))
        heights = np.empty((slots + 1, WIDTH))
        planes = self._planes.reshape(n_classes, -1)
        _under_planes(planes, self._counts, np.zeros(n_classes), lanes, heights, log_u[0], possibility[0])
        return possibility


@lru_cache(maxsize=4)
def _first_draws(n_classes: int, seed: int) -> Floats:
    """Return ln u (draws, K) of the points at which every row's first planes are made."""
    cube = SobolStreams(n_classes - 1, [seed, _STREAM]).next(_FIRST_DRAWS)
    return np.log(simplex_points(cube.T)).T.copy()


@kernel
def _under_planes(
    planes: Floats, counts: Ints, zeros: Floats, lanes: Floats, heights: Floats, log_u: Floats, out: Floats
) -> None:
    """Write exp(-highest plane) for each draw and class.

    The last row of `lanes` holds the ones that the planes' constants multiply.
    """
    for start in range(0, len(log_u), WIDTH):
        count = gather_margins(lanes, zeros, log_u[start:])
        for k in range(len(counts)):
            multiply(heights[: counts[k]], planes[k], lanes)
            highest = splat(0.0)
            for slot in range(counts[k]):
                highest = maximum(highest, load(heights, (slot, 0)))
            store(heights, (0, 0), if_less(highest, _LEVEL, 1.0, exp(0.0 - highest)))
            for lane in range(count):
                put(out, (start + lane, k), item(heights, (0, lane)))
