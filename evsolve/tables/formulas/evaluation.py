"""Evaluate a checked factor of a formula by walking its tree."""

import ast
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from evsolve._util.arrays import Floats
from evsolve._util.messages import listing, quote

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
}
COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_PLAIN = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "minimum", "maximum")
_LEARNT = ("center", "scale", "standardize", "poly", "bs", "cr", "cc")  # from the training rows
FUNCTIONS = ("I", "C", "Q", *_PLAIN, *_LEARNT)
_LARGEST_SETTING = 200  # of a degree or a number of columns

State = dict[str, dict[str, Any]]  # for each learnt call, as JSON holds it


class Evaluator:
    """`columns` holds numbers, or the labels of a category as objects. Calls not in `state` are added."""

    def __init__(self, columns: Mapping[str, Any], state: State) -> None:
        self._columns, self._state = columns, state

    def numbers(self, node: ast.expr) -> Floats:
        value = self._value(node)
        if np.asarray(value).dtype.kind not in "fiub" and any(
            isinstance(each, str) for each in np.ravel(value)
        ):
            raise ValueError(f"{quote(ast.unparse(node))} is text, where numbers are needed")
        return np.asarray(value, dtype=float)

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return self._columns[name]
            case ast.Constant(value):
                return value
            case ast.List(items):
                return [float(self.numbers(item)) for item in items]
            case ast.UnaryOp(operator, operand):
                return OPERATORS[type(operator)](self.numbers(operand))
            case ast.BinOp(left, operator, right):
                return OPERATORS[type(operator)](self._column(left), self._column(right))
            case ast.Compare(left, [operator], [ast.Constant(str(level))]):
                return self._is_level(left, operator, level)
            case ast.Compare(left, [operator], [right]):
                return COMPARISONS[type(operator)](self._column(left), self._column(right))
            case ast.Call(ast.Name("I"), [inner], []):
                return self.numbers(inner)
            case ast.Call(ast.Name(name), arguments, []) if name in _PLAIN:
                if len(arguments) != getattr(np, name).nin:  # NumPy would write into a further one
                    raise ValueError(f"{name} takes {getattr(np, name).nin} argument(s)")
                return getattr(np, name)(*map(self._column, arguments))
            case ast.Call(ast.Name(name), [_, *_]) if name in _LEARNT:
                return self._learnt(name, node)
        raise ValueError(f"{quote(ast.unparse(node))} cannot stand there")

    def _column(self, node: ast.expr) -> Floats:
        values = self.numbers(node)
        if values.ndim > 1 or isinstance(node, ast.List):
            raise ValueError(f"{quote(ast.unparse(node))} is not a single column")
        return values

    def _is_level(self, column: ast.expr, operator: ast.cmpop, level: str) -> Floats:
        labels = self._value(column)
        if not hasattr(labels, "categories") or not isinstance(operator, ast.Eq | ast.NotEq):
            raise ValueError("text can only be compared with a category, by == or !=")
        if level not in labels.categories:
            raise ValueError(f"there is no level {quote(level)}, only {listing(labels.categories)}")
        return np.asarray(labels == level) != isinstance(operator, ast.NotEq)

    def _learnt(self, name: str, call: ast.Call) -> Floats:
        from formulaic.transforms import TRANSFORMS

        values, settings = self._column(call.args[0]), [self._value(each) for each in call.args[1:]]
        named: dict[Any, Any] = {keyword.arg: self._value(keyword.value) for keyword in call.keywords}
        sizes = [*settings[:1], named.get("df"), named.get("degree"), *settings[2:3]]
        if any(np.max(size) > _LARGEST_SETTING for size in sizes if size is not None):
            raise ValueError(f"it may have at most {_LARGEST_SETTING} columns")
        if values.ndim != 1 or not np.isfinite(values).all():
            return values  # the caller names the rows
        if name == "poly" and _key(call) not in self._state:
            degree = named.get("degree", settings[0] if settings else 1)
            if not 0 < degree < len(np.unique(values)):
                raise ValueError("its degree must be positive, and less than the number of distinct values")
        if name == "bs":  # new rows may lie beyond the training range
            named.setdefault("extrapolation", "extend")
        state = _from_json(self._state.get(_key(call), {}))
        result = TRANSFORMS[name](values, *settings, **named, _state=state)
        self._state.setdefault(_key(call), _to_json(state))
        result = np.column_stack(list(result.values())) if isinstance(result, dict) else np.asarray(result)
        # These bases span the constant, which the intercept already gives.
        spans_constant = named.get("include_intercept") or (
            name in ("cr", "cc") and not named.get("constraints")
        )
        return result[:, 1:] if spans_constant else result


def _key(call: ast.Call) -> str:
    return ast.unparse(call)


def _to_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _to_json(entry) for key, entry in value.items()}
    return np.asarray(value).tolist()


def _from_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {int(key) if key.isdecimal() else key: _from_json(entry) for key, entry in value.items()}
    return np.array(value) if isinstance(value, list) and value and isinstance(value[0], list) else value
