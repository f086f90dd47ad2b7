"""exp and log on lanes, to within a few units in the last place."""

import math

from evsolve.simd.jit import inlined
from evsolve.simd.lanes import Lanes, exponent_bits, low_bits_as_exponent, maximum, polynomial

# Adding this rounds to an integer, and leaves that integer's biased exponent in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023.0
_LN2 = math.log(2.0)
_LN2_HEAD, _LN2_TAIL = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_SQRT2 = math.sqrt(2.0)
_EXP_SERIES = tuple(1.0 / math.factorial(power) for power in range(12, -1, -1))
_ATANH_SERIES = tuple(2.0 / power for power in range(19, 0, -2))
_LOWEST = -300.0  # products of two results stay clear of slow subnormal numbers


@inlined
def exp(x: Lanes) -> Lanes:
    """exp(x) for x <= 0; never less than exp(-300)."""
    x = maximum(x, _LOWEST)
    rounded = x * (1.0 / _LN2) + _ROUNDER
    power = rounded - _ROUNDER
    remainder = x - power * _LN2_HEAD - power * _LN2_TAIL
    return polynomial(remainder, _EXP_SERIES) * low_bits_as_exponent(rounded)


@inlined
def log(x: Lanes) -> Lanes:
    """ln(x) for x >= 1."""
    power = exponent_bits(x * _SQRT2) - 1023.0
    near_one = x * low_bits_as_exponent(_ROUNDER - power)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    return power * _LN2 + ratio * polynomial(ratio * ratio, _ATANH_SERIES)
