"""Read a formula's text into a tree by R's grammar, and write a tree as text.

Python's spellings are read too where R has no other meaning for them: `**`, `%`, `//`, `[1, 2]`, `True`.
"""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from evsolve._util.messages import quote
from evsolve.errors import InputError
from evsolve.tables.kinds import EXACT_DIGITS


@dataclass(frozen=True)
class Name:
    """A column."""

    column: str


@dataclass(frozen=True)
class Constant:
    """A number, a text or a word such as TRUE, with its spelling."""

    value: Any
    text: str


@dataclass(frozen=True)
class Dot:
    """The point that stands for all other columns."""


@dataclass(frozen=True)
class Call:
    """A function with its arguments, or an operator with its operands."""

    function: str
    arguments: tuple["Node", ...]
    keywords: tuple[tuple[str, "Node"], ...] = ()


Node = Name | Constant | Dot | Call

LIST = "[]"  # the function of [1, 2]
CONSTANTS = {
    **dict.fromkeys(["TRUE", "True", "T"], True),
    **dict.fromkeys(["FALSE", "False", "F"], False),
    **dict.fromkeys(["NULL", "None"], None),
    **dict.fromkeys(["Inf", "np.inf"], math.inf),
    **dict.fromkeys(["pi", "np.pi"], math.pi),
    "NA": math.nan,
}

# How tightly each operator binds, as in R's ?Syntax.
_COMPARISON = 5
_PREFIX = {"~": 1, "!": 4, "+": 10, "-": 10}
_INFIX = {
    "~": 1,
    "|": 2,
    "&": 3,
    **dict.fromkeys(["==", "!=", "<", "<=", ">", ">="], _COMPARISON),
    **dict.fromkeys(["+", "-"], 6),
    **dict.fromkeys(["*", "/", "//", "%"], 7),
    **dict.fromkeys(["%in%", "%%", "%/%"], 8),
    ":": 9,
    "**": 11,
}
_TIGHTEST = 12

_LETTER = r"(?:[A-Za-z0-9_.]|[^\x00-\x7f\s])"
_NUMBER = rf"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?(?!{_LETTER})"
_TOKEN = re.compile(
    rf"""(?P<number>{_NUMBER})
    |(?P<word>(?:{_LETTER}+::)?{_LETTER}+)
    |(?P<quoted>`[^`]*`)
    |(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<sign>%(?:[A-Za-z]*|[*/])%|\*\*|//|[=!<>]=|&&|\|\||\S)""",
    re.VERBOSE,
)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}


class _Token(NamedTuple):
    kind: str
    text: str


_END = _Token("end", "")


def parse(text: str, columns: Collection[str] = ()) -> Node:
    """Return the tree of a formula or of one expression. A column hides a constant of its name, such as T."""
    parser = _Parser(text, columns)
    try:
        return parser.whole()
    except RecursionError:
        parser.refuse("its brackets are nested too deeply")


class _Parser:
    """Precedence climbing over the tokens of one text."""

    def __init__(self, text: str, columns: Collection[str]) -> None:
        self._text = text
        self._columns = columns
        self._tokens = [_Token(str(found.lastgroup), found[0]) for found in _TOKEN.finditer(text)]
        self._position = 0

    def whole(self) -> Node:
        tree = self._expression(0)
        if self._peek() != _END:
            self._unexpected(self._peek())
        return tree

    def refuse(self, cause: str) -> NoReturn:
        raise InputError(f"The formula {quote(self._text)} cannot be read: {cause}.") from None

    def _unexpected(self, token: _Token) -> NoReturn:
        if token == _END:
            self.refuse("it ends too soon")
        if token.text in ("&&", "||"):
            self.refuse(f"{token.text} is for single values, so write {token.text[0]}")
        self.refuse(f"{quote(token.text)} is not expected there (put an unusual name in backticks)")

    def _peek(self, ahead: int = 0) -> _Token:
        at = self._position + ahead
        if at >= len(self._tokens):
            return _END
        return self._tokens[at]

    def _take(self) -> _Token:
        token = self._peek()
        self._position += 1
        return token

    def _skip(self, sign: str) -> bool:
        """Pass over the next token if it is this sign, and say whether it was."""
        found = self._peek().text == sign
        if found:
            self._position += 1
        return found

    def _expect(self, sign: str) -> None:
        if not self._skip(sign):
            self._unexpected(self._peek())

    def _expression(self, outer: int) -> Node:
        """Read as far as the first operator that binds no more tightly than `outer`."""
        left = self._operand()
        previous = 0
        while True:
            operator = self._peek().text.replace("^", "**")
            binding = _INFIX.get(operator, 0)
            if binding <= outer:
                return left
            if binding == previous == _COMPARISON:
                self.refuse("comparisons cannot be chained, so join them with &")
            self._take()
            # Powers group from the right, and all else from the left.
            right_outer = binding
            if operator == "**":
                right_outer -= 1
            right = self._expression(right_outer)
            left = Call(operator, (left, right))
            previous = binding

    def _operand(self) -> Node:
        """Read a constant, a name, a call, a prefix operator with its operand, or something in brackets."""
        token = self._take()
        if token.kind == "number":
            digits = token.text.removesuffix("L")
            if digits.isdecimal() and len(digits) <= EXACT_DIGITS:
                return constant(int(digits))
            return constant(float(digits))
        if token.kind == "text":
            between_quotes = token.text[1:-1]
            return constant(re.sub(r"\\(.)", self._escaped, between_quotes))
        if token.kind == "quoted":
            return Name(token.text[1:-1])
        if token.kind == "word":
            if self._skip("("):
                return self._call(token.text)
            return self._word(token.text)
        if token.text in _PREFIX:
            operand = self._expression(_PREFIX[token.text])
            return Call(token.text, (operand,))
        if token.text == "[":
            return Call(LIST, *self._arguments("]"))
        if token.text == "{":  # formulaic's spelling of I(...)
            return Call("I", *self._arguments("}"))
        if token.text != "(":
            self._unexpected(token)
        return self._in_brackets()

    def _in_brackets(self) -> Node:
        """Read up to a closing bracket: one expression, or a list such as Python's (1, 2)."""
        inner = self._expression(0)
        if self._skip(","):
            others, keywords = self._arguments(")")
            return Call(LIST, (inner, *others), keywords)
        self._expect(")")
        return inner

    def _escaped(self, found: re.Match[str]) -> str:
        if found[1] not in _ESCAPES:
            self.refuse(f"the escape {quote(found[0])} is not known")
        return _ESCAPES[found[1]]

    def _word(self, word: str) -> Node:
        if word == ".":
            return Dot()
        if word in CONSTANTS and word not in self._columns:
            return Constant(CONSTANTS[word], word)
        return Name(word)

    def _call(self, function: str) -> Node:
        call = Call(function, *self._arguments(")"))
        match call:
            case Call("Q", (Constant(str(column)),), ()):
                return Name(column)
        return call

    def _arguments(self, closing: str) -> tuple[tuple[Node, ...], tuple[tuple[str, Node], ...]]:
        """Read up to the closing bracket, and return the positional and the named arguments."""
        arguments = []
        keywords = []
        while not self._skip(closing):
            if self._peek().kind == "word" and self._peek(1).text == "=":
                keyword = self._take().text
                self._expect("=")
                keywords.append((keyword, self._expression(0)))
            else:
                arguments.append(self._expression(0))
            if self._peek().text != closing:
                self._expect(",")
        return tuple(arguments), tuple(keywords)


def constant(value: Any) -> Constant:
    """Return the node for a value, spelled so that `parse` reads it back."""
    if isinstance(value, str):
        return Constant(value, _in_quotes(value))
    if value == math.inf:
        return Constant(value, "Inf")
    return Constant(value, repr(value))


def _in_quotes(text: str) -> str:
    """Write a text between single quotes, or double ones if it has an apostrophe."""
    mark = '"' if "'" in text else "'"
    escapes = str.maketrans({"\\": "\\\\", mark: "\\" + mark, "\n": "\\n"})
    return mark + text.translate(escapes) + mark


def is_operator(node: Node) -> bool:
    return _binding(node) < _TIGHTEST


def unparse(node: Node) -> str:
    """Return text that `parse` reads as this tree, spaced in one fixed way."""
    if isinstance(node, Dot):
        return "."
    if isinstance(node, Constant):
        return node.text
    if isinstance(node, Name):
        return _spelled(node.column)
    if is_operator(node):
        return _operation(node)
    listed = [unparse(each) for each in node.arguments]
    listed += [f"{keyword}={unparse(value)}" for keyword, value in node.keywords]
    inside = ", ".join(listed)
    if node.function == LIST:
        return f"[{inside}]"
    return f"{node.function}({inside})"


def _spelled(column: str) -> str:
    """Write a column's name, in quotes if it would be read as something else."""
    is_word = re.fullmatch(f"{_LETTER}+", column) and not re.fullmatch(_NUMBER, column)
    if is_word and column != "." and column not in CONSTANTS:
        return column
    if "`" in column:
        return f"Q({constant(column).text})"
    return f"`{column}`"


def _operation(call: Call) -> str:
    """Write an operator with its operands, and with only the brackets that they need."""
    binding = _binding(call)
    if len(call.arguments) == 1:
        return call.function + _bracketed(call.arguments[0], binding)
    left, right = call.arguments
    left_least = binding
    if call.function == "**":  # powers group from the right
        left_least += 1
    left_text = _bracketed(left, left_least)
    right_text = _bracketed(right, binding + 1)
    if call.function == ":":
        return f"{left_text}:{right_text}"
    return f"{left_text} {call.function} {right_text}"


def _bracketed(node: Node, least: int) -> str:
    """Return an operand's text, in brackets unless it binds at least this tightly.

    A comparison always gets them, so that it reads alike in R and in Python.
    """
    binding = _binding(node)
    if binding >= least and binding != _COMPARISON:
        return unparse(node)
    return f"({unparse(node)})"


def _binding(node: Node) -> int:
    """Return how tightly a node's operator binds. Anything that is not an operator binds tightest."""
    if not isinstance(node, Call):
        return _TIGHTEST
    table = _PREFIX if len(node.arguments) == 1 else _INFIX
    return table.get(node.function, _TIGHTEST)


def walk(tree: Node) -> Iterator[Node]:
    """Yield every node, from left to right."""
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        yield node
        waiting.extend(reversed(_children(node)))


def depth(tree: Node) -> int:
    """Return the number of nodes on the longest path down from the root."""
    n_layers = 0
    layer = [tree]
    while layer:
        n_layers += 1
        layer = [child for node in layer for child in _children(node)]
    return n_layers


def _children(node: Node) -> list[Node]:
    if not isinstance(node, Call):
        return []
    return [*node.arguments, *(value for _, value in node.keywords)]


def columns_of(*trees: Node) -> list[str]:
    """Return the columns that the trees name, each once, in the order in which they first occur."""
    nodes = (node for tree in trees for node in walk(tree))
    return list(dict.fromkeys(node.column for node in nodes if isinstance(node, Name)))
