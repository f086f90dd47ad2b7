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
from evsolve.model.kernels import Curvature, Evaluation, Packed, add_compensated, unless_one

_VANISHED = 1e-21  # of a row's weight: a total of curvature below the rounding that Newton steps allow for
_SPARSE = 24  # rows that a tiled product adds in the time of one added alone


class SoftmaxRows(NamedTuple):
    """The softmax needs nothing of its own."""


@kernels.rows_loss.register(SoftmaxRows)
@inlined
def _loss(own: SoftmaxRows, data: Packed, coef: Floats, gradient: Floats, out: Evaluation) -> float:
    """Return the rows' loss, add its gradient, and store their probabilities in `out.terms`."""
    logits = out.logits
    residuals = out.residuals
    n_classes = len(logits)
    first = n_classes - data.blocks  # the first class that has coefficients
    value = 0.0
    rounding = 0.0
    for chunk in range(len(data.design)):
        multiply(logits[first:], coef, data.design[chunk])
        loss = splat(0.0)
        shared_normalisers = splat(1.0)  # the product of those of rows of weight one

        # Three passes, so that the processor overlaps the long chains of the exponentials.
        # 1. Take each logit less the row's greatest.
        for i in range(0, logits.shape[1], WIDTH):
            top = load(logits, (0, i))
            for k in range(1, n_classes):
                top = maximum(top, load(logits, (k, i)))
            for k in range(n_classes):
                lag = load(logits, (k, i)) - top
                loss -= load(data.counts, (chunk, k, i)) * lag
                store(residuals, (k, i), lag)

        # 2. Exponentiate, running through all classes as one long row.
        for i in range(0, residuals.size, WIDTH):
            store(residuals, (0, i), exp(load(residuals, (0, i))))

        # 3. Normalise, and leave the expected less the observed counts in `residuals`.
        for i in range(0, logits.shape[1], WIDTH):
            normaliser = load(residuals, (0, i))
            for k in range(1, n_classes):
                normaliser += load(residuals, (k, i))
            weight = load(data.weights, (chunk, i))
            other_weight = unless_one(weight)
            shared_normalisers *= if_less(other_weight, weight, normaliser, 1.0)
            if any_positive(other_weight):
                loss += other_weight * log(normaliser)
            scale = 1.0 / normaliser
            for k in range(n_classes):
                probability = load(residuals, (k, i)) * scale
                store(out.terms, (chunk, k, i), probability)
                store(residuals, (k, i), weight * probability - load(data.counts, (chunk, k, i)))

        add_inner(gradient, residuals[first:], data.design[chunk], False)
        value, rounding = add_compensated(value, rounding, total(loss + log(shared_normalisers)))
    return value


@kernels.rows_product.register(SoftmaxRows)
@inlined
def product(own: Any, data: Packed, vector: Floats, image: Floats, at: Evaluation) -> tuple[float, float]:
    """Add the rows' Hessian times `vector` to `image`, and return their curvature and overshoot.

    Logits are taken against each row's likeliest class, so that rounding loses no tiny curvature.
    """
    n_classes = len(at.logits)
    first = n_classes - data.blocks
    curvature = splat(0.0)
    overshoot = splat(0.0)
    for chunk in range(len(data.design)):
        multiply(at.logits[first:], vector, data.design[chunk])
        for i in range(0, at.logits.shape[1], WIDTH):
            likeliest = splat(0.0)
            reference = splat(0.0)
            for k in range(n_classes):
                probability = load(at.terms, (chunk, k, i))
                reference = if_less(likeliest, probability, load(at.logits, (k, i)), reference)
                likeliest = maximum(likeliest, probability)
            mean = splat(0.0)
            for k in range(n_classes):
                mean += load(at.terms, (chunk, k, i)) * (load(at.logits, (k, i)) - reference)
            for k in range(n_classes):
                change = load(at.logits, (k, i)) - reference - mean  # in the probability, relative to it
                expected = load(data.weights, (chunk, i)) * load(at.terms, (chunk, k, i))
                curvature += expected * change * change
                overshoot += expected * maximum(-1.0 - change, 0.0) * load(data.lengths, (chunk, i))
                store(at.residuals, (k, i), expected * change)
        add_inner(image, at.residuals[first:], data.design[chunk], False)
    return total(curvature), total(overshoot)


@kernels.rows_hessian.register(SoftmaxRows)
@inlined
def hessian(own: Any, data: Packed, at: Evaluation, out: Curvature) -> None:
    """Fill `out.hessian` with the observed information X' V X of Sections 3.1 and 4.1.

    It is built from X' diag(w p_a p_b) X for each pair of classes a > b. No 1 - p is formed, whose rounding
    a far row would magnify.
    """
    n_classes = at.terms.shape[1]
    variances = at.residuals[0]  # scratch space
    for pair in range(len(out.sums)):
        clear(out.sums[pair])
    for chunk in range(len(data.design)):
        for a in range(n_classes):
            for b in range(a):
                pair = _pair(a, b)
                n_left = _pair_variances(data, at.terms, chunk, a, b, variances)
                if n_left * _SPARSE < len(variances):
                    _add_few_rows(out.sums[pair], data.design[chunk], variances)
                else:
                    add_weighted_square(out.sums[pair], data.design[chunk], variances, out.weighted)
    _assemble(out, n_classes - data.blocks, n_classes, data.design.shape[1])


@kernels.rows_curvature.register(SoftmaxRows)
@inlined
def curvature(own: Any, data: Packed, at: Evaluation, chunk: int, a: int, b: int, out: Floats) -> None:
    """Write -w p_a p_b for two blocks, or for one w p_a times the sum of the other probabilities."""
    n_classes = at.terms.shape[1]
    first = n_classes - data.blocks
    for i in range(0, len(out), WIDTH):
        factor = splat(0.0)
        if a == b:
            for k in range(n_classes):
                if k != first + a:
                    factor += load(at.terms, (chunk, k, i))
        else:
            factor -= load(at.terms, (chunk, first + b, i))
        store(out, i, load(data.weights, (chunk, i)) * load(at.terms, (chunk, first + a, i)) * factor)


@inlined
def _pair_variances(data: Packed, p: Floats, chunk: int, a: int, b: int, variances: Floats) -> float:
    """Fill in w p_a p_b, or zero where it has vanished. Return how many have not."""
    left = splat(0.0)
    least = _VANISHED * data.total_weight / (data.weights.size * data.longest) ** 2
    for i in range(0, len(variances), WIDTH):
        variance = load(data.weights, (chunk, i)) * load(p, (chunk, a, i)) * load(p, (chunk, b, i))
        store(variances, i, if_less(variance, least, 0.0, variance))
        left += if_less(variance, least, 0.0, 1.0)
    return total(left)


@inlined
def _add_few_rows(sums: Floats, design: Floats, variances: Floats) -> None:
    """Add variance * x x' to the lower triangle in `sums`, one row at a time, skipping variances of zero."""
    rank = len(design)
    for start in range(0, len(variances), WIDTH):
        if not any_positive(load(variances, start)):
            continue
        for row in range(start, start + WIDTH):
            variance = item(variances, row)
            if variance == 0.0:
                continue
            for i in range(rank):
                scaled = variance * item(design, (i, row))
                for j in range(i + 1):
                    put(sums, i * rank + j, item(sums, i * rank + j) + scaled * item(design, (j, row)))


@inlined
def _assemble(out: Curvature, first: int, n_classes: int, rank: int) -> None:
    """Write the Hessian: a pair's block is minus its sum, and a class's own block the total of its pairs."""
    sums = out.sums
    # Mirror each lower triangle.
    for a in range(n_classes):
        for b in range(a):
            pair = sums[_pair(a, b)]
            for i in range(1, rank):
                for j in range(i):
                    put(pair, j * rank + i, item(pair, i * rank + j))
    # A loop of its own: a vector read straight after those single writes would wait for them.
    for a in range(n_classes):
        for b in range(a):
            pair = sums[_pair(a, b)]
            of_a = sums[_pair(a, a)]
            of_b = sums[_pair(b, b)]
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
    """Return the position of the classes a >= b in a lower triangle that is stored row by row."""
    return (a * (a + 1) >> 1) + b
