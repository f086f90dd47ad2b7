"""Evaluate an expression of a formula by walking its tree. Only listed functions can be called."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from evsolve._util.messages import listing, quote
from evsolve.errors import InputError
from evsolve.tables.formulas import format2
from evsolve.tables.formulas.functions import BASES, LEARNING, OPERATORS, PLAIN, Function, canonical
from evsolve.tables.formulas.syntax import Call, Constant, Name, Node, unparse, walk
from evsolve.tables.formulas.values import Category, Learnt, column

State = dict[str, Learnt]  # by the text of each call that learns

_PLAIN = OPERATORS | PLAIN | format2.PLAIN
_LEARNING = LEARNING | format2.LEARNING
_ADVICE = {
    "offset": "the engine has no offsets",
    "cbind": "it belongs on the left side, as in cbind(k, n - k) ~ dose",
    "interaction": "write a:b",
    "is.na": "no value may be missing",
    **dict.fromkeys(["s", "rcs"], "write ns(x, df=4) for a natural spline"),
    **dict.fromkeys(
        ["ordered", "as.ordered", "Sum", "Helmert", "Poly", "Diff"],
        "categories are in treatment coding, so write factor(...)",
    ),
}


def check_functions(tree: Node) -> None:
    """Refuse, by its name, any function that a user may not call."""
    for node in walk(tree):
        if not isinstance(node, Call):
            continue
        name = canonical(node.function)
        if name not in OPERATORS and name not in PLAIN and name not in LEARNING:
            advice = _ADVICE.get(name, f"the functions are {', '.join(sorted([*PLAIN, *LEARNING]))}")
            raise InputError(f"The formula cannot use {quote(node.function)}: {advice}.")


@contextmanager
def computing(term: str) -> Iterator[None]:
    """Report a failure within the block as one sentence about the term."""
    try:
        with np.errstate(all="ignore"):
            yield
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, ArithmeticError, RuntimeError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"The term {quote(term)} cannot be computed: {cause}.") from None


class Evaluator:
    """Evaluates expressions on some rows, whose columns `read` returns by name.

    A call that is not yet in `state` learns from these rows, and is added to it.
    """

    def __init__(self, read: Callable[[str], Any], state: State) -> None:
        self._read = read
        self._state = state

    def value(self, node: Node) -> Any:
        """Return the value of an expression, as one of the types that the module `values` describes."""
        if isinstance(node, Name):
            return self._read(node.column)
        if isinstance(node, Constant):
            return node.value
        if not isinstance(node, Call):
            raise ValueError("a point cannot stand inside a function")
        return self._call(node)

    def _call(self, node: Call) -> Any:
        name = canonical(node.function)
        arguments = [self.value(each) for each in node.arguments]
        if name in ("as.numeric", "as.integer") and arguments and isinstance(arguments[0], Category):
            _refuse_bare_column(node.arguments[0])
        function = _LEARNING.get(name) or _PLAIN[name]
        keywords = {_parameter(function, name, word): self.value(each) for word, each in node.keywords}
        if len(keywords) < len(node.keywords):
            raise ValueError("an argument is given twice")
        if name in BASES and arguments and not np.isfinite(column(arguments[0])).all():
            return arguments[0]  # the caller names the rows
        if name in _LEARNING:
            arguments.insert(0, self._state.setdefault(unparse(node), {}))
        try:
            return function(*arguments, **keywords)
        except TypeError:
            raise ValueError(f"{node.function} cannot take these arguments") from None


def _refuse_bare_column(source: Node) -> None:
    """Refuse as.numeric of a categorical column.

    R gives a factor's positions but reads text as numbers, and a table's category may be either.
    """
    while isinstance(source, Call) and source.function == "I" and source.arguments:
        source = source.arguments[0]
    if isinstance(source, Name):
        name = unparse(source)
        raise ValueError(
            f"for the positions of the levels write as.numeric(factor({name})), "
            f"and for their values as.numeric(as.character({name}))"
        )


@cache
def _parameters(function: Function) -> list[str]:
    """Return the names of the parameters that a formula may give by keyword."""
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]


def _parameter(function: Function, name: str, keyword: str) -> str:
    """Return the parameter that a keyword names. As in R, its first letters are enough."""
    known = _parameters(function)
    spelled = keyword.lower().replace(".", "_")
    if spelled in known:
        return spelled
    matches = [each for each in known if each.startswith(spelled)]
    if len(matches) == 1:
        return matches[0]
    fault = f"{name} has no argument {quote(keyword)}"
    if known:
        r_names = [each.strip("_").replace("_", ".") for each in known]
        fault += f", only {listing(r_names)}"
    raise ValueError(fault)
