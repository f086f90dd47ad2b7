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
    """Return the summary, its errors, the tables and the row labels of two batches combined row by row.

    The classes are in the order of `first`. Large tables are left deferred.
    """
    second = second.reordered(first.classes)
    check_full_frame(len(first.classes))
    n_rows, index = _common_rows(first, second)
    n_sets = 1 << len(first.classes)

    tables_of = partial(_combine_rows, first, second)
    if n_rows * n_sets <= BLOCK_ENTRIES:
        tables = tables_of(np.arange(n_rows))
        summary, errors = summarise(tables)
        return summary, errors, tables, index

    block_summaries = []
    block_errors = []
    for rows in table_rows(n_rows, n_sets):
        summary, errors = summarise(tables_of(rows))
        block_summaries.append(_copied(summary))
        block_errors.append(_copied(errors))
    return ClassSummary.joined(block_summaries), ClassSummary.joined(block_errors), tables_of, index


def _copied(summary: ClassSummary) -> ClassSummary:
    """Copy a summary, because a view would keep its block's whole table alive."""
    return ClassSummary(*(part.copy() for part in summary))


def _common_rows(first: Batch, second: Batch) -> tuple[int, "pd.Index | None"]:
    """Return the number and the labels of the combined rows. A single mass function goes with any rows."""
    if first._single and second._single:
        return 1, None
    if first._single:
        return len(second), second.index
    if second._single:
        return len(first), first.index

    if len(first) != len(second):
        raise InputError(f"Batches combine row by row, but these have {len(first)} and {len(second)} rows.")
    if first.index is None:
        return len(second), second.index
    if second.index is not None and not first.index.equals(second.index):
        raise InputError(
            "Batches combine row by row, but these have different row labels; "
            "put the rows in the same order, or set one's index to None."
        )
    return len(first), first.index


def _combine_rows(first: Batch, second: Batch, rows: Ints) -> MassTables:
    """Apply Dempster's rule to some rows.

    The rule multiplies commonalities, a set's commonality being the total mass of its supersets.
    """
    first_tables = _operand(first, rows)
    second_tables = _operand(second, rows)
    first_commonality = superset_sums(first_tables.mass)
    second_commonality = superset_sums(second_tables.mass)
    joint = _non_empty_masses(first_commonality * second_commonality)

    # Summed over the non-empty sets, agreement keeps its digits where 1 - conflict would lose them.
    agreement = joint.sum(axis=1, keepdims=True)
    conflicting = rows[agreement[:, 0] == 0]
    if len(conflicting):
        raise InputError(
            f"The mass functions of row {conflicting[0]} are in total conflict, so they cannot be combined."
        )
    mass = joint / agreement
    if not (first_tables.stderr.any() or second_tables.stderr.any()):
        return MassTables.exact(mass)

    # The standard error of a sum is at most the sum of the standard errors, whatever the correlations.
    error_from_first = superset_sums(first_tables.stderr) * second_commonality
    error_from_second = first_commonality * superset_sums(second_tables.stderr)
    error = _non_empty_masses(error_from_first + error_from_second) / agreement
    total_error = error.sum(axis=1, keepdims=True)
    stderr = _share_error(mass, error, total_error)
    belief_stderr = _share_error(subset_sums(mass), subset_sums(error), total_error)
    return MassTables(mass, stderr, belief_stderr)


def _operand(batch: Batch, rows: Ints) -> MassTables:
    """Return the tables of these rows, or the one row of a single mass function, which broadcasts."""
    if batch._single:
        return batch._tables_of(np.zeros(1, np.int64))
    return batch._tables_of(rows)


def _non_empty_masses(commonality: Floats) -> Floats:
    """Turn commonalities into masses, dropping that of the empty set and any negative rounding."""
    mass = np.maximum(undo_superset_sums(commonality), 0.0)
    mass[:, 0] = 0.0
    return mass


def _share_error(share: Floats, error: Floats, total_error: Floats) -> Floats:
    """Bound the error of a / (a + b) at a + b = 1, to first order, given the bounds for a and for a + b."""
    return np.maximum((1 - share) * error + share * (total_error - error), 0.0)
