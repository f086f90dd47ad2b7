"""Value, gradient and Hessian of the negative log-likelihood (17) and (28).

With K - 1 blocks the first class is the baseline and its logit is zero. The terms are the probabilities.
"""

from typing import Any, NamedTuple

from evsolve._simd.elementary import exp, log
from evsolve._simd.jit import inlined
from evsolve._simd.lanes import WIDTH, any_positive, if_less, item, load, maximum, put, splat, store, total
from evsolve._simd.products import add_inner, add_scaled, add_weighted_square, clear, multiply
from evsolve._util.arrays import Floats
from evsolve.model import kernels
from evsolve.model.kernels import Curvature, Evaluation, Packed

_VANISHED = 1e-21  # of a row's weight: a total of curvature below the rounding that Newton steps allow for
_SPARSE = 24  # rows that a tiled product adds in the time of one added alone


class SoftmaxRows(NamedTuple):
    """The softmax needs nothing of its own."""


@kernels.rows_loss.register(SoftmaxRows)
@inlined
def _loss(own: SoftmaxRows, data: Packed, coef: Floats, gradient: Floats, out: Evaluation) -> float:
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


@kernels.rows_product.register(SoftmaxRows)
@inlined
def product(own: Any, data: Packed, vector: Floats, image: Floats, at: Evaluation) -> tuple[float, float]:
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
def hessian(own: Any, data: Packed, at: Evaluation, out: Curvature) -> None:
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
                    add_weighted_square(out.sums[pair], data.design[chunk], variances, out.weighted)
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
    # A loop of its own: a vector read straight after those single writes would wait for them.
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
