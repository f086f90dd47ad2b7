"""The log-odds of one class's mean probability over some rows, with its gradient and Hessian.

A row has the probability p of the class, and q = 1 - p. With the means P and Q, the value is ln P - ln Q.
Its gradient is the sum over rows of the *influence* share p q / (P Q) times the gradient of the row's own
log-odds. Its Hessian is the same sum of the *curvatures* p'' / (p q), plus P - Q times the gradient squared.

Each of a row's logits is its product with one block of coefficients. A family registers `_describe_rows` and
`_curvature`, and a link of the cumulative family `_log_density`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from evsolve._simd.elementary import exp, log
from evsolve._simd.jit import by_type, inlined, kernel
from evsolve._simd.lanes import WIDTH, Lanes, if_less, largest, load, maximum, padded, splat, store, total
from evsolve._simd.products import add_inner, add_weighted_square, aligned_zeros, clear, multiply
from evsolve._util.arrays import Floats
from evsolve.inference.profiles.region import Derivatives
from evsolve.model.families.cumulative_kernels import (
    FIRST,
    LAST,
    MIDDLE,
    LogitRows,
    ProbitRows,
    gap_term,
    link_term,
)
from evsolve.model.families.softmax_kernels import SoftmaxRows
from evsolve.model.likelihood import Likelihood
from evsolve.model.packing import Chunks, write_chunks

_LOG_PEAK = -math.log(2 * math.pi) / 2  # of the normal density
# A narrower gap would lose its digits. Its probability is in proportion to that of this one.
_NARROW_GAP = 1e-6
_LOG_OF_CLOSED = -800.0  # that proportion for a closed gap: it underflows, but cancels in a ratio
_LARGEST_LOG_SLOPE = 100.0


class MeanRows(NamedTuple):
    """The rows of a mean in chunks, and the scratch space for one evaluation."""

    own: Any  # the family's NamedTuple, whose class chooses its routines
    k: int  # the class
    n_classes: int
    design: Floats  # (chunks, rank, chunk)
    log_shares: Floats  # (chunks, chunk)
    log_inside: Floats  # (chunks, chunk): ln p
    log_outside: Floats  # (chunks, chunk): ln q
    slopes: Floats  # (chunks, logits, chunk): of the row's log-odds
    terms: Floats  # like `slopes`: what else the family needs for `_curvature`
    logits: Floats  # (logits, chunk)
    influence: Floats  # (chunk,)
    factors: Floats  # (chunk,)
    weighted: Floats  # (rank, chunk)
    sums: Floats  # (pairs of logits, padded rank * rank)


def mean_rows(likelihood: Likelihood, design: Floats, shares: Floats, k: int, n_logits: int) -> MeanRows:
    """Return the rows (rows, rank) in chunks, with room for the kernel's work."""
    chunks = Chunks.blank(likelihood.layout, n_classes=0, n_rows=len(shares))
    write_chunks(chunks.design, design.T)
    log_shares = chunks.weights
    log_shares.fill(-np.inf)
    log_shares.ravel()[: len(shares)] = np.log(shares)

    n_chunks, rank, chunk = chunks.design.shape
    log_inside, log_outside = aligned_zeros(2, n_chunks, chunk)
    slopes, terms = aligned_zeros(2, n_chunks, n_logits, chunk)
    lines = aligned_zeros(2 + n_logits + rank, chunk)
    return MeanRows(
        own=likelihood.family.own_rows(),
        k=int(k),
        n_classes=likelihood.family.n_classes,
        design=chunks.design,
        log_shares=log_shares,
        log_inside=log_inside,
        log_outside=log_outside,
        slopes=slopes,
        terms=terms,
        influence=lines[0],
        factors=lines[1],
        logits=lines[2:-rank],
        weighted=lines[-rank:],
        sums=aligned_zeros(n_logits * (n_logits + 1) // 2, padded(rank**2)),
    )


@by_type
def _describe_rows(own: Any, rows: MeanRows, chunk: int, coef: Floats) -> None:
    """Fill one chunk of `log_inside`, `log_outside`, `slopes` and `terms`, from `logits`."""


@by_type
def _curvature(own: Any, rows: MeanRows, chunk: int, a: int, b: int, i: int) -> Any:
    """Return p'' / (p q) in the logits a and b, for a chunk's rows from position i."""


@by_type
def _log_density(own: Any, z: Lanes) -> Any:
    """Return the logarithm of the link's density, and its slope."""


@kernel
def mean_log_odds(rows: MeanRows, points: Floats, out: Derivatives) -> None:
    """Fill `out` at each row of coefficients. Its gradient must start at zero; its Hessian may be empty."""
    with_hessian = out.hessian.size > 0
    for point in range(len(points)):
        for chunk in range(len(rows.design)):
            multiply(rows.logits, points[point], rows.design[chunk])
            _describe_rows(rows.own, rows, chunk, points[point])
        log_mean = _log_mean(rows.log_inside, rows.log_shares)
        log_complement = _log_mean(rows.log_outside, rows.log_shares)
        out.value[point] = log_mean - log_complement

        for pair in range(len(rows.sums)):
            clear(rows.sums[pair])
        for chunk in range(len(rows.design)):
            _add_gradient(rows, chunk, log_mean + log_complement, out.gradient[point])
            if with_hessian:
                _add_curvatures(rows, chunk)
        if with_hessian:
            _write_hessian(rows, math.tanh(out.value[point] / 2), out.gradient[point], out.hessian[point])


@inlined
def _log_mean(logs: Floats, log_shares: Floats) -> float:
    """Return the logarithm of the mean of exp(logs)."""
    tops = splat(-math.inf)
    for chunk in range(len(logs)):
        for i in range(0, logs.shape[1], WIDTH):
            tops = maximum(tops, load(logs, (chunk, i)) + load(log_shares, (chunk, i)))
    top = largest(tops)

    sums = splat(0.0)
    for chunk in range(len(logs)):
        for i in range(0, logs.shape[1], WIDTH):
            sums += exp(load(logs, (chunk, i)) + load(log_shares, (chunk, i)) - top)
    return top + math.log(total(sums))


@inlined
def _add_gradient(rows: MeanRows, chunk: int, log_variance: float, gradient: Floats) -> None:
    """Fill `rows.influence` for one chunk, given ln(P Q), and add that chunk's part of the gradient."""
    by_logit = rows.logits  # which are no longer needed
    for i in range(0, len(rows.influence), WIDTH):
        at = (chunk, i)
        relative = load(rows.log_inside, at) + load(rows.log_outside, at) - log_variance
        influence = exp(relative + load(rows.log_shares, at))
        store(rows.influence, i, influence)
        for a in range(len(by_logit)):
            store(by_logit, (a, i), influence * load(rows.slopes, (chunk, a, i)))
    add_inner(gradient, by_logit, rows.design[chunk], False)


@inlined
def _add_curvatures(rows: MeanRows, chunk: int) -> None:
    """Add one chunk's part to the lower triangle of each block in `rows.sums`."""
    pair = 0
    for a in range(len(rows.logits)):
        for b in range(a + 1):
            for i in range(0, len(rows.factors), WIDTH):
                store(rows.factors, i, load(rows.influence, i) * _curvature(rows.own, rows, chunk, a, b, i))
            add_weighted_square(rows.sums[pair], rows.design[chunk], rows.factors, rows.weighted)
            pair += 1


@inlined
def _write_hessian(rows: MeanRows, balance: float, gradient: Floats, hessian: Floats) -> None:
    """Write the blocks of `rows.sums` in full, plus `balance` times the gradient's square."""
    rank = rows.design.shape[1]
    pair = 0
    for a in range(len(rows.logits)):
        for b in range(a + 1):
            for i in range(rank):
                row = a * rank + i
                for j in range(rank):
                    column = b * rank + j
                    of_rows = rows.sums[pair, max(i, j) * rank + min(i, j)]
                    hessian[row, column] = of_rows + balance * gradient[row] * gradient[column]
                    hessian[column, row] = hessian[row, column]
            pair += 1


@inlined
def _magnitude(z: Lanes) -> Lanes:
    return maximum(z, 0.0 - z)


# The softmax. Its logits are those of the last classes, and a class without one has the logit zero.


@inlined
def _class_logit(rows: MeanRows, k: int, i: int) -> Lanes:
    block = k - (rows.n_classes - len(rows.logits))
    if block < 0:
        return splat(0.0)
    return load(rows.logits, (block, i))


@_describe_rows.register(SoftmaxRows)
@inlined
def _describe_softmax(own: SoftmaxRows, rows: MeanRows, chunk: int, coef: Floats) -> None:
    """The slope is 1 in the class's own logit, and minus its share of q in another's. The term is q - p."""
    first = rows.n_classes - len(rows.logits)
    for i in range(0, rows.logits.shape[1], WIDTH):
        top = splat(-math.inf)
        for rival in range(rows.n_classes):
            if rival != rows.k:
                top = maximum(top, _class_logit(rows, rival, i))
        normaliser = splat(0.0)
        for rival in range(rows.n_classes):
            if rival != rows.k:
                share = exp(_class_logit(rows, rival, i) - top)
                normaliser += share
                if rival >= first:
                    store(rows.slopes, (chunk, rival - first, i), share)
        for a in range(len(rows.logits)):
            slope = splat(1.0)
            if a + first != rows.k:
                slope = 0.0 - load(rows.slopes, (chunk, a, i)) / normaliser
            store(rows.slopes, (chunk, a, i), slope)

        log_odds = _class_logit(rows, rows.k, i) - top - log(normaliser)
        lesser_odds = exp(0.0 - _magnitude(log_odds))
        softplus = log(1.0 + lesser_odds)
        store(rows.log_inside, (chunk, i), if_less(log_odds, 0.0, log_odds, 0.0) - softplus)
        store(rows.log_outside, (chunk, i), 0.0 - maximum(log_odds, 0.0) - softplus)
        lead = (1.0 - lesser_odds) / (1.0 + lesser_odds)
        store(rows.terms, (chunk, 0, i), if_less(log_odds, 0.0, lead, 0.0 - lead))


@_curvature.register(SoftmaxRows)
@inlined
def _softmax_curvature(own: SoftmaxRows, rows: MeanRows, chunk: int, a: int, b: int, i: int) -> Lanes:
    own_block = rows.k - (rows.n_classes - len(rows.logits))
    slope = load(rows.slopes, (chunk, a, i))
    square = slope * load(rows.slopes, (chunk, b, i))
    curvature = load(rows.terms, (chunk, 0, i)) * square
    if a == own_block or b == own_block:
        return curvature
    if a == b:
        return curvature + (square + slope)
    return curvature + square


# Cumulative models. The logits are those of the class's one or two thresholds, the upper logit first.


@_describe_rows.register(LogitRows)
@_describe_rows.register(ProbitRows)
@inlined
def _describe_cumulative(own: Any, rows: MeanRows, chunk: int, coef: Floats) -> None:
    """Use p = F(upper) - F(lower). The term of each logit is the slope of the log-density there."""
    has_upper = rows.k > 0
    has_lower = rows.k < rows.n_classes - 1
    gap = 0.0
    width = 0.0  # the gap, but not too narrow
    gap_loss = 0.0
    log_proportion = 0.0
    if has_upper and has_lower:
        gap = coef[len(coef) - own.n_gaps + rows.k - 1]
        if gap < _NARROW_GAP:
            log_proportion = math.log(gap / _NARROW_GAP) if gap > 0.0 else _LOG_OF_CLOSED
        width = max(gap, _NARROW_GAP)
        gap_loss, _, _ = gap_term(own, width)

    for i in range(0, rows.logits.shape[1], WIDTH):
        upper = load(rows.logits, (0, i))
        lower = upper - gap
        log_below = _log_probability(own, upper, upper, 0.0, FIRST)
        log_above = _log_probability(own, lower, lower, 0.0, LAST)
        if not has_upper:
            log_inside = log_below
            log_outside = log_above
        elif not has_lower:
            log_inside = log_above
            log_outside = log_below
        else:
            log_inside = _log_probability(own, upper, upper - width, width, MIDDLE) - gap_loss
            lesser_tail = exp(0.0 - _magnitude(log_below - log_above))
            log_outside = maximum(log_below, log_above) + log(1.0 + lesser_tail)
        store(rows.log_inside, (chunk, i), log_inside + log_proportion)
        store(rows.log_outside, (chunk, i), log_outside)

        for a in range(len(rows.logits)):
            log_density, density_slope = _log_density(own, upper - a * width)
            log_slope = log_density - log_inside - log_outside
            slope = exp(if_less(log_slope, _LARGEST_LOG_SLOPE, log_slope, _LARGEST_LOG_SLOPE))
            sign = 1.0 if has_upper and a == 0 else -1.0
            store(rows.slopes, (chunk, a, i), sign * slope)
            store(rows.terms, (chunk, a, i), density_slope)


@inlined
def _log_probability(own: Any, upper: Lanes, lower: Lanes, gap: float, side: int) -> Lanes:
    """Return the logarithm of a class's probability, but for the part that `gap_term` gives."""
    term = link_term(own, upper, lower, gap, side)
    return 0.0 - term.plain - log(term.factor)


@_curvature.register(LogitRows)
@_curvature.register(ProbitRows)
@inlined
def _cumulative_curvature(own: Any, rows: MeanRows, chunk: int, a: int, b: int, i: int) -> Lanes:
    if a != b:
        return splat(0.0)
    return load(rows.slopes, (chunk, a, i)) * load(rows.terms, (chunk, a, i))


@_log_density.register(LogitRows)
@inlined
def _logistic_log_density(own: LogitRows, z: Lanes) -> tuple[Lanes, Lanes]:
    lesser_odds = exp(0.0 - _magnitude(z))
    steepness = (1.0 - lesser_odds) / (1.0 + lesser_odds)
    return 0.0 - _magnitude(z) - 2.0 * log(1.0 + lesser_odds), if_less(z, 0.0, steepness, 0.0 - steepness)


@_log_density.register(ProbitRows)
@inlined
def _normal_log_density(own: ProbitRows, z: Lanes) -> tuple[Lanes, Lanes]:
    return _LOG_PEAK - 0.5 * z * z, 0.0 - z
