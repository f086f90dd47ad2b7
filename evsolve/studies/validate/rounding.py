"""What masses printed with few decimals say about the masses behind them."""

import numpy as np

from evsolve._util.arrays import Floats

_DECIMALS = range(2, 6)  # 0.5 is taken for 0.50, and finer rounding is below the error of exact masses
_SINGLE_PRECISION = 1e-7
_BISECTIONS = 55


def decimals_of(mass: Floats) -> int | None:
    """The decimals to which all the masses are rounded, if they are."""
    for decimals in _DECIMALS:
        if all(np.abs(part - part.round(decimals)).max() <= _SINGLE_PRECISION for part in (mass[0], mass)):
            return decimals
    return None


def half_unit(decimals: int | None) -> float:
    return 0.0 if decimals is None else 0.5 / 10**decimals


def unrounded_bounds(mass: Floats, decimals: int | None) -> tuple[Floats, Floats]:
    """(rows, 2**K): between these lay each mass before it was rounded."""
    lower, upper = np.maximum(mass - half_unit(decimals), 0.0), mass + half_unit(decimals)
    upper[:, 0] = 0.0
    return lower, upper


def unrounded(mass: Floats, decimals: int | None, near: Floats) -> Floats:
    """Of the mass functions that round to `mass`, those nearest to `near`.

    Rescaling would not do: with many classes most masses round to zero, and the rest would take their share.
    """
    if decimals is not None:
        lower, upper = unrounded_bounds(mass, decimals)
        shift, step = np.zeros((len(mass), 1)), 1.0
        for _ in range(_BISECTIONS):  # the projection moves every mass alike, as far as its bounds allow
            mass = np.clip(near + shift, lower, upper)
            shift, step = shift + step * np.sign(1 - mass.sum(axis=1, keepdims=True)), step / 2
    return mass / mass.sum(axis=1, keepdims=True)
