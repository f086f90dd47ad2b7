"""The design of a formula.

A *part* is a product of factors in which each category is either reduced, to the levels other than its
baseline, or full. Unpenalised terms are split into parts that share no column space, as in R and
statsmodels. Under a penalty every category is full, so that no level is favoured.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations, product
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve._util.messages import name_rows, quote
from evsolve.errors import InputError, LimitError
from evsolve.tables.design import Coding, Design
from evsolve.tables.encoding import MAX_INDICATOR_CELLS, Encoder
from evsolve.tables.formulas.evaluation import Evaluator, State
from evsolve.tables.formulas.parsing import MAX_TERMS, Factor, Formula, parse_formula
from evsolve.tables.inputs import LARGEST

_MOST_REPEATS = 1e6  # rows from which a transform learns, where weights stand for repeated rows


class Part(NamedTuple):
    term: str
    factors: tuple[Factor, ...]
    reduced: frozenset[str]


@dataclass(frozen=True)
class FormulaDesign(Design):
    text: str
    full: bool
    state: State  # knots, centres and the like
    widths: dict[str, int]  # the columns of each factor that is not a category
    reference: dict[str, int]  # each category's baseline level in the matrix

    @classmethod
    def learn(
        cls, encoder: Encoder, text: str, full: bool, variables: Floats, weights: Floats, index: Any = None
    ) -> Self:
        design = cls(encoder, text, full, {}, {}, {})
        repeats = np.ceil(weights * min(1.0, _MOST_REPEATS / weights.sum())).astype(np.int64)
        replace(design, state={})._values(variables, index)  # faults are named among the rows as they stand
        values = design._values(
            variables if (repeats == 1).all() else variables.repeat(repeats, axis=0), None
        )
        widths = {name: block.shape[1] for name, block in values.items() if name not in design._categories}
        return replace(design, widths=widths, reference=design.baselines(variables, {}))

    def refitted(self, encoder: Encoder, variables: Floats, weights: Floats) -> Self:
        return self.learn(encoder, self.text, self.full, variables, weights)

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("text", "full", "state", "widths", "reference")}

    @cached_property
    def _formula(self) -> Formula:
        return parse_formula(self.text, list(self.encoder.spans))

    @cached_property
    def _categories(self) -> dict[str, str]:
        """The column behind each factor that is a category."""
        known = {column.name for column in self.encoder.columns if column.levels is not None}
        named = {factor.name: factor.category or factor.name for factor in self._formula.factors}
        return {name: column for name, column in named.items() if column in known}

    def _labels(self, factor: Factor) -> list[str]:
        if column := self._categories.get(factor.name):
            return next(each for each in self.encoder.columns if each.name == column).feature_names
        width = self.widths[factor.name]
        return [factor.name] if width == 1 else [f"{factor.name}[{at + 1}]" for at in range(width)]

    def _kept(self, part: Part, factor: Factor, baselines: Mapping[str, int]) -> list[int]:
        dropped = baselines[self._categories[factor.name]] if factor.name in part.reduced else None
        return [at for at in range(len(self._labels(factor))) if at != dropped]

    def _names(self, part: Part, baselines: Mapping[str, int]) -> list[str]:
        labels = (
            np.array(self._labels(each), object)[self._kept(part, each, baselines)] for each in part.factors
        )
        return [":".join(chosen) for chosen in product(*labels)]

    @cached_property
    def _treatment_parts(self) -> list[Part]:
        parts: list[Part] = []
        covered = {frozenset[str]()}
        for term in self._formula.terms:
            names = [factor.name for factor in term]
            categories = [name for name in names if name in self._categories]
            numbers = frozenset(names) - {*categories}
            subsets = (each for size in range(len(categories) + 1) for each in combinations(categories, size))
            new = [frozenset(each) for each in subsets if numbers | {*each} not in covered]
            covered |= {numbers | each for each in new}
            for reduced, full in _merged(new):
                factors = tuple(factor for factor in term if factor.name in numbers | reduced | full)
                parts.append(Part(":".join(names), factors, reduced))
        return parts

    @cached_property
    def _parts(self) -> list[Part]:
        terms = self._formula.terms
        parts = [Part(":".join(factor.name for factor in term), term, frozenset()) for term in terms]
        if sum(np.prod([float(len(self._labels(each))) for each in term]) for term in terms) > 8 * MAX_TERMS:
            raise LimitError(f"The formula gives too many columns: the limit is {MAX_TERMS:,} parameters.")
        return parts if self.full else self._treatment_parts

    @cached_property
    def feature_names(self) -> list[str]:  # type: ignore[override]
        return [name for part in self._parts for name in self._names(part, self.reference)]

    @property
    def terms(self) -> dict[str, slice]:
        return {name: slice(each.start, each.stop) for name, each in self._groups(self._parts, 0).items()}

    def _groups(self, parts: list[Part], stop: int) -> dict[str, range]:
        groups: dict[str, range] = {}
        for part in parts:
            start = groups.get(part.term, range(stop, stop)).start
            stop = stop + len(self._names(part, self.reference))
            groups[part.term] = range(start, stop)
        return groups

    def matrix(self, variables: Floats, index: Any = None) -> Floats:
        if len(variables) * len(self.feature_names) > MAX_INDICATOR_CELLS:
            raise LimitError(f"The formula's matrix would pass the limit of {MAX_INDICATOR_CELLS:,} cells.")
        values, blocks = self._values(variables, index), []
        for part in self._parts:
            factors = (values[each.name][:, self._kept(part, each, self.reference)] for each in part.factors)
            with np.errstate(over="ignore"):
                blocks.append(reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), factors))
            _check_finite(part.term, blocks[-1], index, {})
        return np.hstack(blocks)

    def _values(self, variables: Floats, index: Any) -> dict[str, Floats]:
        spans, values = self.encoder.spans, {}
        columns = dict(self.encoder.decode(variables).items())
        cells = {
            name: each.array if each.dtype == "category" else each.to_numpy()
            for name, each in columns.items()
        }
        for factor in self._formula.factors:
            if factor.name in self._categories:
                values[factor.name] = variables[:, spans[self._categories[factor.name]]]
                continue
            try:
                with np.errstate(all="ignore"):
                    found = Evaluator(cells, self.state).numbers(factor.tree)
                values[factor.name] = found.reshape(len(variables), -1)
            except (ValueError, TypeError, LookupError, ArithmeticError, RuntimeError) as error:
                cause = str(error).splitlines()[0].rstrip(".")
                raise InputError(f"The term {quote(factor.name)} cannot be computed: {cause}.") from None
            _check_finite(
                factor.name, values[factor.name], index, {name: cells[name] for name in factor.columns}
            )
        return values

    def coding(self, variables: Floats, baseline_levels: Mapping[str, Any]) -> Coding:
        baselines, parts = self.baselines(variables, baseline_levels), self._treatment_parts
        names = [name for part in parts for name in self._names(part, baselines)]
        functionals = np.eye(len(names) + 1)
        if self.full or baselines != self.reference:
            shared: dict[frozenset[Any], int] = {frozenset(): 0}
            wanted = self._expansion(parts, baselines, shared)
            own = self._expansion(self._parts, self.reference, shared)
            functionals = np.asarray(np.linalg.solve(wanted, own).round(9), float)
        levels = {
            each.name: each.levels for each in self.encoder.columns if each.name in self._categories.values()
        }
        chosen = {name: known[baselines[name]] for name, known in levels.items() if known}
        groups = self._groups(parts, 1)
        return Coding(names, functionals, groups, chosen, self._containing(groups), tested=True)

    def _containing(self, groups: Mapping[str, range]) -> dict[str, list[str]]:
        listed = [[factor.name for factor in term] for term in self._formula.terms]
        factors = {":".join(names): set(names) for names in listed}
        return {term: [other for other in groups if factors[term] < factors[other]] for term in groups}

    def _expansion(
        self, parts: list[Part], baselines: Mapping[str, int], shared: dict[frozenset[Any], int]
    ) -> Floats:
        """The constant and each column, in products that leave out every category's first level."""
        entries = [[(0, 1.0)]]
        for part in parts:
            for chosen in product(*(self._kept(part, each, baselines) for each in part.factors)):
                sums = []
                for factor, at in zip(part.factors, chosen, strict=True):
                    others = [((factor.name, other), -1.0) for other in range(1, len(self._labels(factor)))]
                    is_first = factor.name in self._categories and at == 0
                    sums.append([(None, 1.0), *others] if is_first else [((factor.name, at), 1.0)])
                keyed = (
                    (frozenset(key for key, _ in each) - {None}, float(np.prod([s for _, s in each])))
                    for each in product(*sums)
                )
                entries.append([(shared.setdefault(key, len(shared)), sign) for key, sign in keyed])
        matrix = np.zeros((len(shared), len(entries)))
        for column, listed in enumerate(entries):
            matrix[[at for at, _ in listed], column] = [sign for _, sign in listed]
        return matrix


def _merged(subsets: list[frozenset[str]]) -> list[tuple[frozenset[str], frozenset[str]]]:
    """Reduced and full categories. A part and the same with one more reduced category make that full."""
    parts = [(each, frozenset[str]()) for each in subsets]
    while True:
        for (at, (fewer, full)), (other, (more, same)) in combinations(enumerate(parts), 2):
            if full == same and fewer < more and len(more - fewer) == 1:
                parts[other] = fewer, full | (more - fewer)
                del parts[at]
                break
        else:
            return parts


def _check_finite(name: str, block: Floats, index: Any, cells: Mapping[str, Any]) -> None:
    if (bad := ~(np.abs(block) < LARGEST).all(axis=1)).any():
        rows = name_rows((pd.RangeIndex(len(block)) if index is None else index)[bad])
        where = " and ".join(
            f"{quote(column)} is {quote(values[bad.argmax()])}" for column, values in cells.items()
        )
        raise InputError(f"The term {quote(name)} is not finite in {rows}{f', where {where}' * bool(where)}.")
