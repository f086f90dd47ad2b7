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
    terms: list[Term]
    state: State  # under the names of the translated calls
    misread_logic: bool  # whether & or | was taken before a comparison


def saved_terms(text: str, columns: list[str], state: State) -> SavedTerms:
    import formulaic
    from formulaic.errors import FormulaicError
    from formulaic.parser.algos.tokenize import tokenize

    source = re.sub(rf"{_QUOTED}|\^", lambda found: "**" if found[0] == "^" else found[0], text)
    try:
        tokens = [(token.token, token.kind.name if token.kind else "") for token in tokenize(source)]
        if _most_products(iter(tokens), len(columns)) > _MOST_PRODUCTS:
            raise ValueError("its formula has too many terms")
        parsed: Any = formulaic.Formula(source, _context={"__formulaic_variables_available__": columns})
    except FormulaicError:
        raise ValueError("its formula is not valid") from None
    translator = _Translator(state)
    listed = [term for term in getattr(parsed, "rhs", parsed) if str(term) != "1"]
    terms = [tuple(translator.factor(factor) for factor in term.factors) for term in listed]
    return SavedTerms(terms, translator.state, translator.misread_logic)


def _most_products(tokens: Iterator[tuple[str, str]], n_columns: int) -> float:
    """A bound on formulaic's work in expanding the tokens up to a closing bracket."""
    total = 0.0
    product = 0.0
    operator = "+"
    for word, kind in tokens:
        if kind == "CONTEXT" and word in ")]":
            break
        if kind == "OPERATOR" and word != ".":
            operator = word
            continue
        size = float(n_columns if word == "." else 1)
        if kind == "CONTEXT":
            size = _most_products(tokens, n_columns)
        if operator == "**":
            exponent = float(word) if word.isdecimal() else 2
            product = max(product ** min(exponent, 20), exponent)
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
    def __init__(self, saved_state: State) -> None:
        self.state: State = {}
        self.misread_logic = False
        self._saved_state = saved_state
        self._quoted: dict[str, str] = {}

    def factor(self, factor: Any) -> Factor:
        if factor.eval_method.name == "LOOKUP":
            return Factor(factor.expr, Name(factor.expr))
        python = ast.parse(re.sub(_QUOTED, self._placeholder, factor.expr), mode="eval").body
        tree = self._translated(_Normaliser(self._quoted).visit(python))
        return Factor(tree.column if isinstance(tree, Name) else factor.expr, tree)

    def _placeholder(self, found: re.Match[str]) -> str:
        """A Python name in place of one in backticks."""
        if not found[0].startswith("`"):
            return found[0]
        name = f"_quoted_{len(self._quoted)}_"
        self._quoted[name] = found[0][1:-1]
        return name

    def _translated(self, node: ast.expr) -> Node:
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
        return self._call(format2.PREFIX + format2.TESTS[_TESTS[type(operator)]].__name__, left, right)

    def _transform(self, name: str, call: ast.Call) -> Call:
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
