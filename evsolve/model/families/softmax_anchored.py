"""The softmax loss under very heavy weights, counted from its value at a point near the maximum."""

import math
from typing import NamedTuple

from evsolve._simd.elementary import exp, log
from evsolve._simd.jit import inlined
from evsolve._simd.lanes import WIDTH, Lanes, if_less, load, maximum, polynomial, splat, store, total
from evsolve._simd.products import add_inner, add_scaled, multiply
from evsolve._util.arrays import Floats
from evsolve.model import kernels
from evsolve.model.families.softmax_kernels import hessian, product
from evsolve.model.kernels import Evaluation, Packed

_SMALL = 0.1  # below it, these series give every digit
_EXPM1_SERIES = tuple(1 / math.factorial(power) for power in range(1, 11))
_ATANH_SERIES = tuple(2 / power for power in range(1, 14, 2))
_FAR_BEHIND = -5.0  # a log-probability at the anchor from which a class that now leads could overflow the sum


class AnchoredRows(NamedTuple):
    anchor: Floats  # (padded size,)
    anchor_logs: Floats  # (chunks, K, chunk): the log-probabilities there


kernels.rows_product.register(AnchoredRows)(product)
kernels.rows_hessian.register(AnchoredRows)(hessian)


@kernels.rows_loss.register(AnchoredRows)
@inlined
def _loss(own: AnchoredRows, data: Packed, coef: Floats, gradient: Floats, out: Evaluation) -> float:
    """The change in the rows' loss, from small terms only, since a heavy weight magnifies their rounding."""
    changes, residuals, logs = out.logits, out.residuals, own.anchor_logs
    n_classes = len(changes)
    first = n_classes - data.blocks
    add_scaled(out.kept, coef, -1.0, own.anchor)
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
