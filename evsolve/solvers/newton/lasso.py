"""The problems of one row under a wide l1 fit, posed without any square matrix of its size."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from evsolve._simd.jit import inlined
from evsolve._simd.lanes import item, put
from evsolve._simd.products import aligned_zeros
from evsolve._util.arrays import Floats
from evsolve.model.kernels import Evaluation, Packed, rows_curvature, rows_loss, rows_product
from evsolve.model.likelihood import Likelihood
from evsolve.model.problems import RowProblem
from evsolve.solvers.newton.working_set import uses_working_set


class LassoProblem(RowProblem):
    """A `RowProblem` for Newton steps on a working set.

    Under l1 the columns are never mixed. So moving them to the row is a subtraction, and an l2 penalty is
    diagonal, and the same before and after.
    """

    @staticmethod
    def suits(likelihood: Likelihood) -> bool:
        """Return whether steps take a working set, and nothing but the design changes with the row."""
        if likelihood.anchor_loss or len(likelihood.gaussian_root):
            return False
        return uses_working_set(likelihood)

    @property
    def precisions(self) -> tuple[Floats, Floats]:
        return self._original.precisions

    def _substituted(self, x: Floats, sign: int, of_outcomes: Floats) -> Likelihood:
        original = self._original
        old = original.packed
        self.length = 1.0
        self._query = x
        self._signs = np.ones(original.rank)
        self._signs[: original.layout.n_columns] = sign

        design = aligned_zeros(*old.design.shape)
        np.subtract(old.design, x[:, None], out=design)
        design[:, 0] = 1.0
        design *= self._signs[:, None]
        packed = old._replace(design=design, ridge=np.empty((original.rank, 0)))
        no_anchor_to_change = np.empty((0, 0))
        packed = original.family.substituted(packed, self._placed, of_outcomes, no_anchor_to_change)

        ridge, _ = original.precisions
        own = DiagonalRidge(packed.own, ridge.diagonal().copy())
        return replace(original, packed=packed._replace(own=own))

    def _local_blocks(self, blocks: Floats) -> Floats:
        local = blocks.copy()
        local[:, 0] = blocks @ self._query
        return local * self._signs


class DiagonalRidge(NamedTuple):
    """A family's rows, with a diagonal l2 penalty in their loss and in its products with vectors."""

    family: Any  # its own NamedTuple
    precision: Floats  # (rank,), of each block; empty without l2


@rows_loss.register(DiagonalRidge)
@inlined
def _loss(own: DiagonalRidge, data: Packed, coef: Floats, gradient: Floats, out: Evaluation) -> float:
    value = rows_loss(own.family, data, coef, gradient, out)
    return value + 0.5 * _add_ridge_product(own.precision, data.blocks, coef, gradient)


@rows_product.register(DiagonalRidge)
@inlined
def _product(
    own: DiagonalRidge, data: Packed, vector: Floats, image: Floats, at: Evaluation
) -> tuple[float, float]:
    curvature, overshoot = rows_product(own.family, data, vector, image, at)
    return curvature + _add_ridge_product(own.precision, data.blocks, vector, image), overshoot


@rows_curvature.register(DiagonalRidge)
@inlined
def _curvature(
    own: DiagonalRidge, data: Packed, at: Evaluation, chunk: int, a: int, b: int, out: Floats
) -> None:
    rows_curvature(own.family, data, at, chunk, a, b, out)


@inlined
def _add_ridge_product(precision: Floats, n_blocks: int, vector: Floats, image: Floats) -> float:
    """Add the precision times `vector` to `image`, and return the curvature along it."""
    curvature = 0.0
    for block in range(n_blocks):
        for column in range(len(precision)):
            j = block * len(precision) + column
            product = item(precision, column) * item(vector, j)
            put(image, j, item(image, j) + product)
            curvature += product * item(vector, j)
    return curvature
