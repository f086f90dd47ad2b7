"""The terms of a formula in a file of format 2, whose text is in formulaic's grammar and Python's.

They are translated to trees that give the very columns with which the model was saved. Nothing is run.
"""

import ast
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from evsolve.tables.formulas import format2
from evsolve.tables.formulas.evaluation import State
from evsolve.tables.formulas.functions import BASES
from evsolve.tables.formulas.parsing import MAX_TERMS, Factor, Term
from evsolve.tables.formulas.syntax import LIST, Call, Name, Node, constant, unparse

_QUOTED = r"""`[^`]*`|"[^"]*"|'[^']*'"""
_MOST_PRODUCTS = 100 * MAX_TERMS  # beyond what any file of format 2 holds
_LARGEST_EXPONENT = 20  # enough to pass that bound, and too small to overflow
_ARITHMETIC = {
    ast.Add: "+",
    ast.UAdd: "+",
    ast.Sub: "-",
    ast.USub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
}
_TESTS = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.BitAnd: "&",
    ast.BitOr: "|",
}


class SavedTerms(NamedTuple):
    """A saved formula, translated to the terms of today's designs."""

    terms: list[Term]
    state: State  # under the names of the translated calls
    misread_logic: bool  # whether & or | was taken before a comparison


def saved_terms(text: str, columns: list[str], state: State) -> SavedTerms:
    """Translate a saved formula, and what its transforms had learnt, over the given columns."""
    translator = _Translator(state)
    terms = []
    for term in _expanded(text, columns):
        if str(term) != "1":  # the intercept
            terms.append(tuple(translator.factor(factor) for factor in term.factors))
    return SavedTerms(terms, translator.state, translator.misread_logic)


def _expanded(text: str, columns: list[str]) -> Any:
    """Return the terms of the formula's right-hand side as formulaic expands them, which 0.2.0 relied on."""
    import formulaic
    from formulaic.errors import FormulaicError
    from formulaic.parser.algos.tokenize import tokenize

    source = re.sub(rf"{_QUOTED}|\^", _python_power, text)
    try:
        tokens = [(token.token, token.kind.name if token.kind else "") for token in tokenize(source)]
        if _most_products(iter(tokens), len(columns)) > _MOST_PRODUCTS:
            raise ValueError("its formula has too many terms")
        parsed = formulaic.Formula(source, _context={"__formulaic_variables_available__": columns})
    except FormulaicError:
        raise ValueError("its formula is not valid") from None
    return getattr(parsed, "rhs", parsed)


def _python_power(found: re.Match[str]) -> str:
    """Spell R's ^ as Python's **, and leave quoted text as it is."""
    if found[0] == "^":
        return "**"
    return found[0]


def _most_products(tokens: Iterator[tuple[str, str]], n_columns: int) -> float:
    """Bound formulaic's work in expanding the tokens up to a closing bracket, without expanding them."""
    total = 0.0
    product = 0.0
    operator = "+"
    for word, kind in tokens:
        if kind == "CONTEXT" and word in ")]":
            break
        if kind == "OPERATOR" and word != ".":
            operator = word
            continue

        # The number of terms in this operand: a bracket, all the columns, or one factor.
        if kind == "CONTEXT":
            size = _most_products(tokens, n_columns)
        elif word == ".":
            size = float(n_columns)
        else:
            size = 1.0

        if operator == "**":
            exponent = float(word) if word.isdecimal() else 2
            product = max(product ** min(exponent, _LARGEST_EXPONENT), exponent)
        elif operator in ("*", ":", "/", "in"):
            product *= size
            if operator != ":":
                product += product / max(size, 1) + size
        else:
            total += product
            product = size
        product = min(product, 10.0 * _MOST_PRODUCTS)
    return total + product


class _Translator:
    """Turns formulaic's factors into today's trees, and notes what it meets on the way."""

    def __init__(self, saved_state: State) -> None:
        self.state: State = {}
        self.misread_logic = False
        self._saved_state = saved_state
        self._quoted: dict[str, str] = {}

    def factor(self, factor: Any) -> Factor:
        """Translate one factor: a column's name, or a Python expression."""
        if factor.eval_method.name == "LOOKUP":
            return Factor(factor.expr, Name(factor.expr))
        source = re.sub(_QUOTED, self._placeholder, factor.expr)
        python = ast.parse(source, mode="eval").body
        tree = self._translated(_Normaliser(self._quoted).visit(python))
        if isinstance(tree, Name):
            return Factor(tree.column, tree)
        return Factor(factor.expr, tree)

    def _placeholder(self, found: re.Match[str]) -> str:
        """Return a Python name to stand in place of one in backticks, and remember the original."""
        if not found[0].startswith("`"):
            return found[0]
        name = f"_quoted_{len(self._quoted)}_"
        self._quoted[name] = found[0][1:-1]
        return name

    def _translated(self, node: ast.expr) -> Node:
        """Return the tree that computes what this Python expression did. Any other syntax is refused."""
        match node:
            case ast.Name(name):
                return Name(name)
            case ast.Constant(value):
                return constant(value)
            case ast.List(items):
                return self._call(LIST, *items)
            case ast.UnaryOp(operator, operand):
                return self._call(_ARITHMETIC[type(operator)], operand)
            case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
                return self._call(_ARITHMETIC[type(operator)], left, right)
            case ast.BinOp(left, operator, right):
                return self._test(operator, left, right)
            case ast.Compare(left, [operator], [ast.Constant(str()) as level]):
                return Call(format2.PREFIX + "numbers", (self._call(_TESTS[type(operator)], left, level),))
            case ast.Compare(left, [operator], [right]):
                if any(isinstance(side, ast.BinOp) and type(side.op) in _TESTS for side in (left, right)):
                    self.misread_logic = True
                return self._test(operator, left, right)
            case ast.Call(ast.Name("I"), [inner]):
                return self._call(format2.PREFIX + "numbers", inner)
            case ast.Call(ast.Name(name)) if name in BASES:
                return self._transform(name, node)
            case ast.Call(ast.Name(name), arguments):
                return self._call(name, *arguments)
        raise ValueError("its formula is not valid")

    def _call(self, function: str, *arguments: ast.expr) -> Call:
        return Call(function, tuple(map(self._translated, arguments)))

    def _test(self, operator: ast.AST, left: ast.expr, right: ast.expr) -> Call:
        """Translate a comparison, & or |, to the function that evaluates it as format 2 did."""
        return self._call(format2.PREFIX + format2.TESTS[_TESTS[type(operator)]].__name__, left, right)

    def _transform(self, name: str, call: ast.Call) -> Call:
        """Translate a call that learns from the data, such as a spline, and carry over what it learnt."""
        x, *positional = call.args
        keywords = ast.List([ast.Constant(keyword.arg) for keyword in call.keywords])
        values = [*positional, *(keyword.value for keyword in call.keywords)]
        tree = self._call(format2.PREFIX + "transform", ast.Constant(name), x, keywords, *values)
        self.state[unparse(tree)] = self._saved_state[ast.unparse(call)]
        return tree


class _Normaliser(ast.NodeTransformer):
    """Gives a tree the spelling under which the file lists what each call has learnt."""

    def __init__(self, quoted: dict[str, str]) -> None:
        self._quoted = quoted

    def visit_Name(self, node: ast.expr) -> ast.expr:
        name = ast.unparse(node)
        if name in ("TRUE", "FALSE"):
            return ast.Constant(name == "TRUE")
        return ast.Name(self._quoted.get(name, name))

    visit_Attribute = visit_Name  # R's names, such as Sepal.Length, look like attributes

    def visit_Tuple(self, node: ast.Tuple) -> ast.expr:
        return ast.List([self.visit(item) for item in node.elts])

    def visit_Call(self, node: ast.Call) -> ast.expr:
        match node:
            case ast.Call(ast.Name("Q"), [ast.Constant(str(column))], []):
                return ast.Name(column)
        name = ast.unparse(node.func).removeprefix("np.").removeprefix("numpy.")
        arguments = [self.visit(argument) for argument in node.args]
        return ast.Call(ast.Name(name), arguments, [self.visit(keyword) for keyword in node.keywords])
