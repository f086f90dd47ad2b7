"""The softmax loss under very heavy weights, counted from its value at a point near the maximum."""

import math
from typing import NamedTuple

from evsolve._simd.elementary import exp, log
from evsolve._simd.jit import inlined
from evsolve._simd.lanes import WIDTH, Lanes, if_less, load, maximum, polynomial, splat, store, total
from evsolve._simd.products import add_inner, add_scaled, multiply
from evsolve._util.arrays import Floats
from evsolve.model import kernels
from evsolve.model.families.softmax_kernels import curvature, hessian, product
from evsolve.model.kernels import Evaluation, Packed

_SMALL = 0.1  # below it, these series give every digit
_EXPM1_SERIES = tuple(1 / math.factorial(power) for power in range(1, 11))
_ATANH_SERIES = tuple(2 / power for power in range(1, 14, 2))
_FAR_BEHIND = -5.0  # a log-probability at the anchor from which a class that now leads could overflow the sum


class AnchoredRows(NamedTuple):
    """The point from which the loss is counted."""

    anchor: Floats  # (padded size,)
    anchor_logs: Floats  # (chunks, K, chunk): the log-probabilities there


kernels.rows_product.register(AnchoredRows)(product)
kernels.rows_hessian.register(AnchoredRows)(hessian)
kernels.rows_curvature.register(AnchoredRows)(curvature)


@kernels.rows_loss.register(AnchoredRows)
@inlined
def _loss(own: AnchoredRows, data: Packed, coef: Floats, gradient: Floats, out: Evaluation) -> float:
    """Return the change in the rows' loss since the anchor, add its gradient, and fill `out.terms`.

    It is summed from small terms only, since a heavy weight magnifies their rounding.
    """
    changes = out.logits  # of the logits since the anchor
    residuals = out.residuals
    logs = own.anchor_logs
    n_classes = len(changes)
    first = n_classes - data.blocks
    add_scaled(out.kept, coef, -1.0, own.anchor)
    loss = splat(0.0)
    for chunk in range(len(data.design)):
        multiply(changes[first:], out.kept, data.design[chunk])
        for i in range(0, changes.shape[1], WIDTH):
            leader, reference = _leader(logs, changes, chunk, i)
            growth = splat(0.0)  # of the normaliser, which is one at the anchor
            for k in range(n_classes):
                change = load(changes, (k, i)) - reference
                before = exp(load(logs, (chunk, k, i)))
                after = exp(load(logs, (chunk, k, i)) + change)
                growth += if_less(change * change, _SMALL**2, before * _small_expm1(change), after - before)
                loss -= load(data.counts, (chunk, k, i)) * change
                store(residuals, (k, i), after)
            weight = load(data.weights, (chunk, i))
            loss += weight * if_less(growth * growth, _SMALL**2, _small_log1p(growth), log(1.0 + growth))

            scale = 1.0 / (1.0 + growth)
            of_others = splat(0.0)  # the sum of all residuals but the leader's
            for k in range(n_classes):
                probability = load(residuals, (k, i)) * scale
                residual = weight * probability - load(data.counts, (chunk, k, i))
                of_others += _if_class(leader, k, splat(0.0), residual)
                store(out.terms, (chunk, k, i), probability)
                store(residuals, (k, i), residual)
            # The leader's own residual is a difference of large terms, so take it from their sum of zero.
            for k in range(n_classes):
                store(residuals, (k, i), _if_class(leader, k, 0.0 - of_others, load(residuals, (k, i))))
        add_inner(gradient, residuals[first:], data.design[chunk], False)
    return total(loss)


@inlined
def _leader(logs: Floats, changes: Floats, chunk: int, i: int) -> tuple[Lanes, Lanes]:
    """Return the class that is likeliest now, and what to take from each change so that none overflows."""
    top = splat(-math.inf)
    reference = splat(0.0)
    leader = splat(0.0)
    for k in range(len(changes)):
        logit = load(logs, (chunk, k, i)) + load(changes, (k, i))
        reference = if_less(top, logit, load(changes, (k, i)), reference)
        leader = if_less(top, logit, k, leader)
        top = maximum(top, logit)
    return leader, if_less(top - reference, _FAR_BEHIND, top, reference)


@inlined
def _if_class(classes: Lanes, k: int, then: Lanes, otherwise: Lanes) -> Lanes:
    """Return `then` in the lanes that hold the class k, and `otherwise` in the rest."""
    return if_less((classes - k) * (classes - k), 0.5, then, otherwise)


@inlined
def _small_expm1(x: Lanes) -> Lanes:
    """Return exp(x) - 1 for |x| < `_SMALL`."""
    return x * polynomial(x, _EXPM1_SERIES)


@inlined
def _small_log1p(x: Lanes) -> Lanes:
    """Return ln(1 + x) = 2 atanh(x / (2 + x)) for |x| < `_SMALL`."""
    ratio = x / (2.0 + x)
    return ratio * polynomial(ratio * ratio, _ATANH_SERIES)
