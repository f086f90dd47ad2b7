"""The design of a saved model, from a file of any format."""

from typing import Any

from evsolve._util.arrays import Floats
from evsolve.storage.format2_formulas import read_format2
from evsolve.tables.design import Design, PlainDesign
from evsolve.tables.encoding import Encoder
from evsolve.tables.formulas.design import FormulaDesign


def read_design(
    version: int,
    formula: dict[str, Any] | None,
    encoder: Encoder,
    variables: Floats,
    weights: Floats,
    by_position: bool = False,
) -> tuple[Design, list[str]]:
    """Return the design, and a sentence for each mended fault that changes this model's answers.

    `by_position` says that a prior names the coefficients by position, so that the columns cannot change.
    """
    if formula is None:
        return PlainDesign(encoder), []
    if version == 2:
        return read_format2(formula, encoder, variables, weights, by_position)
    return FormulaDesign.from_dict(encoder, formula), []
