"""Parse a formula, and refuse all that is not on a short list."""

import ast
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, NoReturn

from evsolve._util.messages import listing, quote
from evsolve._util.wording import option
from evsolve.errors import InputError, LimitError
from evsolve.tables.formulas.evaluation import COMPARISONS, FUNCTIONS, OPERATORS

MAX_LENGTH, MAX_TERMS = 20_000, 5000
_QUOTED = r"""`[^`]*`|"[^"]*"|'[^']*'"""
_ADVICE = {
    "offset": "the engine has no offsets",
    "cbind": "make the successes the target, and give the trials apart",
    "factor": "write C(...)",
    "ns": "write cr(...) for a natural spline",
    "Treatment": "choose baseline levels in the summary",
}


class Factor(NamedTuple):
    """Column names are `ast.Name` nodes, whatever their spelling, and so are those of functions."""

    name: str
    tree: ast.expr

    @property
    def columns(self) -> list[str]:
        functions = [node.func for node in ast.walk(self.tree) if isinstance(node, ast.Call)]
        return [
            each.id for each in ast.walk(self.tree) if isinstance(each, ast.Name) and each not in functions
        ]

    @property
    def category(self) -> str | None:
        """The column, if this is C(column)."""
        return self.columns[0] if _called(self.tree) == "C" else None


class Formula(NamedTuple):
    target: str | None
    terms: list[tuple[Factor, ...]]  # without the intercept
    takes_rest: bool  # whether a point stands for the other columns

    @property
    def factors(self) -> list[Factor]:
        return list({factor.name: factor for term in self.terms for factor in term}.values())

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for factor in self.factors for column in factor.columns))


def parse_formula(text: Any, available: Sequence[str] = ()) -> Formula:
    """`available` are the columns for which a point stands."""
    import formulaic
    from formulaic.errors import FormulaicError
    from formulaic.parser.algos.tokenize import tokenize

    if not isinstance(text, str):
        raise InputError(f"{option('formula')} must be text such as 'y ~ age * sex', not {quote(text)}.")
    if len(text) > MAX_LENGTH:
        raise LimitError(f"The formula has {len(text):,} characters and the limit is {MAX_LENGTH:,}.")
    # As in R, ^ is a power, and must bind like one.
    source = re.sub(rf"{_QUOTED}|\^", lambda found: "**" if found[0] == "^" else found[0], text)
    try:
        tokens = [(token.token, token.kind.name if token.kind else "") for token in tokenize(source)]
        _check_tokens(tokens, len(available))
        parsed: Any = formulaic.Formula(
            source, _context={"__formulaic_variables_available__": list(available)}
        )
    except (FormulaicError, SyntaxError, RecursionError, MemoryError, TypeError) as error:
        cause = str(getattr(error, "msg", error)).splitlines()[0].rstrip(".")
        raise InputError(
            f"The formula {quote(text)} cannot be read: {cause[:1].lower()}{cause[1:]}."
        ) from None
    terms = [tuple(map(_factor, term.factors)) for term in getattr(parsed, "rhs", parsed) if str(term) != "1"]
    if len(terms) == len(getattr(parsed, "rhs", parsed)):
        raise InputError("The intercept cannot be removed from the formula: every model has one.")
    formula = Formula(_target(getattr(parsed, "lhs", [])), terms, (".", "VALUE") in tokens)
    if not terms and not (formula.takes_rest and not available):
        raise InputError("The formula needs a feature; without any, use belief from counts.")
    if not formula.takes_rest:
        for name in {factor.category for factor in formula.factors} & {
            factor.name for factor in formula.factors
        }:
            raise InputError(
                f"The formula has both {quote(name)} and C({name}); for the number write I({name})."
            )
    if formula.target in formula.columns:
        raise InputError(f"The target {quote(formula.target)} cannot also be a feature in the formula.")
    return formula


def _check_tokens(tokens: list[tuple[str, str]], n_available: int) -> None:
    operators = [word for word, kind in tokens if kind == "OPERATOR"]
    if any("|" in word for word in operators) or sum(word.count("~") for word in operators) > 1:
        raise InputError("A formula has one ~ at most and no |: random effects are not supported.")
    for (word, kind), (following, _) in pairwise(tokens):
        if following == "**" and kind in ("NAME", "PYTHON"):
            raise InputError(
                f"In a formula a power of {quote(word)} is that term itself; write I({word}**2)."
            )
    if _most_terms(iter(tokens), max(n_available, 1)) > 4 * MAX_TERMS:
        raise LimitError(f"The formula expands to too many terms: the limit is {MAX_TERMS:,} parameters.")


def _most_terms(tokens: Any, n_available: int) -> float:
    """A bound on the work of expanding the tokens up to a closing bracket, found before doing it."""
    total, product, operator = 0.0, 0.0, "+"
    for word, kind in tokens:
        if kind == "CONTEXT" and word in ")]":
            break
        if kind == "OPERATOR":
            operator = word
            continue
        size = _most_terms(tokens, n_available) if kind == "CONTEXT" else n_available if word == "." else 1
        if operator == "**":
            product **= min(float(word) if word.isdecimal() else 2, 20)
        elif operator in ("*", ":", "/", "in"):
            product = product * size + (product + size) * (operator != ":")
        else:
            total, product = total + product, size
        product = min(product, 1e9)
    return total + product


def _target(terms: Any) -> str | None:
    factors = [_factor(factor) for term in terms for factor in term.factors]
    if len(factors) > 1 or (
        factors and not isinstance(factors[0].tree, ast.Name) and not factors[0].category
    ):
        raise InputError("The left side of the formula must be the column of classes alone.")
    return factors[0].columns[0] if factors else None


def _factor(factor: Any) -> Factor:
    if factor.eval_method.name == "LOOKUP":
        return Factor(factor.expr, ast.Name(factor.expr))
    quoted: dict[str, str] = {}

    def placeholder(found: re.Match[str]) -> str:
        if found[0][0] != "`":
            return found[0]
        quoted[name := f"_quoted_{len(quoted)}_"] = found[0][1:-1]
        return name

    try:
        tree = _checked(ast.parse(re.sub(_QUOTED, placeholder, factor.expr), mode="eval").body, quoted)
    except (SyntaxError, RecursionError, MemoryError):
        raise InputError(f"The term {quote(factor.expr)} of the formula cannot be read.") from None
    found = Factor(tree.id if isinstance(tree, ast.Name) else factor.expr, tree)
    if not found.columns:
        raise InputError(f"The term {quote(factor.expr)} of the formula names no column.")
    return found


def _checked(node: ast.expr, quoted: dict[str, str]) -> ast.expr:
    """A copy of the tree that holds only what the evaluator knows."""

    def each(*nodes: ast.expr) -> list[ast.expr]:
        return [_checked(inner, quoted) for inner in nodes]

    match node:
        case ast.Name() | ast.Attribute() if name := _dotted(node):
            constant = {"TRUE": True, "FALSE": False}.get(name)
            return ast.Name(quoted.get(name, name)) if constant is None else ast.Constant(constant)
        case ast.Constant(int() | float() | str() | None):
            return node
        case ast.List(items) | ast.Tuple(items):
            return ast.List(each(*items))
        case ast.UnaryOp(operator, operand) if type(operator) in OPERATORS:
            return ast.UnaryOp(operator, *each(operand))
        case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
            return ast.BinOp(each(left)[0], operator, each(right)[0])
        case ast.Compare(left, [operator], [right]) if type(operator) in COMPARISONS:
            return ast.Compare(each(left)[0], [operator], each(right))
        case ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
            return ast.Name(name)
        case ast.Call(function, arguments, keywords) if name := _dotted(function):
            name = name.removeprefix("np.").removeprefix("numpy.")
            if name not in FUNCTIONS or any((keyword.arg or "_")[0] == "_" for keyword in keywords):
                advice = _ADVICE.get(name, f"the functions are {listing(FUNCTIONS, 30)}")
                raise InputError(f"The formula cannot use the function {quote(name)}: {advice}.")
            call = ast.Call(
                ast.Name(name), each(*arguments), [ast.keyword(k.arg, *each(k.value)) for k in keywords]
            )
            if name == "C" and (keywords or [type(inner) for inner in call.args] != [ast.Name]):
                raise InputError(
                    "In a formula C(...) takes just a column; choose baseline levels in the summary."
                )
            return call
    _refuse(node)


def _refuse(node: ast.expr) -> NoReturn:
    raise InputError(
        f"The formula cannot use {quote(ast.unparse(node))}: terms hold only columns, numbers, arithmetic, "
        "comparisons and the listed functions."
    )


def _dotted(node: ast.expr) -> str | None:
    """R's names, such as Sepal.Length, look like attributes."""
    if isinstance(node, ast.Attribute):
        return (start := _dotted(node.value)) and f"{start}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def _called(node: ast.expr) -> str | None:
    return _dotted(node.func) if isinstance(node, ast.Call) else None
