"""The design of a saved model, from a file of any format."""

from typing import Any

from evsolve._util.arrays import Floats
from evsolve.tables.design import Design, PlainDesign
from evsolve.tables.encoding import Encoder
from evsolve.tables.formulas.design import FormulaDesign


def read_design(
    version: int, formula: dict[str, Any] | None, encoder: Encoder, variables: Floats, weights: Floats
) -> tuple[Design, list[str]]:
    """Return the design, and a sentence for each mended fault that changes this model's answers."""
    if formula is None:
        return PlainDesign(encoder), []
    return FormulaDesign(encoder, **formula), []
