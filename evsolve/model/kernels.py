"""Value, gradient and Hessian of the loss: a family's routines for the rows, plus the Gaussian prior.

Coefficients are flat, one block of `rank` for each of the last `blocks` outcomes.
"""

from typing import Any, NamedTuple

from evsolve._simd.jit import by_type, inlined, routine
from evsolve._simd.lanes import WIDTH, Lanes, if_less, item, load, put, splat, store, total
from evsolve._simd.products import add_combination, add_inner, add_scaled, clear, dot, multiply
from evsolve._util.arrays import Floats

_SUM_ERROR = 1e-15  # relative, of a compensated sum of logarithms


class Packed(NamedTuple):
    """Training rows in chunks that fit the processor's cache. Padding rows have weight zero."""

    design: Floats  # (chunks, rank, chunk)
    counts: Floats  # (chunks, K, chunk): weight times target
    weights: Floats  # (chunks, chunk)
    lengths: Floats  # (chunks, chunk): of the design's rows
    longest: float  # of those lengths
    ridge: Floats  # (rank, padded terms), or empty: l2 adds half the square of each block's product with it,
    centring: float  # less this share of their sum
    root: Floats  # (terms, padded size): the Gaussian prior adds |root @ coef - shift|^2 / 2
    shift: Floats  # (terms,)
    blocks: int
    total_weight: float
    design_error: float  # how far rounding can have moved an entry of the design
    loss_error: float  # how far rounding can move a computed loss that is small
    residual_size: float  # at zero loss, the length of the terms whose rounding the gradient carries
    own: Any  # the family's NamedTuple, whose class chooses its routines


class Evaluation(NamedTuple):
    """What an evaluation leaves behind, and its scratch space."""

    terms: Floats  # (chunks or one more, K, chunk): numbers of 0 or more that give the curvature
    slopes: Floats  # like `terms`, or empty: for a family whose terms do not tell them
    logits: Floats  # (K, chunk)
    residuals: Floats  # (K, chunk)
    ridge_products: Floats  # (blocks, padded terms)
    prior_residuals: Floats  # (terms,)
    kept: Floats  # flat, for the family's own use


class Curvature(NamedTuple):
    """A Hessian and the scratch space for forming it."""

    hessian: Floats  # (size, more than that): only the first columns count
    ridge: Floats  # (rank, rank), or empty: ridge @ ridge.T
    prior: Floats  # (size, size), or empty: root.T @ root
    sums: Floats  # (pairs of outcomes, padded rank * rank)
    weighted: Floats  # (rank, chunk)


@by_type
def rows_loss(own: Any, data: Packed, coef: Floats, gradient: Floats, out: Evaluation) -> Any:
    """Return the rows' loss, add its gradient, and fill `out.terms`."""


@by_type
def rows_product(own: Any, data: Packed, vector: Floats, image: Floats, at: Evaluation) -> Any:
    """Add the rows' Hessian times `vector` to `image`, and return their curvature and overshoot."""


@by_type
def rows_hessian(own: Any, data: Packed, at: Evaluation, out: Curvature) -> None:
    """Fill `out.hessian` with the rows' observed information."""


@by_type
def rows_curvature(own: Any, data: Packed, at: Evaluation, chunk: int, a: int, b: int, out: Floats) -> None:
    """Write the second derivative of each row's loss in the intercepts of blocks a and b, for one chunk."""


@inlined
def add_compensated(value: float, rounding: float, term: float) -> tuple[float, float]:
    """Add a term to a running sum (Kahan). Return the new sum, and the rounding that it now carries.

    Possibilities are differences of long sums of losses, so those must keep their last digits.
    """
    corrected = term - rounding
    new_value = value + corrected
    return new_value, (new_value - value) - corrected


@inlined
def unless_one(weight: Lanes) -> Lanes:
    """Return the weights, with zero in place of exactly one. Rows of weight one can share a logarithm."""
    return if_less(weight, 1.0, weight, if_less(1.0, weight, weight, 0.0))


@inlined
def evaluate(data: Packed, coef: Floats, gradient: Floats, out: Evaluation) -> float:
    """Return the value at `coef`; fill `gradient` and `out.terms`."""
    clear(gradient)
    value = rows_loss(data.own, data, coef, gradient, out)
    if data.ridge.size:
        value += 0.5 * _ridge_product(data, coef, gradient, out.ridge_products)
    if len(data.root):
        for term in range(len(data.root)):
            residual = dot(data.root[term], coef) - data.shift[term]
            out.prior_residuals[term] = residual
            value += 0.5 * residual * residual
        add_combination(gradient, out.prior_residuals, data.root, 0)
    return value


@routine
def _ridge_product(data: Packed, vector: Floats, image: Floats, products: Floats) -> float:
    """Add the precision of the l2 penalty times `vector` to `image`, and return the curvature along it."""
    multiply(products, vector, data.ridge)
    curvature = splat(0.0)
    for i in range(0, products.shape[1], WIDTH):
        centre = splat(0.0)
        for block in range(len(products)):
            centre += data.centring * load(products, (block, i))
        for block in range(len(products)):
            product = load(products, (block, i))
            curvature += product * (product - centre)
            store(products, (block, i), product - centre)
    add_inner(image, products, data.ridge, False)
    return total(curvature)


@inlined
def rounding_error(data: Packed, loss: float) -> float:
    """Return how far rounding can move a computed loss."""
    return _SUM_ERROR * abs(loss) + data.loss_error


@routine
def hessian_product(data: Packed, vector: Floats, image: Floats, at: Evaluation) -> tuple[float, float]:
    """Fill `image` with the Hessian times `vector`. Return the curvature along it, and the overshoot.

    The overshoot is the slope owed to probabilities that a step of `vector` would, to first order, take
    below zero. Without any, a Newton step gives a dual point, and its predicted gain can be trusted.
    """
    clear(image)
    curvature, overshoot = rows_product(data.own, data, vector, image, at)
    if data.ridge.size:
        curvature += _ridge_product(data, vector, image, at.ridge_products)
    for term in range(len(data.root)):
        along = dot(data.root[term], vector)
        curvature += along * along
        add_scaled(image, image, along, data.root[term])
    return curvature, overshoot


@routine
def form_hessian(data: Packed, at: Evaluation, out: Curvature) -> None:
    """Fill `out.hessian` with the observed information plus the precision of the penalties."""
    rows_hessian(data.own, data, at, out)
    rank = len(out.ridge)  # zero without an l2 penalty
    if rank:
        for a in range(data.blocks):
            for b in range(data.blocks):
                share = 1.0 - data.centring if a == b else -data.centring
                _add_block(out.hessian, a * rank, b * rank, share, out.ridge)
    _add_block(out.hessian, 0, 0, 1.0, out.prior)


@inlined
def _add_block(matrix: Floats, first_row: int, first_column: int, scale: float, block: Floats) -> None:
    """Add a multiple of a square block to the matrix, from this row and column on."""
    for i in range(len(block)):
        for j in range(len(block)):
            at = first_row + i, first_column + j
            put(matrix, at, item(matrix, at) + scale * item(block, (i, j)))
