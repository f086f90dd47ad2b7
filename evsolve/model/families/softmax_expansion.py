"""The loss of a long table near its maximum, from derivatives that are summed over the rows just once.

A step of d standard errors moves no logit of training row i against another by more than d times that row's
*reach*. Each further derivative of the row's loss is at most that move times the one before, which bounds
what a series leaves out.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from evsolve._util.arrays import Floats, Ints, row_blocks
from evsolve.model.families.base import Expansion
from evsolve.model.families.softmax_kernels import SoftmaxRows
from evsolve.model.families.softmax_wide import wide_logit_covariance
from evsolve.model.objective import Objective

_FEWEST_ROWS = 2000  # a shorter table is as quickly read again
_LARGEST_SIZE = 128  # beyond so many coefficients, the sums cost as much as dozens of rows to predict
_LARGEST_SIZE_OF_TWO = 24  # likewise with two classes, which need the fourth derivative too
_LARGEST_EXPONENT = 100.0
_BLOCK_ENTRIES = 2**16
_WIDE = 512  # coefficients, from which the covariances of logits are found one class at a time
_RADIUS = 4.0  # standard errors, out to which the bounds hold; the possibility there is 3e-4
_LARGEST_REACH = 0.2  # of the information's typical row; no bound is of use beyond it
_MEAN_POWERS = {4: 4.0, 5: 6.4, 6: 15.0}  # of d, weighted by the possibility; the first allows for corners


def logit_covariances(objective: Objective, covariance: Floats) -> Iterator[tuple[slice, Floats]]:
    """Yield spans of chunks, each with the covariance (chunks, K, K, chunk) of every row's logits."""
    n_classes = objective.n_classes
    _, rank, chunk = objective.packed.design.shape
    for span in objective.spans(n_classes * objective.size):
        design = objective.packed.design[span]
        if objective.size >= _WIDE:
            yield span, wide_logit_covariance(design, covariance)
            continue
        half = (covariance.reshape(-1, rank) @ design).reshape(len(design), n_classes - 1, rank, -1, chunk)
        logits = np.zeros((len(design), n_classes, n_classes, chunk))
        logits[:, 1:, 1:] = np.einsum("cajbi,cji->cabi", half, design)
        yield span, logits


def third_derivative_along(objective: Objective, probabilities: Floats, moves: Floats) -> Floats:
    """Return `Family.third_derivative`: the weighted sum of the third central moments of the rows' logits."""
    packed = objective.packed
    n_rows, count, _ = moves.shape
    by_class = np.zeros((n_rows, count, 1, objective.n_classes, objective.rank))
    by_class[:, :, 0, 1:] = moves.reshape(n_rows, count, objective.n_classes - 1, -1)
    third = np.zeros((n_rows, count, count, count))
    for span in objective.spans(count * count):
        p = probabilities[span]
        block_length = max(_BLOCK_ENTRIES // (count * p.size), 1)
        for start in range(0, n_rows, block_length):
            some = slice(start, start + block_length)
            logits = by_class[some] @ packed.design[span]
            logits -= (logits * p).sum(axis=3, keepdims=True)
            weighted = (logits * (p * packed.weights[span, None])).reshape(len(logits), count, -1)
            logits = logits.reshape(weighted.shape)
            for a in range(count):
                up_to_a = logits[:, : a + 1]
                moments = (up_to_a * weighted[:, a, None]) @ up_to_a.transpose(0, 2, 1)
                third[some, a, : a + 1, : a + 1] += moments
    return third


def expand(objective: Objective, coef: Floats, covariance: Floats, terms: Floats) -> Expansion | None:
    """Return the expansion about the maximum `coef`, or None if it would be too costly or too inexact."""
    two_classes = objective.n_classes == 2
    largest_size = _LARGEST_SIZE_OF_TWO if two_classes else _LARGEST_SIZE
    if objective.n_rows < _FEWEST_ROWS or objective.size > largest_size:
        return None
    reach = _reaches(objective, covariance)
    root = np.asarray(np.linalg.cholesky(covariance), float)
    growth = np.exp(np.minimum(_RADIUS * reach, _LARGEST_EXPONENT))  # of a row's curvature, within the radius
    fourth_bound = _greatest_share(objective, coef, root, reach**2 * growth)  # at one standard error
    if not fourth_bound < _LARGEST_REACH**2:
        return None

    third = _third_derivative(objective, terms)
    if not two_classes:
        return _ManyClasses(third, _cubic_remainder(third, root, fourth_bound))
    # A row's fourth and fifth derivatives, as multiples of its second.
    variance = terms[:, 0] * terms[:, 1]
    fourth = 1 - 6 * variance
    fifth = np.abs((terms[:, 0] - terms[:, 1]) * (1 - 12 * variance)) + (growth - 1) / 3
    per_row = np.stack([fourth, fifth * reach], axis=1) * (objective.packed.weights * variance)[:, None]
    return _TwoClasses(third, covariance, *_fourth_moments(objective, per_row))


def _cubic_remainder(third: Floats, root: Floats, fourth_bound: float) -> float:
    """Return the number that, times d⁴, bounds the error of the cubic loss d standard errors away."""
    whitened = _contract(third, root.T[None])[0].reshape(len(root), -1)
    third_bound = np.sqrt(np.linalg.eigvalsh(whitened @ whitened.T)[-1]) + fourth_bound * _RADIUS / 3
    quartic_term = fourth_bound / 24
    gain_of_a_step = third_bound**2 / (8 * (1 - _RADIUS * np.sqrt(fourth_bound)))  # from the normal solution
    form_of_correction = third_bound**2 / 36  # the cubic correction is applied as a factor
    return float(quartic_term + gain_of_a_step + form_of_correction)


@dataclass(frozen=True)
class _ManyClasses(Expansion):
    """The expansion of a multinomial loss, up to its cubic term."""

    third: Floats  # the derivative (size, size, size)
    remainder: float  # times d⁴, it bounds the error of the cubic loss

    def cubic(self, moves: Floats) -> Floats:
        blocks = row_blocks(len(moves), moves[0].size * len(self.third) // 8, fewest=1)
        return np.concatenate([_contract(self.third, moves[some]) for some in blocks])

    def series(self, rows: Floats) -> tuple[Floats, Floats]:
        return np.empty((len(rows), 0)), np.full(len(rows), _MEAN_POWERS[4] * self.remainder)


@dataclass(frozen=True)
class _TwoClasses(Expansion):
    """The expansion of a binary loss, from its third and fourth derivatives."""

    third: Floats
    covariance: Floats
    fourth: Floats
    fifth_bound: Floats  # at a step of one standard error, it bounds the fifth derivative

    def cubic(self, moves: Floats) -> Floats:
        return _contract(self.third, moves)

    def series(self, rows: Floats) -> tuple[Floats, Floats]:
        """Expand the loss along the curve d * `along` + d² * `bend`, which the best coefficients follow."""
        along = rows @ self.covariance
        along /= np.sqrt(_dot(along, rows))[:, None]

        def response(gradient: Floats) -> Floats:
            """Return the Newton step for this gradient, negated, with the row's logit held."""
            return gradient @ self.covariance - along * _dot(along, gradient)[:, None]

        skew = _applied(self.third, along, along)
        bend = -response(skew) / 2
        mixed = _applied(self.third, along, bend)
        tails = _applied(self.fourth, along, along, along)
        cubic = _dot(skew, along) / 6
        quartic = _dot(tails, along) / 24 + _dot(skew, bend) / 4
        quintic = _dot(mixed, bend) / 2 + _dot(tails, bend) / 6

        # What is left out: the fifth derivative's own term, and the terms in d⁶.
        fifth = _dot(_applied(self.fifth_bound, along, along, along), along) / 120
        slope = mixed + tails / 6
        sixth = _dot(slope, response(slope)) / 2
        sixth += np.abs(_dot(_applied(self.third, bend, bend), bend)) / 6
        sixth += np.abs(_dot(_applied(self.fourth, along, along, bend), bend)) / 4
        error = _MEAN_POWERS[5] * fifth + _MEAN_POWERS[6] * 2 * sixth  # doubled, for all the later terms
        return np.column_stack([cubic, quartic, quintic]), error


def _dot(first: Floats, second: Floats) -> Floats:
    return np.einsum("ij,ij->i", first, second)


def _applied(tensor: Floats, first: Floats, *others: Floats) -> Floats:
    """Return (rows, size): a symmetric tensor with all but one of its axes taken along each row's vectors."""
    size = len(tensor)
    found = np.empty_like(first)
    for some in row_blocks(len(first), tensor.size // size, fewest=16):
        rest = first[some] @ tensor.reshape(size, -1)
        for vectors in others:
            rest = (vectors[some, None] @ rest.reshape(len(rest), size, -1))[:, 0]
        found[some] = rest
    return found


def _contract(third: Floats, moves: Floats) -> Floats:
    """Return (rows, count, count, count): the tensor along each triple of the moves (rows, count, size)."""
    n_rows, count, size = moves.shape
    along_first = (moves.reshape(-1, size) @ third.reshape(size, -1)).reshape(n_rows, count, size, size)
    return moves[:, None] @ along_first @ moves.transpose(0, 2, 1)[:, None]


def _reaches(objective: Objective, covariance: Floats) -> Floats:
    """Return (chunks, chunk): the greatest standard error of a difference of each row's logits."""
    squares = np.empty_like(objective.packed.weights)
    for span, of_logits in logit_covariances(objective, covariance):
        variances = np.einsum("caai->cai", of_logits)
        squares[span] = (variances[:, None] + variances[:, :, None] - 2 * of_logits).max(axis=(1, 2))
    return np.sqrt(squares)


def _greatest_share(objective: Objective, coef: Floats, root: Floats, factors: Floats) -> float:
    """Return the greatest mean of the rows' factors, weighted by their information on one direction."""
    rows = objective.without_penalties()
    packed = rows.packed._replace(weights=rows.packed.weights * factors, own=SoftmaxRows())  # and no anchor
    weighted = replace(rows, packed=packed)
    return float(np.linalg.eigvalsh(root.T @ weighted.hessian(coef) @ root)[-1])


def _sorted_indices(size: int, order: int) -> tuple[Ints, Ints]:
    """Return the distinct entries (order, count) of a symmetric tensor, and which of them each entry is."""
    distinct = np.array(list(combinations_with_replacement(range(size), order))).T
    numbers = np.zeros((size,) * order, np.int64)
    numbers[*distinct] = np.arange(distinct.shape[1])
    return distinct, numbers[*np.sort(np.indices(numbers.shape), axis=0)]


def _flat(chunked: Floats) -> Floats:
    """Return an array (chunks, width, chunk) as (width, rows)."""
    return chunked.transpose(1, 0, 2).reshape(chunked.shape[1], -1)


def _third_derivative(objective: Objective, terms: Floats) -> Floats:
    """Return the loss's third derivative (size, size, size). Symmetry spares most of its sums."""
    packed = objective.packed
    rank = objective.rank
    (a, b, c), triple_of = _sorted_indices(objective.blocks, 3)  # of classes
    (j, k), pair_of = _sorted_indices(rank, 2)  # of columns
    delta = np.eye(objective.blocks)
    delta_ab = delta[a, b, None]
    delta_bc = delta[b, c, None]
    sums = np.zeros((len(a) * rank, len(j)))
    for span in objective.spans(len(j)):
        x = _flat(packed.design[span])
        p = _flat(terms[span])[1:]
        # The third cumulant of the indicators of classes a <= b <= c.
        cumulant = p[a] * ((delta_ab - p[b]) * (delta_ab * delta_bc - p[c]) - p[b] * (delta_bc - p[c]))
        weighted = (cumulant * packed.weights[span].ravel())[:, None] * x
        sums += weighted.reshape(len(sums), -1) @ (x[j] * x[k]).T
    whole = sums.reshape(len(a), rank, -1)[triple_of][..., pair_of]  # three axes of classes, then of columns
    return whole.transpose(0, 3, 1, 4, 2, 5).reshape((objective.size,) * 3)


def _fourth_moments(objective: Objective, weights: Floats) -> Floats:
    """Return the design's tensor of fourth moments under each of the weights (chunks, count, chunk)."""
    (j, k), pair_of = _sorted_indices(objective.rank, 2)
    sums = np.zeros((weights.shape[1], len(j), len(j)))
    for span in objective.spans(len(j)):
        x = _flat(objective.packed.design[span])
        products = x[j] * x[k]
        sums += (_flat(weights[span])[:, None] * products) @ products.T
    return np.ascontiguousarray(sums[:, pair_of][..., pair_of])
