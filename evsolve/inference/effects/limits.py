"""An effect's estimate where the likelihood has no single maximum: a limit, or NaN if that is left open.

The estimate is the value to which the interval closes as the cut rises to 1. The limits of the rows'
probabilities usually tell it. Where they do not, as for a ratio of two vanishing probabilities, it is read
from intervals at cuts very near 1.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.inference.effects.extremes import Curve, Extremes
from evsolve.inference.effects.means import DIFFERENCE, PROBABILITY, Effect
from evsolve.inference.plug_in import Limit
from evsolve.model.fitted import Fit

_LEVELS = (1e-2, 1e-4, 1e-6)
# From one level to the next, an end that converges covers 0.1 of its last move, and one that diverges all.
_SLOWING = 0.5
_NO_WIDTH = 1e-5


class Estimate(NamedTuple):
    """An effect's most plausible value."""

    value: float  # as users see it; NaN if it is open
    admits_zero: bool  # whether the likelihood nears its supremum as the effect vanishes


def limiting_estimate(
    fit: Fit, mode: str, effect: Effect, limits: Sequence[Limit], k: int, curve: Curve
) -> Estimate:
    """Return the estimate of an effect on class k, given the `Limit` of the rows of each of its means."""
    on_one_path = _value_of_limits(effect, limits, k)
    all_unique = all(limit.unique.all() for limit in limits)
    if all_unique and not np.isnan(on_one_path):
        return Estimate(float(effect.shown(on_one_path)), admits_zero=bool(on_one_path == 0))
    if effect.reference is None and fit.family.n_classes == 2:
        return Estimate(np.nan, admits_zero=False)

    def ends_at(level: float, thorough: bool) -> Floats:
        return Extremes(fit, mode, effect, level, curve).ends(thorough)

    # A few starts can show that the interval stays wide, but not that it closes.
    estimate = _from_narrow_cuts(fit, effect, on_one_path, partial(ends_at, thorough=False))
    if np.isnan(estimate.value):
        return estimate
    return _from_narrow_cuts(fit, effect, on_one_path, partial(ends_at, thorough=True))


def _from_narrow_cuts(
    fit: Fit, effect: Effect, on_one_path: Floats, ends_at: Callable[[float], Floats]
) -> Estimate:
    """Return the estimate that the intervals at cuts near 1 show, given the limit along one path."""
    wider = ends_at(_LEVELS[1])
    narrow = ends_at(_LEVELS[2])
    if effect.scale is PROBABILITY:
        widths = np.ptp(effect.shown(np.array([wider, narrow])), axis=1)
    else:
        widths = np.ptp([wider, narrow], axis=1)
    is_unbounded = np.abs(narrow) >= effect.bound
    is_bounded_scale = effect.scale in (PROBABILITY, DIFFERENCE)
    closes = widths[1] <= max(_SLOWING * widths[0], _NO_WIDTH)

    value = np.nan
    if closes and (is_bounded_scale or not is_unbounded.any()):
        value = effect.value_at(fit.coef) if np.isnan(on_one_path) else float(on_one_path)
    elif not is_bounded_scale and is_unbounded.any():
        value = _divergence(np.array([ends_at(_LEVELS[0]), wider, narrow]), effect.bound)
    reaches_zero = narrow[0] <= _NO_WIDTH and narrow[1] >= -_NO_WIDTH
    return Estimate(float(effect.shown(np.array(value))), bool(reaches_zero))


def _value_of_limits(effect: Effect, limits: Sequence[Limit], k: int) -> Floats:
    """Return the effect at the rows' limiting probabilities, on the search's scale. It is NaN for 0 / 0."""
    log_odds = []
    with np.errstate(divide="ignore", invalid="ignore"):
        for mean, limit in zip(effect.means, limits, strict=True):
            by_class = mean.shares @ limit.probabilities
            log_odds.append(np.log(by_class[k]) - np.log(np.delete(by_class, k).sum()))
        values, _, _ = effect.scale.transform(np.array(log_odds))
        return np.asarray(values[0] - values[1:].sum())


def _divergence(ends: Floats, bound: float) -> float:
    """Return ±inf if the nested intervals (levels, 2) move off to that side, and otherwise NaN."""
    lower, upper = np.clip(ends, -bound, bound).T  # a search stops anywhere past the bound
    for sign, near_end, far_end in [(1.0, lower, upper), (-1.0, -upper, -lower)]:
        earlier_move, last_move = np.diff(near_end)
        keeps_moving = last_move > max(_SLOWING * earlier_move, _NO_WIDTH)
        if far_end[-1] >= bound and (keeps_moving or near_end[-1] >= bound):
            return sign * np.inf
    return np.nan
