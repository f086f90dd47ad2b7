"""Where a row's draws go: into the subsimplices of its plug-in probabilities, crowded towards their faces.

Subsimplex s of (33) has the known weight θ_s, and class s is fully possible throughout it. Its points are
u ∝ θ + r, where r_s = 0 and the other *excesses* r_l are ratios of uniform shares. Class l is possible only
where r_l is small. That corner is tiny for a rare class or a large sample, so some draws have r_l scaled
down, and every draw is weighted by its density under that mixture.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from evsolve._simd.elementary import exp, log
from evsolve._simd.jit import inlined, kernel
from evsolve._simd.lanes import WIDTH, Lanes, if_less, item, load, put, splat, store
from evsolve._util.arrays import Floats, Ints
from evsolve.inference.predictive.draws import REPLICATES

# From the positions of some rows and their ln u (rows, draws, K), the possibilities (rows, draws, K).
Possibility = Callable[[Ints, Floats], Floats]

_RUNG = 8.0
_EXCESSES = _RUNG ** np.arange(1.0, -17.0, -1.0)  # at which each class is probed
_CHANCES = -np.diff(1 - 1 / (1 + _EXCESSES * _RUNG**0.5), append=0.0)  # of an excess near each
_PROBED_ENTRIES = 2**20
_SMALL_CORNER = 0.1  # plain draws find a larger one often enough
_FAINT = 0.01  # a corner of lower possibilities holds less than the solver's accuracy can show
_CROWDED_SHARE = 0.125  # of all crowded draws, against 1 for the plain draws of a row full of doubt
_LEAST_PLAIN_SHARE = 0.05
_RARE_STRATA_SHARE = 0.2


class Strata(NamedTuple):
    """Each array has a row axis, then one for the classes."""

    centre: Floats  # θ
    chance: Floats  # that a draw falls in each subsimplex
    crowding: Floats  # the chance that a draw has this class's excess scaled down
    scale: Floats  # by how much
    typical: Floats  # (rows, K, K): the possibilities at a point well inside each subsimplex

    @classmethod
    def of(cls, centre: Floats, rough: Possibility) -> "Strata":
        """Plan the draws of some rows. `rough` only guides them: whatever it says, there is no bias."""
        n_classes = centre.shape[1]
        possibility, typical = _probe(centre, rough)
        gains = possibility * _CHANCES
        reach = gains.sum(axis=2)  # roughly, how far each plausibility lies above θ
        shares = gains / np.maximum(reach, 1e-300)[:, :, None]
        scale = _corner_size(shares)
        mean_possibility = (shares * possibility).sum(axis=2)
        crowded = (scale < _SMALL_CORNER) & (mean_possibility > _FAINT)

        # Without a small corner strata would only break up the sequence, and a vertex has just one.
        centre = np.where(crowded.any(axis=1, keepdims=True), centre, np.eye(1, n_classes))
        crowding = np.where(crowded, (1 - centre) * (_CROWDED_SHARE / (n_classes - 1)), 0.0)
        plain = (reach * (1 - centre)).sum(axis=1, keepdims=True).clip(_LEAST_PLAIN_SHARE, 1.0)
        crowding /= plain + crowding.sum(axis=1, keepdims=True)

        # A rare class's own subsimplex gets more draws than its weight would give it.
        own_share = np.where(crowded, centre / (centre + reach + 1e-300), 0.0)
        chance = centre + own_share * (_RARE_STRATA_SHARE / n_classes)
        chance /= chance.sum(axis=1, keepdims=True)
        return cls(centre, chance, crowding, scale, typical)

    def place(self, positions: Ints, points: Floats) -> "Placed":
        """Return the rows' own draws for a block of `Draws`."""
        n_classes = len(points) - 1
        n_draws = points.shape[1]
        placed = Placed(
            np.empty((len(positions), n_draws, n_classes)),
            np.empty((len(positions), n_draws)),
            np.repeat(self.centre[positions, :, None] * (n_draws / REPLICATES), REPLICATES, axis=2),
        )
        _place(self, positions, points, np.empty((n_classes, WIDTH)), placed)
        return placed


class Placed(NamedTuple):
    log_u: Floats  # (rows, draws, K), each draw up to a constant
    weights: Floats  # (rows, draws)
    shortfall: Floats  # (rows, K, REPLICATES): what each replicate's draws lack of each subsimplex's weight


def _corner_size(shares: Floats) -> Floats:
    """Return the excess within which most of each class's gain lies, from its shares at `_EXCESSES`."""
    logs = np.log(_EXCESSES)
    location = (shares * logs).sum(axis=2)
    width = np.sqrt((shares * (logs - location[:, :, None]) ** 2).sum(axis=2))
    return np.minimum(2 * np.exp(location + width / 2), 1.0)


def _probes(centre: Floats, own: Floats, excesses: Floats) -> Floats:
    """Return ln u (rows, classes, excesses + 1, K) for classes given as unit vectors (classes, 1, K).

    A class has each excess in its chief rival's subsimplex; the last point is well inside its own.
    """
    n_rows, n_classes = centre.shape
    likeliest_other = (centre[:, None, None] - own).argmax(axis=3)
    rival = np.eye(n_classes)[likeliest_other]
    excess = np.empty((n_rows, len(own), len(excesses) + 1, n_classes))
    excess[:, :, :-1] = 1 - rival - own + own * excesses[:, None]
    excess[:, :, -1:] = 1 - own
    return np.log(np.maximum(centre[:, None, None] + excess, _EXCESSES[-1]))


def corner_points(centre: Floats, least_excess: float) -> tuple[Floats, Ints]:
    """Return ln u (rows, points, K) on the way into each class's corner, and the class of each point."""
    n_rows, n_classes = centre.shape
    excesses = _EXCESSES[1::2]
    excesses = excesses[excesses >= least_excess]
    log_u = _probes(centre, np.eye(n_classes)[:, None], excesses)[:, :, :-1]
    return log_u.reshape(n_rows, -1, n_classes), np.arange(n_classes).repeat(len(excesses))


def _probe(centre: Floats, rough: Possibility) -> tuple[Floats, Floats]:
    """Return each class's possibility at `_EXCESSES`, and `Strata.typical`."""
    n_rows, n_classes = centre.shape
    possibility = np.empty((n_rows, n_classes, len(_EXCESSES)))
    typical = np.empty((n_rows, n_classes, n_classes))
    step = max(_PROBED_ENTRIES // (centre.size * len(_EXCESSES)), 1)
    for first in range(0, n_classes, step):
        classes = slice(first, first + step)
        own = np.eye(n_classes)[classes, None]
        log_u = _probes(centre, own, _EXCESSES)
        found = rough(np.arange(n_rows), log_u.reshape(n_rows, -1, n_classes)).reshape(log_u.shape)
        possibility[:, classes] = (found[:, :, :-1] * own).sum(axis=3)
        typical[:, classes] = found[:, :, -1]
    return possibility, typical


@kernel
def _place(strata: Strata, positions: Ints, points: Floats, excess: Floats, out: Placed) -> None:
    """Fill `out` for the rows at `positions`. `excess` (K, lanes) is scratch."""
    n_classes = len(excess)
    for at in range(len(positions)):
        row = positions[at]
        centre = strata.centre[row]
        crowding = strata.crowding[row]
        scale = strata.scale[row]
        for start in range(0, points.shape[1], WIDTH):
            # The uniform number chooses the class to crowd, if any, and then the subsimplex.
            crowded, rest = _choose(crowding, load(points, (n_classes, start)))
            stratum, _ = _choose(strata.chance[row], rest)
            own_share = splat(1.0)
            weight = splat(0.0)
            for k in range(n_classes):
                own_share = _if_equal(stratum, k, load(points, (k, start)), own_share)
                weight = _if_equal(stratum, k, splat(centre[k] / strata.chance[row, k]), weight)

            # The point of the simplex gives the excesses.
            total = splat(1.0)
            for k in range(n_classes):
                ratio = load(points, (k, start)) / own_share
                ratio = _if_equal(crowded, k, ratio * scale[k], ratio)
                ratio = _if_equal(stratum, k, splat(0.0), ratio)
                store(excess, (k, 0), ratio)
                total += ratio

            # They give ln u, and the density of the mixture against a uniform point of the subsimplex.
            density = splat(1.0)
            for k in range(n_classes):
                ratio = load(excess, (k, 0))
                if crowding[k] > 0.0:
                    stretch = log(1.0 + ratio * (1.0 / scale[k] - 1.0) / total)
                    scaled = exp(stretch * -n_classes) * (1.0 / scale[k])
                    density += _if_equal(stratum, k, splat(0.0), crowding[k] * (scaled - 1.0))
                store(excess, (k, 0), log(centre[k] + ratio))
                for lane in range(WIDTH):
                    put(out.log_u, (at, start + lane, k), item(excess, (k, lane)))

            weight /= density
            store(out.weights, (at, start), weight)
            for k in range(n_classes):
                column = (at, k, start % REPLICATES)
                own = _if_equal(stratum, k, weight, splat(0.0))
                store(out.shortfall, column, load(out.shortfall, column) - own)


@inlined
def _choose(chances: Floats, uniform: Lanes) -> tuple[Lanes, Lanes]:
    """Return the interval that holds each number, or -1 past them all, and its place in that interval.

    The place is a fresh uniform number.
    """
    low = 0.0
    chosen = splat(-1.0)
    place = uniform
    for k in range(len(chances)):
        if chances[k] > 0.0:
            chosen = if_less(uniform, low, chosen, k)
            place = if_less(uniform, low, place, (uniform - low) * (1.0 / chances[k]))
            low += chances[k]
    if low > 1.0 - 1e-12:  # the chances sum to 1 but for rounding
        return chosen, place
    place_past_all = (uniform - low) * (1.0 / (1.0 - low))
    return if_less(uniform, low, chosen, -1.0), if_less(uniform, low, place, place_past_all)


@inlined
def _if_equal(numbers: Lanes, k: int, then: Lanes, otherwise: Lanes) -> Lanes:
    """Choose by whether each lane's whole number is k."""
    return if_less((numbers - k) * (numbers - k), 0.25, then, otherwise)
