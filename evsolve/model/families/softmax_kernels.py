"""Value, gradient and Hessian of the negative log-likelihood (17) and (28).

With K - 1 blocks the first class is the baseline and its logit is zero. The terms are the probabilities.
"""

import math
from typing import NamedTuple

from evsolve._simd.elementary import exp, log
from evsolve._simd.jit import inlined, routine
from evsolve._simd.lanes import (
    WIDTH,
    Lanes,
    any_positive,
    if_less,
    item,
    load,
    maximum,
    polynomial,
    put,
    splat,
    store,
    total,
)
from evsolve._simd.products import add_inner, add_scaled, clear, multiply
from evsolve._util.arrays import Floats
from evsolve.model import kernels
from evsolve.model.kernels import Curvature, Evaluation, Packed

_SMALL = 0.1  # below it, these series give every digit
_EXPM1_SERIES = tuple(1 / math.factorial(power) for power in range(1, 11))
_ATANH_SERIES = tuple(2 / power for power in range(1, 14, 2))
_FAR_BEHIND = -5.0  # a log-probability at the anchor from which a class that now leads could overflow the sum
_VANISHED = 1e-21  # of a row's weight: a total of curvature below the rounding that Newton steps allow for
_SPARSE = 24  # rows that a tiled product adds in the time of one added alone


class SoftmaxRows(NamedTuple):
    anchor: Floats  # (padded size,), or empty: if given, the rows' loss is counted from its value there
    anchor_logs: Floats  # (chunks, K, chunk), or empty: the log-probabilities at the anchor


@kernels.rows_loss.register(SoftmaxRows)
@inlined
def _loss(own: SoftmaxRows, data: Packed, coef: Floats, gradient: Floats, out: Evaluation) -> float:
    if len(own.anchor):
        return _loss_from_anchor(data, coef, gradient, out)
    return _loss_of_rows(data, coef, gradient, out)


@inlined
def _loss_of_rows(data: Packed, coef: Floats, gradient: Floats, out: Evaluation) -> float:
    logits, residuals, probabilities = out.logits, out.residuals, out.terms
    n_classes = len(logits)
    first = n_classes - data.blocks
    value = rounding = 0.0
    for chunk in range(len(data.design)):
        multiply(logits[first:], coef, data.design[chunk])
        # Three passes, so that the processor overlaps the long chains of the exponentials.
        loss, product = splat(0.0), splat(1.0)
        for i in range(0, logits.shape[1], WIDTH):
            top = load(logits, (0, i))
            for k in range(1, n_classes):
                top = maximum(top, load(logits, (k, i)))
            for k in range(n_classes):
                lag = load(logits, (k, i)) - top
                loss -= load(data.counts, (chunk, k, i)) * lag
                store(residuals, (k, i), lag)
        for i in range(0, residuals.size, WIDTH):
            store(residuals, (0, i), exp(load(residuals, (0, i))))
        for i in range(0, logits.shape[1], WIDTH):
            normaliser = load(residuals, (0, i))
            for k in range(1, n_classes):
                normaliser += load(residuals, (k, i))
            # Rows of weight one share a logarithm.
            weight = load(data.weights, (chunk, i))
            unusual = if_less(weight, 1.0, weight, if_less(1.0, weight, weight, 0.0))
            product *= if_less(unusual, weight, normaliser, 1.0)
            if any_positive(unusual):
                loss += unusual * log(normaliser)
            scale = 1.0 / normaliser
            for k in range(n_classes):
                probability = load(residuals, (k, i)) * scale
                store(probabilities, (chunk, k, i), probability)
                store(residuals, (k, i), weight * probability - load(data.counts, (chunk, k, i)))
        add_inner(gradient, residuals[first:], data.design[chunk], False)
        # Compensated summation: possibilities are differences of these long sums.
        term = total(loss + log(product)) - rounding
        rounding = (value + term - value) - term
        value += term
    return value


@routine
def _loss_from_anchor(data: Packed, coef: Floats, gradient: Floats, out: Evaluation) -> float:
    """The change in the rows' loss, from small terms only, since a heavy weight magnifies their rounding."""
    changes, residuals, logs = out.logits, out.residuals, data.own.anchor_logs
    n_classes = len(changes)
    first = n_classes - data.blocks
    add_scaled(out.kept, coef, -1.0, data.own.anchor)
    loss = splat(0.0)
    for chunk in range(len(data.design)):
        multiply(changes[first:], out.kept, data.design[chunk])
        for i in range(0, changes.shape[1], WIDTH):
            # Logits are taken against the class that is likeliest now, so that none overflows.
            top, reference, leader = splat(-math.inf), splat(0.0), splat(0.0)
            for k in range(n_classes):
                logit = load(logs, (chunk, k, i)) + load(changes, (k, i))
                reference = if_less(top, logit, load(changes, (k, i)), reference)
                leader = if_less(top, logit, k, leader)
                top = maximum(top, logit)
            reference = if_less(top - reference, _FAR_BEHIND, top, reference)
            growth = splat(0.0)
            for k in range(n_classes):
                change = load(changes, (k, i)) - reference
                before, after = exp(load(logs, (chunk, k, i))), exp(load(logs, (chunk, k, i)) + change)
                growth += if_less(change * change, _SMALL**2, before * _small_expm1(change), after - before)
                loss -= load(data.counts, (chunk, k, i)) * change
                store(residuals, (k, i), after)
            weight, scale, others = load(data.weights, (chunk, i)), 1.0 / (1.0 + growth), splat(0.0)
            loss += weight * if_less(growth * growth, _SMALL**2, _small_log1p(growth), log(1.0 + growth))
            for k in range(n_classes):
                probability = load(residuals, (k, i)) * scale
                residual = weight * probability - load(data.counts, (chunk, k, i))
                others += if_less((leader - k) * (leader - k), 0.5, 0.0, residual)
                store(out.terms, (chunk, k, i), probability)
                store(residuals, (k, i), residual)
            for k in range(n_classes):  # the leader's own residual is a difference of large terms
                residual = if_less((leader - k) * (leader - k), 0.5, 0.0 - others, load(residuals, (k, i)))
                store(residuals, (k, i), residual)
        add_inner(gradient, residuals[first:], data.design[chunk], False)
    return total(loss)


@inlined
def _small_expm1(x: Lanes) -> Lanes:
    return x * polynomial(x, _EXPM1_SERIES)


@inlined
def _small_log1p(x: Lanes) -> Lanes:
    ratio = x / (2.0 + x)
    return ratio * polynomial(ratio * ratio, _ATANH_SERIES)


@kernels.rows_product.register(SoftmaxRows)
@inlined
def _product(
    own: SoftmaxRows, data: Packed, vector: Floats, image: Floats, at: Evaluation
) -> tuple[float, float]:
    """Logits are taken against each row's likeliest class, so that rounding loses no tiny curvature."""
    n_classes = len(at.logits)
    first = n_classes - data.blocks
    curvature = overshoot = splat(0.0)
    for chunk in range(len(data.design)):
        multiply(at.logits[first:], vector, data.design[chunk])
        for i in range(0, at.logits.shape[1], WIDTH):
            likeliest = reference = mean = splat(0.0)
            for k in range(n_classes):
                probability = load(at.terms, (chunk, k, i))
                reference = if_less(likeliest, probability, load(at.logits, (k, i)), reference)
                likeliest = maximum(likeliest, probability)
            for k in range(n_classes):
                mean += load(at.terms, (chunk, k, i)) * (load(at.logits, (k, i)) - reference)
            for k in range(n_classes):
                change = load(at.logits, (k, i)) - reference - mean
                expected = load(data.weights, (chunk, i)) * load(at.terms, (chunk, k, i))
                curvature += expected * change * change
                overshoot += expected * maximum(-1.0 - change, 0.0) * load(data.lengths, (chunk, i))
                store(at.residuals, (k, i), expected * change)
        add_inner(image, at.residuals[first:], data.design[chunk], False)
    return total(curvature), total(overshoot)


@kernels.rows_hessian.register(SoftmaxRows)
@inlined
def _hessian(own: SoftmaxRows, data: Packed, at: Evaluation, out: Curvature) -> None:
    """The observed information X' V X of Sections 3.1 and 4.1, from X' diag(w p_a p_b) X for classes a > b.

    No 1 - p is formed, whose rounding a far row would magnify.
    """
    n_classes, variances = at.terms.shape[1], at.residuals[0]
    for pair in range(len(out.sums)):
        clear(out.sums[pair])
    for chunk in range(len(data.design)):
        for a in range(n_classes):
            for b in range(a):
                pair = _pair(a, b)
                if _pair_variances(data, at.terms, chunk, a, b, variances) * _SPARSE < len(variances):
                    _add_few_rows(out.sums[pair], data.design[chunk], variances)
                else:
                    _add_all_rows(out.sums[pair], data.design[chunk], variances, out.weighted)
    _assemble(out, n_classes - data.blocks, n_classes, data.design.shape[1])


@inlined
def _pair_variances(data: Packed, p: Floats, chunk: int, a: int, b: int, variances: Floats) -> float:
    """Fill in w p_a p_b, or zero where it has vanished. Return how many have not."""
    left, least = splat(0.0), _VANISHED * data.total_weight / (data.weights.size * data.longest) ** 2
    for i in range(0, len(variances), WIDTH):
        variance = load(data.weights, (chunk, i)) * load(p, (chunk, a, i)) * load(p, (chunk, b, i))
        store(variances, i, if_less(variance, least, 0.0, variance))
        left += if_less(variance, least, 0.0, 1.0)
    return total(left)


@inlined
def _add_all_rows(sums: Floats, design: Floats, variances: Floats, weighted: Floats) -> None:
    for i in range(0, len(variances), WIDTH):
        for j in range(len(design)):
            store(weighted, (j, i), load(variances, i) * load(design, (j, i)))
    add_inner(sums, weighted, design, True)


@inlined
def _add_few_rows(sums: Floats, design: Floats, variances: Floats) -> None:
    rank = len(design)
    for start in range(0, len(variances), WIDTH):
        for row in range(start, start + WIDTH * any_positive(load(variances, start))):
            for i in range(rank if item(variances, row) else 0):
                scaled = item(variances, row) * item(design, (i, row))
                for j in range(i + 1):
                    put(sums, i * rank + j, item(sums, i * rank + j) + scaled * item(design, (j, row)))


@inlined
def _assemble(out: Curvature, first: int, n_classes: int, rank: int) -> None:
    """A pair's block is minus its sum, and a class's own block the total of its pairs."""
    sums = out.sums
    for a in range(n_classes):
        for b in range(a):
            pair = sums[_pair(a, b)]
            for i in range(1, rank):
                for j in range(i):
                    put(pair, j * rank + i, item(pair, i * rank + j))
    for a in range(n_classes):
        for b in range(a):
            pair, of_a, of_b = sums[_pair(a, b)], sums[_pair(a, a)], sums[_pair(b, b)]
            add_scaled(of_a, of_a, -1.0, pair)
            add_scaled(of_b, of_b, -1.0, pair)
    # Whole lanes are written, from left to right, so that each block overwrites what ran over from the last.
    for a in range(first, n_classes):
        for b in range(first, n_classes):
            pair = sums[_pair(max(a, b), min(a, b))]
            for j in range(0, rank, WIDTH):
                for i in range(rank):
                    at = (a - first) * rank + i, (b - first) * rank + j
                    store(out.hessian, at, 0.0 - load(pair, i * rank + j))


@inlined
def _pair(a: int, b: int) -> int:
    return (a * (a + 1) >> 1) + b
