"""Value, gradient and Hessian of the probit and ordinal models.

A row's logit z_j for "above class j" is its score less the first j gaps. Class k has the probability
F(z_(k-1)) - F(z_k). Under either link the Hessian is a sum of squares: one for each row and threshold, and
one for each gap. Their multipliers are the terms; those of the gaps fill one more chunk.

A link's kernel is a NamedTuple with the field `n_gaps`. It registers its own `link_term` and `gap_term`,
and the shared `_loss`, `_product` and `_hessian`.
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
from evsolve.model.kernels import Curvature, Evaluation, Packed, add_compensated, unless_one

_PEAK = 1 / math.sqrt(2 * math.pi)  # of the normal density
_MILLS_CENTRE = 4.0
_MILLS_DEGREE = 22  # for fifteen digits
_MILLS_NODES = 400
_LARGEST_PRODUCT = 1e100
_LEAST_PROBABILITY = 1e-100  # relative to the density, where rounding has closed a gap
_TURNING = 0.05  # no shorter move can turn the slope of a tail that still matters

# Where a class stands. The first has no upper logit, and the last no lower one.
FIRST = 1
MIDDLE = 0
LAST = -1


def _mills_series() -> tuple[float, ...]:
    """Fit a polynomial to Mills's ratio times t + c, in s = (t - c) / (t + c), where c is the centre."""
    s = np.cos(np.pi * (np.arange(_MILLS_NODES) + 0.5) / _MILLS_NODES)
    t = _MILLS_CENTRE * (1 + s) / (1 - s)
    values = erfcx(t / np.sqrt(2)) * np.sqrt(np.pi / 2) * (t + _MILLS_CENTRE)
    series = Chebyshev.fit(s, values, _MILLS_DEGREE, [-1, 1]).convert(kind=Polynomial)
    return tuple(map(float, series.coef))


_MILLS_SERIES = _mills_series()


class LogitRows(NamedTuple):
    """The kernel of the logit link."""

    n_gaps: int


class ProbitRows(NamedTuple):
    """The kernel of the probit link."""

    n_gaps: int


class Term(NamedTuple):
    """A row's loss, -ln(F(upper) - F(lower)) = `plain` + ln(`factor`), and its derivatives.

    The factor is 1 or more. It is kept apart so that rows of weight one can share a logarithm.
    """

    plain: Lanes
    factor: Lanes
    upper_slope: Lanes
    lower_slope: Lanes
    upper_curvature: Lanes
    lower_curvature: Lanes
    gap_curvature: Lanes


@by_type
def link_term(own: Any, upper: Lanes, lower: Lanes, gap: float, side: int) -> Any:
    """Return the `Term` of a class between these logits. `side` is `FIRST`, `MIDDLE` or `LAST`."""


@by_type
def gap_term(own: Any, gap: float) -> Any:
    """Return the loss, slope and curvature that `link_term` leaves out, as all rows share them."""


class _Softplus(NamedTuple):
    """ln(1 + exp(z)) = `plain` + ln(`factor`), and its derivatives."""

    plain: Lanes
    factor: Lanes
    slope: Lanes
    curvature: Lanes


@inlined
def _softplus(z: Lanes) -> _Softplus:
    odds = exp(if_less(z, 0.0, z, 0.0 - z))  # of the less likely side
    likelier = 1.0 / (1.0 + odds)
    slope = if_less(z, 0.0, odds, 1.0) * likelier
    return _Softplus(maximum(z, 0.0), 1.0 + odds, slope, odds * likelier * likelier)


@link_term.register(LogitRows)
@inlined
def _logit_term(own: LogitRows, upper: Lanes, lower: Lanes, gap: float, side: int) -> Term:
    """Use F(a) - F(b) = F(a) F(-b) (1 - exp(b - a)), and leave the last factor to `gap_term`."""
    zero = splat(0.0)
    of_upper = _Softplus(zero, splat(1.0), zero, zero)
    of_lower = of_upper
    if side != FIRST:
        of_upper = _softplus(0.0 - upper)
    if side != LAST:
        of_lower = _softplus(lower)
    return Term(
        of_upper.plain + of_lower.plain,
        of_upper.factor * of_lower.factor,
        0.0 - of_upper.slope,
        of_lower.slope,
        of_upper.curvature,
        of_lower.curvature,
        zero,
    )


@gap_term.register(LogitRows)
@inlined
def _logit_gap_term(own: LogitRows, gap: float) -> tuple[float, float, float]:
    share = -math.expm1(-gap)
    descent = math.exp(-gap) / share
    return -math.log(share), -descent, descent / share


@inlined
def _mills(t: Lanes) -> Lanes:
    """Return Mills's ratio: the normal tail beyond t >= 0, over the density there."""
    scale = 1.0 / (t + _MILLS_CENTRE)
    return polynomial((t - _MILLS_CENTRE) * scale, _MILLS_SERIES) * scale


@inlined
def _clip_to_unit(value: Lanes) -> Lanes:
    return if_less(value, 1.0, maximum(value, 0.0), 1.0)


@link_term.register(ProbitRows)
@inlined
def _probit_term(own: ProbitRows, upper: Lanes, lower: Lanes, gap: float, side: int) -> Term:
    """Mirror the interval to lie mostly above zero, and measure it against the density at its near end."""
    if side == MIDDLE:
        centre = upper + lower  # only its sign matters: the interval is mirrored where it is negative
        near = if_less(centre, 0.0, 0.0 - upper, lower)
        decay = exp(-gap * (near + 0.5 * gap))  # the density at the far end, over that at the near end
        far_tail = decay * _mills(near + gap)
    else:
        centre = splat(side)
        near = if_less(centre, 0.0, 0.0 - upper, lower)
        decay = splat(0.0)
        far_tail = splat(0.0)
    near_tail = _mills(maximum(near, 0.0 - near))

    # Where the interval leaves out zero, exp(-near² / 2) could underflow, and goes into the plain part.
    half_square = 0.5 * near * near
    density = _PEAK * exp(0.0 - half_square)
    around_zero = 1.0 - density * (near_tail + far_tail)
    beyond_zero = _PEAK * (near_tail - far_tail)
    factor = 1.0 / maximum(if_less(near, 0.0, around_zero, beyond_zero), _LEAST_PROBABILITY)

    # The density at each end, over the probability.
    near_ratio = if_less(near, 0.0, density, _PEAK) * factor
    far_ratio = decay * near_ratio
    mean = near_ratio - far_ratio  # of a normal variable within the interval
    near_curvature = _clip_to_unit(near_ratio * (mean - near))
    far_curvature = _clip_to_unit(far_ratio * (near + gap - mean))
    return Term(
        if_less(near, 0.0, 0.0, half_square),
        factor,
        0.0 - if_less(centre, 0.0, near_ratio, far_ratio),
        if_less(centre, 0.0, far_ratio, near_ratio),
        if_less(centre, 0.0, near_curvature, far_curvature),
        if_less(centre, 0.0, far_curvature, near_curvature),
        near_ratio * far_ratio,
    )


@gap_term.register(ProbitRows)
@inlined
def _probit_gap_term(own: ProbitRows, gap: float) -> tuple[float, float, float]:
    return 0.0, 0.0, 0.0


@kernels.rows_loss.register(LogitRows)
@kernels.rows_loss.register(ProbitRows)
@inlined
def _loss(own: Any, data: Packed, coef: Floats, gradient: Floats, out: Evaluation) -> float:
    """Return the rows' loss, add its gradient, and fill `out.terms` and `out.slopes`."""
    first_gap = data.design.shape[1] - own.n_gaps
    last_class = own.n_gaps + 1
    gap_curvatures = out.terms[len(data.design), :, 0]
    for k in range(last_class):
        gap_curvatures[k] = 0.0
    value = 0.0
    rounding = 0.0
    for chunk in range(len(data.design)):
        multiply(out.logits[:1], coef, data.design[chunk])
        clear(out.residuals[0])
        loss = 0.0
        offset = 0.0  # the sum of the gaps of earlier classes
        for k in range(last_class + 1):
            has_gap = 0 < k < last_class
            gap = coef[first_gap + k - 1] if has_gap else 0.0
            sums = _class_sums(own, data, out, chunk, k, offset, gap)
            loss += sums.loss
            offset += gap
            # An earlier gap lowers both logits of this class, and its own gap only the lower one.
            for earlier in range(k - 1):
                gradient[first_gap + earlier] -= sums.slope
            if has_gap and sums.weight > 0.0:
                if not gap > 0.0:
                    return math.inf
                gap_loss, gap_slope, gap_curvature = gap_term(own, gap)
                loss += sums.weight * gap_loss
                gradient[first_gap + k - 1] += sums.weight * gap_slope - sums.lower_slope
                gap_curvatures[k - 1] += sums.gap_curvature + sums.weight * gap_curvature
        add_inner(gradient, out.residuals[:1], data.design[chunk], False)
        value, rounding = add_compensated(value, rounding, loss)
    return value


class _ClassSums(NamedTuple):
    """Sums over the rows of one class in one chunk."""

    loss: float
    weight: float
    slope: float  # in both logits together
    lower_slope: float
    gap_curvature: float


@inlined
def _class_sums(
    own: Any, data: Packed, out: Evaluation, chunk: int, k: int, offset: float, gap: float
) -> _ClassSums:
    """Return the sums over a chunk's rows of class k, and add their derivatives to the arrays of `out`."""
    side = MIDDLE
    if k == 0:
        side = FIRST
    elif k > own.n_gaps:
        side = LAST
    zero = splat(0.0)
    loss = weight = slope_sum = lower_slope_sum = gap_curvature = zero
    shared_factors = splat(1.0)  # the product of those of rows of weight one
    for i in range(0, out.logits.shape[1], WIDTH):
        count = load(data.counts, (chunk, k, i))
        at_lower = (chunk, k, i)  # the threshold of the lower logit, which this class is the first to reach
        at_upper = (chunk, k - 1, i)
        if not any_positive(count):  # most are skipped, as the rows are sorted by class
            store(out.terms, at_lower, zero)
            store(out.slopes, at_lower, zero)
            continue
        upper = load(out.logits, (0, i)) - offset
        term = link_term(own, upper, upper - gap, gap, side)

        other_count = unless_one(count)
        shared_factors *= if_less(other_count, count, term.factor, 1.0)
        loss += count * term.plain
        if any_positive(other_count):
            loss += other_count * log(term.factor)
        if any_positive(shared_factors - _LARGEST_PRODUCT):
            loss += log(shared_factors)
            shared_factors = splat(1.0)

        upper_slope = count * term.upper_slope
        lower_slope = count * term.lower_slope
        store(out.residuals, (0, i), load(out.residuals, (0, i)) + upper_slope + lower_slope)
        store(out.terms, at_lower, count * term.lower_curvature)
        store(out.slopes, at_lower, lower_slope)
        if k > 0:
            store(out.terms, at_upper, load(out.terms, at_upper) + count * term.upper_curvature)
            store(out.slopes, at_upper, load(out.slopes, at_upper) + upper_slope)

        weight += count
        gap_curvature += count * term.gap_curvature
        slope_sum = slope_sum + upper_slope + lower_slope
        lower_slope_sum += lower_slope
    if not any_positive(weight):
        return _ClassSums(0.0, 0.0, 0.0, 0.0, 0.0)
    loss += log(shared_factors)
    return _ClassSums(
        total(loss), total(weight), total(slope_sum), total(lower_slope_sum), total(gap_curvature)
    )


@kernels.rows_product.register(LogitRows)
@kernels.rows_product.register(ProbitRows)
@inlined
def _product(own: Any, data: Packed, vector: Floats, image: Floats, at: Evaluation) -> tuple[float, float]:
    """Add the rows' Hessian times `vector` to `image`, and return their curvature and overshoot."""
    first_gap = data.design.shape[1] - own.n_gaps
    curvature = splat(0.0)
    overshoot = splat(0.0)
    for chunk in range(len(data.design)):
        multiply(at.logits[:1], vector, data.design[chunk])
        clear(at.residuals[0])
        offset = 0.0
        for threshold in range(own.n_gaps + 1):
            if threshold > 0:
                offset += vector[first_gap + threshold - 1]
            change_sum = splat(0.0)
            for i in range(0, at.logits.shape[1], WIDTH):
                move = load(at.logits, (0, i)) - offset
                slope = load(at.slopes, (chunk, threshold, i))
                change = load(at.terms, (chunk, threshold, i)) * move  # in the slope, to first order
                change_sum += change
                curvature += change * move
                past_zero = maximum(if_less(slope, 0.0, slope + change, 0.0 - slope - change), 0.0)
                overshoot += if_less(move * move, _TURNING**2, 0.0, past_zero) * load(
                    data.lengths, (chunk, i)
                )
                store(at.residuals, (0, i), load(at.residuals, (0, i)) + change)
            for earlier in range(threshold):
                image[first_gap + earlier] -= total(change_sum)
        add_inner(image, at.residuals[:1], data.design[chunk], False)

    gap_curvature = 0.0
    for gap in range(own.n_gaps):
        gap_change = at.terms[len(data.design), gap, 0] * vector[first_gap + gap]
        image[first_gap + gap] += gap_change
        gap_curvature += gap_change * vector[first_gap + gap]
    return total(curvature) + gap_curvature, total(overshoot)


@kernels.rows_curvature.register(LogitRows)
@kernels.rows_curvature.register(ProbitRows)
@inlined
def _curvature(own: Any, data: Packed, at: Evaluation, chunk: int, a: int, b: int, out: Floats) -> None:
    """Write the sum of each row's terms, since the only block moves the logits of all thresholds."""
    for i in range(0, len(out), WIDTH):
        summed = splat(0.0)
        for threshold in range(own.n_gaps + 1):
            summed += load(at.terms, (chunk, threshold, i))
        store(out, i, summed)


@kernels.rows_hessian.register(LogitRows)
@kernels.rows_hessian.register(ProbitRows)
@inlined
def _hessian(own: Any, data: Packed, at: Evaluation, out: Curvature) -> None:
    """Fill `out.hessian` with the rows' observed information.

    A gap lowers the logits of all later thresholds, so it meets the sum of their terms. The score meets all.
    """
    hessian = out.hessian
    rank = data.design.shape[1]
    first_gap = rank - own.n_gaps
    later_terms = at.residuals[0]  # scratch space: each row's sum, from the current threshold on
    clear(out.sums[0])
    for row in range(rank):
        clear(hessian[row])

    for chunk in range(len(data.design)):
        clear(later_terms)
        for threshold in range(own.n_gaps, -1, -1):
            summed = splat(0.0)
            for i in range(0, len(later_terms), WIDTH):
                store(later_terms, i, load(later_terms, i) + load(at.terms, (chunk, threshold, i)))
                summed += load(later_terms, i)
            if threshold == 0:  # no gap comes before it
                break
            gap = first_gap + threshold - 1
            for column in range(rank):
                crossed = dot(later_terms, data.design[chunk, column])
                hessian[gap, column] -= crossed
                hessian[column, gap] -= crossed
            hessian[gap, gap] += total(summed)
            for earlier in range(first_gap, gap):
                hessian[gap, earlier] += total(summed)
                hessian[earlier, gap] += total(summed)
        add_weighted_square(out.sums[0], data.design[chunk], later_terms, out.weighted)

    for row in range(rank):  # the sums hold a lower triangle
        for column in range(rank):
            hessian[row, column] += item(out.sums, (0, max(row, column) * rank + min(row, column)))
    for j in range(own.n_gaps):
        hessian[first_gap + j, first_gap + j] += at.terms[len(data.design), j, 0]
