"""Expand a formula into its terms, by R's rules for +, -, :, *, /, %in% and ^."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from evsolve._util.messages import quote
from evsolve._util.wording import message, option
from evsolve.errors import InputError, LimitError
from evsolve.tables.formulas.evaluation import check_functions
from evsolve.tables.formulas.functions import FACTORS, canonical
from evsolve.tables.formulas.syntax import (
    Call,
    Constant,
    Dot,
    Name,
    Node,
    columns_of,
    is_operator,
    parse,
    unparse,
    walk,
)

MAX_LENGTH = 200_000
MAX_TERMS = 5000
_MOST_EXPANDED = 4 * MAX_TERMS  # terms at any stage, since some may yet be removed
_MOST_WORK = 2_000_000  # factors handled in expanding one formula


@dataclass(frozen=True)
class Factor:
    """A column or an expression, of which terms are products. Its name identifies it."""

    name: str
    tree: Node = field(compare=False)

    @property
    def columns(self) -> list[str]:
        return columns_of(self.tree)

    @property
    def category(self) -> str | None:
        """The column, if this only declares it a category or orders its levels, as factor(dose) does."""
        node = self.tree
        while isinstance(node, Call) and node.arguments and canonical(node.function) in (*FACTORS, "relevel"):
            node = node.arguments[0]
        return node.column if isinstance(node, Name) and node is not self.tree else None


Term = tuple[Factor, ...]


class Outcome(NamedTuple):
    """The left side: the classes, or the successes and their trials."""

    target: Node
    trials: Node | None = None
    counts: bool = False  # whether the successes cannot be proportions

    @property
    def column(self) -> str | None:
        """The column of classes, unless the outcome has to be computed."""
        return self.target.column if isinstance(self.target, Name) and self.trials is None else None

    @property
    def columns(self) -> list[str]:
        return columns_of(self.target) if self.trials is None else columns_of(self.target, self.trials)


class Formula(NamedTuple):
    outcome: Outcome | None
    terms: list[Term]  # without the intercept
    mentioned: list[str]  # the columns named on the right side, even if only to remove them

    @property
    def factors(self) -> list[Factor]:
        return factors_of(self.terms)

    @property
    def columns(self) -> list[str]:
        """Those that the terms use."""
        return columns_of(*(factor.tree for factor in self.factors))

    @property
    def categories(self) -> list[str]:
        """The columns that are used only as categories."""
        otherwise = set(columns_of(*(factor.tree for factor in self.factors if factor.category is None)))
        return [name for name in self.columns if name not in otherwise]


def factors_of(terms: Iterable[Term]) -> list[Factor]:
    return list(dict.fromkeys(factor for term in terms for factor in term))


def written_out(terms: Iterable[Term]) -> str:
    """A formula without a left side that lists just these terms."""
    return "~ " + " + ".join(":".join(unparse(factor.tree) for factor in term) for term in terms)


class Sides(NamedTuple):
    """A formula before its terms are expanded."""

    outcome: Outcome | None
    right: Node

    @property
    def has_dot(self) -> bool:
        return any(isinstance(node, Dot) for node in walk(self.right))


def parse_sides(text: Any, columns: Sequence[str] = ()) -> Sides:
    if not isinstance(text, str):
        template = "{} must be text such as 'y ~ age * sex', not {}."
        raise InputError(message(template, option("formula"), quote(text)))
    if len(text) > MAX_LENGTH:
        raise LimitError(f"The formula has {len(text):,} characters and the limit is {MAX_LENGTH:,}.")
    tree = parse(text, set(columns))
    if not isinstance(tree, Call) or tree.function != "~":
        return Sides(None, tree)
    *left, right = tree.arguments
    try:
        return Sides(_outcome(_Spelling(columns).applied(left[0])) if left else None, right)
    except RecursionError:
        raise LimitError("The left side of the formula is nested too deeply.") from None


def parse_formula(text: Any, columns: Sequence[str], rest: Sequence[str] | None = None) -> Formula:
    """Read a formula for a table with these columns.

    A point stands for `rest`, by default all the columns, less those on the left side. Names that the table
    lacks are left for the caller to refuse.
    """
    outcome, right = parse_sides(text, columns)
    taken = [] if outcome is None else outcome.columns
    spelling = _Spelling(columns)
    expansion = _Expansion(
        spelling, [name for name in (columns if rest is None else rest) if name not in taken]
    )
    try:
        terms = sorted(expansion.terms(right), key=len)
    except RecursionError:
        raise LimitError("The formula is nested too deeply.") from None
    if not expansion.intercept:
        raise InputError("The intercept cannot be removed from the formula: every model has one.")
    if not terms:
        raise InputError("The formula needs a feature; without any, use belief from counts.")
    formula = Formula(outcome, terms, [spelling.of(name) for name in columns_of(right)])
    if outcome is not None and set(columns_of(outcome.target)) <= set(formula.columns):
        raise InputError(f"The target {quote(taken[0])} cannot also be a feature in the formula.")
    return formula


def _outcome(left: Node) -> Outcome:
    match left:
        case Call("cbind", (successes, failures), ()):
            outcome = Outcome(successes, Call("+", (successes, failures)), counts=True)
        case Call("cbind", (), ((_, successes), (_, failures))):
            outcome = Outcome(successes, Call("+", (successes, failures)), counts=True)
        case Call("cbind"):
            raise InputError(
                "In the formula cbind takes the successes and the failures, as in cbind(k, n - k)."
            )
        case Call("|", (successes, Call("trials", (trials,), ()))):
            outcome = Outcome(successes, trials)
        case Call("factor" | "as.factor" | "C", (Name() as target,), ()):
            outcome = Outcome(target)
        case Call("~"):
            raise InputError("A formula has one ~ at most.")
        case _:
            outcome = Outcome(left)
    check_functions(outcome.target)
    if outcome.trials is not None:
        check_functions(outcome.trials)
    if not columns_of(outcome.target):
        raise InputError("The left side of the formula names no column.")
    return outcome


class _Spelling:
    """Spells names as the table does. Letter case matters only where it tells two columns apart."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._alike: dict[str, list[str]] = {}
        for name in columns:
            self._alike.setdefault(name.casefold(), []).append(name)

    def of(self, name: str) -> str:
        alike = self._alike.get(name.casefold(), [])
        return alike[0] if len(alike) == 1 else name

    def applied(self, node: Node) -> Node:
        if isinstance(node, Name):
            return Name(self.of(node.column))
        if not isinstance(node, Call):
            return node
        keywords = tuple((keyword, self.applied(value)) for keyword, value in node.keywords)
        return Call(node.function, tuple(map(self.applied, node.arguments)), keywords)


class _Expansion:
    """Turns the right side into a list of terms, and notes whether it keeps the intercept."""

    def __init__(self, spelling: _Spelling, rest: Sequence[str]) -> None:
        self.intercept = True
        self._spelling = spelling
        self._rest = rest
        self._removing = False
        self._work = 0

    def terms(self, node: Node) -> list[Term]:
        match node:
            case Dot():
                return self._distinct((Factor(name, Name(name)),) for name in self._rest)
            case Constant(0 | 1, "0" | "1"):
                self.intercept = bool(node.value) != self._removing
                return []
            case Call("+" | "-"):
                return self._sum(node)
            case Call("**", (base, exponent)):
                return self._power(base, exponent)
            case Call(":" | "*" | "/" | "%in%" as operator, (left, right)):
                return self._product(operator, self.terms(left), self.terms(right))
            case Call("|" | "~"):
                raise InputError(
                    "A formula has one ~ at most and no | between terms: random effects are not supported. "
                    "For 'or' write I(a | b)."
                )
        return [(self._factor(node),)]

    def _factor(self, node: Node) -> Factor:
        check_functions(node)
        tree = self._spelling.applied(Call("I", (node,)) if is_operator(node) else node)
        if not columns_of(tree):
            raise InputError(f"The term {quote(unparse(node))} of the formula names no column.")
        return Factor(tree.column if isinstance(tree, Name) else unparse(tree), tree)

    def _sum(self, node: Node) -> list[Term]:
        """A chain of + and -, taken in a loop because it may be thousands long."""
        steps = []
        while isinstance(node, Call) and node.function in ("+", "-"):
            steps.append((node.function, node.arguments[-1]))
            if len(node.arguments) == 1:
                break
            node = node.arguments[0]
        else:
            steps.append(("+", node))

        total: dict[frozenset[Factor], Term] = {}
        for sign, operand in reversed(steps):
            if sign == "+":
                for term in self.terms(operand):
                    total.setdefault(frozenset(term), term)
                continue
            self._removing = not self._removing
            for term in self.terms(operand):
                total.pop(frozenset(term), None)
            self._removing = not self._removing
        return self._distinct(total.values())

    def _product(self, operator: str, left: list[Term], right: list[Term]) -> list[Term]:
        if not left or not right:
            raise InputError(f"In the formula, {operator} needs a term on each side.")
        if operator == ":":
            return self._crossed(left, right)
        if operator == "*":
            return self._distinct([*left, *right, *self._crossed(left, right)])
        if operator == "/":
            return self._distinct([*left, *self._crossed([tuple(factors_of(left))], right)])
        return self._crossed(left, [tuple(factors_of(right))])

    def _power(self, base: Node, exponent: Node) -> list[Term]:
        if not isinstance(exponent, Constant) or type(exponent.value) is not int or exponent.value < 1:
            raise InputError(
                "In a formula a power of terms must be a whole number; for arithmetic write I(...)."
            )
        terms = self.terms(base)
        if len(terms) == 1 and not isinstance(base, Dot):
            power = unparse(Call("**", (base, exponent)))
            raise InputError(f"In a formula a power of one term is that term itself; write I({power}).")
        result = terms
        for _ in range(min(exponent.value, len(terms)) - 1):  # higher powers add nothing
            result = self._crossed(terms, result)
        return result

    def _crossed(self, left: list[Term], right: list[Term]) -> list[Term]:
        return self._distinct(tuple(dict.fromkeys(first + second)) for first in left for second in right)

    def _distinct(self, terms: Iterable[Term]) -> list[Term]:
        """The terms without repeats; a:b and b:a are one."""
        found: dict[frozenset[Factor], Term] = {}
        for term in terms:
            found.setdefault(frozenset(term), term)
            self._work += len(term)
            if len(found) > _MOST_EXPANDED or self._work > _MOST_WORK:
                raise LimitError(
                    f"The formula expands to too many terms: the limit is {MAX_TERMS:,} parameters."
                )
        return list(found.values())
