"""Many variants of one likelihood, each minimised in the same workspace.

Bootstraps, simulations and folds vary the labels; random priors vary the shift of the prior; and the ends of
probability intervals vary one added row or penalty.
"""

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
from evsolve.solvers.newton.full import MAX_ITERATIONS, WARM_ITERATIONS, bursts, iteration_cost
from evsolve.solvers.newton.step import StepWorkspace

_ADDED_ERROR = 4e-16  # of a row's loss, for each unit of its weight


class Refits(NamedTuple):
    """On separated labels, `coef` is a finite point whose `loss` is within the tolerance of the infimum."""

    coef: Floats  # (variants, size)
    loss: Floats
    status: np.ndarray

    def checked(self, what: str) -> "Refits":
        if failed := np.count_nonzero(self.status != SOLVED):
            raise SolverError(
                f"{failed} of the fits behind {what} failed; try soft targets or an l2 penalty."
            )
        return self


class _Variants(NamedTuple):
    """Each array has an entry for each variant, or none."""

    counts: Floats  # (K, rows): of the last rows
    row: Floats  # the design of the last row
    root: Floats  # the last terms of the prior
    shift: Floats
    at: Floats  # of the kinks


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
    counts : (variants, K, rows), in place of the likelihood's.
    added : one more row, as its design (variants, rank) and its counts (variants, K).
    root, shift : (variants, terms, size) further terms of the prior; (variants, terms) the last shifts.
    polish : whether the points must be as accurate as the losses.
    """
    n_variants, totals, row = len(starts), likelihood.totals, np.empty((0, 0))
    if added is not None:
        row, counts, totals = added[0], added[1][:, :, None], totals + added[1]
    elif counts is not None and likelihood.family.n_gaps:
        totals = counts.sum(axis=2)
    kinks = Kinks(*(part.copy() for part in kinks or Kinks.of(likelihood)))
    at = np.tile(kinks.at, (n_variants if likelihood.family.n_gaps else 0, 1))
    free = np.flatnonzero(kinks.right[likelihood.gaps] == 0)
    at[:, likelihood.gaps.start + free] = likelihood.family.floors(totals)[..., free] if len(at) else 0.0
    parts = (counts, 3), (row, 2), (root, 3), (shift, 2), (at, 2)
    arrays = [
        np.empty((0,) * ndim) if each is None else np.array(each, float, order="C") for each, ndim in parts
    ]

    local = _own_copy(likelihood, _Variants(*arrays))
    work, origin = StepWorkspace.of(local), likelihood.origin
    fixed_prior, tolerance = work.curvature.prior.copy(), tolerance * _least_weight(likelihood)
    out = Refits(np.array(starts, float, order="C"), np.empty(n_variants), np.empty(n_variants, np.int8))
    for some in bursts(n_variants, 10 * iteration_cost(local)):
        variants, answers = _Variants(*(each[some] for each in arrays)), Refits(*(each[some] for each in out))
        _refit(
            local.packed, work, kinks, local.n_rows, fixed_prior, origin, tolerance, polish, variants, answers
        )
    return out


def _least_weight(likelihood: Likelihood) -> float:
    return min(likelihood.total_weight / likelihood.n_rows, 1.0) if likelihood.n_rows else 1.0


def _own_copy(likelihood: Likelihood, variants: _Variants) -> Likelihood:
    """With arrays that the kernel may overwrite, and room for what the variants add."""
    packed, n_rows = likelihood.packed, likelihood.n_rows + bool(len(variants.row))
    chunks = max(-(-n_rows // packed.weights.shape[1]), len(packed.weights))

    def copied(array: Floats) -> Floats:
        copy = aligned_zeros(chunks, *array.shape[1:])
        copy[: len(array)] = array
        return copy

    if len(variants.counts):
        design, counts, weights, lengths = map(copied, packed[:4])
        longest = np.linalg.norm(variants.row, axis=1).max(initial=packed.longest)
        packed = packed._replace(
            design=design, counts=counts, weights=weights, lengths=lengths, longest=longest
        )
    more = variants.root.shape[1]
    root = np.vstack([packed.root, np.zeros((more, padded(likelihood.size)))])
    packed = packed._replace(root=root, shift=np.append(packed.shift, np.zeros(more)))
    return replace(likelihood, packed=packed, n_rows=n_rows)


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
    size = len(origin)
    for at in range(len(out.loss)):
        if len(variants.counts):
            _set_rows(data, n_rows, variants, at)
        own = _heavier(data, variants.counts[at].sum() if len(variants.row) else 0.0)
        _set_prior(data, work.curvature.prior, fixed_prior, variants, at)
        for j in range(size if len(variants.at) else 0):
            kinks.at[j] = variants.at[at, j]
        for cold in range(2):  # far up a slope the Hessian is blind, and the origin is the better start
            for j in range(size):
                work.point[j] = origin[j] if cold else out.coef[at, j]
            work.damping[0] = 0.0
            limit = MAX_ITERATIONS if cold else WARM_ITERATIONS
            out.status[at], out.loss[at], _ = minimise(
                own, work, kinks, np.inf, tolerance, limit, polish, 0.0, np.inf
            )
            if out.status[at] == SOLVED:
                break
        for j in range(size):
            out.coef[at, j] = work.point[j]


@inlined
def _heavier(data: Packed, weight: float) -> Packed:
    """With the rounding of one more row of this weight."""
    loss_error, residual_size = data.loss_error + _ADDED_ERROR * weight, data.residual_size + weight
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
def _set_rows(data: Packed, n_rows: int, variants: _Variants, at: int) -> None:
    counts, length = variants.counts[at], data.weights.shape[1]
    chunk, place = divmod(n_rows - counts.shape[1], length)
    for i in range(counts.shape[1]):
        if place == length:
            chunk, place = chunk + 1, 0
        weight = 0.0
        for k in range(len(counts)):
            data.counts[chunk, k, place] = counts[k, i]
            weight += counts[k, i]
        data.weights[chunk, place] = weight
        place += 1
    if len(variants.row):
        square = 0.0
        for j in range(variants.row.shape[1]):
            data.design[chunk, j, place - 1] = variants.row[at, j]
            square += variants.row[at, j] ** 2
        data.lengths[chunk, place - 1] = np.sqrt(square)


@inlined
def _set_prior(data: Packed, prior: Floats, fixed_prior: Floats, variants: _Variants, at: int) -> None:
    n_terms, n_shifts = variants.root.shape[1], variants.shift.shape[1]
    for term in range(n_shifts):
        data.shift[len(data.shift) - n_shifts + term] = variants.shift[at, term]
    for term in range(n_terms):
        root, earlier = variants.root[at, term], prior if term else fixed_prior
        for i in range(len(root)):
            data.root[len(data.root) - n_terms + term, i] = root[i]
            for j in range(len(root)):
                prior[i, j] = earlier[i, j] + root[i] * root[j]
