"""The operators and functions that a formula may use, with R's meanings."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import special

from evsolve._util.arrays import Floats
from evsolve.tables.formulas import bases, categories
from evsolve.tables.formulas.syntax import LIST
from evsolve.tables.formulas.values import Category, Learnt, Logical, column, listed, numbers
from evsolve.tables.kinds import MAX_LEVELS

Function = Callable[..., Any]
_SEQUENCE_SLACK = 1e-10  # lets seq(0, 1, 0.1) reach its end despite rounding
_EXACT_LOGARITHMS: dict[float, Function] = {2: np.log2, 10: np.log10}  # exact at whole powers, as in R


def elementwise(function: Function, *operands: Any) -> Any:
    """Apply a function of arrays. Single values and lists give the like, and do not mix with columns."""
    arrays = [numbers(operand) for operand in operands]
    has_column = any(isinstance(operand, tuple | np.ndarray) for operand in operands)
    if not has_column:
        return np.asarray(function(*arrays), dtype=float).tolist()
    if any(isinstance(operand, list) for operand in operands):
        raise ValueError("a column cannot be joined with a list of values, except by %in%")
    if any(array.ndim == 2 for array in arrays):
        arrays = list(map(_upright, arrays))
    return np.asarray(function(*arrays), dtype=float)


def _upright(array: Floats) -> Floats:
    """Give a column a second axis, so that it meets every column of a matrix."""
    if array.ndim == 1:
        return array[:, None]
    return array


def _unary(function: Function) -> Function:
    return lambda x: elementwise(function, x)


def _binary(function: Function) -> Function:
    return lambda x, y: elementwise(function, x, y)


def _signed(function: Function) -> Function:
    """Return the operator + or -, which may lack a left operand."""

    def operator(x: Any, y: Any = None) -> Any:
        if y is None:
            return elementwise(function, 0, x)
        return elementwise(function, x, y)

    return operator


def _logical(values: Any) -> Any:
    """Mark a column of 0 and 1 as logical, and turn a single value into True or False."""
    if isinstance(values, np.ndarray):
        return Logical(column(values))
    return bool(*listed(values))


def _compare(function: Function, left: Any, right: Any) -> Any:
    """Compare numbers, or test levels for equality. The result is unknown where an operand is."""

    def compared(a: Floats, b: Floats) -> Floats:
        is_unknown = np.isnan(a) | np.isnan(b)
        return np.where(is_unknown, np.nan, function(a, b))

    tests_equality = function in (np.equal, np.not_equal)
    has_levels = any(isinstance(x, str | Category) for x in (left, right))
    if tests_equality and has_levels:
        is_same = categories.same_level(left, right)
        return _logical(compared(is_same, np.ones(1)))
    return _logical(elementwise(compared, left, right))


def _not(x: Any) -> Any:
    if isinstance(x, Category):
        x = numbers(x)
    return _compare(np.equal, x, 0)


def _and(x: Any, y: Any) -> Any:
    """R's &, which is false if either is false, even where the other is not known."""

    def both(a: Floats, b: Floats) -> Floats:
        has_false = (a == 0) | (b == 0)
        has_unknown = np.isnan(a) | np.isnan(b)
        return np.select([has_false, has_unknown], [0.0, np.nan], default=1.0)

    return _logical(elementwise(both, x, y))


def _or(x: Any, y: Any) -> Any:
    neither = _and(_not(x), _not(y))
    return _not(neither)


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    if any(isinstance(branch, str | Category) for branch in (yes, no)):
        return categories.choose_level(column(test), yes, no)

    def chosen(condition: Floats, a: Floats, b: Floats) -> Floats:
        branches = np.where(condition != 0, a, b)
        return np.where(np.isnan(condition), np.nan, branches)

    values = elementwise(chosen, test, yes, no)
    if all(isinstance(branch, bool | Logical) for branch in (yes, no)):
        return _logical(values)
    return values


def _identity(x: Any) -> Any:
    """R's I. A category of numbers is refused, since whoever writes I(dose) means the numbers."""
    if isinstance(x, Category) and not x.is_text and not x.is_character:
        raise ValueError("for a category's numbers write as.numeric(as.character(...))")
    return x


def _log(x: Any, base: Any = None) -> Any:
    if base is None:
        return elementwise(np.log, x)
    if isinstance(base, int | float) and base in _EXACT_LOGARITHMS:
        return elementwise(_EXACT_LOGARITHMS[base], x)
    return elementwise(lambda a, b: np.log(a) / np.log(b), x, base)


def _round(x: Any, digits: Any = 0) -> Any:
    """Round as R does: to the nearer of the two neighbours, or the even one where they are equally near."""

    def rounded(values: Floats, places: Floats) -> Floats:
        size = np.abs(values)
        steps_per_unit = 10.0 ** np.floor(places + 0.5)
        steps = np.floor(size * steps_per_unit)
        below = steps / steps_per_unit
        above = np.ceil(size * steps_per_unit) / steps_per_unit
        below_is_nearer = size - below < above - size
        is_tie = size - below == above - size
        rounds_down = below_is_nearer | (is_tie & (steps % 2 == 0))
        rounded_size = np.where(rounds_down, below, above)
        return np.asarray(np.copysign(rounded_size, values))

    return elementwise(rounded, x, digits)


def _parallel(function: Function) -> Function:
    """Extend a function of two columns to any number of them, as pmin and pmax do."""
    return lambda first, *others: reduce(_binary(function), others, first)


def _combine(*values: Any) -> list[Any]:
    combined = [item for value in values for item in listed(value)]
    if len(combined) > MAX_LEVELS:
        raise ValueError(f"a list may have at most {MAX_LEVELS:,} values")
    return combined


def _sequence(from_: Any, to: Any, by: Any = None, length_out: Any = None) -> list[float]:
    """R's seq, and its operator :."""
    (start,) = listed(from_)
    (stop,) = listed(to)
    if length_out is None:
        step = by
        if step is None:
            step = np.copysign(1, stop - start)
        n_steps = np.floor((stop - start) / step + _SEQUENCE_SLACK)
        length_out = n_steps + 1
    else:
        length_out = np.ceil(length_out)
        step = (stop - start) / max(length_out - 1, 1)
    if not 1 <= length_out <= MAX_LEVELS:
        raise ValueError(f"a sequence must have from 1 to {MAX_LEVELS:,} values")
    values = start + step * np.arange(length_out)
    values = values.clip(min(start, stop), max(start, stop))  # the last may overshoot by rounding
    return [float(value) for value in values]


def _as_numeric(x: Any) -> Any:
    """R's as.numeric, which reads text as numbers but gives a factor's positions among its levels."""
    if isinstance(x, Category) and x.is_character:
        return categories.level_numbers(x)
    if isinstance(x, Category):
        return x.mapped(np.arange(1, len(x.levels) + 1))
    return elementwise(np.positive, x)


def _statistic(function: Function) -> Function:
    """Return a function that summarises a column once, from the training rows."""

    def summary(learnt: Learnt, /, x: Any, *, na_rm: Any = False) -> Any:
        if not learnt:
            values = numbers(x)
            if na_rm:
                values = values[~np.isnan(values)]
            learnt["value"] = np.asarray(function(values)).tolist()
        return learnt["value"]

    return summary


def _quantile(learnt: Learnt, /, x: Any, probs: Any = None, na_rm: Any = False) -> Any:
    if probs is None:
        probs = [0.0, 0.25, 0.5, 0.75, 1.0]
    shares = numbers(listed(probs)).squeeze()
    quantiles = _statistic(partial(np.quantile, q=shares))
    return quantiles(learnt, x, na_rm=na_rm)


COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
OPERATORS: dict[str, Function] = {
    "+": _signed(np.add),
    "-": _signed(np.subtract),
    "*": _binary(np.multiply),
    "/": _binary(np.divide),
    "**": _binary(np.power),
    **dict.fromkeys(["%%", "%"], _binary(np.mod)),
    **dict.fromkeys(["%/%", "//"], _binary(np.floor_divide)),
    **{sign: partial(_compare, function) for sign, function in COMPARISONS.items()},
    "!": _not,
    "&": _and,
    "|": _or,
    "%in%": categories.is_in,
    ":": _sequence,
    LIST: _combine,
}

_SAME_IN_NUMPY = "log2 log10 log1p exp expm1 sqrt abs sign floor trunc sin cos tan tanh".split()  # noqa: SIM905
PLAIN: dict[str, Function] = {
    "I": _identity,
    "log": _log,
    **{name: _unary(getattr(np, name)) for name in _SAME_IN_NUMPY},
    "ceiling": _unary(np.ceil),
    "round": _round,
    "asin": _unary(np.arcsin),
    "acos": _unary(np.arccos),
    "atan": _unary(np.arctan),
    "asinh": _unary(np.arcsinh),
    "plogis": _unary(special.expit),
    "qlogis": _unary(special.logit),
    **dict.fromkeys(["pmin", "minimum"], _parallel(np.minimum)),
    **dict.fromkeys(["pmax", "maximum"], _parallel(np.maximum)),
    "ifelse": _ifelse,
    "c": _combine,
    "seq": _sequence,
    "as.numeric": _as_numeric,
    "as.integer": lambda x: elementwise(np.trunc, _as_numeric(x)),
    "as.logical": lambda x: _not(_not(x)),
    "relevel": categories.relevel,
    "Treatment": categories.Treatment,
}

# These take what they have learnt from the training rows as their first argument.
BASES: dict[str, Function] = {
    "scale": bases.scale,
    "center": bases.center,
    "standardize": bases.standardize,
    "poly": bases.poly,
    "bs": bases.b_spline,
    "ns": bases.natural_spline,
    "cr": partial(bases.cubic_spline, "cr"),
    "cc": partial(bases.cubic_spline, "cc"),
}
FACTORS: dict[str, Function] = {
    "factor": categories.factor,
    "as.factor": categories.factor,
    "as.character": categories.as_character,
    "C": categories.patsy_category,
}
LEARNING: dict[str, Function] = {
    **BASES,
    **FACTORS,
    "cut": categories.cut,
    "mean": _statistic(np.mean),
    "median": _statistic(np.median),
    "sd": _statistic(partial(np.std, ddof=1)),
    "min": _statistic(np.min),
    "max": _statistic(np.max),
    "quantile": _quantile,
}

_NUMPY_NAMES = {
    **{name: name for name in (*_SAME_IN_NUMPY, "log", "minimum", "maximum", "mean", "median", "min", "max")},
    "ceil": "ceiling",
    "where": "ifelse",
}


def canonical(function: str) -> str:
    """Return the name under which a function is listed here, without its package."""
    package, _, name = function.partition(".")
    if package in ("np", "numpy"):
        return _NUMPY_NAMES.get(name, function)
    package, _, name = function.partition("::")
    if package in ("base", "stats", "splines"):
        return name
    return function
