"""Value, gradient and Hessian of the probit and ordinal models.

A row's logit z_j for "above class j" is its score less the first j gaps. Class k has the probability
F(z_(k-1)) - F(z_k). Under either link the Hessian is a sum of squares: one for each row and threshold, and
one for each gap. Their multipliers are the terms; those of the gaps fill one more chunk.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from evsolve._simd.elementary import exp, log
from evsolve._simd.jit import by_type, inlined
from evsolve._simd.lanes import (
    WIDTH,
    Lanes,
    any_positive,
    if_less,
    item,
    load,
    maximum,
    polynomial,
    splat,
    store,
    total,
)
from evsolve._simd.products import add_inner, add_weighted_square, clear, dot, multiply
from evsolve._util.arrays import Floats
from evsolve.model import kernels
from evsolve.model.kernels import Curvature, Evaluation, Packed

_PEAK = 1 / math.sqrt(2 * math.pi)
_MILLS_CENTRE, _MILLS_DEGREE = 4.0, 22  # fifteen digits
_LARGEST_PRODUCT = 1e100
_LEAST_PROBABILITY = 1e-100  # relative to the density, where rounding has closed a gap
_TURNING = 0.05  # no shorter move can turn the slope of a tail that still matters


def _mills_series() -> tuple[float, ...]:
    def stretched(s: Floats) -> Floats:
        t = _MILLS_CENTRE * (1 + s) / (1 - s)
        return erfcx(t / np.sqrt(2)) * np.sqrt(np.pi / 2) * (t + _MILLS_CENTRE)

    nodes = np.cos(np.pi * (np.arange(400) + 0.5) / 400)
    return tuple(Chebyshev.fit(nodes, stretched(nodes), _MILLS_DEGREE, [-1, 1]).convert(kind=Polynomial).coef)


_MILLS_SERIES = tuple(map(float, _mills_series()))


class LogitRows(NamedTuple):
    n_gaps: int


class ProbitRows(NamedTuple):
    n_gaps: int


class Term(NamedTuple):
    """-ln(F(upper) - F(lower)) is `plain` + ln(`factor`), with a factor of 1 or more."""

    plain: Lanes
    factor: Lanes
    upper_slope: Lanes
    lower_slope: Lanes
    upper_curvature: Lanes
    lower_curvature: Lanes
    gap_curvature: Lanes


@by_type
def _term(own: Any, upper: Lanes, lower: Lanes, gap: float, side: int) -> Any:
    """`side` is 1 for the first class, which has no upper logit, -1 for the last and 0 for the others."""


@by_type
def _gap_term(own: Any, gap: float) -> Any:
    """The loss, slope and curvature that `_term` leaves out, since they are the same for every row."""


@inlined
def _softplus(z: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """ln(1 + exp(z)) as a plain part and a factor, then its slope and curvature."""
    odds = exp(if_less(z, 0.0, z, 0.0 - z))
    likelier = 1.0 / (1.0 + odds)
    return maximum(z, 0.0), 1.0 + odds, if_less(z, 0.0, odds, 1.0) * likelier, odds * likelier * likelier


@_term.register(LogitRows)
@inlined
def _logit_term(own: LogitRows, upper: Lanes, lower: Lanes, gap: float, side: int) -> Term:
    """F(a) - F(b) = F(a) F(-b) (1 - exp(b - a))."""
    zero = splat(0.0)
    above = below = zero, splat(1.0), zero, zero
    if side <= 0:
        above = _softplus(0.0 - upper)
    if side >= 0:
        below = _softplus(lower)
    return Term(above[0] + below[0], above[1] * below[1], 0.0 - above[2], below[2], above[3], below[3], zero)


@_gap_term.register(LogitRows)
@inlined
def _logit_gap_term(own: LogitRows, gap: float) -> tuple[float, float, float]:
    share = -math.expm1(-gap)
    pull = math.exp(-gap) / share
    return -math.log(share), -pull, pull / share


@inlined
def _mills(t: Lanes) -> Lanes:
    """The normal tail beyond t >= 0, over the density there."""
    scale = 1.0 / (t + _MILLS_CENTRE)
    return polynomial((t - _MILLS_CENTRE) * scale, _MILLS_SERIES) * scale


@inlined
def _share(value: Lanes) -> Lanes:
    return if_less(value, 1.0, maximum(value, 0.0), 1.0)


@_term.register(ProbitRows)
@inlined
def _probit_term(own: ProbitRows, upper: Lanes, lower: Lanes, gap: float, side: int) -> Term:
    """The interval is mirrored to lie mostly above zero, and measured against the density at its near end."""
    middle = splat(side) if side else upper + lower
    near = if_less(middle, 0.0, 0.0 - upper, lower)
    decay = beyond = splat(0.0)
    if not side:
        decay = exp(-gap * (near + 0.5 * gap))
        beyond = decay * _mills(near + gap)
    half_square = 0.5 * near * near
    density, tail = _PEAK * exp(0.0 - half_square), _mills(maximum(near, 0.0 - near))
    probability = if_less(near, 0.0, 1.0 - density * (tail + beyond), _PEAK * (tail - beyond))
    factor = 1.0 / maximum(probability, _LEAST_PROBABILITY)
    near_pull = if_less(near, 0.0, density, _PEAK) * factor
    far_pull = decay * near_pull
    mean = near_pull - far_pull  # of a normal variable within the interval
    near_curvature, far_curvature = _share(near_pull * (mean - near)), _share(far_pull * (near + gap - mean))
    return Term(
        if_less(near, 0.0, 0.0, half_square),
        factor,
        0.0 - if_less(middle, 0.0, near_pull, far_pull),
        if_less(middle, 0.0, far_pull, near_pull),
        if_less(middle, 0.0, near_curvature, far_curvature),
        if_less(middle, 0.0, far_curvature, near_curvature),
        near_pull * far_pull,
    )


@_gap_term.register(ProbitRows)
@inlined
def _probit_gap_term(own: ProbitRows, gap: float) -> tuple[float, float, float]:
    return 0.0, 0.0, 0.0


@kernels.rows_loss.register(LogitRows)
@kernels.rows_loss.register(ProbitRows)
@inlined
def _loss(own: Any, data: Packed, coef: Floats, gradient: Floats, out: Evaluation) -> float:
    first, last = data.design.shape[1] - own.n_gaps, own.n_gaps + 1
    gap_curvatures = out.terms[len(data.design), :, 0]
    for k in range(last):
        gap_curvatures[k] = 0.0
    value = rounding = 0.0
    for chunk in range(len(data.design)):
        multiply(out.logits[:1], coef, data.design[chunk])
        clear(out.residuals[0])
        loss = offset = 0.0
        for k in range(last + 1):
            gap = coef[first + k - 1] if 0 < k < last else 0.0
            own_loss, count, pull, lower_pull, curvature = _class_loss(own, data, out, chunk, k, offset, gap)
            loss, offset = loss + own_loss, offset + gap
            for earlier in range(k - 1):
                gradient[first + earlier] -= pull
            if 0 < k < last and count > 0.0:
                if not gap > 0.0:
                    return math.inf
                shared = _gap_term(own, gap)
                loss += count * shared[0]
                gradient[first + k - 1] += count * shared[1] - lower_pull
                gap_curvatures[k - 1] += curvature + count * shared[2]
        add_inner(gradient, out.residuals[:1], data.design[chunk], False)
        # Compensated summation: possibilities are differences of these long sums.
        term = loss - rounding
        rounding = (value + term - value) - term
        value += term
    return value


@inlined
def _class_loss(
    own: Any, data: Packed, out: Evaluation, chunk: int, k: int, offset: float, gap: float
) -> tuple[float, float, float, float, float]:
    """Over a chunk's rows of class k: loss, count, slopes in both logits and in the lower, gap curvature."""
    side = (k == 0) - (k > own.n_gaps)
    loss = counted = pull = lower_pull = curvature = zero = splat(0.0)
    product = splat(1.0)
    for i in range(0, out.logits.shape[1], WIDTH):
        count, below, above = load(data.counts, (chunk, k, i)), (chunk, k, i), (chunk, k - 1, i)
        if not any_positive(count):  # most are skipped, as the rows are sorted by class
            store(out.terms, below, zero)
            store(out.slopes, below, zero)
            continue
        upper = load(out.logits, (0, i)) - offset
        term = _term(own, upper, upper - gap, gap, side)
        # Rows of weight one share a logarithm.
        unusual = if_less(count, 1.0, count, if_less(1.0, count, count, 0.0))
        product *= if_less(unusual, count, term.factor, 1.0)
        loss += count * term.plain
        if any_positive(unusual):
            loss += unusual * log(term.factor)
        if any_positive(product - _LARGEST_PRODUCT):
            loss, product = loss + log(product), splat(1.0)
        upper_slope, lower_slope = count * term.upper_slope, count * term.lower_slope
        store(out.residuals, (0, i), load(out.residuals, (0, i)) + upper_slope + lower_slope)
        store(out.terms, below, count * term.lower_curvature)
        store(out.slopes, below, lower_slope)
        if k:
            store(out.terms, above, load(out.terms, above) + count * term.upper_curvature)
            store(out.slopes, above, load(out.slopes, above) + upper_slope)
        counted, curvature = counted + count, curvature + count * term.gap_curvature
        pull, lower_pull = pull + upper_slope + lower_slope, lower_pull + lower_slope
    if not any_positive(counted):
        return 0.0, 0.0, 0.0, 0.0, 0.0
    return total(loss + log(product)), total(counted), total(pull), total(lower_pull), total(curvature)


@kernels.rows_product.register(LogitRows)
@kernels.rows_product.register(ProbitRows)
@inlined
def _product(own: Any, data: Packed, vector: Floats, image: Floats, at: Evaluation) -> tuple[float, float]:
    first = data.design.shape[1] - own.n_gaps
    curvature = overshoot = splat(0.0)
    for chunk in range(len(data.design)):
        multiply(at.logits[:1], vector, data.design[chunk])
        clear(at.residuals[0])
        offset = 0.0
        for j in range(own.n_gaps + 1):
            offset += vector[first + j - 1] if j else 0.0
            pull = splat(0.0)
            for i in range(0, at.logits.shape[1], WIDTH):
                move, slope = load(at.logits, (0, i)) - offset, load(at.slopes, (chunk, j, i))
                change = load(at.terms, (chunk, j, i)) * move
                pull, curvature = pull + change, curvature + change * move
                turned = maximum(if_less(slope, 0.0, slope + change, 0.0 - slope - change), 0.0)
                overshoot += if_less(move * move, _TURNING**2, 0.0, turned) * load(data.lengths, (chunk, i))
                store(at.residuals, (0, i), load(at.residuals, (0, i)) + change)
            for earlier in range(j):
                image[first + earlier] -= total(pull)
        add_inner(image, at.residuals[:1], data.design[chunk], False)
    of_gaps = 0.0
    for j in range(own.n_gaps):
        change = at.terms[len(data.design), j, 0] * vector[first + j]
        image[first + j] += change
        of_gaps += change * vector[first + j]
    return total(curvature) + of_gaps, total(overshoot)


@kernels.rows_hessian.register(LogitRows)
@kernels.rows_hessian.register(ProbitRows)
@inlined
def _hessian(own: Any, data: Packed, at: Evaluation, out: Curvature) -> None:
    """A gap lowers the logits of all later thresholds, so it meets the sum of their terms."""
    rank, later, hessian = data.design.shape[1], at.residuals[0], out.hessian
    first = rank - own.n_gaps
    clear(out.sums[0])
    for row in range(rank):
        clear(hessian[row])
    for chunk in range(len(data.design)):
        clear(later)
        for j in range(own.n_gaps, -1, -1):
            summed = splat(0.0)
            for i in range(0, len(later), WIDTH):
                store(later, i, load(later, i) + load(at.terms, (chunk, j, i)))
                summed += load(later, i)
            for column in range(rank if j else 0):
                crossed = dot(later, data.design[chunk, column])
                hessian[first + j - 1, column] -= crossed
                hessian[column, first + j - 1] -= crossed
            for earlier in range(j):
                hessian[first + j - 1, first + earlier] += total(summed)
                if earlier < j - 1:
                    hessian[first + earlier, first + j - 1] += total(summed)
        add_weighted_square(out.sums[0], data.design[chunk], later, out.weighted)
    for row in range(rank):
        for column in range(rank):
            hessian[row, column] += item(out.sums, (0, max(row, column) * rank + min(row, column)))
    for j in range(own.n_gaps):
        hessian[first + j, first + j] += at.terms[len(data.design), j, 0]
