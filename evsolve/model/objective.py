"""The function that solvers minimise: the loss of some packed rows, plus penalties."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from evsolve._simd.jit import kernel
from evsolve._simd.lanes import PADDING, padded
from evsolve._simd.products import aligned_zeros
from evsolve._util.arrays import Floats, row_blocks, unit_rows
from evsolve.model.kernels import Curvature, Evaluation, Packed, evaluate, form_hessian, hessian_product
from evsolve.model.layout import Layout, against_class
from evsolve.model.limits import check_newton_size
from evsolve.model.packing import padded_rows, write_chunks

_evaluate = kernel(evaluate.py_func)
_form_hessian = kernel(form_hessian.py_func)
_hessian_product = kernel(hessian_product.py_func)


@dataclass(frozen=True, kw_only=True)
class Objective:
    """The loss -ln L(β) plus penalties, as a function of `size` internal coefficients.

    This is the part of a `Likelihood` that knows no family, and so the part that families work on.
    """

    layout: Layout
    packed: Packed
    l1_weights: Floats  # (size,)
    n_rows: int
    keeps_slopes: bool  # whether the kernels fill `Evaluation.slopes`, and one more chunk of terms
    anchor_loss: float = 0.0  # what every computed loss leaves out

    # The coefficients, as the layout arranges them

    @property
    def n_outcomes(self) -> int:
        return self.layout.n_outcomes

    @property
    def blocks(self) -> int:
        return self.layout.blocks

    @property
    def rank(self) -> int:
        return self.packed.design.shape[1]

    @cached_property
    def size(self) -> int:
        return self.layout.size

    @property
    def gauged(self) -> bool:
        """Whether every outcome has coefficients. The first intercept is then held at 0."""
        return self.layout.gauged

    @property
    def origin(self) -> Floats:
        """A start that knows nothing of the data."""
        return self.layout.origin()

    def by_class(self, coef: Floats) -> Floats:
        """Return the coefficients as a matrix (outcomes, rank), with the baseline's zeros written out."""
        return self.layout.by_class(coef)

    def contrasts(self, k: int) -> Floats:
        """Return (outcomes - 1, blocks): how each block enters the other logits less that of outcome k."""
        return self.layout.contrasts(k)

    # Constraints

    @cached_property
    def lower_bounds(self) -> Floats:
        """The least value of each coefficient in `layout.bounded`."""
        if not self.layout.has_bounds:
            return np.empty(0)  # without summing the counts
        return self.layout.lower_bounds(self.totals)

    @property
    def guards_its_domain(self) -> bool:
        """Whether the loss rises without limit towards every edge of the domain, so that no step leaves it.

        It does not where a middle class of an ordinal model has no rows.
        """
        return bool(self.lower_bounds.all())

    def constraints(self, x: Floats, k: int, log_u: Floats) -> tuple[Floats, Floats]:
        """Return (37b-d), under which outcome k is drawn at the query x, as matrix @ coef <= bounds."""
        matrix = self.contrasts(k)[:, :, None] * x
        return matrix.reshape(len(matrix), -1), against_class(self.n_outcomes, k) @ log_u

    def within_domain(self, matrix: Floats, bounds: Floats) -> tuple[Floats, Floats]:
        """Return the constraints matrix @ coef <= bounds, followed by the coefficients' lower bounds."""
        negated = -np.eye(len(self.lower_bounds), self.size, self.layout.bounded.start)
        return np.vstack([matrix, negated]), np.append(bounds, -self.lower_bounds)

    # The rows

    @property
    def n_classes(self) -> int:
        return self.packed.counts.shape[1]

    @property
    def design(self) -> Floats:
        """The rows (rows, rank) in internal coordinates, the constant first."""
        return self.unpack(self.packed.design)

    @property
    def counts(self) -> Floats:
        """Each row's weight times its target for each class, (rows, K)."""
        return self.unpack(self.packed.counts)

    @property
    def weights(self) -> Floats:
        return self.packed.weights.ravel()[: self.n_rows]

    @cached_property
    def totals(self) -> Floats:
        """The sum of each class's counts."""
        return self.packed.counts.sum(axis=(0, 2))

    @property
    def total_weight(self) -> float:
        return self.packed.total_weight

    def unpack(self, chunked: Floats) -> Floats:
        """Return an array (chunks, width, chunk) as (rows, width)."""
        return chunked.transpose(0, 2, 1).reshape(-1, chunked.shape[1])[: self.n_rows]

    def column_sums(self, factors: Floats) -> Floats:
        """Return (..., columns): the sums of the design's rows under factors (..., rows)."""
        flat = factors.reshape(-1, self.n_rows)
        n_columns = self.layout.n_columns
        length = self.packed.design.shape[2]
        sums = np.zeros((len(flat), n_columns))
        for start, chunk in zip(range(0, self.n_rows, length), self.packed.design, strict=False):
            own = flat[:, start : start + length]
            sums += own @ chunk[:n_columns, : own.shape[1]].T
        return sums.reshape(*factors.shape[:-1], n_columns)

    def row_products(self, vectors: Floats) -> Floats:
        """Return (..., rows): the products of the design's rows with vectors (..., columns)."""
        n_columns = self.layout.n_columns
        chunked = vectors.reshape(-1, n_columns) @ self.packed.design[:, :n_columns]
        return self.unpack(chunked).T.reshape(*vectors.shape[:-1], self.n_rows)

    def spans(self, width: int) -> Iterator[slice]:
        """Yield slices of chunks, short enough for the cache to hold `width` numbers for each row."""
        n_chunks, _, chunk = self.packed.design.shape
        for rows in row_blocks(n_chunks * chunk, width, multiple=chunk):
            yield slice(rows.start // chunk, rows.stop // chunk)

    # The penalties

    @property
    def smooth(self) -> bool:
        """Whether there is no l1 penalty."""
        return not np.count_nonzero(self.l1_weights)

    @property
    def gaussian_root(self) -> Floats:
        """The Gaussian prior's part of `root`."""
        return self.packed.root[:, : self.size]

    @cached_property
    def root(self) -> Floats:
        """The matrix with which all quadratic penalties are |root @ coef - shift|² / 2. It can be large."""
        ridge = self.packed.ridge
        if not ridge.size:
            return self.gaussian_root
        check_newton_size(self.size)
        contrasts = np.linalg.cholesky(np.eye(self.blocks) - self.packed.centring).T
        ridge_terms = ridge.T[ridge.any(axis=0)]
        return np.vstack([np.kron(contrasts, ridge_terms), self.gaussian_root])

    @property
    def shift(self) -> Floats:
        """The vector that goes with `root`."""
        n_ridge_terms = len(self.root) - len(self.packed.shift)
        return np.append(np.zeros(n_ridge_terms), self.packed.shift)

    @cached_property
    def precisions(self) -> tuple[Floats, Floats]:
        """The precision of the l2 penalty on one block, and that of the Gaussian prior. Each may be empty."""
        return _precision(self.packed.ridge.T), _precision(self.gaussian_root)

    @property
    def penalised(self) -> Floats:
        """Unit rows whose span holds every direction that a penalty or the gauge pins."""
        pinned = self.l1_weights > 0
        if self.gauged:
            pinned[0] = True
        return np.vstack([np.diag(pinned)[pinned], unit_rows(self.root)])

    def penalty(self, coef: Floats) -> float:
        """Return the sum of all penalties at `coef`."""
        products = coef.reshape(self.blocks, -1) @ self.packed.ridge
        centred = products - self.packed.centring * products.sum(axis=0)
        residuals = self.gaussian_root @ coef - self.packed.shift
        squares = np.vdot(products, centred) + residuals @ residuals
        return float(squares / 2 + self.l1_weights @ np.abs(coef))

    def add_precisions(self, hessian: Floats) -> None:
        """Add the precision of the quadratic penalties to the Hessian of the rows."""
        ridge, prior = self.precisions
        if prior.size:
            hessian += prior
        if not ridge.size:
            return
        shares = np.eye(self.blocks) - self.packed.centring
        rank = self.rank
        for a, b in np.argwhere(shares):
            hessian[a * rank : (a + 1) * rank, b * rank : (b + 1) * rank] += shares[a, b] * ridge

    # Evaluation

    def loss_and_gradient(self, coef: Floats, evaluation: Evaluation | None = None) -> tuple[float, Floats]:
        """Return the whole loss, and the gradient of all of it but the l1 term."""
        point, gradient = np.zeros((2, padded(self.size)))
        point[: self.size] = coef
        loss = _evaluate(self.packed, point, gradient, evaluation or self.new_evaluation())
        return loss + self.l1_weights @ np.abs(coef), gradient[: self.size]

    def hessian(self, coef: Floats) -> Floats:
        """Return the observed information, the prior's precision included."""
        evaluation = self.new_evaluation()
        curvature = self.new_curvature()
        self.loss_and_gradient(coef, evaluation)
        _form_hessian(self.packed, evaluation, curvature)
        return curvature.hessian[:, : self.size]

    def hessian_times(self, vector: Floats, evaluation: Evaluation) -> Floats:
        """Return the product of a vector with the Hessian at the point of an evaluation."""
        direction, image = np.zeros((2, padded(self.size)))
        direction[: self.size] = vector
        _hessian_product(self.packed, direction, image, evaluation)
        return image[: self.size]

    def new_evaluation(self) -> Evaluation:
        """Allocate the arrays that one evaluation of the loss fills."""
        n_chunks, n_classes, chunk = self.packed.counts.shape
        n_terms = n_chunks
        n_slopes = 0
        if self.keeps_slopes:
            n_terms = n_chunks + 1
            n_slopes = n_chunks
        space = aligned_zeros(2 + n_terms + n_slopes, n_classes, chunk)  # one allocation is quicker than four
        return Evaluation(
            terms=space[2 : 2 + n_terms],
            slopes=space[2 + n_terms :],
            logits=space[0],
            residuals=space[1],
            ridge_products=np.empty((self.blocks, self.packed.ridge.shape[1])),
            prior_residuals=np.zeros(len(self.packed.root)),
            kept=np.empty(padded(self.size)),
        )

    def new_curvature(self) -> Curvature:
        """Allocate the arrays in which one Hessian is formed."""
        n_pairs = self.n_outcomes * (self.n_outcomes + 1) // 2
        ridge, prior = self.precisions
        return Curvature(  # lanes may run past the end of a row, so each matrix leaves room behind it
            hessian=aligned_zeros(self.size, padded(self.size) + PADDING),
            ridge=ridge,
            prior=prior,
            sums=aligned_zeros(n_pairs + 1, padded(self.rank**2))[:-1],
            weighted=aligned_zeros(*self.packed.design.shape[1:]),
        )

    # Variants

    def with_counts(self, counts: Floats) -> Self:
        """Return the loss of the same rows and weights with other labels (K, rows)."""
        chunked = aligned_zeros(*self.packed.counts.shape)
        write_chunks(chunked, counts)
        return replace(self, packed=self.packed._replace(counts=chunked))

    def with_penalty(self, terms: Floats, shift: Floats) -> Self:
        """Return this loss plus |terms @ coef - shift|² / 2."""
        old = self.packed
        packed = old._replace(
            root=np.vstack([old.root, padded_rows(terms)]), shift=np.append(old.shift, shift)
        )
        return replace(self, packed=packed)

    def without_penalties(self) -> Self:
        """Return the loss of the rows alone."""
        old = self.packed
        packed = old._replace(ridge=np.empty((self.rank, 0)), root=old.root[:0], shift=old.shift[:0])
        return replace(self, packed=packed, l1_weights=np.zeros(self.size))


def _precision(root: Floats) -> Floats:
    if not len(root):
        return np.empty((0, 0))
    return root.T @ root
