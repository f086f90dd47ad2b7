"""Convert coefficients between two codings of one formula, such as with other baseline levels.

The columns of both codings are written as sums of the same *basic products*: products of factors' columns
in which no factor is at its baseline in the matrix. Equating the two linear predictors then gives the map.
"""

import math
from collections.abc import Mapping
from itertools import product

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.errors import InputError
from evsolve.tables.formulas.shapes import NUMBERS, Shape

# A column of a design, as the pairs (factor's name, position among its columns) that are multiplied.
Product = frozenset[tuple[str, int]]

_CONSTANT: Product = frozenset()
_DECIMALS = 9  # the map's entries are whole numbers, but for rounding in the solve


def recoding(own: list[Product], wanted: list[Product], shapes: Mapping[str, Shape]) -> Floats:
    """Return the matrix that maps coefficients of the `own` columns to those of the `wanted` ones.

    Both sets of coefficients start with the intercept.
    """
    wanted_sums = [_expanded(column, shapes) for column in [_CONSTANT, *wanted]]
    own_sums = [_expanded(column, shapes) for column in [_CONSTANT, *own]]
    positions: dict[Product, int] = {}
    for signed_sum in wanted_sums + own_sums:
        for basic in signed_sum:
            positions.setdefault(basic, len(positions))
    if len(positions) > len(wanted_sums):  # the two codings span different models
        raise InputError(
            "In this formula the baseline level is part of the model, since an interaction lacks a lower "
            "term: add that term, or choose the level in the formula with relevel(...)."
        )
    solution = np.linalg.solve(_as_matrix(wanted_sums, positions), _as_matrix(own_sums, positions))
    return np.asarray(solution.round(_DECIMALS), float)


def _expanded(column: Product, shapes: Mapping[str, Shape]) -> dict[Product, float]:
    """Write a column as a sum of basic products, and return the sign of each."""
    factor_sums = [_factor_sum(name, position, shapes[name]) for name, position in sorted(column)]
    signs = {}
    for picked in product(*factor_sums):
        basic = _CONSTANT.union(*(own for own, _ in picked))
        signs[basic] = math.prod(sign for _, sign in picked)
    return signs


def _factor_sum(name: str, position: int, shape: Shape) -> list[tuple[Product, float]]:
    """Write one column of a factor as a signed sum. The baseline is the constant less all the others."""
    if shape.kind == NUMBERS or position != shape.baseline:
        return [(frozenset({(name, position)}), 1.0)]
    others = [(frozenset({(name, other)}), -1.0) for other in range(shape.width) if other != position]
    return [(_CONSTANT, 1.0), *others]


def _as_matrix(sums: list[dict[Product, float]], positions: Mapping[Product, int]) -> Floats:
    """Return a matrix with a row for each basic product and a column for each sum."""
    matrix = np.zeros((len(positions), len(sums)))
    for column, signed_sum in enumerate(sums):
        for basic, sign in signed_sum.items():
            matrix[positions[basic], column] = sign
    return matrix
