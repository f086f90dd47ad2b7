"""A few of a row's problems that stand for all of them, chosen where an error would cost the most mass."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Floats, Ints
from evsolve.inference.predictive.draws import SobolStreams, simplex_points
from evsolve.model.families.links import LOGIT
from evsolve.model.fitted import Fit

_CANDIDATES = 2048  # draws, among which the probes are chosen
_STREAM = 9  # of a seed, for those draws
_GRID_END = 18.0  # with two outcomes they are a grid of logits, which reaches rare classes too
_GRID_STEP = 0.02
_PROBLEMS = 32  # about how many are probed at once
_FEWEST_DRAWS = 4
_DRAWS_OF_TWO = 10  # one curve needs fewer
_EVEN_STRIDE = 75  # points of the grid, between probes that are spread evenly
_EVEN_DRAWS = 16  # such probes, with more outcomes
_HEAVIER_TAIL = 2.5  # the normal approximation can overstate a loss, so it is divided by this
_LEAST_RATE = 1e-100
_GOLDEN = (5**0.5 - 1) / 2


class Probes(NamedTuple):
    """Draws at a row's queries. The weighted sum of a function of them estimates its mean over all draws."""

    query: Ints  # (draws,): the position among the row's queries
    log_u: Floats  # (draws, outcomes), as the problems take it
    weights: Floats  # (draws,)


def choose_probes(fit: Fit, queries: Floats, seed: int, turn: int) -> Probes:
    """Sample draws in proportion to their importance under the normal approximation.

    Each `turn` gives other draws, so that what was learnt from one sample can be checked on the next.
    """
    n_outcomes = fit.family.n_outcomes
    log_u, chances = _candidates(n_outcomes, seed)
    posed = fit.family.posed(log_u[None])
    count = _DRAWS_OF_TWO if n_outcomes == 2 else max(_PROBLEMS // (n_outcomes - 1), _FEWEST_DRAWS)
    evenly_spaced = (np.arange(count) + (turn + 1) * _GOLDEN % 1) / count

    parts = []
    moments = zip(fit.logits(queries), fit.logit_covariance(queries), posed, strict=True)
    for query, (logits, covariance, own_log_u) in enumerate(moments):
        # The root spreads the sample further than the normal approximation would, in case that misleads.
        rates = np.sqrt(chances * _importance(logits - own_log_u, covariance)) + _LEAST_RATE
        cumulative = np.cumsum(rates)
        chosen = np.searchsorted(cumulative, evenly_spaced * cumulative[-1])
        weights = chances[chosen] * cumulative[-1] / (count * rates[chosen])
        parts.append((np.full(count, query), own_log_u[chosen], weights))
    return Probes(*map(np.concatenate, zip(*parts, strict=True)))


def even_probes(fit: Fit, seed: int, turn: int) -> Probes:
    """Spread draws evenly, for a row of one query whose logits have no normal approximation."""
    log_u, chances = _candidates(fit.family.n_outcomes, seed)
    if fit.family.n_outcomes == 2:
        offset = int((turn + 1) * _GOLDEN % 1 * _EVEN_STRIDE)
        chosen = np.arange(offset, len(log_u), _EVEN_STRIDE)
        weights = chances[chosen] * _EVEN_STRIDE
    else:
        chosen = np.arange(turn * _EVEN_DRAWS, (turn + 1) * _EVEN_DRAWS) % len(log_u)
        weights = np.full(_EVEN_DRAWS, 1 / _EVEN_DRAWS)
    return Probes(np.zeros(len(chosen), np.int64), fit.family.posed(log_u[None, chosen])[0], weights)


def _importance(margins: Floats, covariance: Floats) -> Floats:
    """Return for each draw roughly the most that a share of some class's loss would move its possibility.

    `margins` (draws, outcomes) are the logits less ln u. A class's loss is taken against the leading one.
    """
    leader = margins.argmax(axis=1)
    variances = covariance.diagonal()
    variance_of_lag = variances[:, None] + variances - 2 * covariance
    np.fill_diagonal(variance_of_lag, 1.0)
    lag = margins.max(axis=1, keepdims=True) - margins
    loss = lag**2 / (2 * variance_of_lag[leader])
    return (np.minimum(loss, 1.0) * np.exp(-loss / _HEAVIER_TAIL)).max(axis=1)


@lru_cache(maxsize=4)
def _candidates(n_outcomes: int, seed: int) -> tuple[Floats, Floats]:
    """Return ln u (draws, outcomes) of points all over the simplex, and the chance that each stands for."""
    if n_outcomes == 2:
        logits = np.arange(-_GRID_END, _GRID_END, _GRID_STEP)
        return np.column_stack([np.zeros_like(logits), logits]), _GRID_STEP * np.exp(
            LOGIT.log_density(logits)
        )
    cube = SobolStreams(n_outcomes - 1, [seed, _STREAM]).next(_CANDIDATES)
    return np.log(simplex_points(cube.T)).T.copy(), np.full(_CANDIDATES, 1 / _CANDIDATES)
