"""Dempster's rule of combination."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from evsolve._util.arrays import Floats, Ints
from evsolve.belief.batch import Batch
from evsolve.belief.storage import (
    BLOCK_ENTRIES,
    ClassSummary,
    MassTables,
    TableSource,
    check_full_frame,
    summarise,
    table_rows,
)
from evsolve.belief.subsets import subset_sums, superset_sums, undo_superset_sums
from evsolve.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def combine_batches(
    first: Batch, second: Batch
) -> tuple[ClassSummary, ClassSummary, TableSource, "pd.Index | None"]:
    """The parts of the combined batch, on the frame of `first`. Large tables are left deferred."""
    second, width = second.reordered(first.classes), 1 << len(first.classes)
    check_full_frame(len(first.classes))
    if not (first._single or second._single):
        _check_same_rows(first, second)
    n_rows = len(second if first._single else first)
    indexes = [batch.index for batch in (first, second) if batch.index is not None and not batch._single]
    index = indexes[0] if indexes else None

    tables_of = partial(_combine_rows, first, second)
    if n_rows * width <= BLOCK_ENTRIES:
        tables = tables_of(np.arange(n_rows))
        return *summarise(tables), tables, index
    blocks = [_detached(*summarise(tables_of(rows))) for rows in table_rows(n_rows, width)]
    parts = [np.concatenate(part) for part in zip(*blocks, strict=True)]
    return ClassSummary(*parts[:4]), ClassSummary(*parts[4:]), tables_of, index


def _detached(summary: ClassSummary, errors: ClassSummary) -> list[Floats]:
    """Copies, because a view would keep its block's whole table alive."""
    return [part.copy() for part in (*summary, *errors)]


def _check_same_rows(first: Batch, second: Batch) -> None:
    if len(first) != len(second):
        raise InputError(f"Batches combine row by row, but these have {len(first)} and {len(second)} rows.")
    if first.index is not None and second.index is not None and not first.index.equals(second.index):
        raise InputError(
            "Batches combine row by row, but these have different row labels; "
            "put the rows in the same order, or set one's index to None."
        )


def _combine_rows(first: Batch, second: Batch, rows: Ints) -> MassTables:
    one, two = (
        batch._tables_of(np.zeros(1, np.int64) if batch._single else rows) for batch in (first, second)
    )
    common_one, common_two = superset_sums(one.mass), superset_sums(two.mass)
    joint = _non_empty_masses(common_one * common_two)
    # Summed over the non-empty sets, agreement keeps its digits where 1 - conflict would lose them.
    agreement = joint.sum(axis=1, keepdims=True)
    for row in rows[agreement[:, 0] == 0]:
        raise InputError(
            f"The mass functions of row {row} are in total conflict, so they cannot be combined."
        )
    mass = joint / agreement
    if not (one.stderr.any() or two.stderr.any()):
        return MassTables.exact(mass)

    # The standard error of a sum is at most the sum of the standard errors, whatever the correlations.
    spread = superset_sums(one.stderr) * common_two + common_one * superset_sums(two.stderr)
    error = _non_empty_masses(spread) / agreement
    total = error.sum(axis=1, keepdims=True)
    return MassTables(
        mass, _share_error(mass, error, total), _share_error(subset_sums(mass), subset_sums(error), total)
    )


def _non_empty_masses(commonality: Floats) -> Floats:
    mass = np.maximum(undo_superset_sums(commonality), 0.0)
    mass[:, 0] = 0.0
    return mass


def _share_error(share: Floats, error: Floats, total_error: Floats) -> Floats:
    """First-order bound for a / (a + b) at a + b = 1, given the bounds for a and for a + b."""
    return np.maximum((1 - share) * error + share * (total_error - error), 0.0)
