"""Many variants of one likelihood, each minimised in the same workspace.

Bootstraps, simulations and folds vary the labels; random priors vary the shift of the prior; and the ends of
probability intervals vary one added row or penalty.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evsolve._simd.jit import inlined, kernel
from evsolve._simd.lanes import padded
from evsolve._simd.products import aligned_zeros
from evsolve._util.arrays import Floats
from evsolve.errors import SolverError
from evsolve.model.kernels import Packed
from evsolve.model.likelihood import Likelihood
from evsolve.model.problems import SOLVED, Kinks
from evsolve.solvers.newton.damped import minimise
from evsolve.solvers.newton.full import (
    MAX_ITERATIONS,
    TYPICAL_ITERATIONS,
    WARM_ITERATIONS,
    bursts,
    iteration_cost,
)
from evsolve.solvers.newton.step import StepWorkspace

_ADDED_ERROR = 4e-16  # of a row's loss, for each unit of its weight


class Refits(NamedTuple):
    """The minimum of each variant.

    On separated labels, `coef` is a finite point whose `loss` is within the tolerance of the infimum.
    """

    coef: Floats  # (variants, size)
    loss: Floats
    status: np.ndarray

    def checked(self, what: str) -> "Refits":
        """Return these fits, or raise a SolverError that names `what` they were for if any failed."""
        n_failed = np.count_nonzero(self.status != SOLVED)
        if n_failed:
            raise SolverError(
                f"{n_failed} of the fits behind {what} failed; try soft targets or an l2 penalty."
            )
        return self


class _Variants(NamedTuple):
    """What differs between variants. Each array has an entry for each variant, or is empty."""

    counts: Floats  # (K, rows): of the last rows
    row: Floats  # the design of the last row
    root: Floats  # the last terms of the prior
    shift: Floats  # the last shifts of the prior
    kinks_at: Floats  # where the kinks lie


def refit(
    likelihood: Likelihood,
    starts: Floats,
    *,
    counts: Floats | None = None,
    added: tuple[Floats, Floats] | None = None,
    root: Floats | None = None,
    shift: Floats | None = None,
    kinks: Kinks | None = None,
    tolerance: float = 1e-11,
    polish: bool = False,
) -> Refits:
    """Minimise each variant from its start (variants, size). Under heavy weights, pass `likelihood.plain()`.

    Parameters
    ----------
    counts : array of shape (variants, K, rows), optional
        Counts that replace the likelihood's.
    added : pair of arrays, optional
        One more row, as its design (variants, rank) and its counts (variants, K).
    root : array of shape (variants, terms, size), optional
        Further terms of the prior.
    shift : array of shape (variants, terms), optional
        The shifts of the prior's last terms.
    kinks : Kinks, optional
        Bounds and l1 terms, by default the likelihood's own.
    tolerance : float
        The error allowed in each loss.
    polish : bool
        Whether the points must be as accurate as the losses.
    """
    n_variants = len(starts)
    if kinks is None:
        kinks = Kinks.of(likelihood)
    kinks = Kinks(kinks.at.copy(), kinks.left.copy(), kinks.right.copy())  # the kernel moves them

    row = None
    totals = likelihood.totals
    if added is not None:
        row, row_counts = added
        counts = row_counts[:, :, None]
        totals = totals + row_counts
    elif counts is not None and likelihood.layout.has_bounds:
        totals = counts.sum(axis=2)
    variants = _Variants(
        counts=_for_kernel(counts, ndim=3),
        row=_for_kernel(row, ndim=2),
        root=_for_kernel(root, ndim=3),
        shift=_for_kernel(shift, ndim=2),
        kinks_at=_for_kernel(kinks.at_for_totals(likelihood.layout, totals, n_variants), ndim=2),
    )

    local = _own_copy(likelihood, variants)
    work = StepWorkspace.of(local)
    fixed_prior = work.curvature.prior.copy()
    origin = likelihood.origin
    tolerance *= _weight_scale(likelihood)
    out = Refits(np.array(starts, float, order="C"), np.empty(n_variants), np.empty(n_variants, np.int8))
    for some in bursts(n_variants, TYPICAL_ITERATIONS * iteration_cost(local)):
        batch = _Variants(*(array[some] for array in variants))
        answers = Refits(*(array[some] for array in out))
        _refit(
            local.packed, work, kinks, local.n_rows, fixed_prior, origin, tolerance, polish, batch, answers
        )
    return out


def _for_kernel(array: Floats | None, ndim: int) -> Floats:
    """Return a contiguous copy, or an empty array for None, so that one compiled kernel serves every call."""
    if array is None:
        return np.empty((0,) * ndim)
    return np.array(array, float, order="C")


def _weight_scale(likelihood: Likelihood) -> float:
    """Return the factor that tightens the tolerance where the mean weight of a row is below 1."""
    if likelihood.n_rows == 0:
        return 1.0
    return min(likelihood.total_weight / likelihood.n_rows, 1.0)


def _own_copy(likelihood: Likelihood, variants: _Variants) -> Likelihood:
    """Return the likelihood with arrays that the kernel may overwrite, and room for what the variants add."""
    packed = likelihood.packed
    n_rows = likelihood.n_rows
    if len(variants.row):
        n_rows += 1

    if len(variants.counts):
        chunk_length = packed.weights.shape[1]
        n_chunks = max(math.ceil(n_rows / chunk_length), len(packed.weights))
        packed = packed._replace(
            design=_with_chunks(packed.design, n_chunks),
            counts=_with_chunks(packed.counts, n_chunks),
            weights=_with_chunks(packed.weights, n_chunks),
            lengths=_with_chunks(packed.lengths, n_chunks),
            longest=np.linalg.norm(variants.row, axis=1).max(initial=packed.longest),
        )

    n_terms = variants.root.shape[1]
    root = np.vstack([packed.root, np.zeros((n_terms, padded(likelihood.size)))])
    shift = np.append(packed.shift, np.zeros(n_terms))
    return replace(likelihood, packed=packed._replace(root=root, shift=shift), n_rows=n_rows)


def _with_chunks(array: Floats, n_chunks: int) -> Floats:
    """Return a copy of a chunked array, filled up to `n_chunks` with zeros."""
    copy = aligned_zeros(n_chunks, *array.shape[1:])
    copy[: len(array)] = array
    return copy


@kernel
def _refit(
    data: Packed,
    work: StepWorkspace,
    kinks: Kinks,
    n_rows: int,
    fixed_prior: Floats,
    origin: Floats,
    tolerance: float,
    polish: bool,
    variants: _Variants,
    out: Refits,
) -> None:
    """Write each variant into `data` in turn, and minimise it from its row of `out.coef`."""
    size = len(origin)
    for variant in range(len(out.loss)):
        if len(variants.counts):
            _set_rows(data, n_rows, variants, variant)
        _set_prior(data, work.curvature.prior, fixed_prior, variants, variant)
        if len(variants.kinks_at):
            for j in range(size):
                kinks.at[j] = variants.kinks_at[variant, j]
        added_weight = 0.0
        if len(variants.row):
            added_weight = variants.counts[variant].sum()
        varied = _with_added_rounding(data, added_weight)

        # Where probabilities are 0 and 1 the Hessian vanishes, so a failed start is followed by the origin.
        start = out.coef[variant]
        max_iterations = WARM_ITERATIONS
        for _ in range(2):
            for j in range(size):
                work.point[j] = start[j]
            work.damping[0] = 0.0
            status, loss, _iterations = minimise(
                varied, work, kinks, np.inf, tolerance, max_iterations, polish, 0.0, np.inf
            )
            out.status[variant] = status
            out.loss[variant] = loss
            if status == SOLVED:
                break
            start = origin
            max_iterations = MAX_ITERATIONS
        for j in range(size):
            out.coef[variant, j] = work.point[j]


@inlined
def _with_added_rounding(data: Packed, weight: float) -> Packed:
    """Return `data` with the rounding errors of one more row of this weight. Kernels have no `_replace`."""
    loss_error = data.loss_error + _ADDED_ERROR * weight
    residual_size = data.residual_size + weight
    return Packed(
        data.design,
        data.counts,
        data.weights,
        data.lengths,
        data.longest,
        data.ridge,
        data.centring,
        data.root,
        data.shift,
        data.blocks,
        data.total_weight,
        data.design_error,
        loss_error,
        residual_size,
        data.own,
    )


@inlined
def _set_rows(data: Packed, n_rows: int, variants: _Variants, variant: int) -> None:
    """Write a variant's counts into the last rows of `data`, and any added row into the very last."""
    counts = variants.counts[variant]
    chunk_length = data.weights.shape[1]
    chunk, place = divmod(n_rows - counts.shape[1], chunk_length)
    for i in range(counts.shape[1]):
        if place == chunk_length:
            chunk += 1
            place = 0
        weight = 0.0
        for k in range(len(counts)):
            data.counts[chunk, k, place] = counts[k, i]
            weight += counts[k, i]
        data.weights[chunk, place] = weight
        place += 1

    if len(variants.row):
        last = place - 1
        squared_length = 0.0
        for j in range(variants.row.shape[1]):
            data.design[chunk, j, last] = variants.row[variant, j]
            squared_length += variants.row[variant, j] ** 2
        data.lengths[chunk, last] = np.sqrt(squared_length)


@inlined
def _set_prior(
    data: Packed, precision: Floats, fixed_prior: Floats, variants: _Variants, variant: int
) -> None:
    """Write a variant's shifts and terms into `data`, and set `precision` to `fixed_prior` plus theirs."""
    n_shifts = variants.shift.shape[1]
    first_shift = len(data.shift) - n_shifts
    for term in range(n_shifts):
        data.shift[first_shift + term] = variants.shift[variant, term]

    n_terms = variants.root.shape[1]
    first_term = len(data.root) - n_terms
    so_far = fixed_prior
    for term in range(n_terms):
        root = variants.root[variant, term]
        for i in range(len(root)):
            data.root[first_term + term, i] = root[i]
            for j in range(len(root)):
                precision[i, j] = so_far[i, j] + root[i] * root[j]
        so_far = precision
