"""A design turns the user's columns into a matrix, and knows which of its columns make each term."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from evsolve._util.arrays import Floats
from evsolve._util.messages import position_of, quote
from evsolve.errors import InputError
from evsolve.tables.encoding import Encoder


class Coding(NamedTuple):
    """How a table of results shows the coefficients, in treatment coding and with the intercept first."""

    names: list[str]  # of all but the intercept
    functionals: Floats  # (names + 1, features + 1): each from the intercept and the matrix's slopes
    groups: dict[str, range]  # each term's positions among `functionals`
    baseline_levels: dict[str, Any]
    containing: Mapping[str, list[str]]  # for each group, the other terms that have all its variables
    tested: bool = False  # whether even a term of one coefficient is listed as a group


@dataclass(frozen=True)
class Design(ABC):
    """Makes the model's matrix from the user's table, in two steps.

    `encoder` checks the user's columns and turns them into *variables*: numbers, and an indicator for each
    level. `matrix` then computes the model's features from the variables.
    """

    encoder: Encoder

    @property
    @abstractmethod
    def feature_names(self) -> list[str]:
        """The name of each column of the matrix, which has no constant column."""

    @property
    @abstractmethod
    def terms(self) -> dict[str, slice]:
        """The columns of the matrix that each term fills."""

    @abstractmethod
    def matrix(self, variables: Floats, index: Any = None) -> Floats:
        """Return the features of these encoded rows. `index` names the rows in messages."""

    @abstractmethod
    def refitted(self, encoder: Encoder, variables: Floats, weights: Floats) -> "Design":
        """Return a design of the same kind that has learnt from other training rows."""

    @property
    def discrete_columns(self) -> list[str]:
        """The columns of numbers that give a category its levels, and so may have no value in between."""
        return []

    def to_dict(self) -> dict[str, Any] | None:
        """Return what a saved model needs besides the encoder."""
        return None

    @abstractmethod
    def coding(self, variables: Floats, baseline_levels: Mapping[str, Any]) -> Coding:
        """Return the treatment coding for these training rows, with the baselines that the user chose."""


class PlainDesign(Design):
    """Each column is a term, and the matrix is the variables themselves."""

    @property
    def feature_names(self) -> list[str]:
        return self.encoder.feature_names

    @property
    def terms(self) -> dict[str, slice]:
        return self.encoder.spans

    def matrix(self, variables: Floats, index: Any = None) -> Floats:
        return variables

    def refitted(self, encoder: Encoder, variables: Floats, weights: Floats) -> Design:
        return PlainDesign(encoder)

    def coding(self, variables: Floats, baseline_levels: Mapping[str, Any]) -> Coding:
        baselines = self._baselines(variables, baseline_levels)
        identity = np.eye(len(self.feature_names) + 1)
        intercept = identity[0].copy()
        slopes = identity[1:]

        names: list[str] = []
        functionals: list[Floats] = []
        groups = {}
        chosen_levels = {}
        for column, span in zip(self.encoder.columns, self.terms.values(), strict=True):
            own_names = column.feature_names
            own_functionals = slopes[span]
            if column.levels is not None:
                # The baseline's slope moves into the intercept, and the other levels are measured from it.
                baseline = baselines[column.name]
                chosen_levels[column.name] = column.levels[baseline]
                intercept += own_functionals[baseline]
                own_functionals = np.delete(own_functionals - own_functionals[baseline], baseline, axis=0)
                del own_names[baseline]
            start = 1 + len(names)
            groups[column.name] = range(start, start + len(own_names))
            names.extend(own_names)
            functionals.extend(own_functionals)
        containing: dict[str, list[str]] = {name: [] for name in groups}
        return Coding(names, np.array([intercept, *functionals]), groups, chosen_levels, containing)

    def _baselines(self, variables: Floats, chosen: Mapping[str, Any]) -> dict[str, int]:
        """Return the position of each category's baseline: the chosen level, or the first that has rows."""
        levels = {column.name: column.levels for column in self.encoder.columns if column.levels is not None}
        for name in chosen:
            if name not in levels:
                raise not_categorical(name)
        spans = self.encoder.spans
        baselines = {}
        for name, known in levels.items():
            if name in chosen:
                baselines[name] = position_of(chosen[name], known, f"{quote(name)} level")
            else:
                has_rows = variables[:, spans[name]].any(axis=0)
                baselines[name] = int(has_rows.argmax())
        return baselines


def not_categorical(name: str) -> InputError:
    return InputError(f"{quote(name)} is not a categorical feature, so it has no baseline level.")
