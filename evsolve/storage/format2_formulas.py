"""The design of a formula in a file of format 2: the saved one, unless that misread the formula."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from evsolve._util.arrays import Floats
from evsolve._util.messages import quote
from evsolve.errors import InputError, LimitError
from evsolve.storage.format2_terms import saved_terms
from evsolve.tables.encoding import Encoder
from evsolve.tables.formulas.design import FormulaDesign
from evsolve.tables.formulas.parsing import parse_formula

_PROBES = 2000  # made-up rows on which two designs are compared, besides the training rows
_SAME = 1e-7  # the share of a column that may lie outside a span

_MENDED = (
    "In evsolve 0.2.0 the formula {formula} {fault}; that is mended, so the masses have changed from those "
    "that it gave."
)
_KEPT = (
    "In evsolve 0.2.0 the formula {formula} {fault}; the fault and its masses are kept, because the prior "
    "names those columns by position, so fit the model again."
)


def read_format2(
    formula: dict[str, Any], encoder: Encoder, variables: Floats, weights: Floats, by_position: bool
) -> tuple[FormulaDesign, list[str]]:
    """Return the design of a saved formula, and a sentence for each fault of 0.2.0 that touched it.

    `by_position` says that a prior names the coefficients by position, so that the columns cannot change.
    """
    # 1. Build the design as it was saved, and as a new fit would.
    text = formula["text"]
    full = bool(formula["full"])
    baselines = formula["reference"]
    columns = list(encoder.spans)
    terms, state, misread_logic = saved_terms(text, columns, formula["state"])
    saved = FormulaDesign(encoder, text, tuple(terms), full, False, state, {}).learnt(variables, weights)
    saved = _with_baselines(saved, baselines)
    try:
        right_terms = parse_formula(text, columns).terms
        right = FormulaDesign.learn(encoder, text, right_terms, full, variables, weights)
        right = _with_baselines(right, baselines)
        right.matrix(variables)
    except (InputError, LimitError):  # a new fit refuses the formula, so it has no other meaning
        return saved, []

    # 2. There was no fault if both give the same columns, or columns that span the same space.
    rows = _with_probes(variables, encoder, [saved, right])
    same_names = saved.feature_names == right.feature_names
    if same_names and np.array_equal(saved.matrix(rows), right.matrix(rows)):
        return right, []
    misplaced_knots = any(_has_misplaced_knots(learnt) for learnt in state.values())
    compared = saved
    if not misplaced_knots:  # a combined model may hold the knots of its first sample, which is no fault
        compared = saved.refitted(encoder, variables, weights)
    if _same_span(_with_baselines(compared, baselines).matrix(rows), right.matrix(rows)):
        return saved, []

    # 3. Name the faults, and mend them if the prior allows it.
    faults = _faults(misread_logic, misplaced_knots, other_terms=_outline(saved) != _outline(right))
    if by_position and not same_names:
        return saved, [_KEPT.format(formula=quote(text), fault=fault) for fault in faults]
    return right, [_MENDED.format(formula=quote(text), fault=fault) for fault in faults]


def _faults(misread_logic: bool, misplaced_knots: bool, other_terms: bool) -> list[str]:
    """Say what was wrong with a formula whose saved design differs from the right one."""
    faults = []
    if misread_logic:
        faults.append("took & or | before the comparison beside it")
    if misplaced_knots:
        faults.append("had spline knots out of order or on the boundary")
    if other_terms:
        faults.append("was expanded to other terms than in R")
    if not faults:
        faults.append("had the wrong columns for an interaction or a spline")
    return faults


def _with_baselines(design: FormulaDesign, reference: dict[str, int]) -> FormulaDesign:
    """Return the design with the saved baseline of each categorical column."""
    shapes = dict(design.shapes)
    for term in design.products:
        for factor in term:
            column = factor.category or factor.name
            if column in reference:
                shapes[factor.name] = shapes[factor.name]._replace(baseline=reference[column])
    return replace(design, shapes=shapes)


def _with_probes(variables: Floats, encoder: Encoder, designs: list[FormulaDesign]) -> Floats:
    """Return the training rows and, if the designs can take them, rows that mix values of different ones."""
    random = np.random.default_rng(0)
    blocks = []
    for span in encoder.spans.values():
        rows = random.integers(len(variables), size=_PROBES)
        blocks.append(variables[:, span][rows])
    probes = np.hstack(blocks)
    try:
        for design in designs:
            design.matrix(probes)
    except (InputError, LimitError):
        return variables
    return np.vstack([variables, probes])


def _has_misplaced_knots(learnt: dict[str, Any]) -> bool:
    """Whether a B-spline has an inner knot that is out of order, or not inside the boundary."""
    if "knots" not in learnt or "cyclic" in learnt:
        return False
    knots = np.array(learnt["knots"])
    out_of_order = (np.diff(knots) < 0).any()
    # Both boundary knots are repeated equally often, unless an inner knot lies on one of them.
    at_lower_bound = np.count_nonzero(knots == learnt["lower_bound"])
    at_upper_bound = np.count_nonzero(knots == learnt["upper_bound"])
    return bool(out_of_order or at_lower_bound != at_upper_bound)


def _same_span(first: Floats, second: Floats) -> bool:
    """Whether each matrix, with a constant, can give the other's columns."""
    first = _standardised(first)
    second = _standardised(second)
    for basis, columns in (first, second), (second, first):
        residuals = columns - basis @ np.linalg.lstsq(basis, columns)[0]
        if np.linalg.norm(residuals, axis=0).max(initial=0) > _SAME:
            return False
    return True


def _standardised(matrix: Floats) -> Floats:
    """Return the columns that vary, centred and scaled to length 1."""
    varying = matrix[:, np.ptp(matrix, axis=0) > 0]
    centred = varying - varying.mean(axis=0)
    return np.asarray(centred / np.linalg.norm(centred, axis=0))


def _outline(design: FormulaDesign) -> Counter[tuple[str, ...]]:
    """Count the terms by the columns that they use, however their factors are spelled."""
    outline = Counter[tuple[str, ...]]()
    for term in design.products:
        columns = sorted(name for factor in term for name in factor.columns)
        outline[tuple(columns)] += 1
    return outline
