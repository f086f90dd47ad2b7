"""Lay rows and penalties out in the aligned chunks that kernels read."""

from typing import Any, NamedTuple

import numpy as np

from evsolve._simd.lanes import PADDING, padded
from evsolve._simd.products import aligned_zeros
from evsolve._util.arrays import Floats
from evsolve.model.kernels import Packed
from evsolve.model.layout import Layout

LOG_ERROR = 2e-16  # each observation's logarithm is off in its last place

# Rows in a chunk. None is a power of two, whose rows would compete for the same cache sets.
_LONGEST_CHUNK = 240
_SHORT_CHUNK = 112  # for a design of more than _MANY_COLUMNS
_SHORTEST_CHUNK = 48  # for more than _MANY_OUTCOMES
_MANY_COLUMNS = 16
_MANY_OUTCOMES = 24


class Chunks(NamedTuple):
    """Training rows in chunks. The rows that fill up the last chunk have weight zero."""

    design: Floats  # (chunks, rank, chunk)
    counts: Floats  # (chunks, K, chunk): weight times target
    weights: Floats  # (chunks, chunk)

    @classmethod
    def blank(cls, layout: Layout, n_classes: int, n_rows: int) -> "Chunks":
        """Return room for so many rows: all zeros, but for the design's constant column."""
        if n_rows:
            n_chunks = _divide_up(n_rows, _longest_chunk(layout, n_rows))
            chunk = padded(_divide_up(n_rows, n_chunks))
        else:
            n_chunks = 1
            chunk = PADDING
        design = aligned_zeros(n_chunks, layout.rank, chunk)
        design[:, 0] = 1.0
        return cls(design, aligned_zeros(n_chunks, n_classes, chunk), aligned_zeros(n_chunks, chunk))


class QuadraticPenalties(NamedTuple):
    """The l2 penalty and the Gaussian prior, in internal coordinates."""

    ridge: Floats  # (rank, terms): l2 adds |block @ ridge|² / 2 for each block
    root: Floats  # (terms, size): the Gaussian prior adds |root @ coef - shift|² / 2
    shift: Floats  # (terms,)


def pack(
    layout: Layout, rows: Chunks, penalties: QuadraticPenalties, design_error: float, own: Any
) -> Packed:
    """Return everything that kernels need of a likelihood. `own` is the family's `own_rows`."""
    total_weight = float(rows.weights.sum())
    lengths = np.sqrt(np.einsum("cji,cji->ci", rows.design, rows.design))
    centring = 0.0
    if 1 < layout.blocks < layout.n_outcomes:
        # Against a baseline, the best shift common to all classes centres their slopes.
        centring = 1 / layout.n_outcomes
    return Packed(
        design=rows.design,
        counts=rows.counts,
        weights=rows.weights,
        lengths=lengths,
        longest=float(lengths.max()),
        ridge=padded_rows(penalties.ridge),
        centring=centring,
        root=padded_rows(penalties.root),
        shift=penalties.shift,
        blocks=layout.blocks,
        total_weight=total_weight,
        design_error=design_error,
        loss_error=LOG_ERROR * total_weight,
        residual_size=total_weight / rows.weights.size,
        own=own,
    )


def padded_rows(matrix: Floats) -> Floats:
    """Return the matrix with zeros appended to each row, up to a whole number of lanes."""
    wider = np.zeros((len(matrix), padded(matrix.shape[1])))
    wider[:, : matrix.shape[1]] = matrix
    return wider


def mixed_columns(design: Floats, change: Floats) -> Floats:
    """Return a chunked design with each row multiplied by the square matrix `change`."""
    mixed = aligned_zeros(*design.shape)
    np.matmul(change.T, design, out=mixed)
    return mixed


def write_chunks(chunked: Floats, columns: Floats) -> None:
    """Write `columns` (width, rows) into the leading chunks of `chunked` (chunks, width, chunk)."""
    width, n_rows = columns.shape
    chunk = chunked.shape[2]
    n_full, n_left = divmod(n_rows, chunk)
    end = n_full * chunk
    chunked[:n_full] = columns[:, :end].reshape(width, n_full, chunk).transpose(1, 0, 2)
    if n_left:
        chunked[n_full, :, :n_left] = columns[:, end:]


def _longest_chunk(layout: Layout, n_rows: int) -> int:
    """Return the most rows with which a chunk's design and logits stay in the fastest cache."""
    if layout.n_outcomes > _MANY_OUTCOMES:
        return _SHORTEST_CHUNK
    if layout.n_columns > _MANY_COLUMNS and n_rows > _LONGEST_CHUNK:
        return _SHORT_CHUNK
    return _LONGEST_CHUNK


def _divide_up(count: int, divisor: int) -> int:
    return (count + divisor - 1) // divisor
