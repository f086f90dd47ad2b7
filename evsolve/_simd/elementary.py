"""exp and log on lanes, to about fifteen digits."""

import math

from numpy.polynomial import Chebyshev, Polynomial

from evsolve._simd.jit import inlined
from evsolve._simd.lanes import Lanes, exponent_bits, low_bits_as_exponent, maximum, polynomial

_EXPONENT_BIAS = 1023.0  # of a double
# Adding this rounds to an integer, and leaves that integer's biased exponent in the low bits.
_ROUNDER = 1.5 * 2.0**52 + _EXPONENT_BIAS
_LN2 = math.log(2.0)
_SQRT2 = math.sqrt(2.0)
# (exp(r) - 1) / r for |r| <= ln 2 / 2: the Taylor series, shortened in the Chebyshev basis.
_TAYLOR = Polynomial([1 / math.factorial(power + 1) for power in range(16)])
_SHORTENED = _TAYLOR.convert([-_LN2 / 2, _LN2 / 2], Chebyshev).cutdeg(9)
_EXP_SERIES = tuple(_SHORTENED.convert(kind=Polynomial).coef.tolist())
# 2 atanh(r) / r, as a series in r².
_ATANH_SERIES = tuple(2.0 / power for power in range(1, 20, 2))
_LOWEST = -300.0  # products of two results stay clear of slow subnormal numbers


@inlined
def exp(x: Lanes) -> Lanes:
    """Return exp(x) for x < 700, but never less than exp(-300).

    With x = n ln 2 + remainder, the result is 2**n times a series in the remainder.
    """
    x = maximum(x, _LOWEST)
    rounded = x * (1.0 / _LN2) + _ROUNDER
    remainder = x - (rounded - _ROUNDER) * _LN2
    return (1.0 + remainder * polynomial(remainder, _EXP_SERIES)) * low_bits_as_exponent(rounded)


@inlined
def log(x: Lanes) -> Lanes:
    """Return ln(x) for x >= 1.

    With x = 2**power * near_one, ln(near_one) is 2 atanh((near_one - 1) / (near_one + 1)).
    """
    power = exponent_bits(x * _SQRT2) - _EXPONENT_BIAS
    near_one = x * low_bits_as_exponent(_ROUNDER - power)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    return power * _LN2 + ratio * polynomial(ratio * ratio, _ATANH_SERIES)
