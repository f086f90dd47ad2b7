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
    """The coefficients as a table of results shows them, the intercept first."""

    names: list[str]  # of all but the intercept
    functionals: Floats  # (names + 1, features + 1): each from the intercept and the matrix's slopes
    groups: dict[str, range]  # each term's positions among `functionals`
    baseline_levels: dict[str, Any]
    containing: Mapping[str, list[str]]  # for each group, the other terms that have all its variables
    tested: bool = False  # whether even a term of one coefficient is listed as a group


@dataclass(frozen=True)
class Design(ABC):
    """`encoder` checks the user's columns and turns them into *variables*: numbers, and level indicators."""

    encoder: Encoder

    @property
    @abstractmethod
    def feature_names(self) -> list[str]:
        """One for each column of the matrix, which has no constant."""

    @property
    @abstractmethod
    def terms(self) -> dict[str, slice]:
        """The columns of the matrix that each term fills."""

    @abstractmethod
    def matrix(self, variables: Floats, index: Any = None) -> Floats:
        """`index` names the rows in messages."""

    @abstractmethod
    def refitted(self, encoder: Encoder, variables: Floats, weights: Floats) -> "Design":
        """A design of the same kind that has learnt from other training rows."""

    def to_dict(self) -> dict[str, Any] | None:
        """What a saved model needs besides the encoder."""
        return None

    @abstractmethod
    def coding(self, variables: Floats, baseline_levels: Mapping[str, Any]) -> Coding:
        """Treatment coding for these training rows."""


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
        identity, baselines = np.eye(len(self.feature_names) + 1), self._baselines(variables, baseline_levels)
        names, rows, groups, levels = [], [identity[0].copy()], {}, {}
        for column, span in zip(self.encoder.columns, self.terms.values(), strict=True):
            own_names, own = column.feature_names, identity[1:][span]
            if column.levels is not None:
                level = baselines[column.name]
                levels[column.name] = column.levels[level]
                rows[0] += own[level]
                own = np.delete(own - own[level], level, axis=0)
                del own_names[level]
            groups[column.name] = range(len(rows), len(rows) + len(own))
            names += own_names
            rows += list(own)
        return Coding(names, np.array(rows), groups, levels, {name: [] for name in groups})

    def _baselines(self, variables: Floats, chosen: Mapping[str, Any]) -> dict[str, int]:
        """The position of each category's baseline level: the chosen one, or the first that has rows."""
        levels = {column.name: column.levels for column in self.encoder.columns if column.levels is not None}
        for name in chosen:
            if name not in levels:
                raise not_categorical(name)
        spans = self.encoder.spans
        return {
            name: position_of(chosen[name], known, f"{quote(name)} level")
            if name in chosen
            else int(variables[:, spans[name]].any(axis=0).argmax())
            for name, known in levels.items()
        }


def not_categorical(name: str) -> InputError:
    return InputError(f"{quote(name)} is not a categorical feature, so it has no baseline level.")
