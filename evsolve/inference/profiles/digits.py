"""Numbers for a person, with as many digits as it takes to tell an interval's ends apart."""

import math
from collections.abc import Sequence
from itertools import pairwise

_LEAST_SHOWN = 1e-300
_MOST_DIGITS = 15
_LARGEST_EXPONENT = 690.0  # exp of it is about 1e300
_MOST_DECIMALS = 6  # of a probability, whose ends are no more accurate than that


def _digits(values: Sequence[float], fewest: int) -> int:
    """Return the significant digits that show two digits of the gap between any neighbouring values."""
    finite = sorted({value for value in values if math.isfinite(value)})
    digits = fewest
    for low, high in pairwise(finite):
        exponent_of_values = math.floor(math.log10(max(abs(low), abs(high))))
        exponent_of_gap = math.floor(math.log10(high - low))
        digits = max(digits, exponent_of_values - exponent_of_gap + 2)
    return min(digits, _MOST_DIGITS)


def estimate_texts(values: Sequence[float]) -> list[str]:
    """Format an estimate and the ends of its interval. NaN is a value that the data leave open."""
    digits = _digits(values, fewest=5)
    return ["open" if math.isnan(value) else f"{value:.{digits}g}" for value in values]


def odds_ratio_text(slope: float, lower: float, upper: float) -> str:
    """Format an odds ratio as `ratio [lower, upper]`, given the logarithms.

    Where a float cannot hold the digits, the text is `exp(slope [lower, upper])`.
    """
    logs = [slope, lower, upper]
    if all(abs(log) < _LARGEST_EXPONENT or math.isinf(log) for log in logs):
        ratios = [math.exp(log) for log in logs]
        digits = _digits(ratios, fewest=3)
        # An end that rounded to 1 would hide whether the interval holds 1.
        while digits < _MOST_DIGITS and any(f"{end:.{digits}g}" == "1" for end in ratios[1:]):
            digits += 1
        if digits < _MOST_DIGITS:
            return _interval_text(ratios, f".{digits}g")
    digits = _digits(logs, fewest=3)
    exponents = _interval_text(logs, f".{digits}g")
    return f"exp({exponents})"


def chance_text(value: float, least: float = _LEAST_SHOWN) -> str:
    """Format a p-value or a possibility, which is never shown as 0."""
    if value < least:
        return f"<{least:.3g}"
    return f"{value:.3g}"


def probability_text(estimate: float, lower: float, upper: float) -> str:
    """Format `estimate [lower, upper]`, or one bound if the whole interval is too near 0 or 1 to show."""
    resolution = 10.0**-_MOST_DECIMALS
    if upper < resolution:
        return f"<{resolution:.{_MOST_DECIMALS}f}"
    if lower > 1 - resolution:
        return f">{1 - resolution:.{_MOST_DECIMALS}f}"
    decimals = 3
    while decimals < _MOST_DECIMALS and upper - lower < 10.0**-decimals:
        decimals += 1
    return _interval_text([estimate, lower, upper], f".{decimals}f")


def _interval_text(values: Sequence[float], spec: str) -> str:
    estimate, lower, upper = (format(value, spec) for value in values)
    return f"{estimate} [{lower}, {upper}]"
