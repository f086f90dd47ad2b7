"""Where many increasing functions reach 1, each starting from 0 at 0."""

from collections.abc import Callable

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.errors import SolverError

_CLOSE = 1e-5  # to 1; the secant step that follows gains as many digits again
_GROWTH = 16.0
_NARROW = 1e-9
_MAX_ROUNDS = 100


def find_crossings(
    reach: Callable[[Ints, Floats], tuple[Floats, Bools]], start: Floats, most: Floats
) -> Floats:
    """Secant steps in a bracket, for functions that are nearly linear. No step goes beyond `most`.

    `reach` gives the values of some functions at some points, and whether the caller has seen enough.
    """
    found, active = np.minimum(start, most), np.arange(len(start))
    inside, outside, before, value_before, stride = np.array([[0.0], [np.inf], [0], [0], [np.inf]]).repeat(
        len(start), 1
    )
    for _ in range(_MAX_ROUNDS):
        at = found[active]
        value, enough = reach(active, at)
        inside, outside = np.where(value < 1, at, inside), np.where(value < 1, outside, at)
        with np.errstate(divide="ignore", invalid="ignore"):
            secant = at + (1 - value) * (at - before) / (value - value_before)
        usable = (secant >= inside) & (secant <= outside)
        close = np.abs(value - 1) <= _CLOSE
        done = enough | close | (inside >= most[active]) | (outside - inside <= _NARROW * inside)
        # As in Brent's method, steps that do not shrink give way to bisection.
        usable &= close | np.isinf(outside) | (np.abs(secant - at) < stride / 2)
        middle = np.where(outside > _GROWTH * inside, outside / 4, (inside + outside) / 2)
        following = np.minimum(np.where(usable, secant, middle), np.minimum(_GROWTH * at, most[active]))
        found[active] = np.where(done & ~(close & usable), at, following)
        state = inside, outside, at, value, np.abs(at - before)
        active = active[~done]
        (inside, outside, before, value_before, stride) = (each[~done] for each in state)
        if not len(active):
            return found
    raise SolverError("The end of an interval was not found; try soft targets or an l2 penalty.")
