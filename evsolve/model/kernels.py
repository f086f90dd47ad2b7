"""Value, gradient and Hessian of the loss: a family's routines for the rows, plus the Gaussian prior.

Coefficients are flat, one block of `rank` for each of the last `blocks` outcomes.
"""

from typing import Any, NamedTuple

from evsolve._simd.jit import by_type, inlined, routine
from evsolve._simd.products import add_combination, add_scaled, clear, dot
from evsolve._util.arrays import Floats

_SUM_ERROR = 1e-15  # relative, of a compensated sum of logarithms


class Packed(NamedTuple):
    """Training rows in chunks that fit the processor's cache. Padding rows have weight zero."""

    design: Floats  # (chunks, rank, chunk)
    counts: Floats  # (chunks, K, chunk): weight times target
    weights: Floats  # (chunks, chunk)
    lengths: Floats  # (chunks, chunk): of the design's rows
    longest: float
    root: Floats  # (terms, padded size): the Gaussian prior adds |root @ coef - shift|^2 / 2
    shift: Floats  # (terms,)
    blocks: int
    total_weight: float
    design_error: float
    loss_error: float  # how far rounding can move a computed loss that is small
    residual_size: float  # at zero loss, the length of the terms whose rounding the gradient carries
    own: Any  # the family's NamedTuple, whose class chooses its routines


class Evaluation(NamedTuple):
    """What an evaluation leaves behind, and its scratch space."""

    terms: Floats  # (chunks or one more, K, chunk): numbers of 0 or more that give the curvature
    slopes: Floats  # like `terms`, or empty: for a family whose terms do not tell them
    logits: Floats  # (K, chunk)
    residuals: Floats  # (K, chunk)
    prior_residuals: Floats  # (terms,)
    kept: Floats  # flat, for the family's own use


class Curvature(NamedTuple):
    """A Hessian and the scratch space for forming it."""

    hessian: Floats  # (size, padded size)
    prior: Floats  # (size, size), or empty: root.T @ root
    sums: Floats  # (pairs of blocks, padded rank * rank)
    weighted: Floats  # (rank, chunk)


@by_type
def rows_loss(own: Any, data: Packed, coef: Floats, gradient: Floats, out: Evaluation) -> Any:
    """Return the rows' loss, add its gradient, and fill `out.terms`."""


@by_type
def rows_product(own: Any, data: Packed, vector: Floats, image: Floats, at: Evaluation) -> Any:
    """The rows' part of `hessian_product`, added to `image`."""


@by_type
def rows_hessian(own: Any, data: Packed, at: Evaluation, out: Curvature) -> None:
    """Fill `out.hessian` with the rows' observed information."""


@inlined
def evaluate(data: Packed, coef: Floats, gradient: Floats, out: Evaluation) -> float:
    """Return the value at `coef`; fill `gradient` and `out.terms`."""
    clear(gradient)
    value = rows_loss(data.own, data, coef, gradient, out)
    if len(data.root):
        for term in range(len(data.root)):
            residual = dot(data.root[term], coef) - data.shift[term]
            out.prior_residuals[term] = residual
            value += 0.5 * residual * residual
        add_combination(gradient, out.prior_residuals, data.root, 0)
    return value


@inlined
def rounding_error(data: Packed, loss: float) -> float:
    """How far rounding can move a computed loss."""
    return _SUM_ERROR * abs(loss) + data.loss_error


@routine
def hessian_product(data: Packed, vector: Floats, image: Floats, at: Evaluation) -> tuple[float, float]:
    """Fill `image` with the Hessian times `vector`. Return the curvature along it, and the overshoot.

    The overshoot is the slope owed to probabilities that a step of `vector` would, to first order, take
    below zero. Without any, a Newton step gives a dual point, and its predicted gain can be trusted.
    """
    clear(image)
    curvature, overshoot = rows_product(data.own, data, vector, image, at)
    for term in range(len(data.root)):
        along = dot(data.root[term], vector)
        curvature += along * along
        add_scaled(image, image, along, data.root[term])
    return curvature, overshoot


@routine
def form_hessian(data: Packed, at: Evaluation, out: Curvature) -> None:
    """The observed information plus the prior's precision."""
    rows_hessian(data.own, data, at, out)
    for row in range(len(out.prior)):
        for column in range(len(out.prior)):
            out.hessian[row, column] += out.prior[row, column]
