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


def read_format2(
    formula: dict[str, Any], encoder: Encoder, variables: Floats, weights: Floats, by_position: bool
) -> tuple[FormulaDesign, list[str]]:
    """Return the design and the mended faults, as `read_design` does."""
    text, full, columns = formula["text"], bool(formula["full"]), list(encoder.spans)
    terms, state, misread_logic = saved_terms(text, columns, formula["state"])
    saved = FormulaDesign(encoder, text, tuple(terms), full, False, state, {}).learnt(variables, weights)
    saved = _with_baselines(saved, formula["reference"])
    try:
        right = FormulaDesign.learn(
            encoder, text, parse_formula(text, columns).terms, full, variables, weights
        )
        right = _with_baselines(right, formula["reference"])
        right.matrix(variables)
    except (InputError, LimitError):  # a new fit refuses the formula, so it has no other meaning
        return saved, []

    rows = _with_probes(variables, encoder, [saved, right])
    if saved.feature_names == right.feature_names and np.array_equal(saved.matrix(rows), right.matrix(rows)):
        return right, []
    misplaced_knots = any(_has_misplaced_knots(learnt) for learnt in state.values())
    # A combined model may hold the knots of its first sample, which is no fault.
    compared = saved if misplaced_knots else saved.refitted(encoder, variables, weights)
    if _same_span(_with_baselines(compared, formula["reference"]).matrix(rows), right.matrix(rows)):
        return saved, []

    causes = {
        "took & or | before the comparison beside it": misread_logic,
        "had spline knots out of order or on the boundary": misplaced_knots,
        "was expanded to other terms than in R": _outline(saved) != _outline(right),
    }
    faults = [cause for cause, holds in causes.items() if holds] or [
        "had the wrong columns for an interaction or a spline"
    ]
    if by_position and saved.feature_names != right.feature_names:
        kept = "which is kept because the prior names those columns by position; fit the model again"
        return saved, [f"The formula {quote(text)} {fault}, {kept}." for fault in faults]
    return right, [f"The formula {quote(text)} {fault}." for fault in faults]


def _with_baselines(design: FormulaDesign, reference: dict[str, int]) -> FormulaDesign:
    """The design with the saved baseline of each categorical column."""
    shapes = dict(design.shapes)
    for term in design.products:
        for factor in term:
            column = factor.category or factor.name
            if column in reference:
                shapes[factor.name] = shapes[factor.name]._replace(baseline=reference[column])
    return replace(design, shapes=shapes)


def _with_probes(variables: Floats, encoder: Encoder, designs: list[FormulaDesign]) -> Floats:
    """The training rows and, if the designs can take them, rows that mix the values of different ones."""
    random = np.random.default_rng(0)
    blocks = [
        variables[:, span][random.integers(len(variables), size=_PROBES)] for span in encoder.spans.values()
    ]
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
    at_ends = [np.sum(knots == learnt[end]) for end in ("lower_bound", "upper_bound")]
    return bool((np.diff(knots) < 0).any() or at_ends[0] != at_ends[1])


def _same_span(first: Floats, second: Floats) -> bool:
    """Whether each matrix, with a constant, can give the other's columns."""
    first, second = _standardised(first), _standardised(second)
    for basis, columns in (first, second), (second, first):
        residuals = columns - basis @ np.linalg.lstsq(basis, columns)[0]
        if np.linalg.norm(residuals, axis=0).max(initial=0) > _SAME:
            return False
    return True


def _standardised(matrix: Floats) -> Floats:
    varying = matrix[:, np.ptp(matrix, axis=0) > 0]
    centred = varying - varying.mean(axis=0)
    return np.asarray(centred / np.linalg.norm(centred, axis=0))


def _outline(design: FormulaDesign) -> Counter[tuple[str, ...]]:
    """The terms by the columns that they use, however their factors are spelled."""
    return Counter(
        tuple(sorted(name for factor in term for name in factor.columns)) for term in design.products
    )
