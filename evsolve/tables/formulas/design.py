"""The design of a formula: its matrix, and its coefficients in treatment coding."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats, Ints
from evsolve._util.messages import name_rows, position_of, quote
from evsolve.errors import InputError, LimitError
from evsolve.tables.design import Coding, Design, not_categorical
from evsolve.tables.encoding import MAX_INDICATOR_CELLS, Column, Encoder
from evsolve.tables.formulas.contrasts import Part, independent_parts, penalised_parts
from evsolve.tables.formulas.evaluation import Evaluator, State, computing
from evsolve.tables.formulas.parsing import MAX_TERMS, Factor, Term, factors_of, written_out
from evsolve.tables.formulas.recoding import Product, recoding
from evsolve.tables.formulas.shapes import (
    CATEGORY,
    LOGICAL,
    PARTITION,
    Shape,
    all_columns,
    has_value,
    shape_of,
)
from evsolve.tables.formulas.syntax import parse, unparse
from evsolve.tables.formulas.values import value_of
from evsolve.tables.inputs import LARGEST

_MOST_REPEATS = 1e6  # rows from which a transform learns, where weights stand for repeated rows
_MOST_COLUMNS = 8 * MAX_TERMS  # with every factor full


@dataclass(frozen=True)
class FormulaDesign(Design):
    """The matrix of a formula, whose terms are products of factors.

    Each term gives one or more parts (see `contrasts`), and each part gives the products of its factors'
    columns.
    """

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
        """Return the design of these terms, with knots, levels and the like from the training rows."""
        blank = cls(encoder, text, tuple(terms), full, r_contrasts=not full, state={}, shapes={})
        return blank.learnt(variables, weights, index)

    def refitted(self, encoder: Encoder, variables: Floats, weights: Floats) -> Self:
        return replace(self, encoder=encoder, state={}).learnt(variables, weights)

    def learnt(self, variables: Floats, weights: Floats, index: Any = None) -> Self:
        """Return the design with its shapes, and with what `state` lacks. Weights count as repeated rows."""
        scale = min(1.0, _MOST_REPEATS / weights.sum())
        repeats = np.ceil(weights * scale).astype(np.int64)
        rows = np.arange(len(variables)).repeat(repeats)
        evaluator = Evaluator(partial(self._column, variables, rows=rows), self.state)

        shapes = {}
        least_columns = 0  # counted as we go, so that a huge formula is refused before it is all computed
        for name, factor in self._factors.items():
            with computing(name):
                value = evaluator.value(factor.tree)
                shapes[name] = shape_of(value)
            known = has_value(value)
            if not known.all():
                raise self._no_value(name, variables, index, np.unique(rows[~known]), shapes[name])
            least_columns += shapes[name].width - 1
            _check_column_count(least_columns)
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
        """Rebuild a design from the result of `to_dict`. The text is not read again: the terms are saved."""
        factors = {}
        shapes = {}
        for name, entry in saved["factors"].items():
            factors[name] = Factor(name, parse(entry["expression"]))
            shapes[name] = Shape(entry["kind"], entry["width"], tuple(entry["levels"]), entry["baseline"])
        terms = []
        for names in saved["terms"]:
            terms.append(tuple(factors[name] for name in names))
        text = str(saved["text"])
        return cls(encoder, text, tuple(terms), saved["full"], saved["r_contrasts"], saved["state"], shapes)

    @property
    def written_out(self) -> str:
        """A formula that gives these terms from the encoder's columns alone."""
        return written_out(self.products)

    @property
    def discrete_columns(self) -> list[str]:
        in_factors = {name for factor in self._factors.values() for name in factor.level_columns}
        numeric = [column.name for column in self.encoder.columns if column.levels is None]
        return [name for name in numeric if name in in_factors]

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
        widths = {name: shape.width for name, shape in self.shapes.items()}
        for name in reducible:
            widths[name] = max(widths[name], 2)  # even a single level doubles the parts of a term
        term_widths = [math.prod(widths[name] for name in term) for term in self._term_names]
        _check_column_count(sum(term_widths))
        return reducible

    @cached_property
    def _treatment_parts(self) -> list[Part]:
        """The parts in treatment coding, as a table of results shows them."""
        contrasted = self._of_kind(LOGICAL, CATEGORY) if self.r_contrasts else set()
        return independent_parts(self._term_names, self._reducible, contrasted)

    @cached_property
    def _parts(self) -> list[Part]:
        """The parts that make the matrix."""
        if self.full:
            return penalised_parts(self._term_names, self._reducible, self._of_kind(CATEGORY))
        return self._treatment_parts

    @cached_property
    def _reference(self) -> dict[str, int]:
        """The baseline that each factor has in the matrix."""
        return {name: shape.baseline for name, shape in self.shapes.items()}

    def _kept(self, part: Part, name: str, baselines: Mapping[str, int]) -> list[int]:
        """Return the positions of those columns of a factor that a part uses."""
        positions = range(self.shapes[name].width)
        if name in part.reduced:
            return [position for position in positions if position != baselines[name]]
        return list(positions)

    def _subject(self, name: str) -> str:
        """Return what a category is called beside its levels: factor(dose) goes by its column."""
        return self._factors[name].category or name

    def _labels(self, part: Part, name: str, baselines: Mapping[str, int]) -> list[str]:
        """Return a label for each column of a factor that a part uses."""
        shape = self.shapes[name]
        kept = self._kept(part, name, baselines)
        if shape.kind == CATEGORY or (shape.kind == LOGICAL and len(kept) == 2):
            return [f"{self._subject(name)}={shape.levels[at]}" for at in kept]
        if len(kept) == 1:
            return [name]
        first = 0 if shape.kind == PARTITION else 1  # so that a reduced basis counts from 1 too
        return [f"{name}[{first + at}]" for at in kept]

    def _names(self, part: Part, baselines: Mapping[str, int]) -> list[str]:
        """Return the names of a part's columns, such as `age:site=b`."""
        labels = [self._labels(part, name, baselines) for name in part.factors]
        return [":".join(chosen) for chosen in product(*labels)]

    @cached_property
    def feature_names(self) -> list[str]:  # type: ignore[override]
        return [name for part in self._parts for name in self._names(part, self._reference)]

    @property
    def terms(self) -> dict[str, slice]:
        return {name: slice(each.start, each.stop) for name, each in self._groups(self._parts, 0).items()}

    def _groups(self, parts: list[Part], first: int) -> dict[str, range]:
        """Return the positions of each term's columns, counted from `first`. A term's parts are adjacent."""
        starts: dict[str, int] = {}
        groups = {}
        stop = first
        for part in parts:
            starts.setdefault(part.term, stop)
            stop += len(self._names(part, self._reference))
            groups[part.term] = range(starts[part.term], stop)
        return groups

    def matrix(self, variables: Floats, index: Any = None) -> Floats:
        if len(variables) * len(self.feature_names) > MAX_INDICATOR_CELLS:
            raise LimitError(f"The formula's matrix would pass the limit of {MAX_INDICATOR_CELLS:,} cells.")
        evaluator = Evaluator(partial(self._column, variables), self.state)
        blocks = {}
        for name, factor in self._factors.items():
            with computing(name):
                blocks[name] = all_columns(evaluator.value(factor.tree), self.shapes[name])
            self._check_finite(name, blocks[name], variables, index)
        products = [np.empty((len(variables), 0))]  # all that the formula `y ~ 1` has
        for part in self._parts:
            factors = [blocks[name][:, self._kept(part, name, self._reference)] for name in part.factors]
            with np.errstate(over="ignore", invalid="ignore"):
                products.append(reduce(_row_products, factors))
            self._check_finite(part.term, products[-1], variables, index)
        return np.hstack(products)

    @cached_property
    def _sources(self) -> dict[str, tuple[Column, slice]]:
        """Each of the user's columns, with its place among the variables."""
        spans = self.encoder.spans
        return {column.name: (column, spans[column.name]) for column in self.encoder.columns}

    def _column(self, variables: Floats, name: str, rows: Any = slice(None)) -> Any:
        """Return one of the user's columns as the evaluator takes it."""
        column, span = self._sources[name]
        return value_of(column, variables[:, span], rows)

    def _check_finite(self, name: str, block: Floats, variables: Floats, index: Any) -> None:
        """Refuse the rows in which a factor or a term is missing, infinite or too large."""
        usable = (np.abs(block) < LARGEST).all(axis=1)
        if not usable.all():
            raise self._no_value(name, variables, index, np.flatnonzero(~usable), self.shapes.get(name))

    def _no_value(
        self, name: str, variables: Floats, index: Any, bad: Ints, shape: Shape | None
    ) -> InputError:
        """Return the error for a factor or a term that cannot be used in the rows at the positions `bad`."""
        if index is None:
            index = pd.RangeIndex(len(variables))
        fault = "has none of its levels" if shape and shape.kind == CATEGORY else "is not finite"
        text = f"The term {quote(name)} {fault} in {name_rows(index[bad].unique())}"
        if name in self._factors:
            first = self.encoder.decode(variables[bad[:1]])
            cells = [f"{quote(each)} is {quote(first[each].iloc[0])}" for each in self._factors[name].columns]
            text += f", where {' and '.join(cells)}"
        return InputError(text + ".")

    def coding(self, variables: Floats, baseline_levels: Mapping[str, Any]) -> Coding:
        baselines = self._chosen_baselines(baseline_levels)
        parts = self._treatment_parts
        names = [name for part in parts for name in self._names(part, baselines)]
        if self.full or baselines != self._reference:
            own = self._column_products(self._parts, self._reference)
            functionals = recoding(own, self._column_products(parts, baselines), self.shapes)
        else:
            functionals = np.eye(len(names) + 1)

        levels = {
            self._subject(name): shape.levels[baselines[name]]
            for name, shape in self.shapes.items()
            if shape.kind == CATEGORY
        }
        groups = self._groups(parts, first=1)  # after the intercept
        factors = {":".join(term): set(term) for term in self._term_names}
        containing = {}
        for term in groups:
            containing[term] = [other for other in groups if factors[term] < factors[other]]
        return Coding(names, functionals, groups, levels, containing, tested=True)

    def _chosen_baselines(self, chosen: Mapping[str, Any]) -> dict[str, int]:
        """Return each factor's baseline: the level that the user chose, or else that of the matrix."""
        baselines = dict(self._reference)
        for subject, level in chosen.items():
            names = [name for name in self._of_kind(CATEGORY) if subject in (name, self._subject(name))]
            if not names:
                raise not_categorical(subject)
            for name in names:
                baselines[name] = position_of(level, self.shapes[name].levels, f"{quote(subject)} level")
        return baselines

    def _column_products(self, parts: list[Part], baselines: Mapping[str, int]) -> list[Product]:
        """Describe each column of these parts by the factors' columns that it multiplies."""
        columns = []
        for part in parts:
            kept = [self._kept(part, name, baselines) for name in part.factors]
            for positions in product(*kept):
                columns.append(frozenset(zip(part.factors, positions, strict=True)))
        return columns


def _check_column_count(n_columns: int) -> None:
    if n_columns > _MOST_COLUMNS:
        raise LimitError(f"The formula gives too many columns: the limit is {MAX_TERMS:,} parameters.")


def _row_products(left: Floats, right: Floats) -> Floats:
    """Multiply each column of `left` by each column of `right`, row by row."""
    n_columns = left.shape[1] * right.shape[1]
    return (left[:, :, None] * right[:, None]).reshape(len(left), n_columns)
