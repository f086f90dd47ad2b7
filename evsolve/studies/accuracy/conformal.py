"""Split conformal prediction: which observations calibrate, and the least probability that a set takes."""

import math

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.studies.accuracy.splits import draw_observations

DEFAULT_LEVEL = 0.9
_STREAM = 3  # under the repetition's seed; the other rivals that draw at random have 1 and 2
_ROUNDING = 1e-9  # which must not carry a whole number across to the next


def fewest_to_calibrate(level: float) -> int:
    """Return the fewest calibrating observations with which a set at this level can leave out a class."""
    return math.ceil(1 / (1 - level) - _ROUNDING) - 1


def calibrating_weights(weights: Floats, fewest: int, seed: int) -> Floats:
    """Return each row's weight that calibrates: a third of the observations, or up to half for `fewest`."""
    observations = int(np.ceil(weights).sum())
    count = min(max(observations // 3, fewest), observations // 2)
    return draw_observations(weights, count, np.random.default_rng([seed, _STREAM]))


def least_probability(of_true_class: Floats, weights: Floats, level: float) -> float:
    """Return the probability from which a class is in a row's set (Sadinle, Lei and Wasserman, 2019).

    It is a low quantile of the probabilities that the calibrating observations give their own class.
    """
    ranked = np.sort(of_true_class.repeat(np.ceil(weights).astype(np.int64)))
    rank = math.floor((1 - level) * (len(ranked) + 1) + _ROUNDING)
    rank = min(rank, len(ranked))
    if not rank:
        return 0.0
    return float(ranked[rank - 1])
