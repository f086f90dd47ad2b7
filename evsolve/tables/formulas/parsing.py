"""Expand a formula into its terms, by R's rules for +, -, :, *, /, %in% and ^."""

import itertools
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
    depth,
    is_operator,
    parse,
    unparse,
    walk,
)

MAX_LENGTH = 200_000
MAX_TERMS = 5000
_MOST_EXPANDED = 4 * MAX_TERMS  # terms at any stage, since some may yet be removed
_MOST_WORK = 2_000_000  # factors handled in expanding one formula
_DEEPEST_OUTCOME = 200  # nested calls on the left side, which must stay within Python's recursion limit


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
        if isinstance(node, Name) and node is not self.tree:
            return node.column
        return None

    @property
    def level_columns(self) -> list[str]:
        """The columns whose values become levels within this factor, as dose does in factor(2 * dose)."""
        calls = [node for node in walk(self.tree) if isinstance(node, Call)]
        return columns_of(*(call for call in calls if canonical(call.function) in FACTORS))


Term = tuple[Factor, ...]


class Outcome(NamedTuple):
    """The left side: the classes, or the successes and their trials."""

    target: Node
    trials: Node | None = None
    counts: bool = False  # whether the successes cannot be proportions

    @property
    def column(self) -> str | None:
        """The column of classes, unless the outcome has to be computed."""
        if isinstance(self.target, Name) and self.trials is None:
            return self.target.column
        return None

    @property
    def columns(self) -> list[str]:
        """All the columns that the left side names, the target's first."""
        if self.trials is None:
            return columns_of(self.target)
        return columns_of(self.target, self.trials)


class Formula(NamedTuple):
    """A formula whose right side has been expanded into terms."""

    outcome: Outcome | None
    terms: list[Term]  # without the intercept
    mentioned: list[str]  # the columns named on the right side, even if only to remove them

    @property
    def factors(self) -> list[Factor]:
        return factors_of(self.terms)

    @property
    def columns(self) -> list[str]:
        """The columns that the terms use."""
        return columns_of(*(factor.tree for factor in self.factors))

    @property
    def categories(self) -> list[str]:
        """The columns that are used only as categories."""
        otherwise = set(columns_of(*(factor.tree for factor in self.factors if factor.category is None)))
        return [name for name in self.columns if name not in otherwise]


def factors_of(terms: Iterable[Term]) -> list[Factor]:
    """Return the factors of the terms, each once."""
    factors = itertools.chain.from_iterable(terms)
    return list(dict.fromkeys(factors))


def written_out(terms: Iterable[Term]) -> str:
    """Return a formula without a left side that lists just these terms."""
    texts = []
    for term in terms:
        texts.append(":".join(unparse(factor.tree) for factor in term))
    return "~ " + " + ".join(texts or ["1"])


class Sides(NamedTuple):
    """A formula before its terms are expanded."""

    outcome: Outcome | None
    right: Node

    @property
    def has_dot(self) -> bool:
        return any(isinstance(node, Dot) for node in walk(self.right))


def parse_sides(text: Any, columns: Sequence[str] = ()) -> Sides:
    """Read a formula and interpret its left side, which needs no knowledge of the table's columns."""
    if not isinstance(text, str):
        template = "{} must be text such as 'y ~ age * sex', not {}."
        raise InputError(message(template, option("formula"), quote(text)))
    if len(text) > MAX_LENGTH:
        raise LimitError(f"The formula has {len(text):,} characters and the limit is {MAX_LENGTH:,}.")
    tree = parse(text, set(columns))
    if not isinstance(tree, Call) or tree.function != "~":
        return Sides(None, tree)
    if len(tree.arguments) == 1:
        return Sides(None, tree.arguments[0])
    left, right = tree.arguments
    if depth(left) > _DEEPEST_OUTCOME:
        raise LimitError("The left side of the formula is nested too deeply.")
    return Sides(_outcome(_Spelling(columns).applied(left)), right)


def parse_formula(text: Any, columns: Sequence[str], rest: Sequence[str] | None = None) -> Formula:
    """Read a formula for a table with these columns.

    A point stands for `rest`, by default all the columns, less those on the left side. Names that the table
    lacks are left for the caller to refuse.
    """
    outcome, right = parse_sides(text, columns)
    taken = [] if outcome is None else outcome.columns
    spelling = _Spelling(columns)
    if rest is None:
        rest = columns
    expansion = _Expansion(spelling, [name for name in rest if name not in taken])
    try:
        terms = sorted(expansion.terms(right), key=len)
    except RecursionError:
        raise LimitError("The formula is nested too deeply.") from None
    if not expansion.intercept:
        raise InputError("The intercept cannot be removed from the formula: every model has one.")
    formula = Formula(outcome, terms, [spelling.of(name) for name in columns_of(right)])
    if outcome is not None and set(columns_of(outcome.target)) <= set(formula.columns):
        raise InputError(f"The target {quote(taken[0])} cannot also be a feature in the formula.")
    return formula


def _outcome(left: Node) -> Outcome:
    """Interpret the left side: cbind(successes, failures), successes | trials(n), or the classes."""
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
        if len(alike) == 1:
            return alike[0]
        return name

    def applied(self, node: Node) -> Node:
        """Return the tree with every name spelled as in the table."""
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
        """Return the terms into which a part of the right side expands."""
        match node:
            case Dot():
                return self._distinct((Factor(name, Name(name)),) for name in self._rest)
            case Constant(0 | 1, "0" | "1"):
                # + 1 and - 0 keep the intercept, while + 0 and - 1 remove it.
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
        """Make a factor of a column or a call. A bare condition such as age > 40 is put inside I(...)."""
        check_functions(node)
        tree = self._spelling.applied(node)
        if is_operator(tree):
            tree = Call("I", (tree,))
        if not columns_of(tree):
            raise InputError(f"The term {quote(unparse(node))} of the formula names no column.")
        if isinstance(tree, Name):
            return Factor(tree.column, tree)
        return Factor(unparse(tree), tree)

    def _sum(self, node: Node) -> list[Term]:
        """Expand a chain of + and -, in a loop because it may be thousands long."""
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
        """Expand :, *, / or %in% between two lists of terms."""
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
        """Expand a power such as (a + b + c)^2 into all the interactions up to that order."""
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
        """Return the product of each term on the left with each on the right."""
        # Lazy, so that a formula with too many terms is refused before they are all built.
        pairs = itertools.product(left, right)
        products = (tuple(factors_of(pair)) for pair in pairs)
        return self._distinct(products)

    def _distinct(self, terms: Iterable[Term]) -> list[Term]:
        """Return the terms without repeats; a:b and b:a are one."""
        found: dict[frozenset[Factor], Term] = {}
        for term in terms:
            found.setdefault(frozenset(term), term)
            self._work += len(term)
            if len(found) > _MOST_EXPANDED or self._work > _MOST_WORK:
                raise LimitError(
                    f"The formula expands to too many terms: the limit is {MAX_TERMS:,} parameters."
                )
        return list(found.values())
