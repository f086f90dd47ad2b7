"""The design of a formula: its matrix, and its coefficients in treatment coding."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve._util.messages import name_rows, position_of, quote
from evsolve.errors import InputError, LimitError
from evsolve.tables.design import Coding, Design, not_categorical
from evsolve.tables.encoding import MAX_INDICATOR_CELLS, Column, Encoder
from evsolve.tables.formulas.contrasts import Part, independent_parts, penalised_parts
from evsolve.tables.formulas.evaluation import Evaluator, State, computing
from evsolve.tables.formulas.parsing import MAX_TERMS, Factor, Term, factors_of, written_out
from evsolve.tables.formulas.syntax import parse, unparse
from evsolve.tables.formulas.values import Category, Logical, Partition, numbers, value_of
from evsolve.tables.inputs import LARGEST

_MOST_REPEATS = 1e6  # rows from which a transform learns, where weights stand for repeated rows
_MOST_COLUMNS = 8 * MAX_TERMS  # with every factor full
NUMBERS, LOGICAL, CATEGORY, PARTITION = "numbers", "logical", "category", "partition"


class Shape(NamedTuple):
    """What a factor turned out to be in the training rows."""

    kind: str
    width: int
    levels: tuple[Any, ...] = ()
    baseline: int = 0  # the column that the matrix leaves out where the factor is reduced


@dataclass(frozen=True)
class FormulaDesign(Design):
    text: str  # as the user wrote it
    products: tuple[Term, ...]  # the terms
    full: bool  # whether every level has a column, as under a penalty
    r_contrasts: bool  # whether R's rule for contrasts holds where it differs from patsy's
    state: State  # knots, centres and the like
    shapes: dict[str, Shape]

    @classmethod
    def learn(
        cls,
        encoder: Encoder,
        text: str,
        terms: list[Term],
        full: bool,
        variables: Floats,
        weights: Floats,
        index: Any = None,
    ) -> Self:
        return cls(encoder, text, tuple(terms), full, not full, {}, {}).learnt(variables, weights, index)

    def refitted(self, encoder: Encoder, variables: Floats, weights: Floats) -> Self:
        return replace(self, encoder=encoder, state={}).learnt(variables, weights)

    def learnt(self, variables: Floats, weights: Floats, index: Any = None) -> Self:
        """The design with its shapes, and with what `state` lacks. Weights count as repeated rows."""
        repeats = np.ceil(weights * min(1.0, _MOST_REPEATS / weights.sum())).astype(np.int64)
        rows = np.arange(len(variables)).repeat(repeats)
        index = pd.RangeIndex(len(variables)) if index is None else index
        evaluator = Evaluator(lambda name: self._column(variables, name, rows), self.state)
        shapes = {}
        for factor in self._factors.values():
            with computing(factor.name):
                value = evaluator.value(factor.tree)
                shapes[factor.name] = _shape_of(value)
            known = value.codes >= 0 if isinstance(value, Category) else np.isfinite(numbers(value))
            if not known.all():
                bad = np.unique(rows[~known.reshape(len(rows), -1).all(axis=1)])
                raise self._no_value(factor.name, variables, index, bad, shapes[factor.name])
        return replace(self, shapes=shapes)

    def to_dict(self) -> dict[str, Any]:
        factors = {
            name: {"expression": unparse(factor.tree), **self.shapes[name]._asdict()}
            for name, factor in self._factors.items()
        }
        return {
            "text": self.text,
            "terms": self._term_names,
            "factors": factors,
            "full": self.full,
            "r_contrasts": self.r_contrasts,
            "state": self.state,
        }

    @classmethod
    def from_dict(cls, encoder: Encoder, saved: dict[str, Any]) -> Self:
        """Undo `to_dict`. The terms are taken as they were saved, and the text is not read again."""
        factors, shapes = {}, {}
        for name, entry in saved["factors"].items():
            factors[name] = Factor(name, parse(entry["expression"]))
            shapes[name] = Shape(entry["kind"], entry["width"], tuple(entry["levels"]), entry["baseline"])
        terms = tuple(tuple(factors[name] for name in term) for term in saved["terms"])
        return cls(
            encoder, str(saved["text"]), terms, saved["full"], saved["r_contrasts"], saved["state"], shapes
        )

    @property
    def written_out(self) -> str:
        """A formula that gives these terms from the encoder's columns alone."""
        return written_out(self.products)

    @cached_property
    def _factors(self) -> dict[str, Factor]:
        return {factor.name: factor for factor in factors_of(self.products)}

    @cached_property
    def _term_names(self) -> list[tuple[str, ...]]:
        return [tuple(factor.name for factor in term) for term in self.products]

    def _of_kind(self, *kinds: str) -> set[str]:
        return {name for name, shape in self.shapes.items() if shape.kind in kinds}

    @cached_property
    def _reducible(self) -> set[str]:
        """The factors whose columns sum to one. A formula that is too large to code is refused here."""
        reducible = self._of_kind(LOGICAL, CATEGORY, PARTITION)
        sizes = {name: max(shape.width, 2 if name in reducible else 1) for name, shape in self.shapes.items()}
        if sum(math.prod(sizes[name] for name in term) for term in self._term_names) > _MOST_COLUMNS:
            raise LimitError(f"The formula gives too many columns: the limit is {MAX_TERMS:,} parameters.")
        return reducible

    @cached_property
    def _treatment_parts(self) -> list[Part]:
        contrasted = self._of_kind(LOGICAL, CATEGORY) if self.r_contrasts else set()
        return independent_parts(self._term_names, self._reducible, contrasted)

    @cached_property
    def _parts(self) -> list[Part]:
        """Those of the matrix."""
        if self.full:
            return penalised_parts(self._term_names, self._reducible, self._of_kind(CATEGORY))
        return self._treatment_parts

    @cached_property
    def _reference(self) -> dict[str, int]:
        return {name: shape.baseline for name, shape in self.shapes.items()}

    def _kept(self, part: Part, name: str, baselines: Mapping[str, int]) -> list[int]:
        """The columns of a factor that a part uses."""
        dropped = baselines[name] if name in part.reduced else None
        return [at for at in range(self.shapes[name].width) if at != dropped]

    def _subject(self, name: str) -> str:
        """What a category is called beside its levels: factor(dose) goes by its column."""
        return self._factors[name].category or name

    def _labels(self, part: Part, name: str, baselines: Mapping[str, int]) -> list[str]:
        shape, kept = self.shapes[name], self._kept(part, name, baselines)
        if shape.kind == CATEGORY or (shape.kind == LOGICAL and len(kept) == 2):
            return [f"{self._subject(name)}={shape.levels[at]}" for at in kept]
        if len(kept) == 1:
            return [name]
        first = 0 if shape.kind == PARTITION else 1  # so that a reduced basis counts from 1 too
        return [f"{name}[{first + at}]" for at in kept]

    def _names(self, part: Part, baselines: Mapping[str, int]) -> list[str]:
        labels = [self._labels(part, name, baselines) for name in part.factors]
        return [":".join(chosen) for chosen in product(*labels)]

    @cached_property
    def feature_names(self) -> list[str]:  # type: ignore[override]
        return [name for part in self._parts for name in self._names(part, self._reference)]

    @property
    def terms(self) -> dict[str, slice]:
        return {name: slice(each.start, each.stop) for name, each in self._groups(self._parts, 0).items()}

    def _groups(self, parts: list[Part], stop: int) -> dict[str, range]:
        groups: dict[str, range] = {}
        for part in parts:
            start = groups[part.term].start if part.term in groups else stop
            stop += len(self._names(part, self._reference))
            groups[part.term] = range(start, stop)
        return groups

    def matrix(self, variables: Floats, index: Any = None) -> Floats:
        if len(variables) * len(self.feature_names) > MAX_INDICATOR_CELLS:
            raise LimitError(f"The formula's matrix would pass the limit of {MAX_INDICATOR_CELLS:,} cells.")
        evaluator = Evaluator(partial(self._column, variables), self.state)
        blocks = {}
        for name, factor in self._factors.items():
            with computing(name):
                blocks[name] = _block_of(evaluator.value(factor.tree), self.shapes[name])
            self._check_finite(name, blocks[name], variables, index)
        products = []
        for part in self._parts:
            factors = [blocks[name][:, self._kept(part, name, self._reference)] for name in part.factors]
            with np.errstate(over="ignore", invalid="ignore"):
                products.append(reduce(_row_products, factors))
            self._check_finite(part.term, products[-1], variables, index)
        return np.hstack(products)

    @cached_property
    def _sources(self) -> dict[str, tuple[Column, slice]]:
        spans = self.encoder.spans
        return {column.name: (column, spans[column.name]) for column in self.encoder.columns}

    def _column(self, variables: Floats, name: str, rows: Any = slice(None)) -> Any:
        """One of the user's columns as the evaluator takes it."""
        column, span = self._sources[name]
        return value_of(column, variables[:, span], rows)

    def _check_finite(self, name: str, block: Floats, variables: Floats, index: Any) -> None:
        bad = np.flatnonzero(~(np.abs(block) < LARGEST).all(axis=1))
        if len(bad):
            index = pd.RangeIndex(len(block)) if index is None else index
            raise self._no_value(name, variables, index, bad, self.shapes.get(name))

    def _no_value(
        self, name: str, variables: Floats, index: Any, bad: Any, shape: Shape | None
    ) -> InputError:
        """The error for a factor or a term that cannot be used in the rows at the positions `bad`."""
        fault = "has none of its levels" if shape and shape.kind == CATEGORY else "is not finite"
        message = f"The term {quote(name)} {fault} in {name_rows(index[bad].unique())}"
        if name in self._factors:
            first = self.encoder.decode(variables[bad[:1]])
            cells = [f"{quote(each)} is {quote(first[each].iloc[0])}" for each in self._factors[name].columns]
            message += f", where {' and '.join(cells)}"
        return InputError(message + ".")

    def coding(self, variables: Floats, baseline_levels: Mapping[str, Any]) -> Coding:
        baselines, parts = self._chosen_baselines(baseline_levels), self._treatment_parts
        names = [name for part in parts for name in self._names(part, baselines)]
        functionals = np.eye(len(names) + 1)
        if self.full or baselines != self._reference:
            functionals = self._recoding(baselines)
        levels = {
            self._subject(name): shape.levels[baselines[name]]
            for name, shape in self.shapes.items()
            if shape.kind == CATEGORY
        }
        groups = self._groups(parts, 1)
        factors = {":".join(term): set(term) for term in self._term_names}
        containing = {term: [other for other in groups if factors[term] < factors[other]] for term in groups}
        return Coding(names, functionals, groups, levels, containing, tested=True)

    def _chosen_baselines(self, chosen: Mapping[str, Any]) -> dict[str, int]:
        baselines = dict(self._reference)
        for subject, level in chosen.items():
            names = [name for name in self._of_kind(CATEGORY) if subject in (name, self._subject(name))]
            if not names:
                raise not_categorical(subject)
            for name in names:
                baselines[name] = position_of(level, self.shapes[name].levels, f"{quote(subject)} level")
        return baselines

    def _recoding(self, baselines: Mapping[str, int]) -> Floats:
        """The map from the matrix's coefficients to those in treatment coding with these baselines."""
        shared: dict[frozenset[Any], int] = {frozenset(): 0}
        wanted = self._expansion(self._treatment_parts, baselines, shared)
        own = self._expansion(self._parts, self._reference, shared)
        if len(shared) > wanted.shape[1]:
            raise InputError(
                "In this formula the baseline level is part of the model, since an interaction lacks a lower "
                "term: add that term, or choose the level in the formula with relevel(...)."
            )
        return np.asarray(np.linalg.solve(wanted, own).round(9), float)

    def _expansion(
        self, parts: list[Part], baselines: Mapping[str, int], shared: dict[frozenset[Any], int]
    ) -> Floats:
        """The constant and each column, as sums of products that leave out the matrix's baselines.

        `shared` numbers these products, and grows as new ones are met.
        """
        entries = [[(0, 1.0)]]
        for part in parts:
            for chosen in product(*(self._kept(part, name, baselines) for name in part.factors)):
                sums = [self._as_sum(name, at) for name, at in zip(part.factors, chosen, strict=True)]
                entry = []
                for picked in product(*sums):
                    key = frozenset(column for column, _ in picked if column is not None)
                    entry.append((shared.setdefault(key, len(shared)), math.prod(sign for _, sign in picked)))
                entries.append(entry)
        matrix = np.zeros((len(shared), len(entries)))
        for column, entry in enumerate(entries):
            matrix[[at for at, _ in entry], column] = [sign for _, sign in entry]
        return matrix

    def _as_sum(self, name: str, at: int) -> list[tuple[Any, float]]:
        """A factor's column as signed columns: the baseline is the constant, None, less all the others."""
        shape = self.shapes[name]
        if shape.kind == NUMBERS or at != shape.baseline:
            return [((name, at), 1.0)]
        return [(None, 1.0), *(((name, other), -1.0) for other in range(shape.width) if other != at)]


def _shape_of(value: Any) -> Shape:
    if isinstance(value, Category):
        first_with_rows = value.codes[value.codes >= 0].min(initial=len(value.levels))
        return Shape(CATEGORY, len(value.levels), value.levels, int(first_with_rows))
    if isinstance(value, Logical):
        return Shape(LOGICAL, 2, (False, True))
    if not isinstance(value, np.ndarray | Partition):
        raise ValueError("it does not give a value for each row")
    values = numbers(value)
    width = values.shape[1] if values.ndim == 2 else 1
    sums_to_one = isinstance(value, Partition) and np.allclose(values.sum(axis=1), 1)
    return Shape(PARTITION if sums_to_one else NUMBERS, width)


def _block_of(value: Any, shape: Shape) -> Floats:
    """All the columns of a factor, with NaN in rows that have no value."""
    if shape.kind == CATEGORY:
        indicators = (value.codes[:, None] == np.arange(shape.width)).astype(float)
        indicators[value.codes < 0] = np.nan
        return np.asarray(indicators)
    values = numbers(value)
    if shape.kind == LOGICAL:
        return np.column_stack([1 - values, values])
    return values if values.ndim == 2 else values[:, None]


def _row_products(left: Floats, right: Floats) -> Floats:
    """Each column of `left` times each column of `right`."""
    return (left[:, :, None] * right[:, None]).reshape(len(left), left.shape[1] * right.shape[1])
