"""What masses printed with few decimals say about the masses behind them."""

from typing import NamedTuple, Self

import numpy as np

from evsolve._util.arrays import Floats

_DECIMALS = range(2, 6)  # 0.5 is taken for 0.50, and finer rounding is below the error of exact masses
_SINGLE_PRECISION = 1e-7
_BISECTIONS = 55


class Rounding(NamedTuple):
    """How the given masses are rounded, and whether a gap that this rounding explains is forgiven."""

    decimals: int | None  # None if they are not rounded
    forgiven: bool

    @classmethod
    def of(cls, mass: Floats, max_gap: float | None) -> Self:
        """Rounded masses get the benefit of the doubt, but not against a limit finer than they are."""
        decimals = decimals_of(mass)
        return cls(decimals, forgiven=max_gap is None or max_gap >= half_unit(decimals))


def decimals_of(mass: Floats) -> int | None:
    """Return the number of decimals to which all the masses are rounded, or None if they are not."""
    for decimals in _DECIMALS:
        # The first row alone rules out most cases, without a pass over the whole table.
        if _is_rounded(mass[0], decimals) and _is_rounded(mass, decimals):
            return decimals
    return None


def _is_rounded(values: Floats, decimals: int) -> bool:
    return bool(np.abs(values - values.round(decimals)).max() <= _SINGLE_PRECISION)


def half_unit(decimals: int | None) -> float:
    """Return the most by which rounding to these decimals moves a number."""
    if decimals is None:
        return 0.0
    return 0.5 / 10**decimals


def unrounded_bounds(mass: Floats, decimals: int | None) -> tuple[Floats, Floats]:
    """Return the bounds, each (rows, 2**K), between which each mass lay before it was rounded."""
    lower = np.maximum(mass - half_unit(decimals), 0.0)
    upper = mass + half_unit(decimals)
    upper[:, 0] = 0.0  # the empty set
    return lower, upper


def unrounded(mass: Floats, decimals: int | None, near: Floats) -> Floats:
    """Return, among the mass functions that round to `mass`, those nearest to `near`.

    Rescaling would not do: with many classes most masses round to zero, and the rest would take their share.
    """
    if decimals is not None:
        # The projection moves every mass of a row by the same shift, as far as its bounds allow.
        # Bisection finds the shift at which the masses sum to 1.
        lower, upper = unrounded_bounds(mass, decimals)
        shift = np.zeros((len(mass), 1))
        step = 1.0
        for _ in range(_BISECTIONS):
            mass = np.clip(near + shift, lower, upper)
            shortfall = 1 - mass.sum(axis=1, keepdims=True)
            shift = shift + step * np.sign(shortfall)
            step /= 2
    return mass / mass.sum(axis=1, keepdims=True)
