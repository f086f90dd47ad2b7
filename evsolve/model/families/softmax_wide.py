"""Sums over the rows of a wide softmax model, by BLAS and without large temporary arrays."""

from itertools import combinations

import numpy as np

from evsolve._util.arrays import Floats, row_blocks
from evsolve._util.progress import Progress, report_step
from evsolve.model.objective import Objective

_ENTRIES_AT_ONCE = 2**22  # of the design
_FEWEST_ROWS = 1024  # at once, so that the products outweigh the passes over their results


def wide_hessian(objective: Objective, probabilities: Floats, progress: Progress) -> Floats:
    """Return the rows' observed information, given the probabilities (chunks, K, chunk).

    As in the kernel, it is built from X' diag(w p_a p_b) X for each pair of classes, and no 1 - p is formed.
    """
    packed = objective.packed
    rank = objective.rank
    first = objective.n_classes - objective.blocks  # the first class that has coefficients
    hessian = np.zeros((objective.size, objective.size))
    by_block = hessian.reshape(objective.blocks, rank, objective.blocks, rank).swapaxes(1, 2)

    n_chunks, _, chunk = packed.design.shape
    at_once = max(_ENTRIES_AT_ONCE // rank, _FEWEST_ROWS)
    for rows in row_blocks(n_chunks * chunk, rank, multiple=chunk, fewest=at_once):
        span = slice(rows.start // chunk, rows.stop // chunk)
        design = packed.design[span].transpose(0, 2, 1).reshape(-1, rank)
        root_terms = np.sqrt(probabilities[span].transpose(1, 0, 2).reshape(objective.n_classes, -1))
        root_weights = np.sqrt(packed.weights[span].ravel())
        for earlier, later in combinations(range(objective.n_classes), 2):
            scaled = design * (root_weights * root_terms[earlier] * root_terms[later])[:, None]
            sums = scaled.T @ scaled  # NumPy sees the symmetry, and does half the work
            a = earlier - first
            b = later - first
            by_block[b, b] += sums
            if a >= 0:
                by_block[a, a] += sums
                by_block[a, b] -= sums
                by_block[b, a] -= sums
            report_step(progress)
    return hessian


def wide_logit_covariance(design: Floats, covariance: Floats) -> Floats:
    """Return the covariance (chunks, K, K, chunk) of each row's logits, for some chunks of the design."""
    n_chunks, rank, chunk = design.shape
    n_free = len(covariance) // rank
    columns = design.transpose(1, 0, 2).reshape(rank, -1)
    logits = np.zeros((n_free + 1, n_free + 1, n_chunks * chunk))
    for a in range(n_free):
        start = a * rank
        with_later = (covariance[start:, start : start + rank] @ columns).reshape(n_free - a, rank, -1)
        entries = np.einsum("bji,ji->bi", with_later, columns)
        logits[a + 1, a + 1 :] = entries
        logits[a + 1 :, a + 1] = entries
    return logits.reshape(n_free + 1, n_free + 1, n_chunks, chunk).transpose(2, 0, 1, 3)
